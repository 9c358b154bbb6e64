"""The join's state on one replica: its shards, its stream time, and the cap on their size."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from streamnb.config import Config
from streamnb.engine.join.arrivals import Inbox
from streamnb.engine.join.codes import LabelCodes
from streamnb.engine.join.formats import ShardEntry, ShardProgress, StreamProgress, Transfer
from streamnb.engine.join.index import mark_events
from streamnb.engine.join.record import new_records
from streamnb.engine.join.shard import Shard
from streamnb.engine.join.storage import Storage
from streamnb.engine.join.stream_time import StreamTime
from streamnb.engine.packing import pack, unpack
from streamnb.engine.records import JoinSizes

_LONGEST_PERIOD_BYTES = 2**21
_PERIODS_IN_CAPACITY = 32


class JoinStore:
    """The shards that this replica owns, out of `shard_count`. A new store has the only shard, in memory.

    Arrivals are counted off in periods of bytes. At the end of one, the shards' newest rows are compressed,
    and the oldest pages are evicted until the rest fits in the capacity.
    """

    def __init__(self, config: Config, has_changelog: bool) -> None:
        self._config = config
        self.codes = LabelCodes()
        self.inbox = Inbox()
        self.outbox: dict[int, Transfer] = defaultdict(Transfer)
        self.overflow: Shard | None = None  # records that a load had no room for, for the next batch to evict
        self.reader = 0  # as in `JoinRecord.reader`
        self.resume(1, StreamProgress())
        shard = self.new_shard(0)
        shard.finish_loading(ShardProgress(), has_changelog)
        self.add_shard(shard)

    def resume(
        self, shard_count: int, stream: StreamProgress, capacity_bytes: Callable[[], int] | None = None
    ) -> None:
        """Go on from stored progress, with no shards yet. The capacity is that of their storage."""
        self.shard_count = shard_count
        self.shards: dict[int, Shard] = {}  # replaced and never changed, since other threads read it
        self.stream_time = StreamTime(stream.time, stream.votes)
        self.period_bytes, self.latest_event = stream.period_bytes, stream.latest_event
        self._capacity_bytes = capacity_bytes or (lambda: self._config.limits.remembered_bytes)
        self.measure_capacity()

    @property
    def size_bytes(self) -> int:
        return sum(shard.size_bytes for shard in self.shards.values())

    def progress(self) -> StreamProgress:
        return StreamProgress(
            self.stream_time.seconds, self.stream_time.votes, self.period_bytes, self.latest_event
        )

    def new_shard(self, number: int, storage: Storage | None = None) -> Shard:
        """An empty shard, which any thread may load before it is added."""
        return Shard(number, self.codes, storage)

    def add_shard(self, shard: Shard) -> None:
        self.shards = dict(sorted({**self.shards, shard.number: shard}.items()))

    def remove_shard(self, number: int) -> None:
        self.shards = {each: shard for each, shard in self.shards.items() if each != number}
        self.inbox.discard(number)

    def receive(self, shard: int, data: bytes, first_row: int = 0) -> int:
        """Queue a transfer for one of the shards, from a row on. Return the number of rows queued."""
        transfer = unpack(Transfer, data, "a transfer of events and labels")
        self.inbox.add(shard, transfer, first_row)
        return transfer.table.rows - first_row

    def take_received(self, rows: int) -> None:
        """Note that the first rows of the inbox have been joined."""
        for number, count in Counter(self.inbox.take(rows)).items():
            self.shards[number].received += count

    def take_entries(self) -> list[ShardEntry]:
        """The shards' changelog entries since the last call."""
        return [entry for shard in self.shards.values() for entry in shard.take_entries()]

    def take_transfers(self) -> list[ShardEntry]:
        """What has been read for other replicas' shards since the last call."""
        transfers = [ShardEntry(shard, pack(transfer)) for shard, transfer in self.outbox.items()]
        self.outbox.clear()
        return transfers

    def remembers(self, ids: Sequence[str | None]) -> NDArray[np.bool_]:
        """Whether a label would find an event, for each id."""
        records, shards = new_records(ids, self.shard_count)
        found = np.zeros(len(ids), np.bool_)
        for number, shard in self.shards.items():
            mark_events(shard.records.arrays, records, shards == number, found)
        return found

    def end_period(self) -> None:
        for shard in self.shards.values():
            shard.end_period()
        self.period_bytes = 0
        self.measure_capacity()
        self.enforce_cap()

    def enforce_cap(self) -> None:
        """Mark the oldest pages of the largest shards for eviction, until the others fit."""
        sizes = {shard: shard.size_bytes for shard in self.shards.values()}
        # The next period needs room too, and its rows are Python objects until it ends.
        excess_bytes = sum(sizes.values()) + 2 * self.full_period_bytes - self.capacity_bytes
        evictions = {shard: shard.evict_pages() for shard in sizes}
        while excess_bytes > 0 and sizes:
            largest = max(sizes, key=sizes.__getitem__)
            if freed_bytes := next(evictions[largest], 0):
                sizes[largest] -= freed_bytes
                excess_bytes -= freed_bytes
            else:
                del sizes[largest]

    def sizes(self) -> JoinSizes:
        shards = list(self.shards.values())
        cursors = [shard.records.cursors for shard in shards]
        waiting = sum(int(each.waiting) for each in cursors)
        is_on_disk = any(shard.storage.is_durable for shard in shards)
        tail_bytes = self.period_bytes * any(shard.pages.tail.rows for shard in shards)
        return JoinSizes(
            events=sum(int(each.end - each.floor - each.cancelled) for each in cursors) - waiting,
            waiting_labels=waiting,
            memory_bytes=tail_bytes + self.size_bytes * (not is_on_disk),
            disk_bytes=self.size_bytes * is_on_disk,
            disk_capacity_bytes=self.capacity_bytes * is_on_disk,
            window_seconds=min(
                [self._config.labels.window_seconds, *map(Shard.capped_window_seconds, shards)]
            ),
            held_seconds=max((shard.held_seconds(self.stream_time.seconds) for shard in shards), default=0.0),
        )

    def measure_capacity(self) -> int:
        self.capacity_bytes = self._capacity_bytes()
        memory_bytes = self._config.limits.remembered_bytes
        self.full_period_bytes = min(
            _LONGEST_PERIOD_BYTES, memory_bytes // 2, self.capacity_bytes // _PERIODS_IN_CAPACITY
        )
        return self.capacity_bytes
