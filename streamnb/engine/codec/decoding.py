"""Decoding of messages into checked columns of ids, labels, times and fields."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from operator import is_not, or_
from types import NoneType
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, Struct, UnsetType

from streamnb.config import Config, label_text
from streamnb.engine.codec.parsing import Errors, Parser
from streamnb.errors import BadMessageError
from streamnb.fields.values import finite_numbers, read_distinct, some_names, wrong_type
from streamnb.times import TimeUnit, epoch_seconds, read_time


class Decoded(Struct):
    """A decoded batch, with one item for each message in every list. Rows in `errors` must not be used."""

    given_ids: list[Any]  # a string or an integer, as the message had it, or None
    ids: list[str | None]
    labels: list[str | UnsetType | None]  # UNSET without the key, None where it is null
    times: list[float | None] | None  # None unless a time key is configured
    has_fields: list[bool]
    columns: dict[str, list[Any]]
    errors: Errors


class Unread(NamedTuple):
    """For each message, whether a part of it will not be used, and so may be anything. Empty for none."""

    labels: Sequence[bool] = ()
    fields: Sequence[bool] = ()


class Decoder:
    """Reads the config's keys from JSON messages, and checks each value's type."""

    def __init__(self, config: Config, max_bytes: int) -> None:
        self._keys = config.input
        self._fields = config.fields
        self._classes = config.model.class_names
        reserved = [key for key in (self._keys.id, self._keys.label, self._keys.time) if key]
        self._parser = Parser([*reserved, *config.fields], max_bytes)

    def decode(self, values: Sequence[Any], unread: Unread = Unread()) -> Decoded:  # noqa: B008
        """Decode a batch. A bad message does not raise: its error is in `Decoded.errors`."""
        keys = self._keys
        fields = dict.fromkeys(self._fields.keys() - {keys.time}, unread.fields)
        raw, errors = self._parser.parse(values, {keys.label: unread.labels, **fields})
        given_ids, ids = _read_ids(keys.id, raw[keys.id], errors)
        labels = _read_labels(keys.label, raw[keys.label], errors, unread.labels)
        times = _read_times(keys.time, raw[keys.time], errors, keys.time_unit) if keys.time else None
        for name in self._fields if any(unread.fields) else ():
            pairs = zip(raw[name], unread.fields, strict=True)
            raw[name] = [UNSET if is_unread else value for value, is_unread in pairs]
        has_fields, columns = self._read_fields(raw, errors)
        return Decoded(given_ids, ids, labels, times, has_fields, columns, errors)

    def _read_fields(
        self, raw: dict[str, list[Any]], errors: Errors
    ) -> tuple[list[bool], dict[str, list[Any]]]:
        rows = len(raw[self._keys.id])
        has_fields = [False] * rows
        columns: dict[str, list[Any]] = {}
        for name, field in self._fields.items():
            column = raw[name]
            if UnsetType in set(map(type, column)):
                is_set = map(is_not, column, repeat(UNSET))
                has_fields = list(map(or_, has_fields, is_set) if columns else is_set)
                column = [None if value is UNSET else value for value in column]
            else:
                has_fields = [True] * rows
            columns[name], bad = field.read_column(name, column, self._classes)
            for row, error in bad.items():
                errors.setdefault(row, error)
        return has_fields, columns


def no_fields_error(message: bytes, fields: list[str]) -> BadMessageError:
    """The error for a message with no configured field. It lists the keys, since one is usually misspelt."""
    keys = list(msgspec.json.decode(message, type=dict[str, msgspec.Raw]))
    detail = f"the message has none of the fields {some_names(fields)}; its keys are {some_names(keys)}"
    return BadMessageError("no_fields", detail)


def _read_ids(name: str, column: list[Any], errors: Errors) -> tuple[list[Any], list[str | None]]:
    """The ids as they were given, and as text."""
    types = set(map(type, column))
    if types == {str} and all(column):
        return column, column
    if types <= {str, int, NoneType, UnsetType}:
        given = [None if value is UNSET or value == "" else value for value in column]
        return given, [None if value is None else f"{value}" for value in given]
    ids = _read_each(name, column, _read_id, errors)
    return [None if text is None else value for value, text in zip(column, ids, strict=True)], ids


def _read_labels(name: str, column: list[Any], errors: Errors, unread: Sequence[bool]) -> list[Any]:
    types = set(map(type, column))
    if types <= {str, NoneType, UnsetType}:
        return column
    if any(unread):  # such a label is still counted as ignored
        pairs = zip(column, unread, strict=True)
        column = ["" if is_unread and label not in (None, UNSET) else label for label, is_unread in pairs]
        types = set(map(type, column))
    return read_distinct(column, types, _read_label) or _read_each(name, column, _read_label, errors)


def _read_times(name: str, column: list[Any], errors: Errors, unit: TimeUnit) -> list[float | None]:
    numbers = finite_numbers(column)
    seconds = numbers and epoch_seconds(numbers, unit)
    return seconds or _read_each(name, column, partial(_read_time, unit), errors)


def _read_time(unit: TimeUnit, value: object) -> float | None:
    if value is None or value is UNSET or value == "":
        return None
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise wrong_type(value, f"ISO 8601 or epoch {unit}")
    return read_time(value, unit)


def _read_id(value: object) -> str | None:
    if value is None or value is UNSET:
        return None
    value = _as_integer_if_whole(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise wrong_type(value, "a string or an integer")
    return str(value) or None


def _read_label(value: object) -> str | UnsetType | None:
    if value is None or value is UNSET:
        return value
    value = _as_integer_if_whole(value)
    if not isinstance(value, str | int):
        raise wrong_type(value, "a string, an integer or a boolean")
    return label_text(value)


def _as_integer_if_whole(value: object) -> object:
    """Turn 1.0 into 1, since pandas writes floats in an integer column that has gaps.

    From 2**53 on, a float has lost its last digits, and is left as it is.
    """
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _read_each(name: str, column: list[Any], read: Callable[[object], Any], errors: Errors) -> list[Any]:
    clean: list[Any] = [None] * len(column)
    for row, value in enumerate(column):
        try:
            clean[row] = read(value)
        except BadMessageError as error:
            errors.setdefault(row, BadMessageError(error.reason, f"`{name}` {error.detail}"))
    return clean
