"""The forest: equal to its twin, free of the order of learning, and within its memory."""

import random

import numpy as np
import pytest

from streamnb.errors import StateError
from streamnb.model.dropping import drop_class
from streamnb.model.features.extractor import hash_tokens
from streamnb.model.steps import SCORE
from tests.model import forest_twin
from tests.model.rig import Rig, assert_normalised
from tests.model.test_fusion_twin import run_and_record

FIELDS = {"x": "number", "y": "number", "z": "category"}


def rig_of(fields=FIELDS, state=None, classes=("a", "b"), **settings):
    return Rig(fields, state, fusion="tempered", classes=classes, **settings)


def crossed(count, seed=0, unit=lambda value: value):
    """The class is whether x and y have the same sign, so neither says anything alone."""
    draw = random.Random(seed)
    points = [(draw.gauss(0, 1), draw.gauss(0, 1), draw.choice("pqr")) for _ in range(count)]
    return [({"x": unit(x), "y": y, "z": z}, "ab"[x * y > 0]) for x, y, z in points]


def accuracy(rig, stream):
    answers = rig.answers([event for event, _ in stream])
    return np.mean([said[label] > 0.5 for said, (_, label) in zip(answers, stream, strict=True)])


def sample(rig):
    return rig.model.dump().arrays["forest.counts"]


def assert_same_sample(one, other):
    np.testing.assert_array_equal(sample(one), sample(other))
    np.testing.assert_array_equal(*(each.model.dump().arrays["forest.values"][:-1] for each in (one, other)))


@pytest.mark.parametrize("absent", ["", "x", "yz"])
def test_it_equals_its_twin(absent):
    stream = crossed(110)
    rig = rig_of().learn(stream[:-1]).unlearn(stream[:10]).learn(stream[-1:])
    grown = rig.model._forest._trees

    def bins(event):
        values = [event.get("x"), event.get("y"), event.get("z") and int(hash_tokens([event["z"]])[0])]
        known = [own[:count].tolist() for own, count in zip(grown.bin_values, grown.bin_counts, strict=True)]
        fields = zip(values, known, [False, False, True], strict=True)
        return [None if field[0] is None else forest_twin.bin_of(*field) for field in fields]

    bits, splits = [1 << below for below in reversed(range(grown.depth))], list(zip(*grown[4:], strict=True))
    trees = [
        [
            (field, sides[:, tree] & bit)
            for bit in bits
            for field, levels, sides in splits
            if levels[tree] & bit
        ]
        for tree in range(48)
    ]
    examples = [(bins(event), "ab".index(label)) for event, label in stream[10:]]
    for event, _ in [*crossed(3, seed=1), ({"x": 1e9, "y": 0, "z": "new"}, None)]:
        event = {name: value for name, value in event.items() if name not in absent}
        _, [(values, _, nearness)] = run_and_record(rig, [(SCORE, event, None)], False)
        wanted = forest_twin.evidence_and_vote(trees, examples, bins(event), 2)
        np.testing.assert_allclose(values[-2:], wanted, rtol=0, atol=1e-9)
        if not absent:
            assert nearness == pytest.approx(forest_twin.nearness(trees, examples, bins(event)))


@pytest.mark.parametrize(
    "unit", [lambda x: x, lambda x: 1e9 + x / 1000, lambda x: x**3 * 1e300], ids=["plain", "shifted", "huge"]
)
def test_it_sees_two_fields_together_whatever_their_units(unit):
    assert accuracy(rig_of().learn(crossed(600, 0, unit)), crossed(300, 1, unit)) > 0.9


def test_it_reads_only_fields_with_their_default_sensors():
    textbook = {"type": "number", "models": ["gaussian"]}
    assert "forest" not in rig_of({"x": "number", "y": textbook, "text": "text"}).model.sensor_names
    assert "forest" not in Rig(FIELDS, fusion="plain").model.sensor_names


