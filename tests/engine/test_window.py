import pytest

from streamnb.engine.join.store import BYTES_PER_CLASS, RECORD_OVERHEAD_BYTES
from streamnb.engine.records import Batch
from tests.engine.harness import Harness, digest_of, event, label
from tests.support import batch_of, shared_rows

WINDOW = {"labels": {"window_seconds": 100}}
ASSUME = {"labels": {"window_seconds": 100, "assume": "ham", "assume_after_seconds": 10}}


@pytest.mark.parametrize(("delay", "counts"), [(100, {"spam": 1}), (101, {})])
@pytest.mark.parametrize("order", [1, -1], ids=["late", "early"])
def test_a_label_joins_only_inside_the_window(order, delay, counts):
    harness = Harness(WINDOW)
    first, second = [event("a"), label("a", "spam")][::order]
    harness.send(first, time=1000)
    harness.send(second, time=1000 + delay)
    harness.take(harness.engine.finish())
    assert harness.counts == counts
    assert harness.reasons == ([] if counts else ["unmatched_label"])


def test_an_unmatched_label_keeps_its_bytes_and_position():
    harness = Harness(WINDOW)
    harness.send(b'{"id": "a",   "label": "spam"}')
    harness.send(event("b"), time=101)
    (letter,) = harness.dead_letters
    assert (letter.original, letter.position) == (b'{"id": "a",   "label": "spam"}', "test:1")
    assert "window_seconds" in letter.detail


def test_catching_up_expires_nothing():
    harness = Harness(WINDOW)
    batch = batch_of([event("a"), label("a", "spam")], [0, 50])
    batch.now = 1e9
    harness.process(batch)
    assert harness.counts == {"spam": 1}


def test_one_record_from_the_far_future_expires_nothing():
    harness = Harness({**WINDOW, "input": {"time": "at"}})
    harness.send(event("a", at="2020-01-01"), event("b", at="2999-01-01"), label("a", "spam"), time=1.7e9)
    assert harness.counts == {"spam": 1}


def test_a_configured_time_rules_over_arrival():
    harness = Harness({**WINDOW, "input": {"time": "at"}})
    harness.send(event("a"), event("b", at=0), event("c", at="1970-01-01T00:01:40Z"), time=1e9)
    assert harness.engine.sizes().remembered_events == 3
    harness.send(event("d", at="101"), time=1e9)
    assert harness.engine.sizes().remembered_events == 2


def test_a_rejected_record_does_not_move_stream_time():
    harness = Harness(WINDOW)
    harness.send(event("a"))
    harness.send(b"{", time=500)
    harness.send(label("a", "spam"), time=50)
    assert harness.counts == {"spam": 1}


def test_the_cap_forgets_the_oldest_and_reports_the_window_that_is_left():
    record_bytes = RECORD_OVERHEAD_BYTES + 2 * BYTES_PER_CLASS + len(b'{"id": "0", "text": "win cash"}') + 1
    limits = {"remembered_bytes": 3 * record_bytes}
    harness = Harness({**WINDOW, "limits": limits, "model": {"classes": ["ham", "spam"]}})
    assert harness.engine.sizes().window_seconds == 100
    outcome = harness.process(batch_of([event(str(n)) for n in range(5)], [0, 10, 20, 30, 40]))
    sizes = harness.engine.sizes()
    assert (sizes.remembered_events, sizes.remembered_bytes, sizes.window_seconds) == (
        3,
        3 * record_bytes,
        20,
    )
    assert outcome.tally.forgotten == {"cap": 2}
    harness.send(label("2", "spam"), label("1", "ham"), time=40)
    assert harness.counts == {"spam": 1}


def test_an_unlabelled_event_is_assumed_until_a_label_corrects_it():
    harness = Harness(ASSUME)
    harness.send(event("a"), event("b", "hello", label="spam"), {"text": "no id"})
    harness.send(event("c"), time=9)
    assert harness.counts == {"spam": 1}
    harness.send(event("d"), time=10)
    assert harness.predictions[-1]["learned"] == 3
    harness.send(label("a", "spam"), time=11)
    assert harness.digest == digest_of(("win cash", "spam"), ("hello", "spam"), ("no id", "ham"))


def test_a_withdrawal_before_the_deadline_is_assumed_and_one_after_it_is_not():
    harness = Harness(ASSUME)
    harness.send(event("a", "one", label="spam"), event("b", "two", label="spam"), label("a", None))
    harness.send(label("b", None), time=20)
    harness.send(event("c"), time=50)
    assert harness.digest == digest_of(("one", "ham"))


def test_idle_time_passes_without_jumping_to_the_present():
    harness = Harness(ASSUME)
    harness.send(event("a"))
    harness.process(Batch(now=1e9, idle_seconds=6))
    assert harness.counts == {}
    harness.process(Batch(now=1e9, idle_seconds=6))
    assert harness.counts == {"ham": 1}
    assert harness.engine.sizes().remembered_events == 1


def test_an_event_pushed_out_by_the_cap_is_assumed_first():
    harness = Harness({**ASSUME, "limits": {"remembered_bytes": RECORD_OVERHEAD_BYTES + 100}})
    harness.send(event("a"), event("b"), event("c"))
    assert harness.counts == {"ham": 2}


@pytest.mark.parametrize("report_delay", [20, 300], ids=["reported before it is assumed", "reported after"])
def test_spam_reports_alone_train_a_usable_model(report_delay):
    rows = shared_rows("sms_spam")
    timed = [(second, event(row["id"], row["text"])) for second, row in enumerate(rows)]
    timed += [
        (second + report_delay, label(row["id"], "spam"))
        for second, row in enumerate(rows)
        if row["label"] == "spam"
    ]
    times, messages = zip(*sorted(timed, key=lambda pair: pair[0]), strict=True)
    harness = Harness({"labels": {"assume": "ham", "assume_after_seconds": 100}})
    harness.process(batch_of(messages, times))
    flagged = {"ham": [], "spam": []}
    for row, prediction in list(zip(rows, harness.predictions, strict=True))[len(rows) // 2 :]:
        flagged[row["label"]].append(prediction["prediction"] == "spam")
    assert sum(flagged["ham"]) < 0.02 * len(flagged["ham"])
    assert sum(flagged["spam"]) > 0.8 * len(flagged["spam"])
