"""The upgrade of format 1, which stored each remembered message as it came, in its partition's shard."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from streamnb.engine.join.arrivals import Arrivals
from streamnb.engine.join.record import (
    CANCELLED,
    EVALUATED,
    LEAST_ROW_BYTES,
    NO_LABEL,
    OPEN,
    UNBOUNDED_VERSION,
    WAITING,
    WITHDRAWAL,
    new_records,
)
from streamnb.engine.join.store import JoinStore
from streamnb.engine.join.stream_time import VOTES, StreamTime
from streamnb.engine.table import ID, LABEL, MESSAGE, POSITION, RowTable, published_column
from streamnb.errors import StateError

DecodeMessages = Callable[[Sequence[Any]], RowTable]
ReadParts = Callable[[], Iterable[bytes]]  # the same at each call, but partitions may interleave differently

_HELD_BYTES = 2**27  # of old records at a time, by format 1's own count. Each such share costs one more read.
_PLACES_IN_PARTITION = 2**40
# One stored version of a record, without its message. `place` tells it from all others.
_SUMMARY = np.dtype(
    {
        "names": ["place", "partition", "number", "time", "size_bytes", "state", "id"],
        "formats": ["i8", "i4", "i8", "f8", "u4", "u1", "S16"],
    }
)
# A label that the upgrade passes on counts as sent before all others, which may overtake it on its way.
_UPGRADE_SOURCE, _UPGRADE_SENT_AT = 2**16 - 1, 0.0


class PartitionProgress(Struct, frozen=True, array_like=True):
    """The join's progress on one partition. The order of the attributes is the stored format."""

    stream_time: float
    floor: int  # records numbered below this have been evicted


class _OldRecord(Struct, array_like=True, gc=False):
    """A remembered event, or a label that waits for its event. The order of the attributes is the format."""

    id: str | None
    partition: int
    number: int
    time: float
    message: bytes
    size_bytes: int
    state: int = OPEN
    label: str | None = None  # the class learned or, while WAITING, the label as it was sent
    epoch: int = 0
    evaluated: bool = False
    classes: tuple[str, ...] = ()
    published: bytes = b""  # a little-endian float64 for each of `classes`
    position: str = ""  # of a waiting label, for its dead letter


def upgrade(
    store: JoinStore,
    read_parts: ReadParts,
    progress: Mapping[int, PartitionProgress],
    decode_messages: DecodeMessages,
) -> Iterator[None]:
    """Fill a store that has all its shards, and nothing in them. It yields after each period's records.

    A label that waited in one partition, for an event in another, is put in the outbox to be joined.
    """
    summaries = _summarise(read_parts(), progress)
    # Partitions may have been with replicas at different stream times. The earliest expires nothing too soon.
    time = min(
        (each.stream_time for each in progress.values() if math.isfinite(each.stream_time)), default=-math.inf
    )
    store.stream_time = StreamTime(
        time, [min(vote, time) for vote in summaries["time"][-VOTES:].tolist() if vote > 0 < time]
    )
    for shard in store.shards.values():
        shard.records.cursors.time = shard.records.cursors.first_time = time
    is_found, is_stray = _roles(summaries)
    is_found = is_found[~is_stray]
    for period in _periods(_fetch(read_parts, summaries, ~is_stray), store):
        arrivals = _convert(period, store, decode_messages)
        arrivals.records["check"][~is_found[: len(period)]] = 0
        is_found = is_found[len(period) :]
        for number, shard in store.shards.items():
            rows = np.flatnonzero(arrivals.shards == number)
            shard.append(np.asarray(arrivals.records).take(rows), arrivals.table.take(rows.tolist()))  # type: ignore[arg-type]
            shard.end_period()
        if period[-1].state != WAITING:
            store.latest_event = int(arrivals.records["check"][-1])
        yield
    for period in _periods(_fetch(read_parts, summaries, is_stray), store):
        arrivals = _convert(period, store, decode_messages)
        arrivals.records["label"] = [WITHDRAWAL if old.label is None else 0 for old in period]
        arrivals.records["source"], arrivals.records["sent_at"] = _UPGRADE_SOURCE, _UPGRADE_SENT_AT
        for number in set(arrivals.shards.tolist()):
            arrivals.add_to(
                store.outbox[number], arrivals.table, 0, np.flatnonzero(arrivals.shards == number)
            )
        yield


