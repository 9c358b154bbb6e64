"""Lines to rows of cells, by the csv module, such that a stray quote never swallows the rows after it."""

import csv
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamnb.errors import UsageError
from streamnb.transport.files.lines import Lines

MAX_ROW_BYTES = 16 * 2**20  # or limits.message_bytes, if that is more

# The reader has one limit for the whole process. Ours is on the row.
csv.field_size_limit(sys.maxsize)


class Dialect(NamedTuple):
    delimiter: str
    quotes: bool = True


class Row(NamedTuple):
    number: int  # of its first line
    lines: list[str]  # each ends in "\n"
    cells: list[str]  # stripped
    stray_quote: bool = False
    unclosed: bool = False


def read_rows(name: str, chunks: Iterable[Lines], dialect: Dialect, max_bytes: int) -> Iterator[list[Row]]:
    waiting: list[str] = []  # the lines of a quoted cell that is still open
    number = 1
    for values, _ in chunks:
        if values and len(values[0]) > max_bytes:
            raise _runs_on(name, number, max_bytes)
        waiting += text_lines(values)
        rows, used = parse_rows(waiting, number, dialect, is_end=False) if values else ([], 0)
        yield rows
        waiting, number = waiting[used:], number + used
        if sum(map(len, waiting)) > max_bytes:
            raise _runs_on(name, number, max_bytes)
    yield parse_rows(waiting, number, dialect, is_end=True)[0]


def text_lines(values: Iterable[bytes]) -> list[str]:
    return [value.decode().removeprefix("\ufeff") + "\n" for value in values]


def parse_rows(lines: list[str], first_number: int, dialect: Dialect, is_end: bool) -> tuple[list[Row], int]:
    """The rows that are not empty, and how many lines they used. A quoted cell still open needs the rest."""
    quote = '"' if dialect.quotes else None
    reader = csv.reader(
        [*lines, "\n"], delimiter=dialect.delimiter, quotechar=quote, skipinitialspace=True, strict=True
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
            spoilt = enumerate(lines[used : reader.line_num], first_number + used)
            rows += [_parse_alone(line, number, dialect) for number, line in spoilt]
        used = min(reader.line_num, len(lines))
    return [row for row in rows if any(row.cells)], used


def _parse_alone(line: str, number: int, dialect: Dialect) -> Row:
    cells = next(csv.reader([line], delimiter=dialect.delimiter, skipinitialspace=True))
    unclosed = bool(cells) and cells[-1].endswith("\n")
    return Row(number, [line], list(map(str.strip, cells)), stray_quote=True, unclosed=unclosed)


def _runs_on(name: str, number: int, max_bytes: int) -> UsageError:
    return UsageError(
        f"{name}:{number}: this row runs on for over {max_bytes:,} bytes: "
        "close its quote, or raise limits.message_bytes"
    )
