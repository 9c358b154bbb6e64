"""The pending topic: the join's changelog, with each shard's remembered events and waiting labels."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from streamnb.engine.records import Remembered
from streamnb.errors import StateError
from streamnb.transport.kafka.clients.protocol import Client, OffsetRange, Partition, Write
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.state.formats import ChangelogChunk, EntryAssembler, decode, encode_entry
from streamnb.transport.kafka.state.reading import read_range

RUN_SECONDS = 5.0  # records this close in time are trimmed together, which bounds the list of runs


class _RecordRun(Struct, gc=False):
    """Consecutive records of a shard that are trimmed together."""

    offset: int
    begun_at: float
    last: int  # the highest number among its events


class _ShardOffsets:
    """An index from a shard's event numbers to its offsets in `pending`."""

    def __init__(self, offset: int) -> None:
        self._runs: deque[_RecordRun] = deque()
        self._end = offset

    def add(self, written: OffsetRange, written_at: float, last: int) -> None:
        if self._runs and written_at - self._runs[-1].begun_at < RUN_SECONDS:
            self._runs[-1].last = max(self._runs[-1].last, last)
        else:
            self._runs.append(_RecordRun(written.first, written_at, last))
        self._end = written.last + 1

    def restore_offset(self, floor: int) -> int:
        """The offset below which all events are numbered under `floor`, and so have expired."""
        while self._runs and self._runs[0].last < floor:
            self._runs.popleft()
        return self._runs[0].offset if self._runs else self._end


class PendingChangelog:
    """The assigned shards of `pending`, and for each the offset below which a restore needs nothing."""

    def __init__(self, topic: str, starts: Mapping[int, int], writer: str) -> None:
        self._topic = topic
        self._starts = {Partition(topic, shard): offset for shard, offset in starts.items()}
        self._shards = {shard: _ShardOffsets(offset) for shard, offset in starts.items()}
        self._writer = writer

    def read(self, client: Client, callbacks: ReadCallbacks) -> Iterator[bytes]:
        """Yield all that the shards' earlier owners committed. Call it once, before any write."""
        earliest, ends = (client.admin.offsets(self._starts, query) for query in ("earliest", "latest"))
        for partition, start in self._starts.items():
            if not earliest[partition] <= start <= ends[partition]:
                raise StateError(
                    f"{partition} holds offsets {earliest[partition]} to {ends[partition]}, and the "
                    f"remembered events begin at {start}: some were deleted. To go on without them, reset "
                    "the offsets to where they are (kafka-consumer-groups.sh --reset-offsets --to-current)"
                )
        assemblers = {partition: EntryAssembler() for partition in self._starts}
        for record in read_range(client, self._starts, ends, callbacks):
            chunk = decode(ChangelogChunk, record.value, record.where)
            written = OffsetRange(record.offset, record.offset)
            written_at = record.timestamp_ms / 1000 if chunk.index == 0 else 0  # an entry is never split
            self._shards[record.partition.number].add(written, written_at, chunk.last)
            if (data := assemblers[record.partition].add(chunk, record.where)) is not None:
                yield data

    def writes(self, parts: Iterable[Remembered]) -> list[Write]:
        return [
            Write(self._topic, part.shard, encode_entry(self._writer, part.data, part.last)) for part in parts
        ]

    def wrote(self, parts: Sequence[Remembered], ranges: Sequence[OffsetRange], now: float) -> None:
        for part, written in zip(parts, ranges, strict=True):
            self._shards[part.shard].add(written, now, part.last)

    def restore_offset(self, shard: int, floor: int) -> int:
        return self._shards[shard].restore_offset(floor)
