"""Matching a table's columns to the config's keys, and reading each cell as its key's type."""

import logging
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from streamnb.config import Config, class_key
from streamnb.errors import UsageError
from streamnb.transport.files.names import config_keys, plain_name
from streamnb.transport.files.options import DecimalMark
from streamnb.transport.files.tables.layout import Layout
from streamnb.transport.files.tables.numbers import unambiguous_marks, values_by_mark

# How R, pandas, databases and spreadsheets write a missing value.
MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "<NA>"])
# These could be categories or labels, but not numbers. They are compared case-folded.
MISSING_NUMBER = frozenset(["na", "n/a", "nan", "null", "none", "-", "--", "–", "—", "?", "."])
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,]0")  # pandas writes a column of integers so if it has a gap
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")
_SHOWN_NAMES = 12

log = logging.getLogger(__name__)


class AmbiguousNumberError(ValueError):
    """A cell such as 1,234, whose value depends on a decimal mark that is not known."""


class Column(NamedTuple):
    """A column of a table: its key in the message, its position, and the function that reads a cell."""

    key: str
    position: int
    read: Callable[[str], object]


def plain_columns(layout: Layout) -> list[Column]:
    """Every named column, under its own name."""
    return [Column(name, position, _read_text) for position, name in enumerate(layout.header) if name]


def match_columns(
    name: str, layout: Layout, config: Config, decimal: DecimalMark | None, is_labels: bool
) -> list[Column]:
    """Find the column of each configured key, and choose how its cells are read."""
    keys = config_keys(config)
    positions = {key: found for key in keys if (found := _find(name, key, layout.header, keys)) is not None}
    _check_found(name, layout.header, positions, config, is_labels)
    readers: dict[str, Callable[[str], object]] = {
        config.input.id: _read_name,
        config.input.label: partial(_read_label, {class_key(label) for label in config.model.classes}),
    }
    cells = {
        key: [row.cells[position] for row in layout.sample if position < len(row.cells)]
        for key, position in positions.items()
    }
    if any(map(_ROUNDED_ID.fullmatch, cells.get(config.input.id, ()))):
        log.warning(
            "%s: a spreadsheet has rounded the ids, and rows that now share one are learned once", name
        )
    kinds = {key: field.WRITTEN_AS for key, field in config.fields.items()}
    numbers = [key for key in positions if kinds.get(key, "number") == "number" and key not in readers]
    shown = {key: unambiguous_marks(cells[key]) for key in numbers}
    for key in numbers:
        marks = {decimal} if decimal else shown[key] or set().union(*shown.values())
        readers[key] = partial(_read_number, key, marks, layout.dialect.delimiter)
    readers |= {key: _read_json for key, kind in kinds.items() if kind in ("words", "json")}
    return [Column(key, position, readers.get(key, _read_text)) for key, position in positions.items()]


def _find(name: str, key: str, header: list[str], keys: list[str]) -> int | None:
    positions = [position for position, cell in enumerate(header) if cell == key]
    if not positions:
        plain = plain_name(key)
        positions = [at for at, cell in enumerate(header) if cell not in keys and plain_name(cell) == plain]
    if len(positions) > 1:
        numbers = " and ".join(str(position + 1) for position in positions)
        raise UsageError(f"{name}: columns {numbers} are each named {key!r}: rename all but one")
    return positions[0] if positions else None


def _check_found(
    name: str, header: list[str], positions: dict[str, int], config: Config, is_labels: bool
) -> None:
    names = [cell for cell in header if cell]
    shown = ", ".join(repr(cell[:40]) for cell in names[:_SHOWN_NAMES])
    found = f"its columns are {shown}{', ...' * (len(names) > _SHOWN_NAMES)}"
    label = config.input.label
    absent = [key for key in config.fields if key not in positions]
    only_labels = {config.input.id, label} <= positions.keys() and len(names) == len(positions)
    if is_labels and label not in positions:
        raise UsageError(f"{name} has no column {label!r} for the label; {found}. Name it with --label-field")
    if len(absent) == len(config.fields):
        if not (is_labels or only_labels):
            raise UsageError(
                f"{name} has no column {absent[0]!r}, nor any other of the config's fields; {found}. "
                "Name them under [fields] (`streamnb init` proposes a config) or, if it has no header, "
                "with --columns"
            )
    elif absent and not is_labels:
        log.warning("%s has no column for %s; %s", name, ", ".join(map(repr, absent)), found)
    if label not in positions:
        log.warning(
            "%s has no column %r, so it is unlabelled (--label-field names another); %s", name, label, found
        )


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
        msgspec.json.decode(cell)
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
