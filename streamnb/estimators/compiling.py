"""The notice that a classifier's first call is compiling the kernels, which looks like a hang."""

import inspect
import logging
import traceback

from numba.core import event

log = logging.getLogger(__name__)


class CompileNotice(event.Listener):
    """Logs once, when a classifier first makes numba compile. Loading a cached kernel is no such event."""

    def __init__(self) -> None:
        self._is_given = False

    def on_start(self, _: event.Event) -> None:
        callers = (frame.f_globals for frame, _ in traceback.walk_stack(inspect.currentframe()))
        if not self._is_given and any(
            caller.get("__package__") == __package__ and caller is not globals() for caller in callers
        ):
            self._is_given = True
            # As a warning it is shown with no logging set up, in a notebook too.
            log.warning(
                "streamnb is compiling its kernels. That takes up to a minute, and they are then cached."
            )

    def on_end(self, _: event.Event) -> None:
        pass


def announce_compiling() -> None:
    event.register("numba:compile", CompileNotice())  # type: ignore[no-untyped-call]
