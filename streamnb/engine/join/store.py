"""Remembered events and waiting labels, oldest first, and their stored form."""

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

# What Python's objects for one entry take, besides the message, its id and its probabilities.
RECORD_OVERHEAD_BYTES = 440
BYTES_PER_CLASS = 8
ENTRIES_PER_PART = 4096

# An entry's states. The numbers are stored.
OPEN = 0  # an event with no label
LABELLED = 1
ASSUMED = 2
CLOSED = 3  # an event with no label, past the time to assume one
WAITING = 4  # a label whose event has not come
GONE = 5


class JoinRecord(Struct, array_like=True, gc=False):
    """The order of the attributes is the stored format."""

    id: str | None
    shard: int
    number: int
    time: float
    message: bytes
    size_bytes: int
    state: int = OPEN
    label: str | None = None  # the class learned or, while WAITING, the label as it was sent
    epoch: int = 0  # of the model that learned it
    judged: bool = False
    classes: tuple[str, ...] = ()
    published: bytes = b""  # a little-endian float64 for each of `classes`
    position: str = ""  # of a waiting label, for its dead letter


_decode_part = msgspec.msgpack.Decoder(list[JoinRecord]).decode


def fixed_record_bytes(classes: int) -> int:
    return RECORD_OVERHEAD_BYTES + BYTES_PER_CLASS * classes


class JoinStore:
    """Entries join at one end and leave at the other, so a number for each shard says which are forgotten."""

    def __init__(self, track_changes: bool) -> None:
        self.by_id: dict[str | None, JoinRecord] = {}
        self.queue: deque[JoinRecord] = deque()
        self.stream_time = -math.inf
        self.size_bytes = 0
        self.next_number = 0
        self.waiting_labels = 0
        self._shells = 0
        self._floors: dict[int, int] = {}
        # A deque of no length takes entries and keeps none.
        self.changed: deque[JoinRecord] = deque(maxlen=None if track_changes else 0)

    @property
    def events(self) -> int:
        return len(self.queue) - self.waiting_labels - self._shells

    def age_seconds(self, entry: JoinRecord) -> float:
        return self.stream_time - entry.time if self.stream_time > entry.time else 0.0

    def start_clock(self, time: float) -> None:
        """Entries that came before any record had a time count from the first that has."""
        for entry in self.queue:
            entry.time = time
        self.changed.extend(self.queue)

    def add(self, entry: JoinRecord) -> None:
        if entry.id is not None:
            self.by_id[entry.id] = entry
        self.queue.append(entry)
        self.changed.append(entry)
        self.size_bytes += entry.size_bytes
        if entry.state == WAITING:
            self.waiting_labels += 1

    def add_if_all_new(self, ids: list[str | None], events: list[JoinRecord], size_bytes: int) -> bool:
        """As `add` does, for many events. Trying is cheaper than looking each id up first."""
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
        """Empty a waiting label. Its shell keeps its place and its fixed cost until it reaches the front."""
        self.by_id.pop(waiting.id, None)
        self.size_bytes -= waiting.size_bytes - RECORD_OVERHEAD_BYTES
        waiting.state, waiting.id, waiting.message, waiting.size_bytes = (
            GONE,
            None,
            b"",
            RECORD_OVERHEAD_BYTES,
        )
        self.waiting_labels -= 1
        self._shells += 1
        self.changed.append(waiting)

    def pop_oldest(self, before: float, cap_bytes: float) -> list[JoinRecord]:
        """Forget the entries from before that time, and as many more as the cap demands."""
        queue, by_id, floors, size_bytes = self.queue, self.by_id, self._floors, self.size_bytes
        popped = []
        while queue and (size_bytes > cap_bytes or queue[0].time < before):
            entry = queue.popleft()
            popped.append(entry)
            size_bytes -= entry.size_bytes
            floors[entry.shard] = entry.number + 1
            # Two replicas can each have had the id, and their shards have since come together.
            if (listed := by_id.pop(entry.id, entry)) is not entry:
                by_id[entry.id] = listed
            if entry.state >= WAITING:
                self.waiting_labels -= entry.state == WAITING
                self._shells -= entry.state == GONE
        self.size_bytes = size_bytes
        return popped

    def partition_progress(self, shards: Iterable[int]) -> dict[int, PartitionProgress]:
        return {shard: PartitionProgress(self.stream_time, self._floors.get(shard, 0)) for shard in shards}

    def take_changes(self) -> list[Remembered]:
        latest = {id(entry): entry for entry in self.changed}
        self.changed.clear()
        return list(_encode(latest.values()))

    def dump(self) -> Iterator[Remembered]:
        return _encode(self.queue)

    def load(self, parts: Iterable[bytes], partition_progress: Mapping[int, PartitionProgress]) -> None:
        self._floors = {shard: mark.floor for shard, mark in partition_progress.items()}
        shards: dict[int, dict[int, JoinRecord]] = defaultdict(dict)
        class_lists: dict[tuple[str, ...], tuple[str, ...]] = {}
        for entry in _decode(parts):
            if entry.number >= self._floors.get(entry.shard, 0):
                entry.classes = class_lists.setdefault(entry.classes, entry.classes)
                shards[entry.shard][entry.number] = entry
        runs = [[entries[number] for number in sorted(entries)] for entries in shards.values()]
        for entry in heapq.merge(*runs, key=attrgetter("time", "number")):
            self.add(entry)
        self.changed.clear()
        self._shells = sum(entry.state == GONE for entry in self.queue)
        self.next_number = max([0, *self._floors.values(), *(run[-1].number + 1 for run in runs)])
        # Shards may come from replicas that had come unequally far. The slowest loses no label this way.
        clocks = [mark.stream_time for mark in partition_progress.values() if math.isfinite(mark.stream_time)]
        self.stream_time = min(clocks, default=-math.inf)


def _encode(entries: Iterable[JoinRecord]) -> Iterator[Remembered]:
    shards = defaultdict(list)
    for entry in entries:
        shards[entry.shard].append(entry)
    for shard, members in shards.items():
        remaining = iter(members)
        while part := list(islice(remaining, ENTRIES_PER_PART)):
            yield Remembered(shard, msgspec.msgpack.encode(part), max(map(attrgetter("number"), part)))


def _decode(parts: Iterable[bytes]) -> Iterator[JoinRecord]:
    for part in parts:
        try:
            yield from _decode_part(part)
        except msgspec.DecodeError as error:
            raise StateError(f"the remembered events cannot be read: {error}") from None
