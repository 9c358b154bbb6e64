"""Tables: the decoded form in which events are remembered, passed between replicas and journalled."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import repeat
from operator import is_not, itemgetter, length_hint
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field

from streamnb.config import Config
from streamnb.fields import FieldType
from streamnb.fields.tenant import TENANT_COLUMN
from streamnb.model.steps import Columns, Integers

# The join's own columns. All the others make up the example, and are carried along even if unknown.
ID = "id"
STATUS = "status"
LEARNED = "learned"  # as in the published prediction
PUBLISHED = "published:"  # followed by the classes, as JSON
MESSAGE, POSITION, LABEL = "message", "position", "label"  # of a label that may have to wait

TENANT = "tenant"  # part of the example

PUBLISHED_FLOAT = np.dtype("<f8")

_NUMBER_BYTES = 9


class RowTable(Struct, gc=False):
    """Rows as a list for each column. A column that a table lacks is None in every row.

    >>> table = RowTable(2, {"id": ["a", "b"]})
    >>> table.extend(RowTable(1, {"text:text": ["hello"]}))
    >>> table.take([2, 0])
    RowTable(rows=2, columns={'id': [None, 'a'], 'text:text': ['hello', None]})
    """

    rows: int = 0
    columns: dict[str, list[Any]] = field(default_factory=dict)

    def column(self, name: str) -> list[Any]:
        return self.columns[name] if name in self.columns else [None] * self.rows

    def slice(self, start: int, end: int) -> "RowTable":
        return RowTable(end - start, {name: column[start:end] for name, column in self.columns.items()})

    def take(self, rows: Sequence[int]) -> "RowTable":
        if len(rows) < 2:
            return self.slice(rows[0], rows[0] + 1) if rows else RowTable()
        pick = itemgetter(*rows)
        return RowTable(len(rows), {name: list(pick(column)) for name, column in self.columns.items()})

    def take_ascending(self, rows: Sequence[int]) -> "RowTable":
        """`take`, for distinct rows in ascending order."""
        return self.slice(rows[0], rows[-1] + 1) if _are_consecutive(rows) else self.take(rows)

    def trimmed(self) -> "RowTable":
        """The same content in one form only: without empty columns, and with the others by name."""
        columns = {}
        for name, column in sorted(self.columns.items()):
            if column and (column[0] is not None or any(map(is_not, column, repeat(None)))):
                columns[name] = column
        return RowTable(self.rows, columns)

    def extend(self, other: "RowTable", rows: Sequence[int] | None = None) -> None:
        """Add another table's rows, or only these of them."""
        added = other.rows if rows is None else len(rows)
        for name, column in other.columns.items():
            self._writable(name).extend(column if rows is None else map(column.__getitem__, rows))
        if len(self.columns) > len(other.columns):
            for name in self.columns.keys() - other.columns.keys():
                self.columns[name] += [None] * added
        self.rows += added

    def put(self, name: str, rows: Sequence[int], values: Iterable[Any]) -> None:
        """Set a column in some rows, which must ascend."""
        column = self._writable(name)
        if _are_consecutive(rows):
            column[rows[0] : rows[-1] + 1] = values
        else:
            for row, value in zip(rows, values, strict=True):
                column[row] = value

    def examples(self) -> "RowTable":
        """The columns that a model learns from."""
        own = (ID, STATUS, LEARNED, MESSAGE, POSITION, LABEL)
        names = [name for name in self.columns if name not in own and not name.startswith(PUBLISHED)]
        return RowTable(self.rows, {name: self.columns[name] for name in names})

    def _writable(self, name: str) -> list[Any]:
        if name not in self.columns:
            self.columns[name] = [None] * self.rows
        return self.columns[name]


class FieldColumns:
    """The columns of the configured fields. A name includes the type, so no value is read as another type."""

    def __init__(self, config: Config) -> None:
        self._names = {name: field_column(name, field) for name, field in config.fields.items()}
        self._written_as = {name: field.WRITTEN_AS for name, field in config.fields.items()}
        self._with_parts = {name for name, field in config.fields.items() if name not in field.parts(name)}
        if config.input.tenant:
            self._names[TENANT_COLUMN], self._written_as[TENANT_COLUMN] = TENANT, "string"

    def to_table(self, rows: int, columns: dict[str, list[Any]]) -> RowTable:
        return RowTable(rows, {self._names[name]: column for name, column in columns.items()})

    def of(self, table: RowTable) -> Columns:
        return {field: table.column(name) for field, name in self._names.items()}

    def row_bytes(self, columns: dict[str, list[Any]]) -> Integers | int:
        """About how much each row's fields take."""
        total: Integers | int = 0
        for name, column in columns.items():
            if self._written_as[name] == "number":
                total += _NUMBER_BYTES
            elif self._written_as[name] in ("prose", "string") and name not in self._with_parts:
                total += lengths(column)
            else:
                total += lengths(list(map(msgspec.msgpack.encode, column)))
        return total


def field_column(name: str, field: FieldType) -> str:
    return f"{field.type}:{name}"


@lru_cache(maxsize=256)
def published_column(classes: tuple[str, ...]) -> str:
    """The column of the predictions that were made among these classes."""
    return PUBLISHED + msgspec.json.encode(classes).decode()


@lru_cache(maxsize=256)
def published_classes(column: str) -> tuple[str, ...]:
    return msgspec.json.decode(column.removeprefix(PUBLISHED), type=tuple[str, ...])


def lengths(values: Sequence[Any]) -> Integers:
    """The length of each value, and 0 for one that has none."""
    try:
        return np.fromiter(map(len, values), np.int64, len(values))
    except TypeError:
        return np.fromiter(map(length_hint, values), np.int64, len(values))  # at half the speed


def _are_consecutive(rows: Sequence[int]) -> bool:
    return bool(rows) and rows[-1] - rows[0] == len(rows) - 1
