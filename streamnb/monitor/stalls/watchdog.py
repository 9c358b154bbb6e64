"""A thread that reports stalls, and ends the process if it hangs or does not stop when it is told to."""

import logging
import math
import os
import signal
import socket
import threading
import time
from typing import TYPE_CHECKING, NoReturn, Self

from streamnb.errors import StreamnbError
from streamnb.monitor.stalls.tracker import StallTracker, describe, one_of_each_cause
from streamnb.waits import current_waits

if TYPE_CHECKING:
    from streamnb.monitor.stalls.backstop import Backstop

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
TICK_SECONDS = 0.25
STOP_SECONDS = 8.0  # from a signal to the forced end
SAVE_SECONDS = 5.0  # that a file run's write or save gets beyond the last time that it was seen to work
_WORKING_SHARE = 0.1  # of a core
_LAST_LINE_SECONDS = 0.3  # standard error may be blocked too


class Watchdog:
    """The watchdog of a run, which works inside a `with` block.

    It learns of signals through `signal_descriptor`, given to `signal.set_wakeup_fd`: Python's own handlers
    run only on the main thread, and not while that is inside a library. A forced end is as `kill -9`.
    """

    def __init__(self, outlasts_run: bool = False) -> None:
        """With `outlasts_run`, a signal's deadline holds after the block too, while libraries shut down."""
        self.stalls = StallTracker()
        self._forced_exit_code = 0
        self._outlasts_run = outlasts_run
        self._signals, self._wakeup = socket.socketpair()
        self._signals.setblocking(False)
        self._wakeup.setblocking(False)
        self._backstop: Backstop | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="streamnb-watchdog", daemon=True)

    @property
    def signal_descriptor(self) -> int:
        return self._wakeup.fileno()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join()
        if self._backstop is not None:
            if self._outlasts_run and self._was_signalled():
                self._signals.detach()
            else:
                self._backstop.close()
        self._signals.close()
        self._wakeup.close()

    def start_backstop(self) -> None:
        """Guard against calls that keep this thread from running. It needs numba, which is slow to import."""
        from streamnb.monitor.stalls.backstop import Backstop

        self._backstop = Backstop(self._signals.fileno(), STOP_SIGNALS, STOP_SECONDS)

    def fail_if_forced(self) -> None:
        """From now on a forced end would lose work, so it exits with 1."""
        self._forced_exit_code = StreamnbError.exit_code
        if self._backstop is not None:
            self._backstop.exit_with(self._forced_exit_code)

    def _watch(self) -> None:
        deadline, used_seconds = math.inf, time.process_time()
        while not self._closed.wait(TICK_SECONDS):
            now, used_before, used_seconds = time.monotonic(), used_seconds, time.process_time()
            if deadline == math.inf and self._was_signalled():
                deadline = now + STOP_SECONDS
            is_saving = self._is_saving(used_seconds - used_before > _WORKING_SHARE * TICK_SECONDS)
            if is_saving:
                deadline = max(deadline, now + SAVE_SECONDS)
            if self._backstop is not None:
                self._backstop.beat(SAVE_SECONDS if is_saving else 0)
            if now >= deadline:
                waits = " and for ".join(map(describe, one_of_each_cause(current_waits())))
                message = f"told to stop, and still waiting for {waits or 'the run to end'}; ending now"
                _exit(self._forced_exit_code, message)
            if (hung := self.stalls.check(now)) is not None:
                message = f"hung for over {hung.limit_seconds:g} s, waiting for {describe(hung)}; exiting"
                _exit(StreamnbError.exit_code, message)

    def _is_saving(self, is_computing: bool) -> bool:
        """Whether work that a forced end would lose is getting to safety, however slowly.

        What a pipe has taught cannot be read again, and is saved only once the output has been written.
        """
        is_saving = False
        for wait in current_waits():
            is_saving |= wait.has_advanced or (is_computing and wait.cause == "disk")
            wait.has_advanced = False
        return is_saving and self._forced_exit_code != 0

    def _was_signalled(self) -> bool:
        """Whether a stop signal has come. Its byte stays in the socket, for the backstop to see too."""
        try:
            while self._signals.recv(1, socket.MSG_PEEK)[0] not in STOP_SIGNALS:
                self._signals.recv(1)
        except BlockingIOError:
            return False
        return True


def _exit(code: int, message: str) -> NoReturn:
    level = logging.ERROR if code else logging.WARNING
    writer = threading.Thread(target=log.log, args=(level, "%s", message), daemon=True)
    writer.start()
    writer.join(_LAST_LINE_SECONDS)
    os._exit(code)
