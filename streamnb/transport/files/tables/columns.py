"""Matching a table's columns to the config's keys, and reading each cell as its key's type."""

import logging
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec

from streamnb.config import Config, class_key
from streamnb.engine.codec.lenient import loads
from streamnb.engine.codec.paths import embedded_object
from streamnb.transport.files.header import match_header
from streamnb.transport.files.names import config_keys
from streamnb.transport.files.options import DecimalMark
from streamnb.transport.files.tables.layout import Layout
from streamnb.transport.files.tables.numbers import unambiguous_marks, values_by_mark

# How R, pandas, databases and spreadsheets write a missing value.
MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "<NA>"])
# These could be categories or labels, but not numbers. They are compared case-folded.
MISSING_NUMBER = frozenset(["na", "n/a", "nan", "null", "none", "-", "--", "–", "—", "?", "."])
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,]0")  # pandas writes a column of integers so if it has a gap
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")

log = logging.getLogger(__name__)


class AmbiguousNumberError(ValueError):
    """A cell such as 1,234, whose value depends on a decimal mark that is not known."""


class Column(NamedTuple):
    """A column of a table: its key in the message, its position, and the function that reads a cell."""

    key: str
    position: int
    read: Callable[[str], object]


class CellFormat(NamedTuple):
    """What decides how a table's numbers are read, beside the cells themselves."""

    delimiter: str
    decimal: DecimalMark | None


def plain_columns(layout: Layout) -> list[Column]:
    """Every named column, under its own name."""
    return [Column(name, position, _read_text) for position, name in enumerate(layout.header) if name]


def match_columns(
    name: str, layout: Layout, config: Config, decimal: DecimalMark | None, is_labels: bool
) -> list[Column]:
    """Find the column of each configured key, and choose how its cells are read."""
    nested = {
        heading
        for row in layout.sample
        for heading, cell in zip(layout.header, row.cells, strict=False)
        if cell.startswith("{") or embedded_object(cell)
    }
    positions = match_header(name, layout.header, nested, config, is_labels)
    by_key = {
        key: [row.cells[position] for row in layout.sample if position < len(row.cells)]
        for key, position in positions.items()
    }
    if any(map(_ROUNDED_ID.fullmatch, by_key.get(config.input.id, ()))):
        log.warning(
            "%s: a spreadsheet has rounded the ids, and rows that now share one are learned once", name
        )
    readers = _cell_readers(by_key, config, decimal, layout.dialect.delimiter)
    return [Column(key, position, readers[key]) for key, position in positions.items()]


def typed_messages(
    rows: list[dict[str, Any]], config: Config, cell_format: CellFormat
) -> tuple[list[bytes], str | None]:
    """Rows that were read with no config, as this one would read them, and the first ambiguous number."""
    keys = config_keys(config)
    cells = {key: [row[key] for row in rows if isinstance(row.get(key), str)] for key in keys}
    readers = _cell_readers(cells, config, cell_format.decimal, cell_format.delimiter)
    wanted = {*keys, *(key.partition(".")[0] for key in keys)}
    messages, ambiguity = [], None
    for row in rows:
        message = {key: cell for key, cell in row.items() if key in wanted}
        for key, cell in message.items():
            try:
                message[key] = readers[key](cell) if key in readers and isinstance(cell, str) else cell
            except AmbiguousNumberError as error:
                message[key], ambiguity = None, ambiguity or str(error)
        messages.append(msgspec.json.encode(message))
    return messages, ambiguity


def _cell_readers(
    cells: dict[str, list[str]], config: Config, decimal: DecimalMark | None, delimiter: str
) -> dict[str, Callable[[str], object]]:
    """The function that reads each key's cells, given a sample of them."""
    readers: dict[str, Callable[[str], object]] = {
        config.input.id: _read_name,
        config.input.label: partial(
            _read_label, set(map(class_key, [*config.model.classes, *config.labels.aliases]))
        ),
    }
    if config.input.tenant and config.input.tenant not in config.fields:
        readers[config.input.tenant] = _read_name
    kinds = {key: field.WRITTEN_AS for key, field in config.fields.items()}
    if config.input.time:
        kinds.setdefault(config.input.time, "number")
    numbers = [key for key in cells if kinds.get(key) == "number" and key not in readers]
    shown = {key: unambiguous_marks(cells[key]) for key in numbers}
    for key in numbers:
        marks = {decimal} if decimal else shown[key] or set().union(*shown.values())
        readers[key] = partial(_read_number, key, marks, delimiter)
    readers |= {key: _read_json for key, kind in kinds.items() if kind in ("words", "json")}
    return {key: readers.get(key, _read_text) for key in cells}


def _read_text(cell: str) -> str | None:
    return None if cell in MISSING else cell


def _read_label(declared: set[str], cell: str) -> str | None:
    return cell if class_key(cell) in declared else _read_name(cell)


def _read_name(cell: str) -> str | None:
    whole = _WHOLE_WITH_POINT.fullmatch(cell)
    return whole[1] if whole else _read_text(cell)


def _read_json(cell: str) -> object:
    """Here and below, a cell that cannot be read stays a string, and the engine rejects its row."""
    with suppress(msgspec.DecodeError, RecursionError):
        loads(cell)
        return msgspec.Raw(cell.replace("\n", " "))
    return _read_text(cell)


def _read_number(key: str, marks: set[DecimalMark], delimiter: str, cell: str) -> float | str | None:
    """`marks` are the decimal marks that the table's other numbers show."""
    values = values_by_mark(cell)
    if not values:
        return None if cell in MISSING or cell.casefold() in MISSING_NUMBER else cell
    if len(set(values.values())) == 1:
        (value, *_) = values.values()
    elif len(marks) == 1:
        value = values[next(iter(marks))]
    elif not marks and "." in cell and delimiter != ";":  # semicolons are a sign of decimal commas
        value = values["."]
    else:
        raise AmbiguousNumberError(
            f"{cell!r} in the column {key!r} may be {values['.']:g} or {values[',']:g}: "
            "say which mark is the decimal one with --decimal point or --decimal comma"
        )
    return value if math.isfinite(value) else cell
