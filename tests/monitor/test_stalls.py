import logging

from streamnb.monitor.stalls.tracker import StallTracker
from streamnb.waits import StandingWait, waiting_for


def test_the_innermost_wait_that_lasts_is_logged_once_a_minute_and_at_its_end(caplog):
    caplog.set_level(logging.INFO)
    tracker = StallTracker()
    with waiting_for("computation", "a batch", limit_seconds=30), waiting_for("registry", "a schema") as wait:
        for now in range(75):
            wait.what = f"a schema: try {now}"
            with waiting_for("kafka", "a short call"):
                assert tracker.check(now) is None  # the outer wait's limit is not the inner one's
        assert {cause: each for cause, each in tracker.stalled_seconds.items() if each} == {"registry": 74}
    tracker.check(75)
    assert (+tracker.counts, any(tracker.stalled_seconds.values())) == ({"registry": 1}, False)
    assert caplog.messages == [
        "stalled for 10 s, waiting for a schema: try 10",
        "stalled for 70 s, waiting for a schema: try 70",
        "no longer waiting, after 75 s, for a schema: try 74",
    ]


def test_a_standing_wait_lasts_until_it_is_cleared():
    tracker, wait = StallTracker(), StandingWait()
    for now in range(100):
        wait.set("kafka", "a broker")
        tracker.check(now)
        if now < 80 and now % 8 == 0:
            wait.clear()
    wait.clear()
    assert (tracker.stalled_seconds["kafka"], tracker.counts["kafka"]) == (26, 1)


def test_waits_that_have_one_cause_are_one_stall_until_the_last_has_ended(caplog):
    caplog.set_level(logging.INFO)
    tracker, waits = StallTracker(), [StandingWait() for _ in range(3)]
    for now in range(51):
        for wait, (start, end) in zip(waits, [(0, 30), (1, 20), (5, 50)], strict=True):
            wait.set("kafka", f"a call from {start} on") if start <= now < end else wait.clear()
        tracker.check(now)
    assert +tracker.counts == {"kafka": 1}
    assert caplog.messages == [
        "stalled for 10 s, waiting for a call from 0 on",
        "no longer waiting, after 50 s, for a call from 5 on",
    ]