def _decode(parts: Iterable[bytes]) -> Iterator[tuple[int, _OldRecord]]:
    """Each stored record, after its place: its partition, and its position among that partition's."""
    decode, seen = msgspec.msgpack.Decoder(list[_OldRecord]).decode, Counter[int]()
    for part in parts:
        try:
            olds = decode(part)
        except msgspec.DecodeError as error:
            raise StateError(f"the remembered events cannot be read: {error}") from None
        for old in olds:
            seen[old.partition] += 1
            yield old.partition * _PLACES_IN_PARTITION + seen[old.partition], old


def _summarise(parts: Iterable[bytes], progress: Mapping[int, PartitionProgress]) -> NDArray[Any]:
    """The last version of each record that is still in use, oldest first."""
    found = np.fromiter(
        (
            (place, old.partition, old.number, old.time, old.size_bytes, old.state, _digest(old.id))
            for place, old in _decode(parts)
            if old.partition not in progress or old.number >= progress[old.partition].floor
        ),
        _SUMMARY,
    )
    order = np.lexsort((found["number"], found["partition"]))
    latest = order[_ends_run(found["partition"][order]) | _ends_run(found["number"][order])]
    latest = latest[found["state"][latest] != CANCELLED]
    return np.asarray(found[latest[np.lexsort((found["number"][latest], found["time"][latest]))]])


def _digest(event_id: str | None) -> bytes:
    return b"" if event_id is None else xxh3_128_digest(event_id.encode())


def _ends_run(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.append(values[:-1] != values[1:], True)[: len(values)]


def _roles(summaries: NDArray[Any]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For each record: whether it is the one that its id finds, and whether it is a label that has an event.

    An id finds its latest event or, if it has none, its latest label.
    """
    is_event = summaries["state"] != WAITING
    order = np.lexsort((is_event, summaries["id"]))
    ends = np.flatnonzero(_ends_run(summaries["id"][order]))
    found = np.empty(len(order), np.int64)
    found[order] = np.repeat(order[ends], np.diff(ends, prepend=-1))
    return found == np.arange(len(found)), ~is_event & is_event[found]


def _fetch(read_parts: ReadParts, summaries: NDArray[Any], wanted: NDArray[np.bool_]) -> Iterator[_OldRecord]:
    """These records, in order, with `_HELD_BYTES` of them in memory at a time."""
    shares = summaries["size_bytes"][wanted].cumsum() // _HELD_BYTES
    for places in np.split(summaries["place"][wanted], np.flatnonzero(np.diff(shares)) + 1):
        held: dict[int, Any] = dict.fromkeys(places.tolist())
        for place, old in _decode(read_parts()) if held else ():
            if place in held:
                held[place] = old
        yield from held.values()


def _periods(records: Iterable[_OldRecord], store: JoinStore) -> Iterator[list[_OldRecord]]:
    period, size_bytes = [], 0
    for old in records:
        period.append(old)
        if (size_bytes := size_bytes + old.size_bytes) >= store.full_period_bytes:
            yield period
            period, size_bytes = [], 0
    if period:
        yield period


def _convert(olds: list[_OldRecord], store: JoinStore, decode_messages: DecodeMessages) -> Arrivals:
    ids = [old.id for old in olds]
    records, shards = new_records(ids, store.shard_count)
    for name in ("time", "state", "epoch"):
        records[name] = list(map(attrgetter(name), olds))
    records["flags"] = [EVALUATED * old.evaluated for old in olds]
    records["sent_at"], records["version"] = -math.inf, UNBOUNDED_VERSION
    records["size_bytes"] = [LEAST_ROW_BYTES + len(old.message) for old in olds]
    records["label"] = [
        NO_LABEL if old.label is None or old.state == WAITING else store.codes.code(old.label) for old in olds
    ]
    table = decode_messages([old.message for old in olds])
    table.columns[ID] = ids
    for row, old in enumerate(olds):
        if old.state == WAITING:
            for name, value in ((MESSAGE, old.message), (POSITION, old.position), (LABEL, old.label)):
                table.put(name, [row], [value])
        elif old.classes:
            table.put(published_column(old.classes), [row], [old.published])
    return Arrivals(records, shards, table, [old.label for old in olds])
