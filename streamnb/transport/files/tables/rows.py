"""The parsing of lines into rows of cells, such that a stray quote never swallows the rows after it."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamnb.errors import UsageError
from streamnb.transport.files.lines import Lines
from streamnb.transport.files.options import Escape

MAX_ROW_BYTES = 16 * 2**20  # or limits.message_bytes, if that is more
_ESCAPED = re.compile(r'\\(["\\])')

# The csv module's limit on a cell is global to the process. It is lifted, and rows are limited instead.
csv.field_size_limit(sys.maxsize)


class Dialect(NamedTuple):
    """A table's delimiter, whether quotes enclose cells, and what goes before a quote inside one."""

    delimiter: str
    quotes: bool = True
    escape: Escape = "quote"


class Row(NamedTuple):
    """One row of a table: its cells, and the lines that they came from."""

    number: int  # of its first line
    lines: list[str]  # each ends in "\n"
    cells: list[str]  # stripped
    stray_quote: bool = False
    unclosed: bool = False


def read_rows(name: str, chunks: Iterable[Lines], dialect: Dialect, max_bytes: int) -> Iterator[list[Row]]:
    """Yield the rows that each chunk of lines completes."""
    waiting: list[str] = []  # the lines of a quoted cell that is still open
    number = 1
    for values, _ in chunks:
        if values and len(values[0]) > max_bytes:
            raise _row_too_long(name, number, max_bytes)
        waiting += text_lines(values)
        rows, used = parse_rows(waiting, number, dialect, is_end=False) if values else ([], 0)
        yield rows
        waiting, number = waiting[used:], number + used
        if sum(map(len, waiting)) > max_bytes:
            raise _row_too_long(name, number, max_bytes)
    yield parse_rows(waiting, number, dialect, is_end=True)[0]


def text_lines(values: Iterable[bytes]) -> list[str]:
    return [value.decode().removeprefix("\ufeff") + "\n" for value in values]


def parse_rows(lines: list[str], first_number: int, dialect: Dialect, is_end: bool) -> tuple[list[Row], int]:
    """Return the non-empty rows and the number of lines used. An open quoted cell is left for later."""
    quote = '"' if dialect.quotes else None
    reader = csv.reader(
        [*_with_doubled_quotes(lines, dialect), "\n"],
        delimiter=dialect.delimiter,
        quotechar=quote,
        skipinitialspace=True,
        strict=True,
    )
    rows = []
    used = 0
    while used < len(lines):
        try:
            cells = next(reader)
            rows.append(Row(first_number + used, lines[used : reader.line_num], list(map(str.strip, cells))))
        except csv.Error:
            if reader.line_num > len(lines) and not is_end:
                break
            # Where a quote was meant to end cannot be known, so each of these lines stands alone.
            affected = enumerate(lines[used : reader.line_num], first_number + used)
            rows += [_parse_alone(line, number, dialect) for number, line in affected]
        used = min(reader.line_num, len(lines))
    return [row for row in rows if any(row.cells)], used


def _with_doubled_quotes(lines: list[str], dialect: Dialect) -> list[str]:
    """The lines in the standard's spelling, if a backslash escapes quotes in them.

    The csv module's `escapechar` would also drop backslashes outside quotes, which Spark does not escape.
    """
    if dialect.escape == "quote" or not lines:
        return lines
    quoted_cell = rf'(?s)(?<![^{re.escape(dialect.delimiter)}\n]) *+"(?:[^"\\]++|\\.|"")*+"?'
    text = re.sub(quoted_cell, lambda cell: _ESCAPED.sub(_unescape, cell[0]), "".join(lines))
    return [f"{line}\n" for line in text.split("\n")[:-1]]


def _unescape(match: re.Match[str]) -> str:
    return '""' if match[1] == '"' else match[1]


def _parse_alone(line: str, number: int, dialect: Dialect) -> Row:
    standard = _with_doubled_quotes([line], dialect)
    cells = next(csv.reader(standard, delimiter=dialect.delimiter, skipinitialspace=True))
    unclosed = bool(cells) and cells[-1].endswith("\n")
    return Row(number, [line], list(map(str.strip, cells)), stray_quote=True, unclosed=unclosed)


def _row_too_long(name: str, number: int, max_bytes: int) -> UsageError:
    return UsageError(
        f"{name}:{number}: this row runs on for over {max_bytes:,} bytes: "
        "close its quote, or raise limits.message_bytes"
    )
