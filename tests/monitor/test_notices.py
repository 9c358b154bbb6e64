import pytest

from streamnb.engine.records import OUTLIER_KINDS, Batch, Origin
from streamnb.monitor.metrics.notices import INCIDENT_ACTIVE_SECONDS, REJECTS_LOGGED_IN_PERIOD
from tests.monitor.support import SPAM_AND_HAM, Rig, labelled_events
from tests.support import batch_of


def active(rig):
    return {sample.labels["warning"] for sample in rig.scrape().series("warning_active") if sample.value}


def without_label(event):
    return {"id": event["id"], "text": event["text"]}


def spam_reports(events):
    """Each event, and after it a label if it is spam."""
    for event in events:
        yield without_label(event)
        if event["label"] == "spam":
            yield {"id": event["id"], "label": "spam"}


def test_a_healthy_stream_gets_no_warning(caplog):
    rig = Rig()
    rig.feed(labelled_events(5000))
    rig.wait(1)
    assert not active(rig)
    assert not caplog.records


def test_spam_reports_alone_are_one_sided_even_where_the_shares_agree(caplog):
    rig = Rig({})
    rig.feed(list(spam_reports(labelled_events(3000))))
    assert active(rig) == {"one_sided"}
    assert rig.scrape()("class_share_gap_ratio") == 0
    assert rig.scrape()("accuracy_ratio") > 0.99
    (line,) = caplog.messages
    assert "all 'spam'" in line
    assert "[labels] assume" in line


def test_the_warning_ends_when_other_labels_come():
    rig = Rig()
    rig.feed(list(spam_reports(labelled_events(1000))))
    assert "one_sided" in active(rig)
    rig.feed(labelled_events(6000, first_id=1000))
    assert not active(rig)


def test_assumed_labels_are_the_other_side():
    rig = Rig(SPAM_AND_HAM | {"labels": {"assume": "ham", "assume_after_seconds": 2}})
    messages = list(spam_reports(labelled_events(6000)))
    for start in range(0, len(messages), 100):
        rig.feed(messages[start : start + 100])
        rig.wait(1)
    assert not active(rig)


def test_one_class_is_not_one_sided_where_every_event_is_labelled():
    rig = Rig()
    rig.feed(labelled_events(1000, spam_share=0))
    assert not active(rig)


def test_shares_that_part_ways(caplog):
    rig = Rig()
    events = labelled_events(8000, noise=0)
    rig.feed(events[:1000])
    rig.feed([e if e["label"] == "spam" or e["id"] % 10 == 0 else without_label(e) for e in events[1000:]])
    assert active(rig) == {"share_gap"}
    assert rig.scrape()("class_share_gap_ratio") > 0.3
    assert "of the predictions" in caplog.text


def test_labels_from_another_partition(caplog):
    rig = Rig()
    for number in range(3):
        rig.feed([{"id": number, "text": "win"}], origin=Origin("events", 0))
        rig.feed([{"id": number, "label": "spam"}], origin=Origin("events", 1))
        rig.wait(1)
    assert rig.scrape()("cross_partition_labels_total") == rig.scrape()("labels_total") == 3
    assert not active(rig) and not caplog.messages


def test_wrong_times_are_counted_and_logged_once(caplog):
    rig = Rig()
    for _ in range(3):
        batch = batch_of(labelled_events(3), [rig.now, -1, rig.now + 3000])
        batch.now = rig.now
        rig.monitor.committed(batch, rig.engine.process(batch), {})
        rig.wait(1)
    assert active(rig) == {"wrong_times"}
    assert [rig.scrape()("timestamp_outliers_total", kind=kind) for kind in OUTLIER_KINDS] == [3, 3, 0]
    (line,) = caplog.messages
    assert "1 missing, 1 future" in line
    rig.wait(INCIDENT_ACTIVE_SECONDS)
    assert not active(rig)


@pytest.mark.parametrize(
    ("time", "unit", "is_doubted"),
    [
        (20260131, "seconds", True),
        ("20260131", "seconds", True),
        (202601310600, "milliseconds", True),
        ("2026-01-31", "seconds", False),
        (1769817600, "seconds", False),
        (5000, "seconds", False),
    ],
)
def test_dates_that_are_read_as_epoch_numbers_are_named(caplog, time, unit, is_doubted):
    rig = Rig(SPAM_AND_HAM | {"input": {"time": "day", "time_unit": unit}})
    rig.now = 1.8e9
    rig.feed([event | {"day": time} for event in labelled_events(20)])
    assert (f"`day` has numbers such as {time}," in caplog.text) == is_doubted
    assert active(rig) == ({"wrong_times"} if is_doubted else set())


def test_time_that_is_held_for_long(caplog):
    rig = Rig()
    rig.feed(labelled_events(20))
    rig.engine.process(Batch(group_time=rig.now + 400, hold_time=rig.now))
    rig.wait(1)
    assert (active(rig), rig.scrape()("stream_time_held_seconds")) == (
        {"time_held"},
        pytest.approx(400, abs=1),
    )
    assert "nothing expires" in caplog.text


def test_each_failure_of_the_cache_is_logged_and_counted(caplog):
    rig = Rig()
    for message in ("one is damaged", "another is damaged"):
        rig.monitor.cache_failed(message)
    rig.monitor.evicted_at_load(7)
    assert (active(rig), rig.scrape()("cache_failures_total")) == ({"cache"}, 2)
    assert rig.scrape()("forgotten_events_total", cause="cap") == 7
    assert len(caplog.messages) == 3


def test_a_cap_that_shortens_the_window(caplog):
    rig = Rig({"limits": {"remembered_bytes": 20_000}})
    for second in range(20):
        rig.feed(list(map(without_label, labelled_events(20, first_id=20 * second))))
        rig.wait(1)
    scrape = rig.scrape()
    assert active(rig) == {"short_window"}
    assert scrape("label_window_seconds") < 20 < scrape("label_window_limit_seconds")
    assert scrape("forgotten_events_total", cause="cap") > 0
    (line,) = caplog.messages
    assert "limits.remembered_bytes" in line


def test_mixed_configs_stand_until_they_agree_and_are_not_logged_twice(caplog):
    rig = Rig()
    rig.monitor.configs_differ("the replicas' configs differ")
    assert active(rig) == {"mixed_configs"}
    rig.monitor.configs_differ(None)
    assert not active(rig) and not caplog.messages


@pytest.mark.parametrize("end", [lambda rig: rig.wait(60), lambda rig: rig.monitor.close()])
def test_rejects_are_logged_at_a_limited_rate(caplog, end):
    rig = Rig(log_rejects=True)
    rig.feed([b'{"text": "my secret'] * 100, batch_size=7)
    assert len(caplog.messages) == REJECTS_LOGGED_IN_PERIOD
    assert "test:1 (invalid_json)" in caplog.messages[0]
    end(rig)
    assert "rejected 90 more" in caplog.text
    rig.feed([b"[]"])
    assert "not_an_object" in caplog.messages[-1]
    assert "secret" not in caplog.text


def test_rejects_with_a_sink_are_not_logged(caplog):
    Rig().feed([b"{"])
    assert not caplog.records
