"""The watchdog's stand-in, for when no Python code can run.

One long call into C, such as a regular expression's, holds the interpreter's lock and so stops every thread
and signal handler. This is compiled code that needs no lock. It only counts ticks, writes lines that were
made beforehand, and exits. Unlike a signal from a helper process, that works on a container's process 1.
"""

import logging
import select
import socket
import threading
from collections.abc import Collection
from typing import Any

import numpy as np
from numba import types

from streamnb.model.jit import kernel, subroutine
from streamnb.monitor.logs import formatted

HELD_SECONDS = 20.0
GRACE_SECONDS = 1.0  # so that the watchdog, which knows the cause, comes first
_TICK_SECONDS = 0.25
_LINE_BYTES = 512
_STANDARD_ERROR = 2
_PEEK = int(socket.MSG_PEEK)
_HELD_LINE, _EXIT_LINE = range(2)
_IS_OPEN, _BEATS, _EXIT_CODE, _EXTRA_TICKS = range(4)  # the cells that Python writes
_CAUSE = "a computation that has let no other code run since the time of this line"
_MESSAGES = (
    f"stalled for {HELD_SECONDS:.0f} s, waiting for {_CAUSE}; SIGUSR1 prints where",
    f"told to stop, and still waiting for {_CAUSE}; ending now",
)

_external: Any = types.ExternalFunction
_usleep = _external("usleep", types.intc(types.uintc))
_recv = _external("recv", types.intp(types.intc, types.uintp, types.uintp, types.intc))
_poll = _external("poll", types.intc(types.uintp, types.uintp, types.intc))
_write = _external("write", types.intp(types.intc, types.uintp, types.uintp))
_exit = _external("_exit", types.void(types.intc))


class Backstop:
    """A native thread that expects beats, and that ends the process soon after a stop signal's deadline."""

    def __init__(self, descriptor: int, stop_signals: Collection[int], stop_seconds: float) -> None:
        """`descriptor` is a socket that does not block, whose first byte is a signal's number."""
        self._cells = np.zeros(4, np.int64)
        self._lines = np.zeros((len(_MESSAGES), _LINE_BYTES), np.uint8)
        is_stop_signal = np.isin(np.arange(256), list(stop_signals))
        poll_request = np.array([(_STANDARD_ERROR, select.POLLOUT, 0)], "i4,i2,i2").view(np.uint8)
        ticks = _ticks(HELD_SECONDS), _ticks(stop_seconds + GRACE_SECONDS)
        arrays = self._cells, self._lines, is_stop_signal, poll_request, np.zeros(1, np.uint8)
        _stand_by(descriptor, *ticks, *arrays)  # returns at once, compiled
        self._cells[_IS_OPEN] = True
        self.beat(0)
        threading.Thread(
            target=_stand_by, args=(descriptor, *ticks, *arrays), name="streamnb-backstop", daemon=True
        ).start()

    def beat(self, extra_seconds: float) -> None:
        """Show that Python runs, and put off a forced end until `extra_seconds` from now at least."""
        for line, message in zip(self._lines, _MESSAGES, strict=True):
            text = formatted(__name__, logging.ERROR, message).encode()
            line[:] = np.frombuffer(text.ljust(_LINE_BYTES, b"\0"), np.uint8)
        self._cells[_EXTRA_TICKS] = _ticks(extra_seconds + GRACE_SECONDS) if extra_seconds else 0
        self._cells[_BEATS] += 1

    def exit_with(self, code: int) -> None:
        self._cells[_EXIT_CODE] = code

    def close(self) -> None:
        self._cells[_IS_OPEN] = False


def _ticks(seconds: float) -> int:
    return round(seconds / _TICK_SECONDS)


@kernel
def _stand_by(
    descriptor: int,
    held_ticks: int,
    stop_ticks: int,
    cells: Any,
    lines: Any,
    is_stop_signal: Any,
    poll_request: Any,
    received: Any,
) -> None:
    """Time is counted in ticks, so that the time for which the whole process was frozen does not count."""
    beats, silent_ticks, ticks_left = 0, 0, -1
    while cells[_IS_OPEN]:
        if ticks_left < 0 and _recv(descriptor, received.ctypes.data, 1, _PEEK) == 1:
            ticks_left = stop_ticks if is_stop_signal[received[0]] else -1
        silent_ticks += 1
        if cells[_BEATS] != beats:
            beats, silent_ticks = cells[_BEATS], 0
            ticks_left = max(ticks_left, cells[_EXTRA_TICKS]) if ticks_left >= 0 else -1
        if silent_ticks == held_ticks:
            _say(lines[_HELD_LINE], poll_request)
        if ticks_left == 0:
            _say(lines[_EXIT_LINE], poll_request)
            _exit(cells[_EXIT_CODE])
        ticks_left = max(ticks_left - 1, -1)
        _usleep(int(_TICK_SECONDS * 1e6))


@subroutine
def _say(line: Any, poll_request: Any) -> None:
    """Write to standard error, unless that would block."""
    size_bytes = 0
    while line[size_bytes]:
        size_bytes += 1
    if _poll(poll_request.ctypes.data, 1, 0) == 1:
        _write(_STANDARD_ERROR, line.ctypes.data, size_bytes)
