"""The upgrade of format 1, which stored each remembered message as it came, in its partition's shard."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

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
    parts: Iterable[bytes],
    progress: Mapping[int, PartitionProgress],
    decode_messages: DecodeMessages,
) -> Iterator[None]:
    """Fill a store that has all its shards, and nothing in them. It yields after each period's records.

    A label that waited in one partition, for an event in another, is put in the outbox to be joined.
    """
    records = _read(parts, progress)
    # Partitions may have been with replicas at different stream times. The earliest expires nothing too soon.
    time = min(
        (each.stream_time for each in progress.values() if math.isfinite(each.stream_time)), default=-math.inf
    )
    store.stream_time = StreamTime(
        time, [min(old.time, time) for old in records[-VOTES:] if old.time > 0 < time]
    )
    for shard in store.shards.values():
        shard.records.cursors.time = shard.records.cursors.first_time = time
    events = {old.id: old for old in records if old.state != WAITING}
    latest = {old.id: old for old in records} | events
    strays = [old for old in records if old.state == WAITING and old.id in events]
    for period in _periods([old for old in records if old.state != WAITING or old.id not in events], store):
        arrivals = _convert(period, store, decode_messages)
        arrivals.records["check"][[latest[old.id] is not old for old in period]] = 0  # the later one is found
        for number, shard in store.shards.items():
            rows = np.flatnonzero(arrivals.shards == number)
            shard.append(np.asarray(arrivals.records).take(rows), arrivals.table.take(rows.tolist()))  # type: ignore[arg-type]
            shard.end_period()
        if period[-1].state != WAITING:
            store.latest_event = int(arrivals.records["check"][-1])
        yield
    for period in _periods(strays, store):
        arrivals = _convert(period, store, decode_messages)
        arrivals.records["label"] = [WITHDRAWAL if old.label is None else 0 for old in period]
        arrivals.records["source"], arrivals.records["sent_at"] = _UPGRADE_SOURCE, _UPGRADE_SENT_AT
        for number in set(arrivals.shards.tolist()):
            arrivals.add_to(
                store.outbox[number], arrivals.table, 0, np.flatnonzero(arrivals.shards == number)
            )
        yield


def _read(parts: Iterable[bytes], progress: Mapping[int, PartitionProgress]) -> list[_OldRecord]:
    """The last version of each record that is still in use, oldest first."""
    decode, floors = msgspec.msgpack.Decoder(list[_OldRecord]).decode, defaultdict[int, int](int)
    floors |= {partition: each.floor for partition, each in progress.items()}
    latest: dict[tuple[int, int], _OldRecord] = {}
    for part in parts:
        try:
            latest |= {
                (old.partition, old.number): old
                for old in decode(part)
                if old.number >= floors[old.partition]
            }
        except msgspec.DecodeError as error:
            raise StateError(f"the remembered events cannot be read: {error}") from None
    return sorted(
        (old for old in latest.values() if old.state != CANCELLED), key=attrgetter("time", "number")
    )


def _periods(records: list[_OldRecord], store: JoinStore) -> Iterator[list[_OldRecord]]:
    start = size_bytes = 0
    for end, old in enumerate(records, 1):
        size_bytes += old.size_bytes
        if size_bytes >= store.full_period_bytes or end == len(records):
            yield records[start:end]
            start, size_bytes = end, 0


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
