"""Arrivals: a batch's events and labels in the form that the join takes, and that replicas pass on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct, field

from streamnb.engine.codec.whole_value import without_mail
from streamnb.engine.join.codes import UNKNOWN, copied
from streamnb.engine.join.formats import Transfer
from streamnb.engine.join.record import JoinRecord
from streamnb.engine.records import Batch
from streamnb.engine.table import LABEL, MESSAGE, POSITION, RowTable
from streamnb.errors import BadMessageError
from streamnb.model.records import RecordArray
from streamnb.model.steps import Integers


class Arrivals(Struct):
    """A record, a shard, a row and a label for each message. A rejected message's shard is SKIPPED."""

    records: RecordArray[JoinRecord]
    shards: Integers
    table: RowTable
    labels: Sequence[Any]  # as they were sent; they count only where the record's label is a code
    batch: Batch | None = None  # None if another replica read them, and has scored and checked them
    errors: dict[int, BadMessageError] = field(default_factory=dict)
    ignored: list[int] = field(default_factory=list)  # the rows whose label is counted as ignored
    may_hold_mail: bool = False

    def keep_messages(self, table: RowTable, start: int, rows: list[int]) -> None:
        """Add what labels need to wait, to these rows of a table that begins at the arrival `start`."""
        if rows and self.batch is not None:
            keep = without_mail if self.may_hold_mail else Batch.original
            table.put(MESSAGE, rows, [keep(self.batch, start + row) for row in rows])
            table.put(POSITION, rows, [self.batch.position(start + row) for row in rows])
            table.put(LABEL, rows, [self.labels[start + row] for row in rows])

    def add_to(self, transfer: Transfer, table: RowTable, start: int, rows: Integers) -> None:
        """Add these rows, of a table that begins at the arrival `start`, to a transfer."""
        records = np.asarray(self.records).take(start + rows)
        labels = [None] * len(rows)
        for place in np.flatnonzero(records["label"] >= 0).tolist():
            labels[place] = self.labels[start + rows[place]]
        transfer.records += records.tobytes()
        transfer.labels += labels
        transfer.table.extend(table.take(rows.tolist()))


class Inbox:
    """The arrivals that other replicas have passed to this one's shards, and that are yet to be joined."""

    def __init__(self) -> None:
        self._transfer = Transfer()
        self._shards: list[int] = []

    def __len__(self) -> int:
        return len(self._shards)

    def add(self, shard: int, transfer: Transfer, first_row: int = 0) -> None:
        self._transfer.extend(_from_row(transfer, first_row))
        self._shards += [shard] * (transfer.table.rows - first_row)

    def arrivals(self) -> Arrivals:
        records = copied(np.frombuffer(self._transfer.records, JoinRecord.dtype))  # type: ignore[arg-type]
        records["label"][records["label"] >= 0] = UNKNOWN  # the codes were the other replica's
        return Arrivals(records, np.array(self._shards), self._transfer.table, self._transfer.labels)

    def take(self, rows: int) -> list[int]:
        """Remove the first arrivals, and return their shards."""
        shards, self._shards = self._shards[:rows], self._shards[rows:]
        self._transfer = _from_row(self._transfer, rows)
        return shards

    def discard(self, shard: int) -> None:
        old, kept = self._transfer, [row for row, each in enumerate(self._shards) if each != shard]
        records = np.frombuffer(old.records, JoinRecord.dtype).take(np.array(kept, np.int64))
        self._transfer = Transfer(bytearray(records), [old.labels[row] for row in kept], old.table.take(kept))
        self._shards = [self._shards[row] for row in kept]


def _from_row(transfer: Transfer, row: int) -> Transfer:
    table = transfer.table.slice(row, transfer.table.rows)
    return Transfer(transfer.records[row * JoinRecord.dtype.itemsize :], transfer.labels[row:], table)
