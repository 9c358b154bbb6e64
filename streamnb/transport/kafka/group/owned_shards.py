"""The shards that a replica owns: their changelogs, their inboxes, and their place in the cache."""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from operator import attrgetter

from streamnb.engine.join.formats import ShardEntry
from streamnb.engine.join.store import JoinStore
from streamnb.state.cache import Cache
from streamnb.transport.kafka.clients.protocol import OffsetRange, Partition, Reader, Write
from streamnb.transport.kafka.clients.settings import FETCH_BYTES, SHORT_WAIT_SECONDS
from streamnb.transport.kafka.group.context import ReplicaContext
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.state.formats import ShardCheckpoint
from streamnb.transport.kafka.state.inbox import ShardInbox
from streamnb.transport.kafka.state.reading import fetch_records
from streamnb.transport.kafka.state.shard_loading import CACHE_HEAD_SECONDS, LoadedShard

_QUEUED_BYTES = 2**20  # of compressed transfers, for one transaction


class OwnedShards:
    """The loaded shards of one engine, and the reader of their inboxes."""

    def __init__(self, context: ReplicaContext, store: JoinStore, cache: Cache | None, writer: str) -> None:
        self._context = context
        self._store = store
        self._cache = cache
        self._writer = writer
        self._shards: dict[int, LoadedShard] = {}
        self._inboxes: dict[int, ShardInbox] = {}
        self._reader: Reader | None = None
        self._owed: dict[Partition, int] = {}  # what earlier readers of the sources sent lies below these
        self._saved: dict[int, tuple[int, int]] = {}  # the end offset and the floor in each shard's head
        self._saved_at = context.runtime.monotonic()

    @property
    def numbers(self) -> Collection[int]:
        return self._shards.keys()

    @property
    def has_backlog(self) -> bool:
        """Whether fetched transfers are waiting for their turn."""
        return any(inbox.fetched_bytes for inbox in self._inboxes.values())

    @property
    def is_owed_transfers(self) -> bool:
        return bool(self._owed)

    def add(self, shards: Iterable[LoadedShard]) -> None:
        for loaded in shards:
            number = loaded.shard.number
            self._store.add_shard(loaded.shard)
            self._shards[number], self._inboxes[number] = (
                loaded,
                ShardInbox(self._store, number, loaded.inbox),
            )
        if self._store.size_bytes > self._store.measure_capacity():
            self._store.enforce_cap()
        self.stop_following()
        self.follow_from_now()

    def keep_only(self, numbers: Collection[int]) -> None:
        """Let go of the other shards. Call it between transactions."""
        if lost := [number for number in self._shards if number not in numbers]:
            self.save_heads()
            self.stop_following()
        for number in lost:
            self._store.remove_shard(number)
            del self._shards[number], self._inboxes[number]
            self._saved.pop(number, None)

    def follow_from_now(self) -> None:
        """Read the inboxes, and hold stream time until all that is in them now has been joined."""
        client = self._context.client
        positions = {self._partition(number): inbox.read_to for number, inbox in self._inboxes.items()}
        self._owed = client.admin.offsets(positions, "latest") if positions else {}
        if self._reader is None and positions:
            self._reader = client.reader(positions, FETCH_BYTES)

    def stop_following(self) -> None:
        """Close the reader. A replica that has every partition, and is owed nothing, needs none."""
        if self._reader is not None:
            self._context.runtime.spawn(self._reader.close)
            self._reader = None

    def receive(self, timeout_seconds: float = 0) -> None:
        """Give the engine the next transfers, once it has joined the last."""
        if self._reader is not None and not self.has_backlog:
            records = fetch_records(self._reader, timeout_seconds)
            fetched = {key.number: list(group) for key, group in groupby(records, attrgetter("partition"))}
            for number, inbox in self._inboxes.items():
                inbox.add(fetched.get(number, ()), self._reader.position(self._partition(number)))
        for inbox in self._inboxes.values() if not self._store.inbox else ():
            left_bytes = _QUEUED_BYTES // len(self._inboxes)
            while inbox.fetched_bytes and left_bytes > 0:
                left_bytes -= inbox.queue_next()
        self._owed = {
            key: end for key, end in self._owed.items() if not self._inboxes[key.number].has_queued(end)
        }

    def await_owed(self, callbacks: ReadCallbacks) -> None:
        """Read the inboxes to their ends, unless they hold more than one transaction takes."""
        while self._owed and not self.has_backlog:
            self.receive(SHORT_WAIT_SECONDS)
            callbacks.waiting()

    def confirm_caught_up(self) -> bool:
        """Whether every transfer that has been sent by now is joined."""
        if self._store.inbox or self.has_backlog:
            return False
        partitions = list(map(self._partition, self._inboxes)) if self._reader is not None else []
        ends = self._context.client.admin.offsets(partitions, "latest") if partitions else {}
        return all(self._inboxes[key.number].has_queued(end) for key, end in ends.items())

    def hold_time(self, foreign_sources: Collection[int]) -> float:
        """The stream time that the shards may not pass, since other replicas may yet send earlier records."""
        if self._owed:
            return -math.inf
        return min((inbox.hold_time(foreign_sources) for inbox in self._inboxes.values()), default=math.inf)

    def group_time(self) -> float:
        return max((inbox.group_time for inbox in self._inboxes.values()), default=-math.inf)

    def writes(self, entries: Iterable[ShardEntry]) -> list[Write]:
        count = self._store.shard_count
        return [
            self._shards[entry.shard].changelog.write(
                entry, self._writer, count, self._inboxes[entry.shard].joined_to()
            )
            for entry in entries
        ]

    def wrote(self, entries: Sequence[ShardEntry], ranges: Sequence[OffsetRange]) -> None:
        now = self._context.runtime.time()
        for entry, written in zip(entries, ranges, strict=True):
            self._shards[entry.shard].changelog.add(written, now, entry.end)
            if self._reader is None:  # no one else writes there
                self._inboxes[entry.shard].add((), written.last + 1)

    def checkpoint(self, number: int) -> ShardCheckpoint:
        shard, changelog, lineage, *_ = self._shards[number]
        progress, inbox = shard.progress(), self._inboxes[number].joined_to()
        restore_offset = changelog.restore_offset(progress.restore_from)
        return ShardCheckpoint(lineage, progress, restore_offset, changelog.end_offset, inbox)

    def save_heads_if_due(self, loading: Collection[int]) -> None:
        """Keep the cache up to date. Call it between transactions."""
        if self._cache is None:
            return
        is_due = self._context.runtime.monotonic() - self._saved_at > CACHE_HEAD_SECONDS
        if is_due or any(loaded.needs_head for loaded in self._shards.values()):
            self.save_heads()
            used, store = {*self._shards, *loading}, self._store
            self._cache.delete_unused(
                used, store.size_bytes + self._cache.unused_bytes(used) > 0.9 * store.capacity_bytes
            )

    def save_heads(self) -> None:
        for number, loaded in self._shards.items():
            state = loaded.changelog.end_offset, loaded.shard.records.floor
            if self._cache is not None and state != self._saved.get(number):
                loaded.save_head(self._cache)
                self._saved[number] = state
        self._saved_at = self._context.runtime.monotonic()

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()

    def _partition(self, number: int) -> Partition:
        return self._shards[number].changelog.partition
