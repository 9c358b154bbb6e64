"""The waits that have lasted long enough to be stalls, in the log and as figures for the metrics."""

import logging
import sys
import threading
from collections import Counter
from dataclasses import dataclass
from typing import get_args

from streamnb.waits import Cause, Wait, current_waits

log = logging.getLogger(__name__)

STALL_SECONDS = 10.0
REPEAT_SECONDS = 60.0  # between the log lines of one stall
CAUSES: tuple[str, ...] = get_args(Cause)
_MAY_TAKE_LONG = ("startup", "restore", "snapshot")  # and so are no cause for a warning


@dataclass
class _Seen:
    """When a wait was first seen, and when it was last logged."""

    first_at: float
    logged_at: float | None = None


class StallTracker:
    """A sampler of the process's waits. It times them itself, so that a wait need not read the clock."""

    def __init__(self) -> None:
        self.stalled_seconds = dict.fromkeys(CAUSES, 0.0)  # of each cause's longest stall under way
        self.counts = Counter(dict.fromkeys(CAUSES, 0))
        self._seen: dict[Wait, _Seen] = {}

    def check(self, now: float) -> Wait | None:
        """Take a sample, and log what is new. Returns a wait that has passed its limit, if one has."""
        before, self._seen = (
            self._seen,
            {wait: self._seen.get(wait) or _Seen(now) for wait in current_waits()},
        )
        for wait, seen in before.items():
            if wait not in self._seen and seen.logged_at is not None:
                log.info("no longer waiting, after %.0f s, for %s", now - seen.first_at, wait.what)
        lasting = [wait for wait, seen in self._seen.items() if now - seen.first_at >= STALL_SECONDS]
        seconds, overdue = dict.fromkeys(CAUSES, 0.0), None
        for wait in innermost(lasting):
            waited_seconds = now - self._seen[wait].first_at
            seconds[wait.cause] = max(seconds[wait.cause], waited_seconds)
            self._report(wait, now)
            if waited_seconds > wait.limit_seconds:
                overdue = wait
        self.stalled_seconds = seconds
        return overdue

    def _report(self, wait: Wait, now: float) -> None:
        seen = self._seen[wait]
        if seen.logged_at is None:
            self.counts[wait.cause] += 1
        elif now - seen.logged_at < REPEAT_SECONDS:
            return
        seen.logged_at, extra = now, {"cause": wait.cause}
        if wait.cause in _MAY_TAKE_LONG:
            log.info("still waiting, after %.0f s, for %s", now - seen.first_at, describe(wait), extra=extra)
        else:
            log.warning(
                "stalled for %.0f s, waiting for %s", now - seen.first_at, describe(wait), extra=extra
            )


def innermost(waits: list[Wait]) -> list[Wait]:
    """Each thread's latest wait, and those that block no thread."""
    return list({wait.thread or wait: wait for wait in waits}.values())


def describe(wait: Wait) -> str:
    """What is waited for, and the line of our code that its thread stands at."""
    frame = None if wait.thread == threading.get_ident() else sys._current_frames().get(wait.thread or 0)
    while frame is not None:
        if (module := frame.f_globals.get("__name__", "")).startswith("streamnb."):
            return f"{wait.what} (in {module}.{frame.f_code.co_qualname}, line {frame.f_lineno})"
        frame = frame.f_back
    return wait.what
