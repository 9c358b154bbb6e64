"""The waits that have lasted long enough to be stalls, in the log and as figures for the metrics."""

import logging
import math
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
class _Stall:
    """A stall that has been logged: when its first wait began, and what was last said of it."""

    began_at: float
    what: str
    logged_at: float = -math.inf


class StallTracker:
    """A sampler of the process's waits. It times them itself, so that a wait need not read the clock.

    Waits that have one cause are one stall, since a silent broker holds up several threads.
    """

    def __init__(self) -> None:
        self.stalled_seconds = dict.fromkeys(CAUSES, 0.0)  # of each cause's longest wait under way
        self.counts = Counter(dict.fromkeys(CAUSES, 0))
        self._seen_at: dict[Wait, float] = {}
        self._stalls: dict[str, _Stall] = {}

    def check(self, now: float) -> Wait | None:
        """Take a sample, and log what is new. Returns a wait that has passed its limit, if one has."""
        seen_at = self._seen_at = {wait: self._seen_at.get(wait, now) for wait in current_waits()}
        lasting = [wait for wait, began_at in seen_at.items() if now - began_at >= STALL_SECONDS]
        for cause in sorted(self._stalls.keys() - {wait.cause for wait in lasting}):
            ended = self._stalls.pop(cause)
            log.info("no longer waiting, after %.0f s, for %s", now - ended.began_at, ended.what)
        seconds = dict.fromkeys(CAUSES, 0.0)
        for wait in one_of_each_cause(lasting):
            seconds[wait.cause] = now - seen_at[wait]
            self._report(wait, now)
        self.stalled_seconds = seconds
        return next((wait for wait in _innermost(lasting) if now - seen_at[wait] > wait.limit_seconds), None)

    def _report(self, wait: Wait, now: float) -> None:
        if wait.cause not in self._stalls:
            self._stalls[wait.cause] = _Stall(self._seen_at[wait], wait.what)
            self.counts[wait.cause] += 1
        stall = self._stalls[wait.cause]
        stall.what = wait.what
        if now - stall.logged_at < REPEAT_SECONDS:
            return
        stall.logged_at, seconds, extra = now, now - stall.began_at, {"cause": wait.cause}
        if wait.cause in _MAY_TAKE_LONG:
            log.info("still waiting, after %.0f s, for %s", seconds, describe(wait), extra=extra)
        else:
            log.warning("stalled for %.0f s, waiting for %s", seconds, describe(wait), extra=extra)


def one_of_each_cause(waits: list[Wait]) -> list[Wait]:
    """Of the innermost waits, the oldest that has each cause."""
    innermost = set(_innermost(waits))
    oldest: dict[str, Wait] = {}
    for wait in filter(innermost.__contains__, waits):
        oldest.setdefault(wait.cause, wait)
    return list(oldest.values())


def _innermost(waits: list[Wait]) -> list[Wait]:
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
