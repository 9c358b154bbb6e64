"""A shard's changelog, in its partition of `pending`. Transfers to the shard lie between the entries."""

from collections import deque
from collections.abc import Iterable

from msgspec import Struct

from streamnb.engine.join.formats import ShardEntry
from streamnb.transport.kafka.clients.protocol import OffsetRange, Partition, Write
from streamnb.transport.kafka.state.formats import (
    TRANSFER_KEY,
    ChangelogChunk,
    InboxPosition,
    Watermark,
    decode,
    encode_entry,
)
from streamnb.transport.kafka.state.reading import Record

# Entries this close together are trimmed as one run, which bounds the list of runs.
_RUN_SECONDS = 5.0
_RUNS_IN_WINDOW = 500
RUN_RECORDS = 100_000


class EntryRun(Struct, array_like=True, gc=False):
    """Consecutive entries that are trimmed together."""

    offset: int
    begun_at: float
    first: int  # the `ShardEntry.end` of its first entry
    end: int  # and of its last


class ShardChangelog:
    """Where a shard's entries are, and so the offset below which a restore needs nothing."""

    def __init__(
        self, partition: Partition, window_seconds: float, end_offset: int, runs: Iterable[EntryRun] = ()
    ) -> None:
        self.partition = partition
        self.end_offset = end_offset  # just after the last entry
        self.runs = deque(runs)
        self._run_seconds = max(_RUN_SECONDS, window_seconds / _RUNS_IN_WINDOW)

    def write(self, entry: ShardEntry, writer: str, shard_count: int, inbox: InboxPosition) -> Write:
        return Write(
            *self.partition, encode_entry(writer, entry.data, last=entry.end, shards=shard_count, inbox=inbox)
        )

    def add(self, written: OffsetRange, written_at: float, end: int) -> None:
        """Take note of an entry that has been written or read."""
        last = self.runs[-1] if self.runs else None
        if last and written_at - last.begun_at < self._run_seconds and end - last.first < RUN_RECORDS:
            last.end = max(last.end, end)
        else:
            self.runs.append(EntryRun(written.first, written_at, end, end))
        self.end_offset = written.last + 1

    def restore_offset(self, restore_from: int) -> int:
        """The offset from which the entries have all the records from this number on."""
        while self.runs and self.runs[0].end <= restore_from:
            self.runs.popleft()
        return self.runs[0].offset if self.runs else self.end_offset


def changelog_chunk(record: Record) -> ChangelogChunk | None:
    """A record's chunk of an entry. None for a transfer, and for format 1, which the upgrade has copied."""
    if record.key == TRANSFER_KEY:
        return None
    chunk = decode(ChangelogChunk, record.value, record.where)
    return chunk if chunk.shards else None


def transfer_write(
    topic: str, transfer: ShardEntry, writer: str, shard_count: int, watermark: Watermark | None = None
) -> Write:
    """The records of a transfer to a shard's inbox. One with no data carries only its watermark."""
    values = encode_entry(writer, transfer.data, shards=shard_count, watermark=watermark)
    return Write(topic, transfer.shard, values, [TRANSFER_KEY] * len(values))
