"""A limit on the processor time of HTTP, which shares the interpreter with the stream."""

import selectors
import time
from collections.abc import Callable

SHARE_WHILE_BUSY = 0.1  # of one core
BURST_SECONDS = 0.5  # ordinary scrapes and probes never use this up


class CpuBudget:
    """A token bucket of processor time. It is only drawn on while the stream has work."""

    def __init__(
        self, is_busy: Callable[[], bool], steady_clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._is_busy = is_busy
        self._clock = steady_clock
        self._paid_off_at = steady_clock()

    def spend(self, cpu_seconds: float) -> None:
        if self._is_busy():
            self._paid_off_at = max(self._paid_off_at, self._clock()) + cpu_seconds / SHARE_WHILE_BUSY

    def wait_seconds(self) -> float:
        return max(self._paid_off_at - self._clock() - BURST_SECONDS / SHARE_WHILE_BUSY, 0.0)


class PacedSelector(selectors.DefaultSelector):
    """A selector that charges the event loop's processor time to a budget, and sleeps when it is spent.

    Every iteration of the loop passes through its selector, so even a malformed request is charged.
    """

    def __init__(self, budget: CpuBudget) -> None:
        super().__init__()
        self._budget = budget
        self._cpu_seconds = time.thread_time()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        before, self._cpu_seconds = self._cpu_seconds, time.thread_time()
        self._budget.spend(self._cpu_seconds - before)
        if wait_seconds := self._budget.wait_seconds():
            time.sleep(wait_seconds)
        return super().select(timeout)
