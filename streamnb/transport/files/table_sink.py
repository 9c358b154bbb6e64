"""Writing predictions as the rows of a CSV or TSV file, for people to open in a spreadsheet."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Raw

from streamnb.config.keys import WHOLE_EVENT
from streamnb.engine.codec.copying import RawObject, raw_value
from streamnb.engine.codec.lenient import loads
from streamnb.errors import UsageError
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files.sink import FileSink, mapped
from streamnb.transport.protocol import Messages

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_COLUMNS = ("id", "prediction", "probability", "status")
_FORMULA = re.compile(r"[\t\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_CARRIAGE_RETURN = re.compile(r"\r\n?")


def is_table(address: FileAddress) -> bool:
    return Path(address.path).suffix.lower() in _DELIMITERS


class TableSink(FileSink):
    """A `Sink` with a header, and a column for each copied key. Only a row's end has a carriage return."""

    def __init__(self, address: FileAddress, append: bool, copied: Sequence[str]) -> None:
        self._delimiter = _DELIMITERS[Path(address.path).suffix.lower()]
        self._copied = copied
        names = ["event" if path == WHOLE_EVENT else f"event.{path}" for path in copied]
        self._header = self._row([*_COLUMNS, *names])
        self._has_header = False
        super().__init__(address, append)

    def write(self, messages: Messages) -> None:
        rows = [self._row(self._cells(prediction)) for prediction in messages.values]
        super().write(Messages(rows if self._has_header else [self._header, *rows]))
        self._has_header = True

    def _cells(self, prediction: bytes) -> list[str]:
        body: RawObject = loads(prediction, RawObject)
        event: RawObject = loads(bytes(body.get("event", b"{}")), RawObject)
        copied = [body["event"] if path == WHOLE_EVENT else raw_value(event, path) for path in self._copied]
        return list(map(_cell, [*map(body.get, _COLUMNS), *copied]))

    def _row(self, cells: Iterable[str]) -> bytes:
        """A row, less the line feed that `FileSink` adds."""
        text = io.StringIO()
        csv.writer(text, delimiter=self._delimiter, quoting=csv.QUOTE_ALL).writerow(cells)
        return text.getvalue().removesuffix("\n").encode()

    def _repair_tail(self, path: Path) -> None:
        """Cut off a row that a crash left unfinished. It was never committed, so it will come again."""
        header = self._header + b"\n"
        try:
            with mapped(path) as data:
                if not header.startswith(data[: len(header)]):
                    raise UsageError(f"cannot append to {path}, which has other columns: move it away")
                self._has_header = len(data) >= len(header)
                whole_bytes = data.rfind(b"\r\n") + 2 if self._has_header else 0
            os.ftruncate(self._descriptor, whole_bytes)
        except OSError as error:
            raise self._failure(error) from None


def _cell(raw: Raw | None) -> str:
    """A JSON value as a cell. Text that a spreadsheet would run as a formula gets an apostrophe in front.

    >>> [_cell(Raw(text)) for text in (b'"=1+1"', b"-2", b"null")]
    ["'=1+1", '-2', '']
    """
    data = b"null" if raw is None else bytes(raw)
    if not data.startswith(b'"'):
        return "" if data == b"null" else data.decode()
    text = _CARRIAGE_RETURN.sub("\n", loads(data))
    return f"'{text}" if _FORMULA.match(text) else text
