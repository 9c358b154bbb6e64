import random
import uuid

import pytest

from streamnb.engine.records import Batch
from tests.engine.harness import Harness, digest_of, event, label
from tests.support import batch_of, shared_rows

START = 1e9
WINDOW = {"labels": {"window_seconds": 100}}
ASSUME = {"labels": {"window_seconds": 100, "assume": "ham", "assume_after_seconds": 10}}


def started(config, **options):
    harness = Harness(config, **options)
    harness.move_to(START)
    return harness


@pytest.mark.parametrize(("delay", "counts"), [(100, {"spam": 1}), (101, {})])
@pytest.mark.parametrize("order", [1, -1], ids=["late", "early"])
def test_a_label_joins_only_inside_the_window(order, delay, counts):
    harness = started(WINDOW)
    first, second = [event("a"), label("a", "spam")][::order]
    harness.send(first, time=START)
    harness.move_to(START + delay)
    harness.send(second, time=START + delay)
    harness.take(harness.engine.finish())
    assert harness.counts == counts
    assert harness.reasons == ([] if counts else ["unmatched_label"])


def test_an_unmatched_label_keeps_its_bytes_and_position():
    harness = started(WINDOW)
    harness.send(b'{"id": "a",   "label": "spam"}', time=START)
    harness.move_to(START + 101)
    (letter,) = harness.dead_letters
    assert (letter.original, letter.position) == (b'{"id": "a",   "label": "spam"}', "test:1")
    assert "window_seconds" in letter.detail


def test_catching_up_expires_nothing():
    harness = Harness(WINDOW)
    batch = batch_of([event("a"), event("b"), label("a", "spam")], [1, 2, 50])
    batch.now = START
    harness.process(batch)
    assert harness.counts == {"spam": 1}


def test_a_configured_time_rules_over_arrival():
    harness = Harness({**WINDOW, "input": {"time": "at"}})
    harness.send(event("timeless"), *(event(at, at=at) for at in range(1, 102)), time=START)
    assert harness.engine.sizes().remembered_events == 102
    harness.send(event("last", at="1970-01-01T00:01:42Z"), time=START)
    assert harness.engine.store.remembers(["1", "2", "last"]).tolist() == [True, True, True]
    harness.send(event(103, at=103), time=START)
    assert harness.engine.store.remembers(["timeless", "1", "2", "3"]).tolist() == [False, False, False, True]


def test_rejected_records_do_not_move_stream_time():
    harness = started(WINDOW)
    harness.send(event("a"), time=START)
    harness.send(*[b"{"] * 50, time=START + 500)
    harness.send(label("a", "spam"), time=START + 50)
    assert harness.counts == {"spam": 1}


def test_the_cap_forgets_the_oldest_and_reports_the_window_that_is_left():
    harness = Harness({"labels": {"window_seconds": 10_000}, "limits": {"remembered_bytes": 100_000}})
    assert harness.engine.sizes().window_seconds == 10_000
    outcome = harness.process(batch_of([event(n) for n in range(3000)], [START + n for n in range(3000)]))
    sizes = harness.engine.sizes()
    assert 80_000 < sizes.remembered_bytes <= 100_000
    assert outcome.tally.forgotten == {"cap": 3000 - sizes.remembered_events}
    assert sizes.window_seconds == sizes.remembered_events - 1
    oldest = 3000 - sizes.remembered_events
    harness.send(label(oldest, "spam"), label(oldest - 1, "ham"), time=START + 3000)
    assert harness.counts == {"spam": 1}


def test_a_remembered_event_takes_little_more_than_its_compressed_fields():
    chance, harness = random.Random(0), Harness()
    words = [chance.randbytes(3).hex() for _ in range(3000)]
    messages = [
        event(
            str(uuid.UUID(int=chance.getrandbits(128))),
            " ".join(chance.choices(words, k=11)),
            unused="x" * 999,
        )
        for _ in range(10_000)
    ]
    harness.send(*messages)
    harness.engine.store.end_period()
    assert harness.engine.sizes().remembered_bytes / len(messages) < 150
    (shard,) = harness.engine.store.shards.values()
    assert {name for _, table in shard.rows() for name in table.columns} == {"id", "status", "text:text"}


