"""The time for which brokers have held a client back, because it passed a quota."""

import threading
import time
from collections.abc import Callable


class ThrottledTime:
    """The sum of the pauses that brokers have imposed. Those that overlap count once.

    >>> throttled = ThrottledTime(clock=lambda: 0)
    >>> throttled.add(2), throttled.add(3), throttled.seconds
    (None, None, 3.0)
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.seconds = 0.0
        self._clock, self._until = clock, clock()
        self._lock = threading.Lock()

    def add(self, pause_seconds: float) -> None:
        with self._lock:
            now = self._clock()
            self.seconds += max(now + pause_seconds - max(self._until, now), 0)
            self._until = max(self._until, now + pause_seconds)
