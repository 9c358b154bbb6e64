"""Threads for calls that may block, so that the daemon's loop need not."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Run `work` on a new thread. Unlike an executor's, the thread does not keep the process from ending."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()  # so that nobody can cancel it

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="streamnb-kafka", daemon=True).start()
    return future
