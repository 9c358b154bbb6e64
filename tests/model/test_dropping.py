"""A model that has dropped or merged a class has the counts of one that was never told of it."""

import numpy as np
import pytest

from streamnb.errors import UsageError
from streamnb.model.dropping import drop_class
from streamnb.model.model import Model
from tests.engine.harness import Harness
from tests.model.streams import EVERY_FIELD, FIELD_SETS, examples

PROBES = [dict.fromkeys(EVERY_FIELD) | event for event, _ in examples(30, seed=1)]


def trained(config, rename):
    harness = Harness(config)
    renamed = ((event, rename.get(name, name)) for event, name in examples(400))
    harness.send(*(event | {"label": name} for event, name in renamed if name))
    return harness


def dropped(harness, config, name, into):
    state = drop_class(harness.engine.model.dump(), name, into, epoch=1)
    return Harness(config, model=Model.load(harness.engine.config, state))


def answers(harness):
    for sensor in harness.engine.model.vectors._sensors:
        sensor.solve()  # its answers lag its sums, by an amount that depends on the classes
    harness.send(*PROBES)
    return [each["probabilities"] for each in harness.predictions[-len(PROBES) :]]


@pytest.mark.parametrize("fields", FIELD_SETS)
@pytest.mark.parametrize(("name", "into"), [("a", "c"), ("c", "a"), ("b", "new")])
def test_merging_is_exact(fields, name, into):
    config = {"fields": FIELD_SETS[fields], "model": {"fusion": "plain"}}
    merged, expected = dropped(trained(config, {}), config, name, into), trained(config, {name: into})
    assert merged.digest == expected.digest
    assert answers(merged) == [pytest.approx(each, rel=1e-6) for each in answers(expected)]


@pytest.mark.parametrize("fields", ["text", "tokens", "category", "number", "coded number", "all"])
@pytest.mark.parametrize("name", ["a", "B"])
def test_so_is_dropping_for_sensors_that_do_not_weigh_by_rarity(fields, name):
    exact = {key: field for key, field in FIELD_SETS[fields].items() if key != "vector"}  # see test_vectors
    config = {"fields": exact, "model": {"fusion": "plain"}}
    without, expected = (
        dropped(trained(config, {}), config, name, None),
        trained(config, {name.lower(): None}),
    )
    assert without.engine.model.sizes().vocabulary == expected.engine.model.sizes().vocabulary
    assert answers(without) == [pytest.approx(each, rel=1e-6) for each in answers(expected)]


def test_fusion_keeps_the_other_classes_weights_across_blocks():
    harness = Harness()
    harness.send(*({"text": f"w{number % 80}", "label": number % 80} for number in range(400)))
    before = harness.engine.model.dump().arrays
    after = dropped(harness, {}, "3", None).engine.model.dump().arrays
    kept = np.delete(np.arange(len(before["fusion.tempering_weights"])), 3 - 80)
    assert after["fusion.tempering_weights"].tolist() == before["fusion.tempering_weights"][kept].tolist()
    old, new = (each["fusion.tempering_covariance"] for each in (before, after))
    assert [row[at % 64] for at, row in enumerate(new)] == [old[at, at % 64] for at in kept]
    assert new[0, 20] == old[0, 21] != 0


def test_every_class_can_go():
    config = {"fields": FIELD_SETS["all"]}
    harness = trained(config, {"b": None, "c": None})
    assert answers(dropped(harness, config, "a", None)) == [{}] * len(PROBES)


@pytest.mark.parametrize(
    ("name", "into", "message"), [("x", None, "no class 'x'"), ("a", " A", "the same class")]
)
def test_refusals(name, into, message):
    with pytest.raises(UsageError, match=message):
        dropped(trained({}, {}), {}, name, into)


@pytest.mark.parametrize(("name", "into"), [("a", None), ("b", None), ("a", "c"), ("c", "b")])
def test_a_wild_number_goes_with_its_class(name, into):
    config, draw = {"fields": {"number": "number"}}, np.random.default_rng(0)
    rows = [(draw.normal(), label) for label in "abc" * 40] + [(1e6, "a"), (2e6, "b"), (3e6, "c")]
    whole, expected = Harness(config), Harness(config)
    whole.send(*({"number": value, "label": label} for value, label in rows))
    assert np.count_nonzero(whole.engine.model.dump().arrays["gaussians.outliers"][0, :, 2]) == 3
    renamed = ((value, into if label == name else label) for value, label in rows)
    expected.send(*({"number": value, "label": label} for value, label in renamed if label))
    assert dropped(whole, config, name, into).digest == expected.digest
