"""Wrong times among right ones, from Kafka's timestamps and from a key of the message."""

import random

import pytest

from streamnb.engine.records import Batch, Origin
from tests.engine.harness import Harness, event, label
from tests.support import batch_of

NOW = 1.8e9
DAY = 86_400
EVENTS = 600
WRONG_TIMES = {"now": (NOW, "future"), "years ahead": (NOW + 999 * DAY, "future"), "years ago": (1e8, "past")}
WRONG_TIMES |= {"0": (0, "missing"), "-1": (-1, "missing")}
ASSUME = {"window_seconds": 3600, "assume": "ham", "assume_after_seconds": 600}


def backlog():
    """Three days of events at uneven gaps, with each label a minute behind."""
    chance, timed = random.Random(1), []
    for number in range(EVENTS):
        time = NOW - 4 * DAY + chance.uniform(0, 3 * DAY)
        timed += [(time, event(number)), (time + 60, label(number, "ham" if number % 5 else "spam"))]
    return sorted(timed, key=lambda pair: pair[0])


def run(timed, is_in_message, labels):
    harness = Harness({"labels": labels, "input": {"time": "at"} if is_in_message else {}})
    times, messages = zip(*timed, strict=True)
    if is_in_message:
        messages, times = [message | {"at": time} for time, message in timed], [NOW] * len(timed)
    batch = batch_of(messages, times, Origin("events", 0))
    batch.now = NOW
    return harness, harness.process(batch)


@pytest.mark.parametrize("is_in_message", [False, True], ids=["timestamp", "input.time"])
@pytest.mark.parametrize("wrong", WRONG_TIMES)
@pytest.mark.parametrize(("place", "count"), [(0, 1), (1, 1), (400, 1), (401, 1), (400, 4)])
def test_wrong_times_in_a_backlog_lose_no_label_and_are_counted(wrong, place, count, is_in_message):
    time, kind = WRONG_TIMES[wrong]
    timed = backlog()
    timed[place : place + count] = [(time, message) for _, message in timed[place : place + count]]
    harness, outcome = run(timed, is_in_message, ASSUME)
    assert harness.counts == {"ham": EVENTS * 4 / 5, "spam": EVENTS / 5}
    assert (harness.label_outcomes["applied"], harness.dead_letters) == (EVENTS, [])
    assert outcome.tally.outliers == {kind: count}
    assert harness.engine.sizes().remembered_events < 30  # and it holds up no expiry


@pytest.mark.parametrize("every", [2, 3, 4])
@pytest.mark.parametrize("wrong", [1.0, NOW / 1000, NOW - 4 * DAY])
def test_a_producer_whose_clock_stands_still_is_reported_and_as_a_minority_stops_nothing(every, wrong):
    times = [NOW - 4 * DAY + 45 * number + 1200 * (number > 100) for number in range(2000)]
    timed = [(time if number % every else wrong, event(number)) for number, time in enumerate(times)]
    harness, outcome = run(timed, False, ASSUME)
    assert outcome.tally.outliers.total() > 0.9 * 2000 / every
    assert every == 2 or harness.counts["ham"] > 1900


def test_right_times_are_no_outliers():
    assert not run(backlog(), False, ASSUME)[1].tally.outliers


def test_one_live_event_from_a_fast_clock_empties_no_window():
    harness = Harness({"labels": {"window_seconds": 600}})
    harness.process(batch_of(map(event, range(300)), [NOW + second for second in range(300)]))
    fast = batch_of([event("fast")], [NOW + 3300])
    fast.now = NOW + 300
    assert harness.process(fast).tally.outliers == {"future": 1}
    harness.send(*(label(number, "ham") for number in range(300)), time=NOW + 301)
    assert harness.counts == {"ham": 300}


def test_stream_time_follows_a_real_gap_once_most_records_have_crossed_it():
    harness = Harness({"labels": {"window_seconds": 600}})
    harness.process(batch_of(map(event, range(100)), [NOW + second for second in range(100)]))
    harness.send(*(event(f"after{n}") for n in range(11)), time=NOW + DAY)
    assert harness.engine.sizes().remembered_events == 111
    harness.send(event("twelfth"), time=NOW + DAY)
    assert harness.engine.sizes().remembered_events == 12


def test_a_quiet_stream_goes_on_from_its_own_time_after_a_rewind():
    harness = Harness({"labels": ASSUME})
    harness.send(event("a"), event("b"), time=NOW)
    harness.engine.store.stream_time.rewind(float("-inf"))
    harness.process(Batch(now=NOW + 601, idle_seconds=601))
    assert harness.counts == {"ham": 2}
