"""A bar for the share of a file that has been read."""

import logging
import time

from rich.console import Console
from rich.control import Control
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.segment import ControlType

_REDRAW_SECONDS = 0.1
_ERASE_LINE = Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2))


class ProgressBar(logging.Handler):
    """A progress bar on standard error, drawn by the reading thread.

    It is also a log handler, so that it can erase itself before each log line.
    """

    def __init__(self, name: str, size_bytes: int) -> None:
        super().__init__()
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        printable = "".join(character if character.isprintable() else "?" for character in name)
        self._task = self._progress.add_task(printable, total=size_bytes)
        self._drawn_at = 0.0
        logging.getLogger("streamnb").addHandler(self)

    def show(self, read_bytes: int) -> None:
        if time.monotonic() - self._drawn_at >= _REDRAW_SECONDS:
            self._drawn_at = time.monotonic()
            self._progress.start()
            self._progress.update(self._task, completed=read_bytes, refresh=True)

    def emit(self, record: logging.LogRecord) -> None:
        self._progress.console.file.write(str(_ERASE_LINE))

    def close(self) -> None:
        logging.getLogger("streamnb").removeHandler(self)
        self._progress.stop()
        super().close()
