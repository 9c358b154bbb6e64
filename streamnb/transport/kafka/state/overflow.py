"""The oldest records of a shard, which a load had no room for. Some still owe a dead letter or a label."""

from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamnb.engine.join.formats import ShardChanges, ShardProgress
from streamnb.engine.join.record import CLOSED, NO_LABEL, OPEN, WAITING, JoinRecord
from streamnb.engine.join.shard import Shard
from streamnb.engine.join.store import JoinStore
from streamnb.engine.packing import unpack
from streamnb.transport.kafka.clients.protocol import Client, Partition
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.state.formats import EntryAssembler, ShardCheckpoint
from streamnb.transport.kafka.state.pending import changelog_chunk
from streamnb.transport.kafka.state.reading import read_range

_MOST_READ_BYTES = 2**23  # of entries, between two batches


class DroppedRecords:
    """The states of the records that a load has dropped, which later entries may still change."""

    def __init__(self) -> None:
        self.first = 0
        self._states = bytearray()

    def __len__(self) -> int:
        return len(self._states)

    def drop(self, shard: Shard, end: int) -> None:
        floor = shard.records.floor
        if floor != self.first + len(self):  # the last owner had itself forgotten those before
            self.first, self._states = floor, bytearray()
        self._states += shard.records.get(np.arange(floor, end))["state"].tobytes()
        shard.skip_to(end)

    def follow(self, entry: bytes) -> None:
        if self._states:
            changes = _changes(entry)
            places = np.frombuffer(changes.changed_numbers, "<i8") - self.first
            is_dropped = (places >= 0) & (places < len(self))
            states = np.frombuffer(changes.changed_records, JoinRecord.dtype)["state"]
            np.frombuffer(self._states, np.uint8)[places[is_dropped]] = states[is_dropped]

    def owing_states(self, progress: ShardProgress, assumes: bool) -> NDArray[np.uint8]:
        """The states up to the last record that owes anything, with CLOSED for those that do not."""
        states = np.array(self._states, np.uint8)
        states[: max(progress.floor - self.first, 0)] = CLOSED
        is_owing, assumed = states == WAITING, max(progress.assumed_to - self.first, 0)
        is_owing[assumed:] |= (states[assumed:] == OPEN) & assumes
        states[~is_owing] = CLOSED
        return states[: len(states) - is_owing[::-1].argmax() if is_owing.any() else 0]


class OverflowPart(NamedTuple):
    """Records to evict, and their shard's checkpoint in the transaction that does so."""

    records: Shard
    checkpoint: ShardCheckpoint


class Overflow(NamedTuple):
    """Dropped records that owe something. They must be evicted before their shard is used."""

    partition: Partition
    checkpoint: ShardCheckpoint  # that was loaded
    first: int
    states: NDArray[np.uint8]

    def parts(
        self, client: Client, store: JoinStore, part_bytes: int, callbacks: ReadCallbacks
    ) -> Generator[OverflowPart, None, None]:
        """Read them from `pending` again, about `part_bytes` at a time."""
        part, size_bytes, read_bytes = store.new_shard(self.partition.number), 0, 0
        done, end = self.first, self.first + len(self.states)
        with closing(self._entries(client, callbacks)) as entries:
            for entry in entries:
                changes = _changes(entry)
                size_bytes, read_bytes = size_bytes + self._add(part, changes, store), read_bytes + len(entry)
                done = max(done, min(changes.progress.end, end))
                if size_bytes >= part_bytes or read_bytes >= _MOST_READ_BYTES or done == end:
                    yield OverflowPart(part, self._checkpoint_at(done))
                    part, size_bytes, read_bytes = store.new_shard(self.partition.number), 0, 0
                if done == end:
                    return

    def _entries(self, client: Client, callbacks: ReadCallbacks) -> Generator[bytes, None, None]:
        offsets = self.checkpoint.pending_offset, self.checkpoint.end_offset
        assembler, (starts, ends) = EntryAssembler(), ({self.partition: offset} for offset in offsets)
        for record in read_range(client, starts, ends, callbacks):
            if (chunk := changelog_chunk(record)) and (data := assembler.add(chunk, record.where)):
                yield data

    def _add(self, part: Shard, changes: ShardChanges, store: JoinStore) -> int:
        """Add the entry's records that owe anything, as they were left. Return their size in bytes."""
        records = np.asarray(store.codes.decode(changes.records, changes.labels))
        places = np.arange(changes.progress.end - len(records), changes.progress.end) - self.first
        rows = np.flatnonzero((places >= 0) & (places < len(self.states)))
        rows = rows[self.states[places[rows]] != CLOSED]
        owing = records[rows]
        owing["state"], owing["label"] = self.states[places[rows]], NO_LABEL
        part.append(owing, changes.table.take(rows.tolist()))
        return int(owing["size_bytes"].sum())

    def _checkpoint_at(self, floor: int) -> ShardCheckpoint:
        before = self.checkpoint.progress
        if floor <= before.floor:
            return self.checkpoint
        progress = replace(before, floor=floor, restore_from=floor, evict_to=max(before.evict_to, floor))
        return replace(self.checkpoint, progress=progress)


def _changes(entry: bytes) -> ShardChanges:
    return unpack(ShardChanges, entry, "the remembered events")
