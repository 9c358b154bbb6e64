"""Reading in the background, so that the loop can keep polling the group and can be told to stop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic

from streamnb.transport.kafka.background import Result
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.runtime import Runtime
from streamnb.waits import waiting_for


class _AbandonedError(Exception):
    """The end of a task whose result is no longer wanted."""


class Task(Generic[Result]):
    """Work that begins once `after` is done, and that ends at its next callback if it is abandoned.

    `what` names its result, should that be long in coming.
    """

    def __init__(
        self,
        runtime: Runtime,
        what: str,
        work: Callable[[ReadCallbacks], Result],
        callbacks: ReadCallbacks,
        after: Future[Any] | None = None,
    ) -> None:
        self.begun_at = runtime.monotonic()
        self._runtime = runtime
        self._what = what
        self._abandoned = threading.Event()
        self._outcome = runtime.spawn(lambda: self._run(work, callbacks, after))

    def result(self, timeout_seconds: float | None = 0) -> Result | None:
        """The result, or None if there is none in time. It raises what the work raised."""
        is_done = self._outcome.done() or (
            timeout_seconds != 0 and self._runtime.wait(self._outcome, timeout_seconds)
        )
        return self._outcome.result() if is_done else None

    def abandon(self, discard: Callable[[Result], object] = id) -> Future[None]:
        """Cancel the work. The future is done once that has ended, and any result is discarded."""

        def finish() -> None:
            self._runtime.wait(self._outcome)
            with suppress(Exception):  # whatever went wrong, the next attempt will meet it too
                discard(self._outcome.result())

        self._abandoned.set()
        return self._runtime.spawn(finish)

    def _run(
        self, work: Callable[[ReadCallbacks], Result], callbacks: ReadCallbacks, after: Future[Any] | None
    ) -> Result:
        with waiting_for("restore", self._what):
            if after is not None:
                self._runtime.wait(after)
            self._check(lambda: None)
            return work(
                ReadCallbacks(lambda: self._check(callbacks.waiting), lambda: self._check(callbacks.advanced))
            )

    def _check(self, callback: Callable[[], None]) -> None:
        if self._abandoned.is_set():
            raise _AbandonedError
        callback()