def test_the_sample_is_the_same_in_any_order_and_after_withdrawals():
    kept, withdrawn = crossed(50), crossed(30, seed=1)
    rig = rig_of().learn(random.Random(0).sample(kept + withdrawn, 80)).unlearn(withdrawn)
    assert_same_sample(rig, rig_of(dict(reversed(FIELDS.items()))).learn(kept))


def test_the_digest_is_the_same_with_no_forest_a_late_one_or_a_thinned_one():
    stream = crossed(1000)
    plain = Rig(FIELDS, classes=("a", "b")).learn(stream)
    late = rig_of(state=Rig(FIELDS, classes=("a", "b")).learn(stream[:500]).model.dump()).learn(stream[500:])
    thinned = rig_of().learn(stream)
    thinned.model._forest.decay(0.5)
    assert plain.digest == late.digest == thinned.digest == rig_of().learn(stream).digest


def test_a_withdrawn_event_is_not_kept_as_the_last_example():
    odd = [({"x": 123.5, "y": 1}, "a")]
    rig = rig_of().learn(crossed(20) + odd)
    assert rig.model.dump().arrays["forest.values"][-1, 0] == 123.5
    assert 123.5 not in rig.unlearn(odd).model.dump().arrays["forest.values"]


def test_a_full_sample_keeps_the_rare_class():
    limits = {"model_bytes": 400_000}
    stream = [(event, "ab"[number % 100 == 0]) for number, (event, _) in enumerate(crossed(2000))]
    rig = rig_of(limits=limits).learn(stream)
    common, rare = sample(rig).sum(axis=0)
    assert common < 600 and rare == 20
    forest = rig.model._forest
    assert forest.used_bytes <= 80_000 and rig.model.sizes().table_bytes <= 400_000
    assert_normalised(rig.unlearn(stream[:1000]).score([stream[0][0]]).probabilities)


def test_with_a_half_life_it_follows_a_change():
    turned = [(event, "ab"[label == "a"]) for event, label in crossed(1500, seed=1)]
    rig = rig_of(half_life_examples=200).learn(crossed(1500) + turned[:1200])
    assert sample(rig).sum() == pytest.approx(200 / np.log(2), rel=0.2)
    assert accuracy(rig, turned[1200:]) > 0.85


def test_a_removed_field_leaves_what_the_others_had_taught():
    two, stream = {"x": "number", "y": "number"}, crossed(600)
    rig = rig_of(two, rig_of().learn(stream).model.dump())
    assert accuracy(rig, crossed(300, seed=1)) > 0.9
    assert_same_sample(rig.unlearn(stream[:100]), rig_of(two).learn(stream[100:]))


def test_an_added_field_is_combined_and_is_not_taken_from_earlier_labels():
    before, after = crossed(100), crossed(1200, seed=1)
    rig = rig_of(state=rig_of({"x": "number", "z": "category"}).learn(before).model.dump())
    assert accuracy(rig.learn(after), crossed(300, seed=2)) > 0.85
    assert sample(rig.unlearn(before, epoch=0)).sum() == len(after)


@pytest.mark.parametrize(("into", "examples"), [(None, 40), ("a", 50)])
def test_a_dropped_class_leaves_the_sample(into, examples):
    kept, other = crossed(40), [event for event, _ in crossed(10, seed=1)]
    state = rig_of(classes=()).learn(kept + [(event, "c") for event in other]).model.dump()
    rig = rig_of(state=drop_class(state, "c", into, 1), classes=())
    assert len(sample(rig)) == sample(rig).sum() == examples


@pytest.mark.parametrize(("name", "value"), [("counts", 0.5), ("values", -1), ("weights", -1)])
def test_a_damaged_forest_is_refused(name, value):
    state = rig_of().learn(crossed(20)).model.dump()
    state.arrays[f"forest.{name}"][:] = value
    with pytest.raises(StateError, match="out of range"):
        rig_of(state=state)
