"""The pending topic: each shard's remembered events and waiting labels, a batch to a record."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from streamnb.engine.records import Remembered
from streamnb.errors import StateError
from streamnb.transport.kafka.clients.protocol import Client, Partition, Span, Write
from streamnb.transport.kafka.io.reading import Progress, read_range
from streamnb.transport.kafka.state.formats import Assembler, Chunk, decode, to_pieces

STRETCH_SECONDS = 5.0  # records this close in time are let go of together, which bounds our list of them


class _Stretch(Struct, gc=False):
    offset: int
    begun_at: float
    last: int  # the highest number among its events


class _Shard:
    def __init__(self, offset: int) -> None:
        self._stretches: deque[_Stretch] = deque()
        self._end = offset

    def note(self, span: Span, written_at: float, last: int) -> None:
        if self._stretches and written_at - self._stretches[-1].begun_at < STRETCH_SECONDS:
            self._stretches[-1].last = max(self._stretches[-1].last, last)
        else:
            self._stretches.append(_Stretch(span.first, written_at, last))
        self._end = span.last + 1

    def low_water(self, floor: int) -> int:
        while self._stretches and self._stretches[0].last < floor:
            self._stretches.popleft()
        return self._stretches[0].offset if self._stretches else self._end


class Pending:
    """Knows, for each shard, the offset below which a restore needs nothing."""

    def __init__(self, topic: str, starts: Mapping[int, int], writer: str) -> None:
        self._topic = topic
        self._starts = {Partition(topic, shard): offset for shard, offset in starts.items()}
        self._shards = {shard: _Shard(offset) for shard, offset in starts.items()}
        self._writer = writer

    def read(self, client: Client, progress: Progress) -> Iterator[bytes]:
        """Once, before any write: all that the shards' earlier owners committed."""
        earliest, ends = (client.admin.offsets(self._starts, place) for place in ("earliest", "latest"))
        for partition, start in self._starts.items():
            if not earliest[partition] <= start <= ends[partition]:
                raise StateError(
                    f"{partition} holds offsets {earliest[partition]} to {ends[partition]}, and the "
                    f"remembered events begin at {start}: some were deleted. To go on without them, reset "
                    "the offsets to where they are (kafka-consumer-groups.sh --reset-offsets --to-current)"
                )
        assemblers = {partition: Assembler() for partition in self._starts}
        for record in read_range(client, self._starts, ends, progress):
            piece = decode(Chunk, record.value, record.where)
            span = Span(record.offset, record.offset)
            written_at = record.timestamp_ms / 1000 if piece.index == 0 else 0  # an entry is never split
            self._shards[record.partition.number].note(span, written_at, piece.last)
            if (data := assemblers[record.partition].add(piece, record.where)) is not None:
                yield data

    def writes(self, parts: Iterable[Remembered]) -> list[Write]:
        return [
            Write(self._topic, part.shard, to_pieces(self._writer, part.data, part.last)) for part in parts
        ]

    def wrote(self, parts: Sequence[Remembered], spans: Sequence[Span]) -> None:
        now = time.time()
        for part, span in zip(parts, spans, strict=True):
            self._shards[part.shard].note(span, now, part.last)

    def low_water(self, shard: int, floor: int) -> int:
        return self._shards[shard].low_water(floor)
