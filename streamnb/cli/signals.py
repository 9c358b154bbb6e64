"""What signals do to a run."""

import faulthandler
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from streamnb.monitor.stalls.watchdog import STOP_SIGNALS, Watchdog

_STANDARD_ERROR = 2


@contextmanager
def stopping_on_signals(stop: threading.Event, watchdog: Watchdog) -> Iterator[None]:
    """Set `stop` on SIGTERM or SIGINT, which lets the batch finish, and start the watchdog's deadline.

    A second Ctrl-C does not wait. SIGUSR1 prints where each thread stands.
    """

    def request_stop(number: int, frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    descriptor_before = signal.set_wakeup_fd(watchdog.signal_descriptor, warn_on_full_buffer=False)
    before = {number: signal.signal(number, request_stop) for number in STOP_SIGNALS}
    faulthandler.register(signal.SIGUSR1, _STANDARD_ERROR)
    try:
        yield
    finally:
        faulthandler.unregister(signal.SIGUSR1)
        for number, handler in before.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(descriptor_before)
