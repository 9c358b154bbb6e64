"""The index from an id's hash to its record: open addressing, with linear probing.

An entry is the record's tag and the low half of its number, and 0 is an empty place. An entry's home rises
with its tag, so the index can have any size, and is rebuilt in one sequential pass.
"""

import numpy as np
from numpy.typing import NDArray

from streamnb.engine.join.record import CANCELLED, WAITING, JoinRecord, ShardArrays
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.records import RecordArray

CHUNK_BITS = 10
CHUNK_RECORDS = 1 << CHUNK_BITS
NOT_FOUND = -1

_HALF = np.uint64(32)
_LOW = 0xFFFFFFFF

Index = NDArray[np.uint64]


@inlined
def slot_of(shard: ShardArrays, number: int) -> int:
    """Where the record of this number is in `shard.records`."""
    start: int = shard.chunks[(number >> CHUNK_BITS) - shard.cursors[0].first_chunk]
    return start + (number & (CHUNK_RECORDS - 1))


@inlined
def _home(index: Index, tag: int | np.uint64) -> int:
    return np.int64(np.uint64(tag) * np.uint64(len(index)) >> _HALF)  # type: ignore[return-value]


@inlined
def _next(index: Index, place: int) -> int:
    return place + 1 if place + 1 < len(index) else 0


@inlined
def _entry(record: JoinRecord, number: int) -> np.uint64:
    return np.uint64(record.tag) << _HALF | np.uint64(number & _LOW)


@inlined
def _put(index: Index, entry: np.uint64) -> None:
    place = _home(index, entry >> _HALF)
    while index[place]:
        place = _next(index, place)
    index[place] = entry


@subroutine
def find(shard: ShardArrays, wanted: JoinRecord) -> int:
    """The number of the record with the same id, or NOT_FOUND."""
    index, floor = shard.entries, shard.cursors[0].floor
    place = _home(index, wanted.tag)
    while wanted.check and index[place]:
        if index[place] >> _HALF == wanted.tag:
            number: int = floor + ((np.int64(index[place]) - floor) & _LOW)  # type: ignore[assignment]
            if shard.records[slot_of(shard, number)].check == wanted.check:
                return number
        place = _next(index, place)
    return NOT_FOUND


@inlined
def insert(index: Index, record: JoinRecord, number: int) -> None:
    if record.check:
        _put(index, _entry(record, number))


@subroutine
def remove(index: Index, record: JoinRecord, number: int) -> None:
    """Remove a record's entry, and move back those that it had displaced."""
    gap, entry = _home(index, record.tag), _entry(record, number)
    while index[gap] != entry:
        if not index[gap]:
            return
        gap = _next(index, gap)
    place = _next(index, gap)
    while index[place]:
        home = _home(index, index[place] >> _HALF)
        if (home <= gap or home > place) if gap < place else place < home <= gap:
            index[gap] = index[place]
            gap = place
        place = _next(index, place)
    index[gap] = 0


@kernel
def copy_entries(old: Index, new: Index) -> None:
    for entry in old:
        if entry:
            _put(new, entry)


@kernel
def index_records(shard: ShardArrays, first: int, end: int) -> None:
    """Enter loaded records in the index, and count the labels among them."""
    cursors = shard.cursors[0]
    for number in range(first, end):
        record = shard.records[slot_of(shard, number)]
        if record.state == CANCELLED:
            cursors.cancelled += 1
        else:
            cursors.waiting += record.state == WAITING
            insert(shard.entries, record, number)


@kernel
def find_event(shard: ShardArrays, wanted: RecordArray[JoinRecord]) -> int:
    """The number of the event that has the first record's id, or NOT_FOUND."""
    number = find(shard, wanted[0])
    is_event = number != NOT_FOUND and shard.records[slot_of(shard, number)].state != WAITING
    return number if is_event else NOT_FOUND


@kernel
def mark_events(
    shard: ShardArrays, wanted: RecordArray[JoinRecord], is_own: NDArray[np.bool_], found: NDArray[np.bool_]
) -> None:
    """Set `found` for the shard's own records among `wanted` whose ids have an event."""
    for row in range(len(wanted)):
        number = find(shard, wanted[row]) if is_own[row] else NOT_FOUND
        if number != NOT_FOUND:
            found[row] = shard.records[slot_of(shard, number)].state != WAITING