def test_an_unlabelled_event_is_assumed_until_a_label_corrects_it():
    harness = started(ASSUME)
    harness.send(event("a"), event("b", "hello", label="spam"), {"text": "no id"}, time=START)
    harness.move_to(START + 9)
    assert harness.counts == {"spam": 1}
    harness.send(event("d"), time=START + 10)
    assert harness.predictions[-1]["learned"] == 3
    harness.send(label("a", "spam"), time=START + 11)
    assert harness.digest == digest_of(("win cash", "spam"), ("hello", "spam"), ("no id", "ham"))


def test_a_withdrawal_before_the_deadline_is_assumed_and_one_after_it_is_not():
    harness = started(ASSUME)
    harness.send(
        event("a", "one", label="spam"), event("b", "two", label="spam"), label("a", None), time=START
    )
    harness.move_to(START + 20)
    harness.send(label("b", None), time=START + 20)
    harness.move_to(START + 50)
    assert harness.digest == digest_of(("one", "ham"))


@pytest.mark.parametrize("time", [START, 0], ids=["dated", "with no timestamp"])
def test_idle_time_passes_without_jumping_to_the_present(time):
    harness = Harness(ASSUME)
    harness.send(event("a"), time=time)
    harness.process(Batch(now=2 * START, idle_seconds=0.1))
    harness.process(Batch(now=2 * START + 6, idle_seconds=6))
    assert harness.counts == {}
    harness.process(Batch(now=2 * START + 12, idle_seconds=6))
    assert harness.counts == {"ham": 1}
    assert harness.engine.sizes().remembered_events == 1


def test_an_event_pushed_out_by_the_cap_is_assumed_first():
    harness = Harness({**ASSUME, "limits": {"remembered_bytes": 2000}})
    outcome = harness.send(*map(event, range(30)))
    assert harness.counts == {"ham": outcome.tally.forgotten["cap"]}


def test_time_stands_still_while_it_is_held_and_then_catches_up():
    harness = started(ASSUME)
    harness.send(event("a"), event("b"), time=START)
    later = batch_of(map(event, range(50)), [START + 500] * 50)
    later.hold_time = START + 1
    harness.process(later)
    assert (harness.counts, harness.engine.sizes().held_seconds) == ({}, 499)
    hidden = batch_of([label("a", "spam")], [START + 2])
    hidden.hold_time = START + 1
    harness.process(hidden)
    harness.process(Batch(now=START + 500))
    assert (harness.counts, harness.engine.sizes().held_seconds) == ({"spam": 1, "ham": 1}, 0)


@pytest.mark.parametrize("kind", ["assumed", "unmatched"])
def test_work_that_falls_due_at_once_is_spread_over_batches_of_bounded_size(kind):
    texts = [random.Random(n).randbytes(100).hex() for n in range(2000)]
    waiting = [
        event(n, text) if kind == "assumed" else label(n, "ham") | {"x": text} for n, text in enumerate(texts)
    ]
    later = batch_of([event(f"later{n}") for n in range(30)], [START + 7200] * 30)
    bounded, whole = started(ASSUME, track_changes=True), started(ASSUME)
    for harness in (bounded, whole):
        harness.send(*waiting, time=START)
    whole.process(later)
    later.work_bytes, sizes = 20_000, []
    while later.values:
        outcome = bounded.process(later)
        originals = [letter.original for letter in outcome.dead_letters]
        sizes.append(len(bounded.engine.take_updates()) + sum(map(len, originals)))
        later = later.part(slice(len(later.values) - outcome.rows_left, None))
    assert max(sizes) <= later.work_bytes < sum(sizes) / 10
    assert bounded.label_outcomes[kind] == len(texts)
    assert (bounded.predictions, bounded.digest) == (whole.predictions, whole.digest)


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
