"""Admission: which of a batch's messages are events, which are labels, and which are rejected."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.config import Config
from streamnb.engine.codec.decoding import Decoded, Unread
from streamnb.engine.codec.mismatches import no_fields_error, no_id_error, no_label_error
from streamnb.engine.join.arrivals import Arrivals
from streamnb.engine.join.kernel import SKIPPED
from streamnb.engine.join.label_coding import LabelCoder
from streamnb.engine.join.record import (
    LABELLED,
    LEAST_ROW_BYTES,
    NO_LABEL,
    OPEN,
    STANDS_IN,
    WAITING,
    WITHDRAWAL,
    JoinRecord,
    new_records,
    source_number,
)
from streamnb.engine.join.stream_time import TOLERANCE_SECONDS
from streamnb.engine.records import Batch, Origin
from streamnb.engine.table import ID, FieldColumns, lengths
from streamnb.errors import BadMessageError
from streamnb.fields.tenant import TENANT_COLUMN
from streamnb.model.jit import kernel, subroutine
from streamnb.model.records import RecordArray
from streamnb.model.steps import Floats, Integers

_NO_LABEL, _NO_FIELDS, _NO_ID, _IGNORED_LABEL, _IGNORED_IN_EVENT = range(1, 6)
_MISMATCHES = {_NO_LABEL: no_label_error, _NO_FIELDS: no_fields_error, _NO_ID: no_id_error}


class _Messages(NamedTuple):
    """What the kernel needs to know of each message."""

    origins: Integers  # twice the source number, plus 1 for a source of labels
    offsets: Integers
    timestamps: Floats
    has_fields: NDArray[np.uint8]  # it has the key of one
    has_values: NDArray[np.uint8]  # and not all are null or empty
    labels: Integers
    row_bytes: Integers
    message_bytes: Integers
    faults: Integers  # filled in


class Admission:
    """Turns a decoded batch into `Arrivals`."""

    def __init__(self, config: Config, coder: LabelCoder, separate_labels: bool) -> None:
        self._config = config
        self._coder = coder
        self._fields = FieldColumns(config)
        self.reads_mail = any(field.type == "email" for field in config.fields.values())
        self._ignores_inline = separate_labels and not config.labels.inline

    def unread(self, origins: Sequence[Origin]) -> Unread:
        """What these messages have that is ignored: an event's label, and a label's fields."""
        ignores_fields = not self._config.labels.with_fields
        if not origins or not (self._ignores_inline or ignores_fields):
            return Unread()
        is_label = (_origin_numbers(origins) & 1).astype(np.bool_)
        return Unread(
            (~is_label).tolist() if self._ignores_inline else (), is_label.tolist() if ignores_fields else ()
        )

    def read(self, batch: Batch, decoded: Decoded, shard_count: int, reader: int) -> tuple[Arrivals, Floats]:
        """The arrivals, and each one's own time, which is NaN if it has none or is rejected."""
        rows, origins = len(batch.values), _origin_numbers(batch.origins)
        ids = decoded.ids if all(decoded.ids) else _with_default_ids(batch, decoded)
        records, shards = new_records(ids, shard_count)
        errors = decoded.errors
        if errors:
            shards[list(errors)] = SKIPPED
        timestamps = np.array(batch.times, np.float64)
        has_values = rows_with_values(decoded)
        messages = _Messages(
            origins,
            np.array(batch.offsets, np.int64) if origins.max() > 1 else np.zeros(rows, np.int64),
            timestamps,
            np.frombuffer(bytes(decoded.has_fields), np.uint8),
            np.frombuffer(has_values, np.uint8),
            self._coder.quick_codes(decoded.labels),
            self._fields.row_bytes(decoded.columns) + decoded.embedding_bytes + lengths(ids),
            lengths(batch.values) if 0 in has_values else origins,  # read only where values are missing
            np.zeros(rows, np.int64),
        )
        table = self._fields.to_table(rows, decoded.columns)
        table.columns[ID] = ids
        arrivals = Arrivals(records, shards, table, decoded.labels, batch, errors)
        arrivals.may_hold_mail = self.reads_mail
        if _admit(records, shards, messages, self._ignores_inline, batch.now + TOLERANCE_SECONDS, reader):
            self._add_faults(arrivals, batch, messages.faults)
        own_times = timestamps if decoded.times is None else np.array(decoded.times, np.float64)
        if errors:
            own_times[list(errors)] = math.nan
        return arrivals, own_times

    def _add_faults(self, arrivals: Arrivals, batch: Batch, faults: Integers) -> None:
        arrivals.ignored = np.flatnonzero(faults >= _IGNORED_LABEL).tolist()
        for row in np.flatnonzero((faults > 0) & (faults != _IGNORED_IN_EVENT)).tolist():
            arrivals.errors[row] = self._error(faults[row], batch, row)

    def _error(self, fault: int, batch: Batch, row: int) -> BadMessageError:
        if fault == _IGNORED_LABEL:
            return BadMessageError("ignored_label", "labels are taken from --labels alone")
        return _MISMATCHES[fault](self._config, batch, row)


