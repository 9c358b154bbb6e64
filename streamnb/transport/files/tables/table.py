"""The rows of a CSV or TSV file as JSON messages."""

import logging
import re

import msgspec

from streamnb.config import Config
from streamnb.engine.records import Unreadable
from streamnb.errors import UsageError
from streamnb.transport.files.header import holds_events, label_message
from streamnb.transport.files.lines import FileRecords
from streamnb.transport.files.options import FileOptions
from streamnb.transport.files.tables.columns import AmbiguousNumberError, match_columns, plain_columns
from streamnb.transport.files.tables.layout import Layout
from streamnb.transport.files.tables.numbers import read_number
from streamnb.transport.files.tables.rows import Row

_SPARK_ADVICE = "is a quote, as Spark writes one, read the file with --escape backslash"
_TOTALS = ("total", "totals", "grand total", "subtotal", "sum")

log = logging.getLogger(__name__)


class TableConverter:
    """Converts a table's rows to JSON messages.

    A row that cannot be used becomes a dead letter. Each lesser irregularity is warned of once.
    """

    def __init__(
        self, name: str, layout: Layout, config: Config | None, options: FileOptions, is_labels: bool
    ) -> None:
        self._name = name
        self._header = layout.header
        self._first_line = layout.first_data_line
        self._delimiter = layout.dialect.delimiter
        self._doubles_quotes = layout.dialect.quotes and layout.dialect.escape == "quote"
        self._escaped_quote = re.compile(rf'\\"(?! *[{re.escape(self._delimiter)}\n])')  # it ends no path
        self._ends_in_escape = False  # the row before
        self._named_width = layout.named_width
        self._columns = (
            plain_columns(layout)
            if config is None
            else match_columns(name, layout, config, options.decimal, is_labels)
        )
        keys = [column.key for column in self._columns]
        self._labels_config = None if config is None or holds_events(keys, config, is_labels) else config
        self._warned: set[str] | None = None if config is None else set()  # None when sampling: no warnings
        if layout.titles and config is not None:
            log.info("%s: skipping what is above the header, on line %d", name, layout.first_data_line - 1)

    def records(self, rows: list[Row]) -> FileRecords:
        """Convert the data rows, and skip titles and repeated headers."""
        values, numbers = [], []
        for row in rows:
            is_data = row.number >= self._first_line and row.cells != self._header  # joined files repeat it
            if is_data and (value := self._message(row)) is not None:
                values.append(value)
                numbers.append(row.number)
        return FileRecords(values, numbers)

    def _message(self, row: Row) -> bytes | Unreadable | None:
        # Read the standard's way, such a line ends its cell, and the rest of the cell becomes a row.
        follows_escape = self._ends_in_escape
        self._ends_in_escape = self._doubles_quotes and row.lines[-1].endswith('\\"\n')
        if self._ends_in_escape and len(row.cells) < self._named_width:
            self._warn_once(row, f'is short, and if its last \\" {_SPARK_ADVICE}')
        if fault := self._fault(row):
            if self._doubles_quotes and any('\\"' in line for line in row.lines):
                fault += f'; if its \\" {_SPARK_ADVICE}'
            elif follows_escape:
                fault += f'; if the \\" that ends the row above {_SPARK_ADVICE}'
            return Unreadable("".join(row.lines).removesuffix("\n").encode(), "bad_row", fault)
        self._warn_of_oddities(row)
        cells = row.cells + [""] * (len(self._header) - len(row.cells))
        try:
            message = {key: read(cells[position]) for key, position, read in self._columns}
        except AmbiguousNumberError as error:
            raise UsageError(f"{self._name}:{row.number}: {error}") from None
        if self._labels_config is None:
            return msgspec.json.encode(message)
        label = label_message(message, self._labels_config)
        return None if label is None else msgspec.json.encode(label)

    def _fault(self, row: Row) -> str | None:
        """Why the row cannot be used, or None if it can."""
        cells, width = row.cells, len(self._header)
        if row.unclosed:
            return "a quote is opened on this line and not closed"
        is_short = len(cells) < self._named_width
        if (
            (row.stray_quote or is_short)
            and self._doubles_quotes
            and self._escaped_quote.search(row.lines[0])
        ):
            return "a quoted cell goes on after its closing quote"
        is_note = len(cells) == 1 and self._named_width > 2
        if any(cells[width:]) or is_note or (is_short and row.stray_quote):
            return f"the table has {width} columns, and this row has {len(cells)}"
        if cells[0].casefold().rstrip(":") in _TOTALS and _are_sums(cells[1:]):
            return "this is a row of totals"
        return None

    def _warn_of_oddities(self, row: Row) -> None:
        cells, width = row.cells, len(self._header)
        if len(cells) < self._named_width:
            self._warn_once(row, "has fewer cells than the header: the last are taken to be empty")
        elif any(cells[self._named_width :]):
            self._warn_once(row, "has cells in columns with no name: they are ignored")
        if len(row.lines) > 1 and all(line.count(self._delimiter) == width - 1 > 0 for line in row.lines):
            self._warn_once(row, "has quotes that join lines which look like rows: they are read as one")

    def _warn_once(self, row: Row, oddity: str) -> None:
        if self._warned is not None and oddity not in self._warned:
            self._warned.add(oddity)
            log.warning("%s:%d %s, here and in any later such row", self._name, row.number, oddity)


def _are_sums(cells: list[str]) -> bool:
    """Whether the cells are numbers with a gap. With no gap, they may be an event whose text is "total"."""
    filled = list(filter(None, cells))
    return 0 < len(filled) < len(cells) and all(read_number(cell) is not None for cell in filled)
