"""Reasons: they add up to the answer, equal their twin, and do not depend on batching."""

import math
import random

import numpy as np
import pytest

from streamnb.model.steps import LEARN, SCORE
from tests.model.made_up import tempered
from tests.model.reasons_twin import Reasons
from tests.model.rig import Rig, assert_same_state, of
from tests.model.streams import EVERY_FIELD, FIELD_SETS, examples, steps
from tests.model.test_baseline import upgraded
from tests.model.test_edges import EDGES
from tests.model.test_recency import RUNS, UNDECIDED
from tests.model.test_recency import steps as in_runs

KEYS = ["kind", "field", "value", "text", "favours", "weight"]


def check_sums(rig, scores):
    """Returns the kinds that were given."""
    kinds = set()
    for row, reasons in zip(scores.probabilities, scores.reasons, strict=True):
        shares = rig.named(row)
        if len(shares) < 2:
            assert reasons == []
            continue
        verdict, (*shown, rest) = max(shares, key=shares.get), reasons
        if (others := sum(share for name, share in shares.items() if name != verdict)) > 1e-300:
            odds = math.log(shares[verdict] / others)
            assert sum(reason["weight"] for reason in reasons) == pytest.approx(odds, abs=5.1e-5)
        sizes = [abs(reason["weight"]) for reason in shown]
        assert sizes == sorted(sizes, reverse=True) and len(shown) <= 12 and rest["kind"] == "rest"
        if len(shown) < 12:  # then nothing was left out, and the rest is only rounding
            assert abs(rest["weight"]) < 1e-3
        for reason in reasons:
            assert list(reason) == KEYS and reason["favours"] in shares
            assert (reason["favours"] == verdict) == (reason["weight"] >= 0)
        kinds |= {reason["kind"] for reason in shown}
    return kinds


def weights_of(rig, **event):
    (reasons,) = rig.score([event], tokens=True).reasons
    return {reason["value"] or f"({reason['kind']})": reason["weight"] for reason in reasons}


def texts(count, classes, seed=0):
    draw, made = random.Random(seed), []
    for _ in range(count):
        side = draw.randrange(len(classes))
        numbers = [int(draw.paretovariate(0.8)) + 2 * side for _ in range(draw.randint(1, 4 + side))]
        made.append(
            (" ".join("abcdefg"[: 1 + number % 4] + str(number) for number in numbers), classes[side])
        )
    return made


@pytest.mark.parametrize("fusion", ["tempered", "plain"])
@pytest.mark.parametrize("fields", FIELD_SETS)
def test_they_add_up_for_every_field_from_the_first_event_on(fields, fusion):
    rig = Rig(FIELD_SETS[fields], fusion=fusion, half_life_examples=200)
    kinds = check_sums(rig, rig.run(steps(150), tokens=True))
    assert {"shares", "rivals"} < kinds
    if (fields, fusion) == ("all", "tempered"):
        assert {
            "word",
            "token",
            "absent",
            "length",
            "value",
            "combination",
            "vector",
            "posterior",
            "missing",
        } < kinds


@pytest.mark.parametrize("fusion", ["tempered", "plain"])
def test_they_add_up_for_odd_events(fusion):
    rig = Rig(EVERY_FIELD, fusion=fusion).learn(examples(100))
    check_sums(rig, rig.score([event for events in EDGES.values() for event in events], tokens=True))


def test_they_add_up_in_a_model_that_mixes_two_answers():
    rig = upgraded()
    assert {"word", "length", "missing"} < check_sums(rig, rig.run(steps(100), tokens=True))


def test_they_add_up_among_many_classes():
    rig = Rig({"text": "text"}, fusion="tempered")
    assert "rivals" in check_sums(rig, rig.stream(of("text", texts(200, "abcdefghi")), tokens=True))


def test_the_shift_by_recent_labels_is_a_reason():
    rig = tempered("x")
    rig.run(in_runs(RUNS))
    scores = rig.score([UNDECIDED], tokens=True)
    (recent,) = (reason for reason in scores.reasons[0] if reason["kind"] == "recent")
    assert "recent" in check_sums(rig, scores) and recent["favours"] == "ab"[RUNS[-1]]
    assert "recent" not in check_sums(rig, rig.score([UNDECIDED], tokens=True, frozen=True))


def test_a_trusted_posterior_is_the_reason():
    rig = Rig({"text": "text", "bert": "posterior"}, fusion="tempered", classes=["a", "b"])
    rig.learn(of("text", texts(4, "ab")))
    weights = weights_of(rig, text="ab1", bert={"b": 0.99})
    assert weights.pop("(posterior)") == pytest.approx(math.log(99), abs=0.2)
    assert max(map(abs, weights.values())) < 0.2


def test_a_mistyped_class_does_not_hide_the_words():
    rig = Rig({"text": "text"}, fusion="tempered").learn(of("text", texts(400, "ab")))
    before = weights_of(rig, text="ab1 ab1 abc2")
    after = weights_of(rig.learn([({"text": "typo"}, "bb")]), text="ab1 ab1 abc2")
    assert after["ab1"] == pytest.approx(before["ab1"], rel=0.2) and after["(rivals)"] < 0


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_they_equal_their_twin(classes):
    learned = texts(60, classes)
    rig = Rig({"text": "text"}, fusion="tempered", recent_labels=False, classes=list(classes))
    state = rig.learn(of("text", learned)).model.dump()
    twin = Reasons(
        learned, dict(zip(state.meta["weights"], state.arrays["fusion.tempering_weights"], strict=False))
    )
    for text, _ in texts(12, classes, seed=1):
        text += " ab1"  # with no pair, the answer would be sharpened for a missing sensor
        scores, found = rig.score([{"text": text}], tokens=True), weights_of(rig, text=text)
        shares = rig.named(scores.probabilities[0])
        wanted = twin.reasons(text, shares)
        assert {key: found.get(key, 0) for key in wanted} == pytest.approx(wanted, abs=6e-5)
        assert found.keys() - wanted.keys() <= {"(shares)", "(rivals)", "(rest)"}
        words = {word["token"]: word["weight"] for word in scores.tokens[0]}
        assert words == pytest.approx(twin.tokens(text, max(shares, key=shares.get)), abs=6e-5)


@pytest.mark.parametrize("fields", ["all", "text with options"])
def test_batching_changes_no_explanation_and_explaining_changes_no_model(fields):
    whole, single, plain = (Rig(FIELD_SETS[fields], fusion="tempered", classes=list("abc")) for _ in range(3))
    every = [
        (action & (SCORE | LEARN), *example) for action, *example in steps(60) if action & (SCORE | LEARN)
    ]
    together, apart = whole.run(every, tokens=True), [single.run([step], tokens=True) for step in every]
    assert together.reasons == [each for scores in apart for each in scores.reasons]
    assert together.tokens == [each for scores in apart for each in scores.tokens]
    np.testing.assert_array_equal(together.probabilities, plain.run(every).probabilities)
    assert_same_state(whole.model.dump(), plain.model.dump())


def test_under_plain_fusion_a_word_weighs_its_log_likelihood_ratio():
    rig = Rig({"text": {"type": "text", "models": ["multinomial"]}})
    rig.learn(of("text", [("win win cash", "spam"), ("lunch", "ham"), ("cash", "ham")]))
    wanted = {
        "win": 2 * math.log(3 / 6 / (1 / 5)),
        "lunch": math.log(1 / 6 / (2 / 5)),
        "(shares)": math.log(1 / 2),
    }
    assert weights_of(rig, text="win lunch win") == pytest.approx(wanted | {"(rest)": 0}, abs=2e-4)
