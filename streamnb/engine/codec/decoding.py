"""Decoding of messages into checked columns of ids, labels, times and fields."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import repeat
from operator import is_not, or_
from types import NoneType
from typing import Any, NamedTuple

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from streamnb.config import Config, label_text
from streamnb.config.keys import VALUE, is_record_path
from streamnb.engine.codec.deletes import Deletes
from streamnb.engine.codec.parsing import Errors, Parsed, Parser
from streamnb.engine.codec.whole_value import with_mails_wrapped
from streamnb.engine.records import Batch, RawMail
from streamnb.errors import BadMessageError
from streamnb.fields.email import EmailField
from streamnb.fields.tenant import TENANT_COLUMN, read_tenants
from streamnb.fields.values import finite_numbers, read_distinct, wrong_type
from streamnb.model.steps import Integers
from streamnb.times import TimeUnit, epoch_seconds, read_time


class Decoded(Struct):
    """A decoded batch, with one item for each message in every list. Rows in `errors` must not be used."""

    given_ids: list[Any]  # a string or an integer, as the message had it, or None
    ids: list[str | None]
    labels: list[str | UnsetType | None]  # UNSET without the key, None where it is null
    times: list[float | None] | None  # None unless a time key is configured
    has_fields: list[bool]
    columns: dict[str, list[Any]]  # by field, and any tenants under TENANT_COLUMN
    errors: Errors
    embedding_bytes: Integers | int = 0  # of the vectors that its texts will get


class Unread(NamedTuple):
    """For each message, whether a part of it will not be used, and so may be anything. Empty for none."""

    labels: Sequence[bool] = ()
    fields: Sequence[bool] = ()

    def take(self, rows: Sequence[int]) -> "Unread":
        return Unread(*(column and [column[row] for row in rows] for column in self))


class Decoder:
    """Reads the config's keys from events and labels, each in its own shape, and checks each value's type.

    `separate_labels` says that a batch may have records of a source of labels.
    """

    def __init__(self, config: Config, max_bytes: int, separate_labels: bool = False) -> None:
        self._max_mail_bytes = max_bytes if VALUE in config.fields else 0
        self._labels = None
        if config.label_keys != config.input:
            # A label's key that is only named like the events' time may mean something else.
            self._labels = _Shape(config.for_labels(), max_bytes, True, config.labels.time is None)
        self._events = _Shape(config, max_bytes, separate_labels and self._labels is None)

    def decode(self, records: Batch | Sequence[Any], unread: Unread = Unread()) -> Decoded:  # noqa: B008
        """Decode a batch, or bare messages. A bad one does not raise: its error is in `Decoded.errors`."""
        batch = records if isinstance(records, Batch) else Batch(records)
        if self._max_mail_bytes:
            batch = with_mails_wrapped(batch, self._max_mail_bytes)
        if self._labels is None:
            return self._events.decode(batch, unread)
        is_label = [origin.is_labels for origin in batch.origins] or [False] * len(batch.values)
        # To the events' shape a label is an empty object, which leaves its row blank.
        events = [b"{}" if skip else value for value, skip in zip(batch.values, is_label, strict=True)]
        decoded = self._events.decode(replace(batch, values=events), unread)
        rows = [row for row, has in enumerate(decoded.has_fields) if is_label[row] or not has]
        if not rows:
            return decoded
        decoded.given_ids = list(decoded.given_ids)  # it may be the list of `ids` itself
        labels = self._labels.decode(batch.take(rows), unread.take(rows))
        for place, row in enumerate(rows):
            # On the input, a message with no fields may be a label in either shape.
            is_named = labels.ids[place] is not None or decoded.labels[row] is UNSET
            if is_label[row] or (labels.labels[place] is not UNSET and is_named):
                _copy_row(labels, place, decoded, row)
        return decoded


class _Shape:
    """The keys of one kind of message: the config's `input` and `fields`."""

    def __init__(
        self, config: Config, max_bytes: int, reads_labels: bool, guesses_time: bool = False
    ) -> None:
        self._keys = config.input
        self._fields = config.fields
        self._classes = config.model.class_names
        self._aliases = config.labels.classes_by_alias
        self._class_named = lru_cache(maxsize=1024)(config.class_named)
        self._guesses_time = guesses_time
        self._deletes = Deletes(self._keys, reads_labels)
        # A label has a key and headers too, so those make an event only if no other field could.
        self._in_value = [name for name in config.fields if not is_record_path(name)] or list(config.fields)
        reserved = [
            key for key in (self._keys.id, self._keys.label, self._keys.time, self._keys.tenant) if key
        ]
        self._parser = Parser([*reserved, *config.fields, *self._deletes.paths], max_bytes)

    def decode(self, batch: Batch, unread: Unread) -> Decoded:
        keys, parsed = self._keys, self._parser.parse(batch)
        errors = parsed.errors
        raw_ids, raw_labels = parsed.column(keys.id), parsed.column(keys.label, unread.labels)
        self._deletes.withdraw(parsed, raw_ids, raw_labels)
        given_ids, ids = _read_ids(keys.id, raw_ids, errors)
        labels = _read_labels(keys.label, raw_labels, errors, unread.labels)
        if self._aliases:
            classes = {name: self._class_named(name) for name in set(labels) if name}
            labels = list(map(classes.get, labels, labels))
        times = None
        if keys.time:
            raw_times = parsed.column(keys.time, [self._guesses_time] * len(ids))
            times = _read_times(keys.time, raw_times, {} if self._guesses_time else errors, keys.time_unit)
        has_fields, columns = self._read_fields(parsed, unread.fields)
        if keys.tenant:  # a label without fields belongs to its event's tenant, whatever it says itself
            tenants = _read_unless(
                () if all(has_fields) else [not has for has in has_fields], parsed, keys.tenant
            )
            columns[TENANT_COLUMN], bad = read_tenants(keys.tenant, tenants)
            errors.update(bad | errors)
        return Decoded(given_ids, ids, labels, times, has_fields, columns, errors)

    def _read_fields(self, parsed: Parsed, unread: Sequence[bool]) -> tuple[list[bool], dict[str, list[Any]]]:
        rows = len(parsed.batch.values)
        has_fields = [False] * rows
        columns: dict[str, list[Any]] = {}
        for name in self._in_value:
            column = _read_unless(unread, parsed, name)
            if UnsetType in set(map(type, column)):
                is_set = map(is_not, column, repeat(UNSET))
                has_fields = list(map(or_, has_fields, is_set) if columns else is_set)
                column = [None if value is UNSET else value for value in column]
            else:
                has_fields = [True] * rows
            if isinstance(self._fields[name], EmailField):
                column = [
                    record.original if isinstance(record, RawMail) and value is not None else value
                    for record, value in zip(parsed.batch.values, column, strict=True)
                ]
            columns[name] = self._read_field(name, column, parsed.errors)
        if len(columns) < len(self._fields):
            for name in (name for name in self._fields if name not in self._in_value):
                column = _read_unless([not has for has in has_fields], parsed, name)
                column = [None if value is UNSET else value for value in column]
                columns[name] = self._read_field(name, column, parsed.errors)
        return has_fields, columns

    def _read_field(self, name: str, column: list[Any], errors: Errors) -> list[Any]:
        field = self._fields[name]
        if self._aliases:
            column = field.with_aliases(column, self._aliases)
        clean, bad = field.read_column(name, column, self._classes)
        for row, error in bad.items():
            errors.setdefault(row, error)
        return clean


def _read_unless(unread: Sequence[bool], parsed: Parsed, path: str) -> list[Any]:
    column = parsed.column(path, unread)
    if not any(unread):
        return column
    return [UNSET if is_unread else value for value, is_unread in zip(column, unread, strict=True)]


def _copy_row(source: Decoded, place: int, target: Decoded, row: int) -> None:
    target.given_ids[row], target.ids[row] = source.given_ids[place], source.ids[place]
    target.labels[row], target.has_fields[row] = source.labels[place], source.has_fields[place]
    if source.times is not None and target.times is not None:
        target.times[row] = source.times[place]
    for name, column in target.columns.items():
        column[row] = source.columns[name][place] if name in source.columns else None
    target.errors.pop(row, None)
    if place in source.errors:
        target.errors[row] = source.errors[place]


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
