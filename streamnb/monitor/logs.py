"""Log lines on standard error, as text or as JSON."""

import json
import logging
import re
import sys
from datetime import UTC, datetime
from typing import Literal

# Control characters but the line feed, line separators, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@\"]+@")
_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def configure_logging(format: Literal["text", "json"], level: str) -> None:
    """Send logs to standard error.

    `level` is for streamnb's own lines. Libraries stay at warnings: below that they log their settings.
    """
    handler = _StandardErrorHandler(level.upper())
    handler.setFormatter(_JsonFormatter() if format == "json" else _TextFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("streamnb").setLevel(handler.level)
    logging.captureWarnings(True)


def formatted(logger: str, level: int, message: str) -> str:
    """The line that the log would have for this message, for code that must write it without `logging`."""
    record = logging.LogRecord(logger, level, "", 0, message, None, None)
    ours = (each for each in logging.root.handlers if isinstance(each, _StandardErrorHandler))
    return next((each.format(record) for each in ours), message) + "\n"


def printable(text: str) -> str:
    r"""Text that cannot steer a terminal.

    >>> print(printable("\x1b[2Jwiped"))
    \x1b[2Jwiped
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _timestamp(record: logging.LogRecord) -> str:
    created = datetime.fromtimestamp(record.created, UTC)
    return created.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class _StandardErrorHandler(logging.Handler):
    """A log handler that writes to standard error, with the credentials in URLs masked.

    It looks `sys.stderr` up for each line, since a progress bar replaces it while it is shown.
    """

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(_URL_CREDENTIALS.sub("***@", self.format(record)) + "\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


class _TextFormatter(logging.Formatter):
    """The text log format: time, level and message, with control characters escaped."""

    def format(self, record: logging.LogRecord) -> str:
        # Further lines are indented, so that text from a message cannot pass for a log line.
        text = printable(super().format(record)).replace("\n", "\n    ")
        return f"{_timestamp(record)} {record.levelname:<7} {text}"


class _JsonFormatter(logging.Formatter):
    """The JSON log format: one object a line, with the record's extra attributes as keys."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _timestamp(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {key: value for key, value in vars(record).items() if key not in _STANDARD_ATTRIBUTES}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)
