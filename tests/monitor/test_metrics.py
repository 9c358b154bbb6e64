import math
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.engine import REJECT_REASONS, Engine
from streamnb.engine.records import Batch
from streamnb.monitor.catalog import Metric, markdown_tables
from streamnb.monitor.metrics.quality import Baselines
from streamnb.monitor.metrics.samples import MAX_LABEL_CHARACTERS, MAX_NAMED_CLASSES, MAX_NAMED_SENSORS, OTHER
from tests.monitor.support import SPAM_AND_HAM, Rig, labelled_events
from tests.support import ROOT, batch_of, missing

EVENTS = labelled_events(1500)


@pytest.fixture(scope="module")
def rig():
    rig = Rig(SPAM_AND_HAM | {"output": {"thresholds": {"spam": 0.9}, "routes": {"class": {"spam": "-"}}}})
    rig.feed(EVENTS, batch_size=97)
    rig.monitor.lag({("events", 0): 7})
    rig.monitor.snapshot(999_000.0, 4096)
    rig.monitor.throttling(0.5, 2**20)
    rig.wait(1)
    return rig


@pytest.fixture(scope="module")
def labelled(rig):
    return [(event["label"], answer) for event, answer in zip(EVENTS, rig.predictions, strict=True)]


def test_the_docs_list_the_declared_metrics():
    assert markdown_tables() in (ROOT / "docs" / "metrics.md").read_text(encoding="utf-8")


def test_every_declared_metric_is_exported(rig):
    exported = {sample.metric for sample in rig.monitor.samples()}
    of_tenants = {metric for metric in Metric if "TENANT" in metric.name} | {Metric.WITHHELD_LABELS}
    assert not exported & of_tenants  # tests/tenants has them
    # The HTTP side adds these.
    assert set(Metric) - exported - of_tenants == {Metric.BUILD, Metric.HTTP_REQUESTS, Metric.HTTP_ANSWERS}


def test_promtool_finds_nothing_wrong(rig):
    if not shutil.which("promtool"):
        missing("promtool is not installed")
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=rig.metrics_text(), capture_output=True, text=True
    )
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_counts_agree_with_a_recount_of_the_output(rig, labelled):
    scrape = rig.scrape()
    published = Counter((answer["prediction"], answer["status"]) for _, answer in labelled)
    for (prediction, status), count in published.items():
        assert scrape("predictions_total", prediction=prediction, status=status) == count
    for (label, prediction), count in Counter(
        (label, answer["prediction"]) for label, answer in labelled
    ).items():
        assert scrape("confusion_total", label=label, prediction=prediction) == count
    for name in ("predictions_total", "confusion_total", "judged_total", "learned_total", "records_total"):
        assert scrape(name) == len(EVENTS)
    hits = [label == answer["prediction"] for label, answer in labelled]
    assert scrape("correct_total") == sum(hits)
    assert scrape("accuracy_ratio") == pytest.approx(np.mean(hits[-1000:]))
    assert scrape("commits_total") == 16
    assert scrape("stage_seconds_total", stage="process") == 8


def test_losses_and_calibration_agree_with_a_recount(rig, labelled):
    scrape = rig.scrape()
    loss = sum(-math.log(answer["probabilities"][label]) for label, answer in labelled)
    brier = sum(
        (chance - (name == label)) ** 2
        for label, answer in labelled
        for name, chance in answer["probabilities"].items()
    )
    assert scrape("log_loss_sum") == pytest.approx(loss)
    assert scrape("brier_score_sum") == pytest.approx(brier)
    assert scrape("log_loss_count") == scrape("calibration_judged_total") == len(EVENTS)
    sure = [(label, answer) for label, answer in labelled if answer["probability"] >= 0.9]
    assert scrape("calibration_judged_total", bin="1.0") == len(sure) > 0
    assert scrape("calibration_correct_total", bin="1.0") == sum(
        label == answer["prediction"] for label, answer in sure
    )
    assert scrape("calibration_probability_total", bin="1.0") == pytest.approx(
        sum(answer["probability"] for _, answer in sure)
    )


@pytest.mark.parametrize("batch_size", [1, 1500])
def test_quality_does_not_depend_on_batching(rig, batch_size):
    other = Rig()
    other.feed(EVENTS, batch_size)
    for name in ("baseline_correct_total", "baseline_accuracy_ratio", "log_loss_sum", "sensor_log_loss_sum"):
        assert other.scrape()(name) == pytest.approx(rig.scrape()(name))


@given(st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=12), min_size=1, max_size=6))
def test_baselines_equal_their_obvious_twins(batches):
    baselines, seen = Baselines(), []
    for labels in batches:
        majority, last = baselines.hits(np.array(labels))
        for position, label in enumerate(labels):
            assert majority[position] == (label == max(sorted(seen), key=seen.count, default=None))
            assert last[position] == (seen[-1:] == [label])
            seen.append(label)


def test_series_for_alerts_start_at_zero():
    scrape = Rig().scrape()
    assert {sample.labels["reason"] for sample in scrape.series("rejected_total")} == set(REJECT_REASONS)
    assert scrape("predictions_total", prediction="spam", status="ok") == 0
    assert scrape("confusion_total", label="ham", prediction="spam") == 0
    assert scrape("learned_total", label="spam") == scrape("labels_total", fate="unmatched") == 0
    assert scrape("drifts_total") == scrape("warning_active") == scrape("aborts_total") == 0
    assert scrape("accuracy_ratio") is scrape("snapshot_timestamp_seconds") is None


