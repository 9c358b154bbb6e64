"""A stored model under a config that has changed."""

import numpy as np
import pytest

from streamnb.errors import StateError, UsageError
from tests.model.rig import Rig, assert_close, assert_normalised, assert_same_state
from tests.model.streams import CLASSES, EVERY_FIELD, examples

QUESTIONS = [event for event, _ in examples(20, seed=99)]


def stored(fields=EVERY_FIELD, **options):
    return Rig(fields, **options).learn(examples(100)).model.dump()


def without(name):
    return {other: field for other, field in EVERY_FIELD.items() if other != name}


def test_a_dump_is_a_copy_that_neither_model_changes():
    rig = Rig(EVERY_FIELD, fusion="tempered").learn(examples(100))
    state = rig.model.dump()
    for each in (rig, Rig(EVERY_FIELD, state, fusion="tempered")):
        each.learn([*examples(20, seed=1), ({"text": "new"}, "d")])
    assert_same_state(state, stored(fusion="tempered"))


@pytest.mark.parametrize("name", EVERY_FIELD)
def test_a_removed_field_leaves_the_model_that_never_had_it(name):
    loaded, never = Rig(without(name), stored()), Rig(without(name)).learn(examples(100))
    assert (loaded.digest, loaded.answers(QUESTIONS)) == (never.digest, never.answers(QUESTIONS))


@pytest.mark.parametrize("name", ["text", "tokens", "category", "number"])
def test_an_added_field_starts_empty_and_old_withdrawals_pass_it_by(name):
    old = [
        ({key: value for key, value in event.items() if key != name}, label) for event, label in examples(100)
    ]
    loaded, always = Rig(EVERY_FIELD, stored(without(name))), Rig(EVERY_FIELD).learn(old)
    assert loaded.digest == always.digest
    loaded.learn(examples(50, seed=1)).unlearn(examples(100)[:30], epoch=0)
    always.learn(examples(50, seed=1)).unlearn(old[:30])
    assert loaded.digest == always.digest
    for found, wanted in zip(loaded.answers(QUESTIONS), always.answers(QUESTIONS), strict=True):
        assert_close(found, wanted)


def test_tempering_keeps_its_weights_when_fields_come_and_move():
    rig = Rig(without("number"), fusion="tempered").learn(examples(200))
    loaded = Rig(dict(reversed(EVERY_FIELD.items())), rig.model.dump(), fusion="tempered")
    assert loaded.model.sizes().weights.items() > rig.model.sizes().weights.items()
    assert_normalised(loaded.stream(examples(100, seed=1)).probabilities)


@pytest.mark.parametrize(
    "options", [{"alpha": 0.1}, {"smoothing": "half-instance"}, {"tfidf": True}], ids=str
)
def test_options_that_act_only_when_scoring_may_change(options):
    field = {"type": "tokens", "models": ["multinomial", "bernoulli"]}
    changed = {"tokens": field | options}
    loaded, always = Rig(changed, stored({"tokens": field})), Rig(changed).learn(examples(100))
    assert loaded.answers(QUESTIONS) == always.answers(QUESTIONS)


@pytest.mark.parametrize(("then", "now"), [("tempered", "plain"), ("plain", "tempered")])
def test_the_fusion_may_change(then, now):
    loaded = Rig(EVERY_FIELD, stored(fusion=then), fusion=now)
    assert loaded.digest == Rig(EVERY_FIELD, fusion=now).learn(examples(100)).digest
    assert_normalised(loaded.stream(examples(20, seed=1)).probabilities)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("category", "type", "text"),
        ("text", "stemming", "english"),
        ("text", "stop_words", ["a"]),
        ("text", "strip_html", True),
        ("text", "character_ngrams", 9),
        ("number", "bin_width", 2.0),
        ("number", "bins_per_octave", 3),
        ("number", "standardise", {"mean": 1, "deviation": 2}),
    ],
)
def test_a_change_in_what_is_counted_is_refused_by_name(name, option, value):
    field = {"type": name} | ({"models": ["categorical"]} if name == "number" else {})
    with pytest.raises(UsageError, match=rf"`fields\.{name}\.{option}` was"):
        Rig({name: field | {option: value}}, stored({name: field}))


def test_a_class_may_be_declared_later_but_a_learned_one_may_not_be_left_out():
    loaded = Rig(EVERY_FIELD, stored(), classes=["d", *CLASSES])
    assert set(loaded.answer(text="w1")) == {"d", *CLASSES}
    with pytest.raises(UsageError, match="the class 'c'"):
        Rig(EVERY_FIELD, stored(), classes=["a", "b"])


def test_a_lower_limit_evicts_at_once():
    loaded = Rig(EVERY_FIELD, stored(), limits={"vocabulary": 5})
    assert 0 < max(loaded.vocabulary.values()) <= 5
    assert_normalised(loaded.score(QUESTIONS).probabilities)


def test_steps_from_before_a_new_epoch_change_nothing():
    rig = Rig(EVERY_FIELD, stored())
    rig.model.start_epoch(after=0)
    before = rig.digest
    assert rig.unlearn(examples(50), epoch=0).digest == before != rig.unlearn(examples(50)).digest


@pytest.mark.parametrize("damage", ["missing", "longer", "not finite"])
def test_every_damaged_array_is_refused(damage):
    state, accepted = stored(fusion="tempered"), []
    for name, array in state.arrays.items():
        arrays = {other: each for other, each in state.arrays.items() if other != name}
        if damage != "missing":
            arrays[name] = np.concatenate([array, array]) if damage == "longer" else array * np.nan
        try:
            Rig(EVERY_FIELD, state._replace(arrays=arrays), fusion="tempered")
        except StateError:
            continue
        except Exception as error:
            name = f"{name}: {error!r}"
        accepted.append(name)
    not_in_format_1 = ["fusion.correlation", "fusion.upstream_lead", "gaussians.outliers"]
    assert accepted == (not_in_format_1 if damage == "missing" else [])