def rows_with_values(decoded: Decoded) -> bytes:
    """A byte for each message: whether any of its fields is neither null nor empty."""
    rows = len(decoded.has_fields)
    empty: Iterable[int] = compress(range(rows), decoded.has_fields)
    for name, column in decoded.columns.items():
        if name == TENANT_COLUMN:
            continue
        if all(column) or (isinstance(column[0], float) and None not in column):
            return b"\1" * rows
        empty = [row for row in empty if not column[row] and column[row] != 0]
    has_values = bytearray(decoded.has_fields)
    for row in empty:
        has_values[row] = False
    return bytes(has_values)


def _origin_numbers(origins: Sequence[Origin]) -> Integers:
    if origins[0] is origins[-1] and origins.count(origins[0]) == len(origins):
        return np.full(len(origins), _origin_number(origins[0]))
    return np.fromiter(map(_origin_number, origins), np.int64, len(origins))


@lru_cache(maxsize=2**16)
def _origin_number(origin: Origin) -> int:
    return 2 * source_number(origin.partition, origin.is_labels) + origin.is_labels


def _with_default_ids(batch: Batch, decoded: Decoded) -> list[str | None]:
    """The ids, where an event that has none gets its position. In a file, line numbers recur."""
    ids = list(decoded.ids)
    for row, (given, origin, has_fields) in enumerate(
        zip(ids, batch.origins, decoded.has_fields, strict=True)
    ):
        if given is None and has_fields and not origin.is_labels:
            if origin.partition is not None or origin.has_unique_offsets:
                ids[row] = batch.position(row)
            decoded.given_ids[row] = ids[row] or batch.offsets[row]
    return ids


@kernel
def _admit(
    records: RecordArray[JoinRecord],
    shards: Integers,
    messages: _Messages,
    ignores_inline: bool,
    latest_plausible: float,
    reader: int,
) -> bool:
    """Fill in the records, and say whether any message has a fault."""
    has_faults = False
    for row in range(len(shards)):
        record = records[row]
        if shards[row] == SKIPPED:
            continue
        messages.faults[row] = fault = _classify(record, messages, row, ignores_inline)
        has_faults |= fault != 0
        if fault and fault != _IGNORED_IN_EVENT:
            shards[row] = SKIPPED
            continue
        record.source, record.offset, record.reader = (
            messages.origins[row] >> 1,
            messages.offsets[row],
            reader,
        )
        is_dated = record.source and 0 < messages.timestamps[row] <= latest_plausible
        record.sent_at = messages.timestamps[row] if is_dated else -math.inf
        record.size_bytes = LEAST_ROW_BYTES + messages.row_bytes[row]
        if record.state == WAITING:
            record.size_bytes += (
                messages.row_bytes[row] if messages.has_values[row] else messages.message_bytes[row]
            )
    return has_faults


@subroutine
def _classify(record: JoinRecord, messages: _Messages, row: int, ignores_inline: bool) -> int:
    """Set a record's state and label, and return its message's fault, or 0."""
    label, has_fields, is_labels = messages.labels[row], messages.has_fields[row], messages.origins[row] & 1
    record.state, record.label = OPEN, NO_LABEL
    if label == NO_LABEL:
        return _NO_LABEL if is_labels else 0 if has_fields else _NO_FIELDS
    if has_fields and not is_labels:
        if label == WITHDRAWAL:
            return 0
        if ignores_inline:
            return _IGNORED_IN_EVENT
        record.label, record.flags = label, 0 if messages.has_values[row] else STANDS_IN
        return 0
    if ignores_inline and not is_labels:
        return _IGNORED_LABEL
    record.state, record.label = WAITING, label
    if messages.has_values[row] and label != WITHDRAWAL:
        record.state, record.flags = LABELLED, STANDS_IN
    return _NO_ID if record.state == WAITING and not record.check else 0
