"""Erasing a tenant's events from what the join stores. Their records stay, but are cancelled."""

import numpy as np
from numpy.typing import NDArray

from streamnb.engine.join.formats import ShardChanges, Transfer
from streamnb.engine.join.record import CANCELLED, NO_LABEL, JoinRecord
from streamnb.engine.packing import pack, unpack
from streamnb.engine.table import TENANT, RowTable


class TenantEraser:
    """Takes one shard's entries and transfers in order, and gives them back without the tenant's events."""

    def __init__(self, tenant: str, floor: int = 0) -> None:
        self.events = 0  # that it has erased, of those from the floor on
        self._tenant = tenant
        self._floor = floor
        self._numbers: set[int] = set()

    def erase(self, changes: ShardChanges) -> bytes:
        """The encoded changes. A later change to an erased record is cancelled too."""
        is_own = self._own_rows(changes.table)
        rows = np.flatnonzero(is_own)
        numbers = changes.progress.end - len(is_own) + rows
        states = np.frombuffer(changes.records, JoinRecord.dtype)["state"][rows]
        self.events += int(np.count_nonzero((numbers >= self._floor) & (states != CANCELLED)))
        self._numbers.update(numbers.tolist())
        changed = np.frombuffer(changes.changed_numbers, "<i8").tolist()
        is_erased = np.array([number in self._numbers for number in changed], np.bool_)
        changes.records = _cancelled(changes.records, is_own)
        changes.changed_records = _cancelled(changes.changed_records, is_erased)
        for name in changes.table.columns:
            changes.table.put(name, rows.tolist(), [None] * len(rows))
        return pack(changes)

    def erase_entry(self, data: bytes) -> bytes:
        return self.erase(unpack(ShardChanges, data, "the remembered events"))

    def erase_transfer(self, data: bytes, first_row: int) -> bytes:
        """The rows from this one on that are not the tenant's; empty if none is left."""
        transfer = unpack(Transfer, data, "a transfer of events and labels")
        kept = first_row + np.flatnonzero(~self._own_rows(transfer.table)[first_row:])
        self.events += transfer.table.rows - first_row - len(kept)
        records, rows = (
            bytearray(np.frombuffer(transfer.records, JoinRecord.dtype)[kept].tobytes()),
            kept.tolist(),
        )
        left = Transfer(records, [transfer.labels[row] for row in rows], transfer.table.take(rows))
        return pack(left) if rows else b""

    def _own_rows(self, table: RowTable) -> NDArray[np.bool_]:
        return np.array([name == self._tenant for name in table.column(TENANT)], np.bool_)


def _cancelled(data: bytes, is_erased: NDArray[np.bool_]) -> bytes:
    """The records, with nothing left of these but what decides when they expire and where pages end."""
    records = np.frombuffer(data, JoinRecord.dtype).copy()
    blank = JoinRecord.zeros(int(is_erased.sum()))
    blank["state"], blank["label"] = CANCELLED, NO_LABEL
    for name in ("time", "size_bytes", "reader"):
        blank[name] = records[name][is_erased]
    records[is_erased] = blank
    return records.tobytes()
