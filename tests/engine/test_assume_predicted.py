"""Silence as agreement: which events are learned as what, and the closed loop that this is for."""

import numpy as np
import pytest

from benchmarks.accuracy.streams import stream_of
from benchmarks.feedback.playing import results
from benchmarks.feedback.regimes import REGIMES
from streamnb.model.dropping import drop_class
from streamnb.model.model import Model
from tests.engine.harness import LABELS as LABELS_SOURCE
from tests.engine.harness import Harness, digest_of, event, label
from tests.support import batch_of, shared_rows

TRAINING = [("win cash now", "spam"), ("see you soon", "ham")] * 6
LABELS = {"assume_predicted": True, "assume_after_seconds": 10}


def trained(labels=(), **tables):
    harness = Harness({"labels": LABELS | dict(labels), **tables})
    harness.send(*({"text": text, "label": name} for text, name in TRAINING), time=100)
    return harness


def weights(harness):
    return harness.engine.model.dump().arrays["fusion.tempering_weights"].tolist()


def test_each_event_is_learned_as_published_and_fusion_learns_nothing():
    harness = trained({"assume": "ham"})
    before = weights(harness)
    harness.send(event(1, "win cash"), {"text": "see you"}, time=100)
    harness.move_to(109)
    assert harness.digest == digest_of(*TRAINING)
    outcome = harness.move_to(110)
    assert harness.digest == digest_of(*TRAINING, ("win cash", "spam"), ("see you", "ham"))
    assert outcome.labelled_predictions.is_assumed.tolist() == [True, True]
    assert weights(harness) == before


@pytest.mark.parametrize("name", ["ham", None])
@pytest.mark.parametrize("time", [105, 120])
def test_a_report_sets_the_counts_and_leaves_fusion_alone(name, time):
    harness = trained()
    before = weights(harness)
    harness.send(event(1, "win cash"), time=100)
    harness.move_to(time)
    outcome = harness.send(label(1, "ham"), label(1, name), time=time)
    assert harness.digest == digest_of(*TRAINING, *[("win cash", "ham")] * bool(name))
    assert outcome.labelled_predictions.is_assumed.tolist() == [False]
    assert weights(harness) == before


@pytest.mark.parametrize("assume", [None, "ham"])
def test_only_assume_is_taken_without_a_verdict_and_nothing_when_unsure(assume):
    harness = Harness({"labels": LABELS | {"assume": assume}, "output": {"thresholds": {"spam": 1.0}}})
    examples = ({"text": text, "label": name} for text, name in TRAINING)
    harness.send(event(1, "early"), *examples, event(2, ""), event(3, "win"), time=100)
    statuses = [harness.predictions[row]["status"] for row in (0, -2, -1)]
    assert statuses == ["warming_up", "no_evidence", "unsure"]
    harness.move_to(200)
    assert harness.digest == digest_of(*TRAINING, *[("early", "ham"), ("", "ham")] * bool(assume))


def test_an_event_that_the_cap_pushes_out_is_assumed_as_published():
    harness = trained({"assume_after_seconds": 1000}, limits={"remembered_bytes": 5000})
    harness.send(*(event(number, "win cash") for number in range(300)), time=100)
    assert harness.counts["ham"] == 6
    assert harness.counts["spam"] - 6 == 300 - harness.engine.sizes().remembered_events > 100


def restarted(harness, state):
    """An engine under `assume_predicted`, with this model and the harness's remembered events."""
    later = Harness({"labels": LABELS}, model=Model.load(harness.engine.config, state))
    shard = later.engine.store.new_shard(0)
    shard.load_entry(harness.engine.store.shards[0].head())
    shard.finish_loading(harness.engine.store.shards[0].progress(), has_changelog=False)
    later.engine.store.add_shard(shard)
    return later


def test_events_from_before_the_setting_are_assumed_too():
    harness = trained({"assume_predicted": False, "assume_after_seconds": None})
    harness.send(event(1, "win cash"), time=100)
    later = restarted(harness, harness.engine.model.dump())
    later.move_to(200)
    assert later.digest == digest_of(*TRAINING, ("win cash", "spam"))


@pytest.mark.parametrize(
    ("into", "counts"), [("junk", {"ham": 6, "junk": 7}), ("ham", {"ham": 13}), (None, {"ham": 6})]
)
def test_a_prediction_follows_its_class_when_that_is_renamed_merged_or_dropped(into, counts):
    harness = trained()
    harness.send(event(1, "win cash"), time=100)
    later = restarted(harness, drop_class(harness.engine.model.dump(), "spam", into, epoch=1))
    later.move_to(200)
    assert later.counts == counts


def test_a_report_that_is_early_or_brings_its_own_fields_leaves_fusion_alone_too():
    harness = trained()
    before = weights(harness)
    harness.send(label(1, "ham"), event(2, "cash now", label="ham"), time=100, origin=LABELS_SOURCE)
    harness.send(event(1, "win cash"), time=100)
    assert harness.digest == digest_of(*TRAINING, ("win cash", "ham"), ("cash now", "ham"))
    assert weights(harness) == before
    harness.send({"text": "win now", "label": "ham"}, time=100, origin=LABELS_SOURCE)
    assert weights(harness) != before


@pytest.mark.parametrize("rows", [7, 400])
def test_batching_and_a_small_budget_change_nothing(rows):
    sms, draw = shared_rows("sms_spam")[:400], np.random.default_rng(0)
    messages = [
        row if number < 100 else {"id": row["id"], "text": row["text"]} for number, row in enumerate(sms)
    ]
    for number in range(120, 400, 5):
        messages[number] = label(sms[number - draw.integers(1, 30)]["id"], [None, "spam"][number % 2])

    def run(rows, work_bytes):
        harness = Harness({"labels": LABELS, "output": {"thresholds": {"ham": 0.99}}})
        whole, start = batch_of(messages, range(1000, 1400)), 0
        while start < 400:
            batch = whole.part(slice(start, start + rows))
            batch.work_bytes = work_bytes
            start += len(batch.values) - harness.process(batch).rows_left
        assert harness.label_outcomes["assumed"] > 100
        return harness.predictions, harness.digest, harness.evaluated

    assert run(rows, 1000) == run(rows, np.inf) == run(1, np.inf)


@pytest.mark.parametrize("trained", [300, 3500])
def test_a_filter_that_hears_only_of_its_mistakes_stays_sound(trained):
    assuming = (each for each in REGIMES if "assume_predicted" in each.labels and not each.pads_spam)
    regimes = [REGIMES[0], *assuming]
    (_, best), *others = results(stream_of("sms_spam", shared_rows("sms_spam")), regimes, trained)
    assert len(others) == 3
    for regime, result in others:
        assert result.spam_caught > best.spam_caught - 0.02, regime.name
        assert result.ham_blocked < 0.01, regime.name
        assert result.log_loss < 1.3 * best.log_loss, regime.name
