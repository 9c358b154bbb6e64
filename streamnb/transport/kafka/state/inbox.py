"""A shard's inbox: the transfers that other replicas write to its partition of `pending`."""

import math
from collections import deque
from collections.abc import Collection, Iterable
from typing import NamedTuple

from streamnb.engine.join.store import JoinStore
from streamnb.transport.kafka.state.formats import (
    TRANSFER_KEY,
    ChangelogChunk,
    EntryAssembler,
    InboxPosition,
    Watermark,
    decode,
)
from streamnb.transport.kafka.state.reading import Record


class _Fetched(NamedTuple):
    """A whole transfer, and the start from which it would be read again."""

    start: InboxPosition
    data: bytes
    watermark: Watermark | None


class _Queued(NamedTuple):
    """A transfer that is in the engine's queue, between these counts of `Shard.received`."""

    start: InboxPosition
    first: int
    end: int


class ShardInbox:
    """Assembles a shard's transfers, queues them in the engine, and knows how far they have been joined."""

    def __init__(self, store: JoinStore, shard: int, start: InboxPosition) -> None:
        self.read_to = start.resume_offset  # of the next record to fetch
        self.fetched_bytes = 0
        self.group_time = -math.inf  # the latest stream time that another replica has reported
        self._store = store
        self._shard = shard
        self._start = start
        self._assembler = EntryAssembler()
        self._first_offsets: dict[str, int] = {}  # of each writer's unfinished transfer
        self._fetched: deque[_Fetched] = deque()
        self._queued: deque[_Queued] = deque()
        self._queued_rows = 0
        self._hold_times: dict[int, float] = {}  # by source

    def add(self, records: Iterable[Record], position: int) -> None:
        """Take in fetched records, after which the reader is at `position`."""
        for record in records:
            if record.key == TRANSFER_KEY:
                self._add_chunk(decode(ChangelogChunk, record.value, record.where), record)
        self.read_to = max(self.read_to, position)

    def queue_next(self) -> int:
        """Give the oldest transfer to the engine, which joins it before time moves. Return its size."""
        start, data, watermark = self._fetched.popleft()
        if data:
            first, rows = self._queued_rows, self._store.receive(self._shard, data, start.rows)
            self._queued_rows += rows
            self._queued.append(_Queued(start, first, first + rows))
        if watermark is not None:
            self._hold_times |= dict.fromkeys(watermark.sources, watermark.hold_time)
            self.group_time = max(self.group_time, watermark.time)
        self.fetched_bytes -= len(data) + 1
        return len(data) + 1

    def has_queued(self, offset: int) -> bool:
        """Whether every transfer below this offset has been passed to the engine."""
        return (self._fetched[0].start.offset if self._fetched else self.read_to) >= offset

    def hold_time(self, sources: Collection[int]) -> float:
        """The stream time up to which the readers of these sources have sent all that they have for it."""
        return min((self._hold_times.get(source, -math.inf) for source in sources), default=math.inf)

    def joined_to(self) -> InboxPosition:
        """Where the first row that has not been joined is."""
        received = self._store.shards[self._shard].received
        while self._queued and self._queued[0].end <= received:
            self._queued.popleft()
        if self._queued:
            start, first, _ = self._queued[0]
            return InboxPosition(start.resume_offset, start.offset, start.rows + received - first)
        if self._fetched:
            return self._fetched[0].start
        if self.read_to <= self._start.offset:
            return self._start
        return InboxPosition(min(self._first_offsets.values(), default=self.read_to), self.read_to)

    def _add_chunk(self, chunk: ChangelogChunk, record: Record) -> None:
        if chunk.index == 0:
            self._first_offsets[chunk.writer] = record.offset
        elif chunk.writer not in self._first_offsets and record.offset < self._start.offset:
            return  # the rest of a transfer that was joined before the start
        data = self._assembler.add(chunk, record.where)
        if data is None:
            return
        resume_offset = min(self._first_offsets.values())
        del self._first_offsets[chunk.writer]
        if record.offset >= self._start.offset:
            rows = self._start.rows if record.offset == self._start.offset else 0
            self._fetched.append(
                _Fetched(InboxPosition(resume_offset, record.offset, rows), data, chunk.watermark)
            )
            self.fetched_bytes += len(data) + 1  # so that a bare watermark counts too
