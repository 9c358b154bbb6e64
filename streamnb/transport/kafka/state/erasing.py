"""Erasing a tenant's events from a stopped group's `pending`, for `streamnb model forget-tenant`.

A topic cannot be edited. So each shard is copied to the end of its partition without them, in one transaction
with its new checkpoint, and then all before the copy is deleted. A new lineage makes every cache stale.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from streamnb.engine.join.erasing import TenantEraser
from streamnb.engine.join.formats import ShardEntry
from streamnb.errors import UsageError
from streamnb.transport.kafka.clients.protocol import (
    Assignment,
    Client,
    CommittedOffset,
    OffsetRange,
    Partition,
    Producer,
    SizeLimits,
    Write,
)
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.state.formats import (
    TRANSFER_KEY,
    ChangelogChunk,
    EntryAssembler,
    InboxPosition,
    ShardCheckpoint,
    SourceCheckpoint,
    decode,
    encode_entry,
    from_offset_metadata,
    to_offset_metadata,
)
from streamnb.transport.kafka.state.pending import transfer_write
from streamnb.transport.kafka.state.reading import read_range
from streamnb.transport.kafka.state.shard_loading import check_held
from streamnb.transport.kafka.topics import RECORD_BYTES, InternalTopics

_DELIVERED_BYTES = 2**22  # at a time
_JOIN_SECONDS = 1.0


class _StoredShard(NamedTuple):
    """A shard as the group has committed it."""

    source: Partition
    offset: int
    checkpoint: SourceCheckpoint
    shard: ShardCheckpoint
    partition: Partition  # of `pending`


class PendingEraser:
    """Counts and erases one tenant's events in a group that no replica is running."""

    def __init__(
        self, runtime: Runtime, client: Client, group: str, tenant: str, callbacks: ReadCallbacks
    ) -> None:
        self._runtime, self._client, self._callbacks = runtime, client, callbacks
        self._group, self._tenant = group, tenant
        self._topic = InternalTopics.of(group).pending
        self._writer = runtime.new_id()[:16]
        self._shards = self._stored_shards()

    def count(self) -> int:
        events = 0
        for stored in self._shards:
            eraser = TenantEraser(self._tenant, stored.shard.progress.floor)
            for _ in chain(self._entries(stored, eraser), self._transfers(stored, eraser, self._end(stored))):
                pass
            events += eraser.events
        return events

    def erase(self) -> None:
        """It joins the group, to commit offsets. A replica that joins meanwhile stops it."""
        if not self._shards:
            return
        limits, name = SizeLimits(RECORD_BYTES, RECORD_BYTES), f"{self._group}.streamnb.forget-tenant"
        with (
            closing(self._client.member(self._group, None, [self._shards[0].source.topic])) as member,
            closing(self._client.producer([self._topic], limits, name)) as producer,
        ):
            for stored in self._shards:
                while (assignment := member.poll(_JOIN_SECONDS)) is None:
                    self._callbacks.waiting()
                if self._client.admin.members(self._group) > 1 or stored not in self._stored_shards():
                    raise UsageError(f"a replica of {self._group} has started; stop it, and try again")
                self._client.admin.delete_before({stored.partition: self._copy(stored, producer, assignment)})

    def _copy(self, stored: _StoredShard, producer: Producer, assignment: Assignment) -> int:
        """Commit the copy of a shard, and return the offset at which it begins."""
        eraser, first = TenantEraser(self._tenant), self._end(stored)
        producer.begin()
        end = self._deliver(producer, self._entries(stored, eraser, InboxPosition(first, first)), first)
        self._deliver(producer, self._transfers(stored, eraser, first), end)
        shard = ShardCheckpoint(self._writer, stored.shard.progress, first, end, InboxPosition(first, first))
        metadata = to_offset_metadata(replace(stored.checkpoint, writer=self._writer, shard=shard))
        producer.commit({stored.source: CommittedOffset(stored.offset, metadata)}, assignment.group_metadata)
        return first

    def _deliver(self, producer: Producer, writes: Iterator[Write], end: int) -> int:
        """Send the writes, and return the offset after the last, or `end` if there are none."""
        batch: list[Write] = []
        size_bytes = 0
        for write in writes:
            batch.append(write)
            size_bytes += sum(len(value or b"") for value in write.values)
            if size_bytes >= _DELIVERED_BYTES:
                end, batch, size_bytes = producer.deliver(batch)[-1].last + 1, [], 0
        return producer.deliver(batch)[-1].last + 1 if batch else end

    def _entries(
        self, stored: _StoredShard, eraser: TenantEraser, inbox: InboxPosition | None = None
    ) -> Iterator[Write]:
        for _, chunk, data in self._read(stored, stored.shard.pending_offset, stored.shard.end_offset, False):
            values = encode_entry(
                self._writer, eraser.erase_entry(data), last=chunk.last, shards=chunk.shards, inbox=inbox
            )
            yield Write(*stored.partition, values)

    def _transfers(self, stored: _StoredShard, eraser: TenantEraser, end: int) -> Iterator[Write]:
        """Those that the shard has yet to join."""
        inbox = stored.shard.inbox
        for offset, chunk, data in self._read(stored, inbox.resume_offset, end, True):
            if offset >= inbox.offset:
                left = data and eraser.erase_transfer(data, inbox.rows if offset == inbox.offset else 0)
                entry = ShardEntry(stored.partition.number, left)
                yield transfer_write(self._topic, entry, self._writer, chunk.shards, chunk.watermark)

    def _read(
        self, stored: _StoredShard, start: int, end: int, transfers: bool
    ) -> Iterator[tuple[int, ChangelogChunk, bytes]]:
        """Whole entries or whole transfers, each with the offset and the attributes of its last chunk."""
        assembler, begun = EntryAssembler(), set()
        for record in read_range(
            self._client, {stored.partition: start}, {stored.partition: end}, self._callbacks
        ):
            if record.offset < end and (record.key == TRANSFER_KEY) == transfers:
                chunk = decode(ChangelogChunk, record.value, record.where)
                if not chunk.index:
                    begun.add(chunk.writer)
                if (
                    chunk.shards
                    and chunk.writer in begun
                    and (data := assembler.add(chunk, record.where)) is not None
                ):
                    yield record.offset, chunk, data

    def _end(self, stored: _StoredShard) -> int:
        return self._client.admin.offsets([stored.partition], "latest")[stored.partition]

    def _stored_shards(self) -> list[_StoredShard]:
        admin, found = self._client.admin, []
        sources = admin.committed_partitions(self._group)
        committed = self._client.committed(self._group, sources, self._callbacks.waiting) if sources else {}
        for source, (offset, metadata) in sorted(committed.items()):
            checkpoint = from_offset_metadata(metadata, f"the group's offset on {source}")
            if isinstance(checkpoint, SourceCheckpoint) and checkpoint.shard:
                found.append(
                    _StoredShard(
                        source, offset, checkpoint, checkpoint.shard, Partition(self._topic, source.number)
                    )
                )
        description = admin.describe(self._topic)
        partitions = [
            Partition(self._topic, number) for number in range(description.partitions if description else 0)
        ]
        earliest, latest = (
            admin.offsets(partitions, query) if partitions else {} for query in ("earliest", "latest")
        )
        for partition in partitions:
            own = [each for each in found if each.partition == partition]
            if len(own) == 1:
                check_held(partition, own[0].shard, OffsetRange(earliest[partition], latest[partition]))
            elif own or earliest[partition] < latest[partition]:
                raise UsageError(
                    f"the offsets of {self._group} do not say where the events in {partition} are, as after "
                    "a reset or before an upgrade: run the group until it has caught up, and try again"
                )
        return found
