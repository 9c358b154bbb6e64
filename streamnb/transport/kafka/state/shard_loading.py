"""Loading shards: from the cache as far as that goes, and then from `pending`."""

import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from streamnb.config import Config
from streamnb.engine.join.formats import ShardProgress
from streamnb.engine.join.shard import Shard
from streamnb.engine.join.store import JoinStore
from streamnb.errors import CacheError, StateError
from streamnb.state.cache import Cache
from streamnb.state.segments import SegmentStorage, ShardHead
from streamnb.transport.kafka.clients.protocol import Client, OffsetRange, Partition
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.state.formats import EntryAssembler, InboxPosition, ShardCheckpoint
from streamnb.transport.kafka.state.overflow import DroppedRecords, Overflow
from streamnb.transport.kafka.state.pending import EntryRun, ShardChangelog, changelog_chunk
from streamnb.transport.kafka.state.reading import Record, read_range

log = logging.getLogger(__name__)

CACHE_HEAD_SECONDS = 5.0  # after a crash, this much of `pending` is read again
_LEAST_LOAD_BYTES = 2**26


class _CacheHead(Struct):
    """A shard as the cache has it: with all the changelog's entries below `end_offset`."""

    lineage: str
    end_offset: int
    runs: list[EntryRun]
    shard: ShardHead


class LoadedShard(NamedTuple):
    """A shard, with its place in `pending`."""

    shard: Shard
    changelog: ShardChangelog
    lineage: str
    inbox: InboxPosition  # as it was at the load
    overflow: Overflow | None = None

    def save_head(self, cache: Cache) -> None:
        """Save the shard's head. All that the shard holds must be committed."""
        storage, changelog = self.shard.storage, self.changelog
        assert isinstance(storage, SegmentStorage)
        head = _CacheHead(self.lineage, changelog.end_offset, list(changelog.runs), storage.head(self.shard))
        cache.write_head(self.shard.number, msgspec.msgpack.encode(head))
        storage.delete_forgotten()

    @property
    def needs_head(self) -> bool:
        return isinstance(self.shard.storage, SegmentStorage) and self.shard.storage.needs_head


class ShardLoader(NamedTuple):
    """What a load needs. It changes nothing in the store, and so may run in the background."""

    runtime: Runtime
    client: Client
    topic: str
    config: Config
    store: JoinStore
    cache: Cache | None
    evicted: Callable[[int], None]  # told of records that there was no room for

    def load(
        self, checkpoints: Mapping[int, ShardCheckpoint | None], callbacks: ReadCallbacks
    ) -> list[LoadedShard]:
        """Load these shards. One without a checkpoint gets all that `pending` still holds of it."""
        partitions = [Partition(self.topic, number) for number in checkpoints]
        earliest, latest = (self.client.admin.offsets(partitions, query) for query in ("earliest", "latest"))
        loads = {}
        for each in partitions:
            loads[each] = _Load(
                self, each, checkpoints[each.number], OffsetRange(earliest[each], latest[each])
            )
            callbacks.advanced()
        starts = {partition: load.loaded.changelog.end_offset for partition, load in loads.items()}
        ends = {partition: load.end_offset for partition, load in loads.items()}
        for record in read_range(self.client, starts, ends, callbacks):
            if loads[record.partition].add(record):
                self._make_room(list(loads.values()))
        return [load.finish() for load in loads.values()]

    def _make_room(self, loads: list["_Load"]) -> None:
        """Drop the oldest records if the disk is full, or if memory would hold far more than its cap."""
        used_bytes = sum(load.loaded.shard.size_bytes for load in loads)
        memory_bytes = 2 * self.config.limits.remembered_bytes
        limit_bytes = memory_bytes if self.cache is None else self.cache.room_bytes(used_bytes)
        if (excess_bytes := used_bytes - max(limit_bytes, _LEAST_LOAD_BYTES)) > 0:
            max(loads, key=lambda load: load.loaded.shard.size_bytes).drop_oldest(excess_bytes)


