"""How any code says what it is waiting for, so that a stall can be named.

    with waiting_for("registry", f"the schema registry at {url}") as wait:
        while (error := try_once()) is not None:
            wait.what = f"the schema registry at {url}: {error}"

That is all: the watchdog logs a wait that lasts, exports it, and ends the process if it outlasts a SIGTERM.
A wait reads no clock and takes no lock. Like loggers, waits belong to the process, so nothing is passed in.
"""

import math
import threading
from typing import Literal, Self

# The values of the metrics' label `cause`.
Cause = Literal[
    "startup",
    "restore",
    "snapshot",
    "kafka",
    "open_transaction",
    "input",
    "output",
    "disk",
    "computation",
    "registry",
    "embedding",
]

_current: dict["Wait", None] = {}  # in the order that they began


class Wait:
    """One wait. `what` completes "waiting for", goes into the log, and may be changed meanwhile.

    A long write sets `has_advanced` after each piece, and the watchdog clears it.
    """

    __slots__ = ("cause", "has_advanced", "limit_seconds", "thread", "what")

    def __init__(self, cause: Cause, what: str, thread: int | None, limit_seconds: float = math.inf) -> None:
        self.cause, self.what, self.thread, self.limit_seconds = cause, what, thread, limit_seconds
        self.has_advanced = False

    def __enter__(self) -> Self:
        _current[self] = None
        return self

    def __exit__(self, *_: object) -> None:
        _current.pop(self, None)


def waiting_for(cause: Cause, what: str, limit_seconds: float = math.inf) -> Wait:
    """A context in which this thread waits. Of nested waits that last, the innermost is reported.

    The process exits with 1 if that one passes its `limit_seconds`.
    """
    return Wait(cause, what, threading.get_ident(), limit_seconds)


class StandingWait:
    """A wait that blocks no thread: the loop goes on turning, and finds each time that it cannot go on."""

    def __init__(self) -> None:
        self._wait: Wait | None = None

    def set(self, cause: Cause, what: str) -> None:
        """Begin the wait, or describe the one under way anew."""
        if self._wait is None:
            self._wait = Wait(cause, what, thread=None).__enter__()
        self._wait.cause, self._wait.what = cause, what

    def clear(self) -> None:
        if self._wait is not None:
            self._wait.__exit__()
            self._wait = None


def current_waits() -> list[Wait]:
    """The waits under way in all threads, oldest first."""
    return list(_current.copy())
