"""What the residual counts and the forest need of the engine: stored residuals, and one scale for all."""

import numpy as np
import pytest

from benchmarks.accuracy.scoring import naive_bayes_alone
from streamnb.config import parse_config
from streamnb.engine import Engine
from streamnb.errors import StateError
from streamnb.model.model import Model
from tests.engine.harness import Harness, event, label
from tests.model.streams import CLASSES, examples

CONFIG = {
    "fields": {"text": "text", "number": "number", "category": "category"},
    "model": {"classes": CLASSES},
}
EVENTS = [
    ({"id": number, "text": "w0"} | fields, name) for number, (fields, name) in enumerate(examples(200))
]


def arrays(harness, prefix):
    found = harness.engine.model.dump().arrays
    for name in found.keys() & ("forest.values", "forest.present"):
        found[name] = found[name][:-1]  # the last example is each replica's own
    return {name: each for name, each in found.items() if name.startswith(prefix)}


def assert_agree(one, other, prefix):
    found, wanted = arrays(one, prefix), arrays(other, prefix)
    assert found and found.keys() == wanted.keys()
    for name in found:
        np.testing.assert_allclose(found[name].astype(float), wanted[name], rtol=0, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_late_labels_that_are_changed_and_withdrawn_leave_no_residual(batch):
    harness, clean = Harness(CONFIG), Harness(CONFIG)
    kept, others = [fields | {"label": name} for fields, name in EVENTS[:60]], EVENTS[60:90]
    later = [fields for fields, _ in others] + [label(fields["id"], name) for fields, name in others]
    later += [label(fields["id"], name) for name in ("b", "c", None) for fields, _ in others]
    for start in range(0, len(messages := kept + later), batch):
        harness.send(*messages[start : start + batch])
    clean.send(*kept)
    assert_agree(harness, clean, "counters")


def test_replicas_come_to_the_same_residuals_and_the_same_forest():
    one, two = Harness(CONFIG, track_changes=True), Harness(CONFIG, track_changes=True)
    scales_differed = False
    for start in range(0, len(EVENTS), 20):
        for replica, own in ((one, EVENTS[start : start + 10]), (two, EVENTS[start + 10 : start + 20])):
            replica.send(*(fields | {"label": name} for fields, name in own), label(own[0][0]["id"], None))
        quantiles = [arrays(each, "forest")["forest.quantiles"] for each in (one, two)]
        scales_differed |= not np.array_equal(*quantiles)
        from_one, from_two = one.engine.take_updates(), two.engine.take_updates()
        one.engine.replay_updates(from_two)
        two.engine.replay_updates(from_one)
    assert scales_differed and one.digest == two.digest
    assert_agree(one, two, "counters.residual")
    assert_agree(one, two, "forest")


def test_a_scale_from_before_a_rollback_is_ignored():
    old, model = Harness(CONFIG, track_changes=True), Model(parse_config(CONFIG))
    old.send(*(fields | {"label": name} for fields, name in EVENTS[:50]))
    model.start_epoch(0)
    new = Harness(CONFIG, model=model)
    new.engine.replay_updates(old.engine.take_updates())
    assert arrays(old, "forest")["forest.weights"].any() and not arrays(new, "forest")["forest.weights"].any()


def test_under_assume_predicted_added_sensors_are_warned_of_and_wait_for_labelled_events(caplog):
    with naive_bayes_alone():
        old = Harness(CONFIG)
    old.send(*(fields | {"label": name} for fields, name in EVENTS[:100]))
    config = CONFIG | {"labels": {"assume_predicted": True}}
    new = Harness(config, model=Model.load(parse_config(config), old.engine.model.dump()))
    assert "text.residuals" in caplog.text and "forest" in caplog.text
    first = new.engine.model.sizes().weights["text.residuals"]
    new.send(*(each for fields, name in EVENTS[100:150] for each in (fields, label(fields["id"], name))))
    assert new.engine.model.sizes().weights["text.residuals"] == first
    new.send(*(fields | {"label": name} for fields, name in EVENTS[150:]))
    assert new.engine.model.sizes().weights["text.residuals"] != first


def test_an_epoch_that_a_record_cannot_hold_is_refused():
    model = Model(config := parse_config({}))
    model.start_epoch(2**16 - 2)
    assert Harness(model=model).send(event(1, label="spam"), label(1, None)).tally.unlearned == {"spam": 1}
    model.start_epoch(0)
    with pytest.raises(StateError, match="epoch is 65,536"):
        Engine(config, model)
