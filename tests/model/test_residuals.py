"""Residual counts: equal to their twin, and taken back by a withdrawal."""

from itertools import pairwise

import numpy as np
import pytest

from streamnb.errors import StateError
from streamnb.model.dropping import drop_class
from streamnb.model.steps import LEARN, REPLAYED, UNLEARN
from tests.model.residuals_twin import PARTS, Residuals
from tests.model.rig import Rig, assert_same_state
from tests.model.streams import CLASSES, examples

FIELDS = {"text": "text", "tokens": "tokens"}


def rig_of(fields=FIELDS, state=None, classes=CLASSES, **settings):
    return Rig(fields, state, fusion="tempered", classes=classes, **settings)


def bags(event):
    found = {"tokens": [set(event["tokens"])]} if "tokens" in event else {}
    if "text" in event:
        words, spaced = event["text"].split(), f" {event['text']} "
        characters = {spaced[start : start + 4] for start in range(len(spaced) - 3)}
        found["text"] = [set(words), set(pairwise(words)), characters]
    return found


def sums(rig):
    arrays = rig.model.dump().arrays
    return np.concatenate([arrays[f"counters.residual_{name}"].ravel() for name in ("rows", "totals")])


def learn(rig, stream, action=LEARN, residuals=None):
    return rig.run([(action, *example) for example in stream], residuals=residuals).residuals


def test_they_equal_their_twin():
    rig, twin = rig_of().learn(examples(60)), Residuals(CLASSES)
    for event, label in examples(60):
        twin.learn(bags(event), label)
    masses, compared = np.array(list(rig.model.class_counts().values())), 0
    for event, _ in examples(15, seed=1):
        for name, said in rig.opinions(**event).items():
            if name.endswith(".residuals"):
                odds = masses * np.exp(list(twin.logits(name.partition(".")[0], bags(event)).values()))
                assert list(said.values()) == pytest.approx(odds / odds.sum(), rel=1e-9)
                compared += 1
    assert compared > 20


@pytest.mark.parametrize(
    ("field", "fusion"), [({"type": "text", "models": ["multinomial"]}, "tempered"), ("text", "plain")]
)
def test_textbook_models_and_plain_fusion_have_none(field, fusion):
    assert "text.residuals" in rig_of().model.sensor_names
    assert "text.residuals" not in Rig({"text": field}, fusion=fusion).model.sensor_names


def test_a_label_that_a_sure_sensor_thinks_very_unlikely_adds_little():
    stream = [({"text": "see you at six"}, "a"), ({"text": "win a cash prize"}, "b")] * 100
    stream += [({"text": "quite new"}, "b"), ({"text": "see you at six"}, "b")]
    twin = Residuals(CLASSES)
    for event, label in stream:
        twin.learn(bags(event), label)
    residuals = learn(rig_of(), stream) / PARTS
    assert residuals.tolist() == pytest.approx([residual for *_, residual in twin.examples])
    assert residuals[-1] < 0.2 and residuals[-2] == pytest.approx(0.5, abs=1e-4)


def test_a_withdrawal_subtracts_the_residual_that_was_learned():
    stream, rig, clean = examples(100), rig_of(), rig_of()
    residuals = learn(rig, stream)
    learn(rig, stream[:40], UNLEARN, residuals[:40].copy())
    learn(clean, stream[40:], LEARN | REPLAYED, residuals[40:].copy())
    assert sums(clean).max() > 1
    np.testing.assert_allclose(sums(rig), sums(clean), rtol=0, atol=1e-9)


def test_without_that_residual_it_subtracts_an_estimate():
    stream = examples(300)
    wrong = [(event, "a" if label == "c" else "c") for event, label in examples(10, seed=1)]
    clean, rig = rig_of().learn(stream), rig_of().learn(stream + wrong)

    def distance():
        pairs = [
            [each.opinions(**event).get("text.residuals") for each in (rig, clean)] for event, _ in wrong
        ]
        return sum(abs(one["a"] - other["a"]) for one, other in pairs if other)

    before = distance()
    assert rig.unlearn(wrong).digest == clean.digest
    assert distance() < before / 2


def test_the_digest_leaves_them_out_since_they_depend_on_the_order():
    forwards, backwards = rig_of().learn(examples(50)), rig_of().learn(examples(50)[::-1])
    assert not np.allclose(sums(forwards), sums(backwards))
    assert forwards.digest == backwards.digest == Rig(FIELDS, classes=CLASSES).learn(examples(50)).digest


def test_they_are_forgotten_with_the_counts():
    rig = rig_of(half_life_examples=80).learn(examples(20))
    before = rig.model.dump().arrays
    after = rig.learn([({}, "a")] * 80).model.dump().arrays
    for name in ("counters.residual_rows", "counters.residual_totals"):
        assert before[name].any()
        np.testing.assert_allclose(after[name].sum(), before[name].sum() / 2)


def test_a_class_that_comes_later_finds_the_columns_in_place():
    stream = sorted(examples(60), key=lambda example: example[1] == "c")
    early, late = rig_of().learn(stream), rig_of(classes=[])
    late.model.add_class("a")
    for example in stream:
        late.learn([example])
    np.testing.assert_array_equal(sums(early), sums(late))


def test_a_merged_class_brings_its_residuals():
    state = rig_of().learn(examples(60)).model.dump()
    merged = rig_of(state=drop_class(state, "c", "a", 1), classes=[]).model.dump().arrays
    squares, a, b, c = state.arrays["counters.residual_rows"].T
    np.testing.assert_array_equal(merged["counters.residual_rows"].T, [squares, a + c, b])


def test_a_model_that_gains_them_subtracts_nothing_for_earlier_labels():
    rig = rig_of(state=Rig(FIELDS, classes=CLASSES).learn(examples(30)).model.dump())
    totals = rig.learn(examples(30, seed=1)).model.dump().arrays["counters.residual_totals"]
    after = rig.unlearn(examples(5), epoch=0).model.dump().arrays["counters.residual_totals"]
    assert totals.any() and (after == totals).all()


def test_negative_stored_residuals_are_refused():
    state = rig_of().learn(examples(30)).model.dump()
    assert_same_state(rig_of(state=state).model.dump(), state)
    state.arrays["counters.residual_rows"][0, 0] = -1
    with pytest.raises(StateError, match="residual counts are out of range"):
        rig_of(state=state)


def test_a_snapshot_can_compress_the_counts_without_copying_them():
    arrays = rig_of().learn(examples(30)).model.dump().arrays
    for name in ("counters.rows", "counters.residual_rows"):
        assert min(arrays[name].shape) > 1
        assert arrays[name].flags.c_contiguous