class _Load:
    """One shard while it is being loaded."""

    def __init__(
        self, loader: ShardLoader, partition: Partition, checkpoint: ShardCheckpoint | None, held: OffsetRange
    ) -> None:
        self._loader = loader
        self._checkpoint = checkpoint
        self._assembler = EntryAssembler()
        self._first_offset, self._dropped = -1, DroppedRecords()
        self._saved_at = loader.runtime.monotonic()
        self._progress, self._inbox = ShardProgress(), InboxPosition(held.first, held.first)
        self._earliest = held.first
        self.end_offset = held.last if checkpoint is None else checkpoint.end_offset
        if checkpoint is not None:
            check_held(partition, checkpoint, held)
        try:
            head = self._cached_head(partition)
            self.loaded, self._uses_head = self._begin(partition, head), head is not None
        except CacheError:  # it has been reported and deleted
            self.loaded, self._uses_head = self._begin(partition, None), False
        if self._uses_head and checkpoint and self.loaded.shard.records.floor > checkpoint.progress.floor:
            # An earlier load dropped records, and was cut short before they were evicted.
            self.loaded, self._uses_head = self._begin(partition, None), False

    def add(self, record: Record) -> bool:
        """Take in a record of the partition, and say whether the shard has got new pages."""
        if record.offset >= self.end_offset or (chunk := changelog_chunk(record)) is None:
            return False
        if chunk.index and self._checkpoint is None and self._first_offset < 0:
            return False  # the rest of an entry whose beginning has been trimmed
        self._first_offset = self._first_offset if chunk.index else record.offset
        if (data := self._assembler.add(chunk, record.where)) is None:
            return False
        shard, paged_to = self.loaded.shard, self.loaded.shard.pages.tail_first
        try:
            self._progress, self._inbox = shard.load_entry(data), chunk.inbox or self._inbox
            self._dropped.follow(data)
        except StateError as error:
            raise self._blame(error, record.where) from None
        written = OffsetRange(self._first_offset, record.offset)
        self.loaded.changelog.add(written, record.timestamp_ms / 1000, chunk.last)
        if self.loaded.needs_head or self._loader.runtime.monotonic() - self._saved_at > CACHE_HEAD_SECONDS:
            self._save_head()
        return shard.pages.tail_first > paged_to

    def drop_oldest(self, size_bytes: float) -> None:
        shard = self.loaded.shard
        for freed_bytes in shard.evict_pages():
            if (size_bytes := size_bytes - freed_bytes) <= 0:
                break
        self._dropped.drop(shard, shard.evict_to)

    def finish(self) -> LoadedShard:
        shard, checkpoint = self.loaded.shard, self._checkpoint
        progress, inbox = (
            (checkpoint.progress, checkpoint.inbox) if checkpoint else (self._progress, self._inbox)
        )
        floor = min(max(progress.floor, shard.records.floor), progress.end)
        evict_to = max(progress.evict_to, shard.evict_to)
        try:
            shard.finish_loading(replace(progress, floor=floor, evict_to=evict_to), has_changelog=True)
        except StateError as error:
            raise self._blame(error, str(self.loaded.changelog.partition)) from None
        self.loaded.changelog.end_offset = self.end_offset
        self._save_head()
        inbox = replace(inbox, resume_offset=max(inbox.resume_offset, self._earliest))
        if (dropped := self._dropped).first + len(dropped) <= progress.floor or not dropped:
            return self.loaded._replace(inbox=inbox)
        self._loader.evicted(len(dropped) - max(progress.floor - dropped.first, 0))
        return self.loaded._replace(inbox=inbox, overflow=self._overflow(progress, inbox))

    def _overflow(self, progress: ShardProgress, inbox: InboxPosition) -> Overflow | None:
        states = self._dropped.owing_states(progress, self._loader.config.labels.assumes)
        changelog, first = self.loaded.changelog, self._dropped.first
        checkpoint = self._checkpoint or ShardCheckpoint(
            self.loaded.lineage,
            replace(progress, floor=max(progress.floor, first), restore_from=first),
            changelog.runs[0].offset,
            self.end_offset,
            inbox,
        )
        return Overflow(changelog.partition, checkpoint, first, states) if len(states) else None

    def _cached_head(self, partition: Partition) -> _CacheHead | None:
        cache, checkpoint = self._loader.cache, self._checkpoint
        if cache is None or checkpoint is None:
            return None
        if (data := cache.read_head(partition.number)) is None:
            log.info("shard %d is not in the cache, and is read from Kafka", partition.number)
            return None
        try:
            head = msgspec.msgpack.decode(data, type=_CacheHead)
        except msgspec.DecodeError as error:
            raise cache.damaged(partition.number, f"its head is not valid: {error}") from None
        is_on_the_way = checkpoint.pending_offset <= head.end_offset <= checkpoint.end_offset
        if head.lineage == checkpoint.lineage and is_on_the_way:
            for run in head.runs:  # a later owner may have had shorter runs, and trimmed inside one of these
                run.offset = max(run.offset, checkpoint.pending_offset)
            return head
        log.info("the cache of shard %d is out of date, and is read from Kafka again", partition.number)
        return None

    def _begin(self, partition: Partition, head: _CacheHead | None) -> LoadedShard:
        loader, checkpoint = self._loader, self._checkpoint
        if loader.cache is None:
            shard = loader.store.new_shard(partition.number)
        else:
            if head is None:
                loader.cache.delete(partition.number)
            storage = loader.cache.storage(partition.number, loader.store.shard_count)
            shard = loader.store.new_shard(partition.number, storage)
            storage.load(shard, None if head is None else head.shard)
        offset, lineage = self._earliest, loader.runtime.new_id()[:16]
        if checkpoint is not None:
            shard.skip_to(checkpoint.progress.restore_from)
            offset, lineage = checkpoint.pending_offset, checkpoint.lineage
        offset, runs = (offset, []) if head is None else (head.end_offset, head.runs)
        changelog = ShardChangelog(partition, loader.config.labels.window_seconds, offset, runs)
        return LoadedShard(shard, changelog, lineage, InboxPosition())

    def _save_head(self) -> None:
        if self._loader.cache is not None:
            self.loaded.save_head(self._loader.cache)
        self._saved_at = self._loader.runtime.monotonic()

    def _blame(self, error: StateError, where: str) -> Exception:
        """The error for entries that do not fit together: the cache's fault, if the load began from it."""
        if self._uses_head:
            return self.loaded.shard.storage.damaged(str(error))
        return type(error)(f"{where}: {error}")


def check_held(partition: Partition, checkpoint: ShardCheckpoint, held: OffsetRange) -> None:
    if not held.first <= checkpoint.trim_offset <= checkpoint.end_offset <= held.last:
        raise deleted_error(partition, checkpoint.trim_offset, held)


def deleted_error(partition: Partition, start: int, held: OffsetRange) -> StateError:
    return StateError(
        f"{partition} holds offsets {held.first} to {held.last}, and the remembered events begin at {start}: "
        "some were deleted. To go on without them, reset the offsets to where they are "
        "(kafka-consumer-groups.sh --reset-offsets --to-current)"
    )
