"""The join's state: remembered events and waiting labels, oldest first, and their stored form."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, islice
from operator import attrgetter, is_

import msgspec
from msgspec import Struct

from streamnb.engine.records import PartitionProgress, Remembered
from streamnb.errors import StateError

# What Python's objects for one record take, besides the message, its id and its probabilities.
RECORD_OVERHEAD_BYTES = 440
BYTES_PER_CLASS = 8
RECORDS_PER_PART = 4096

# A join record's states. The numbers are stored.
OPEN = 0  # an event with no label
LABELLED = 1
ASSUMED = 2
CLOSED = 3  # an event with no label, past the time to assume one
WAITING = 4  # a label whose event has not come
CANCELLED = 5  # a waiting label that was matched, replaced or rejected


class JoinRecord(Struct, array_like=True, gc=False):
    """A remembered event, or a label that waits for its event.

    The order of the attributes is the stored format, which docs/state.md describes.
    """

    id: str | None
    shard: int
    number: int  # rises within a shard
    time: float  # the stream time when it was added
    message: bytes
    size_bytes: int
    state: int = OPEN
    label: str | None = None  # the class learned or, while WAITING, the label as it was sent
    epoch: int = 0  # of the model that learned it
    evaluated: bool = False  # a label has come, so later ones do not count towards quality
    classes: tuple[str, ...] = ()
    published: bytes = b""  # a little-endian float64 for each of `classes`
    position: str = ""  # of a waiting label, for its dead letter


_decode_part = msgspec.msgpack.Decoder(list[JoinRecord]).decode


def fixed_record_bytes(classes: int) -> int:
    """What a join record counts against the cap, besides its message and its id."""
    return RECORD_OVERHEAD_BYTES + BYTES_PER_CLASS * classes


class JoinStore:
    """A queue of join records, oldest first, with an index by id.

    Records leave only from the front, so one number for each shard, its floor, says which have been evicted.
    Stream time is the latest record time seen, and is minus infinity until there is one.
    """

    def __init__(self, track_changes: bool) -> None:
        self.by_id: dict[str | None, JoinRecord] = {}
        self.queue: deque[JoinRecord] = deque()
        self.stream_time = -math.inf
        self.size_bytes = 0
        self.next_number = 0
        self.waiting_labels = 0
        self._cancelled = 0
        self._floors: dict[int, int] = {}
        # With maxlen=0 appends are discarded, so callers need not check `track_changes`.
        self.changed: deque[JoinRecord] = deque(maxlen=None if track_changes else 0)

    @property
    def events(self) -> int:
        """The number of remembered events."""
        return len(self.queue) - self.waiting_labels - self._cancelled

    def age_seconds(self, record: JoinRecord) -> float:
        return self.stream_time - record.time if self.stream_time > record.time else 0.0

    def backfill_times(self, time: float) -> None:
        """Give the first known stream time to the records that came before there was one."""
        for record in self.queue:
            record.time = time
        self.changed.extend(self.queue)

    def add(self, record: JoinRecord) -> None:
        if record.id is not None:
            self.by_id[record.id] = record
        self.queue.append(record)
        self.changed.append(record)
        self.size_bytes += record.size_bytes
        if record.state == WAITING:
            self.waiting_labels += 1

    def add_if_all_new(self, ids: list[str | None], events: list[JoinRecord], size_bytes: int) -> bool:
        """Add many events at once. If any id is known or repeated, add none and return False.

        Inserting and undoing is cheaper than looking each id up first.
        """
        known = len(self.by_id)
        listed = list(map(self.by_id.setdefault, ids, events))
        if len(self.by_id) < known + len(events):
            for event in compress(events, map(is_, events, listed)):
                del self.by_id[event.id]
            return False
        self.queue += events
        self.changed += events
        self.size_bytes += size_bytes
        return True

    def cancel(self, waiting: JoinRecord) -> None:
        """Cancel a waiting label. The emptied record stays queued, at its fixed cost, until it is evicted."""
        self.by_id.pop(waiting.id, None)
        self.size_bytes -= waiting.size_bytes - RECORD_OVERHEAD_BYTES
        waiting.state, waiting.id, waiting.message = CANCELLED, None, b""
        waiting.size_bytes = RECORD_OVERHEAD_BYTES
        self.waiting_labels -= 1
        self._cancelled += 1
        self.changed.append(waiting)

    def pop_oldest(self, before: float, cap_bytes: float) -> list[JoinRecord]:
        """Evict and return the records older than `before`, and as many more as the cap demands."""
        queue, by_id, floors, size_bytes = self.queue, self.by_id, self._floors, self.size_bytes
        popped = []
        while queue and (size_bytes > cap_bytes or queue[0].time < before):
            record = queue.popleft()
            popped.append(record)
            size_bytes -= record.size_bytes
            floors[record.shard] = record.number + 1
            # Two replicas can each have had the id, and their shards have since come together.
            if (listed := by_id.pop(record.id, record)) is not record:
                by_id[record.id] = listed
            if record.state >= WAITING:
                self.waiting_labels -= record.state == WAITING
                self._cancelled -= record.state == CANCELLED
        self.size_bytes = size_bytes
        return popped

    def partition_progress(self, shards: Iterable[int]) -> dict[int, PartitionProgress]:
        return {shard: PartitionProgress(self.stream_time, self._floors.get(shard, 0)) for shard in shards}

    def take_changes(self) -> list[Remembered]:
        """Encode the records that were added or changed since the last call, each once."""
        latest = {id(record): record for record in self.changed}
        self.changed.clear()
        return list(_encode(latest.values()))

    def dump(self) -> Iterator[Remembered]:
        """Encode every record."""
        return _encode(self.queue)

    def load(self, parts: Iterable[bytes], partition_progress: Mapping[int, PartitionProgress]) -> None:
        """Fill an empty store from encoded parts. The last version of each record wins."""
        self._floors = {shard: progress.floor for shard, progress in partition_progress.items()}
        shards: dict[int, dict[int, JoinRecord]] = defaultdict(dict)
        class_lists: dict[tuple[str, ...], tuple[str, ...]] = {}
        for record in _decode(parts):
            if record.number >= self._floors.get(record.shard, 0):
                record.classes = class_lists.setdefault(record.classes, record.classes)
                shards[record.shard][record.number] = record
        runs = [[records[number] for number in sorted(records)] for records in shards.values()]
        for record in heapq.merge(*runs, key=attrgetter("time", "number")):
            self.add(record)
        self.changed.clear()
        self._cancelled = sum(record.state == CANCELLED for record in self.queue)
        self.next_number = max([0, *self._floors.values(), *(run[-1].number + 1 for run in runs)])
        # Shards may come from replicas at different stream times. The earliest expires nothing too soon.
        stream_times = [
            progress.stream_time
            for progress in partition_progress.values()
            if math.isfinite(progress.stream_time)
        ]
        self.stream_time = min(stream_times, default=-math.inf)


def _encode(records: Iterable[JoinRecord]) -> Iterator[Remembered]:
    shards = defaultdict(list)
    for record in records:
        shards[record.shard].append(record)
    for shard, members in shards.items():
        remaining = iter(members)
        while part := list(islice(remaining, RECORDS_PER_PART)):
            yield Remembered(shard, msgspec.msgpack.encode(part), max(map(attrgetter("number"), part)))


def _decode(parts: Iterable[bytes]) -> Iterator[JoinRecord]:
    for part in parts:
        try:
            yield from _decode_part(part)
        except msgspec.DecodeError as error:
            raise StateError(f"the remembered events cannot be read: {error}") from None