def test_latency_leaves_out_records_without_a_timestamp():
    rig = Rig()
    rig.commit(batch_of([{"text": "a"}, {"text": "b"}], [0, -0.001]))
    assert rig.scrape()("event_latency_seconds_count") == 0
    rig.commit(batch_of([{"text": "a"}, {"text": "b"}], [0, rig.now - 2]))
    assert rig.scrape()("event_latency_seconds_sum") == 2


def test_latency_is_of_events_alone_and_never_negative():
    rig = Rig()
    messages = [{"id": 1, "text": "a"}, {"id": 1, "label": "ham"}, b"{", {"text": "b"}, {"text": "c"}]
    rig.commit(batch_of(messages, [rig.now - 2, rig.now - 50, rig.now - 50, rig.now - 0.0004, rig.now + 9]))
    rig.now += 100  # a late scrape must not add to it
    scrape = rig.scrape()
    assert scrape("event_latency_seconds_sum") == pytest.approx(2.0004)
    buckets = [
        scrape("event_latency_seconds_bucket", le=edge) for edge in ("0.00025", "0.0005", "1.0", "2.5")
    ]
    assert buckets == [1, 2, 2, 3]
    assert scrape("rejected_total", reason="invalid_json") == 1


def test_late_and_changed_labels():
    rig = Rig()
    rig.feed([{"id": 1, "text": "win"}])
    rig.wait(30)
    rig.feed([{"id": 1, "label": "ham"}, {"id": 1, "label": "spam"}])
    scrape = rig.scrape()
    assert (scrape("label_delay_seconds_sum"), scrape("judged_total")) == (30, 1)
    assert scrape("labels_total", fate="changed") == scrape("unlearned_total", label="ham") == 1


def test_dropped_and_empty_batches_are_not_counted_as_work():
    rig = Rig()
    rig.engine.process(batch_of(EVENTS[:5]))
    rig.monitor.aborted()
    rig.commit(Batch(now=rig.now))
    scrape = rig.scrape()
    assert scrape("aborts_total") == 1
    assert scrape("predictions_total") == scrape("commits_total") == scrape("stage_seconds_total") == 0


def test_a_restore_that_reorders_the_classes_keeps_their_counts():
    rig = Rig({})
    rig.feed([{"text": "x", "label": label} for label in "aab"])
    rig.monitor.engine_changed(None)
    assert rig.scrape()("ready") == 0
    rig.engine = Engine(rig.config)
    rig.monitor.engine_changed(rig.engine)
    rig.feed([{"text": "x", "label": label} for label in "bba"])
    scrape = rig.scrape()
    assert scrape("confusion_total", label="a", prediction="a") == 1
    assert scrape("confusion_total", label="a", prediction="b") == 1
    assert scrape("confusion_total", prediction="") == 2
    assert scrape("log_loss_count") == 2  # the rest were of classes not yet known


def test_lag_goes_with_its_partition():
    rig = Rig()
    rig.monitor.lag({("events", 0): 5, ("events", 1): 6})
    rig.monitor.lag({("events", 1): 2})
    (sample,) = rig.scrape().series("consumer_lag_records")
    assert (sample.labels, sample.value) == ({"topic": "events", "partition": "1"}, 2)


def test_sizes_stand_beside_their_limits(rig):
    scrape, sizes = rig.scrape(), rig.engine.sizes()
    assert scrape("model_examples") == scrape("remembered_events") == len(EVENTS)
    assert scrape("vocabulary_tokens") == sum(sizes.model.vocabulary.values()) > 0
    assert scrape("remembered_bytes") == sizes.remembered_bytes
    assert scrape("remembered_limit_bytes") == rig.config.limits.remembered_bytes


def test_class_labels_are_bounded_and_nothing_is_lost():
    names = [f'{"x" * 100}"\\\n{number}' for number in range(MAX_NAMED_CLASSES + 20)]
    rig = Rig({"limits": {"classes": 500}})
    rig.feed([{"text": f"word{number}", "label": name} for number, name in enumerate(names)] * 2)
    scrape = rig.scrape()
    labels = {sample.labels["label"] for sample in scrape.series("learned_total")}
    assert len(labels) == MAX_NAMED_CLASSES + 1
    assert max(map(len, labels)) == MAX_LABEL_CHARACTERS
    assert scrape("learned_total", label=OTHER) == 40
    assert scrape("confusion_total") == scrape("predictions_total") == 2 * len(names)
    assert len(scrape.series("confusion_total")) <= 3 * len(names)


def test_sensor_labels_are_bounded_and_nothing_is_lost():
    fields = {f"field{number}": "category" for number in range(MAX_NAMED_SENSORS + 30)}
    rig = Rig({"fields": fields})
    rig.feed([dict.fromkeys(fields, label) | {"label": label} for label in "abab"])
    rig.wait(1)
    scrape = rig.scrape()
    for name in ("sensor_weight", "sensor_log_loss_sum", "vocabulary_tokens"):
        assert len(scrape.series(name)) == MAX_NAMED_SENSORS + 1
    first = scrape.series("sensor_log_loss_count")[0].value
    assert scrape("sensor_log_loss_count", sensor=OTHER) >= 30 * first > 0


def test_throughput_falls_to_zero_when_the_stream_stops():
    rig = Rig()
    for _ in range(10):
        rig.feed([{"text": "a"}] * 20)
        rig.wait(1)
    assert rig.monitor.summary().events_per_second == 20
    for _ in range(6):
        rig.wait(1)
    assert rig.monitor.summary().events_per_second == 0
