"""Several partitions as one stream in time order, each keeping its own order."""

import math
from collections.abc import Callable, Collection, Sequence
from operator import itemgetter, length_hint
from typing import Any

import numpy as np

from streamnb.engine.records import Batch, Origin
from streamnb.model.steps import Floats, Integers
from streamnb.transport.kafka.clients.protocol import Records
from streamnb.transport.kafka.io.merge_times import MOST_OUTLIERS, NEIGHBOURS, trusted_times, usable_times

RECORD_COST_BYTES = 200  # of Python's objects, besides the key, the value and the headers

OwnTimes = Callable[[Batch], Sequence[float | None] | None]


class PartitionBuffer:
    """One partition's records that have been fetched and not yet handed over."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.columns: list[list[Any]] = [[], [], [], [], []]  # values, offsets, times, keys, headers
        self.merge_times: Floats = np.empty(0)  # the time by which each is merged, in ascending order
        self.sizes_bytes: Integers = np.empty(0, np.int64)
        self.handed_time = -math.inf  # the merge time of the last record that was handed over
        self._last_times: Floats = np.empty(0)  # of the last records fetched, to judge them again

    def __len__(self) -> int:
        return len(self.merge_times)

    @property
    def first_offset(self) -> int:
        offset: int = self.columns[1][0]
        return offset

    @property
    def settled(self) -> int:
        """How many records have a merge time that no later fetch can change."""
        return max(0, len(self) - NEIGHBOURS)

    def extend(
        self, records: Records, now: float, own_times: OwnTimes | None = None, is_transcoded: bool = False
    ) -> None:
        times = stamps = np.array(records.timestamps_ms, np.float64) / 1000
        if own_times is not None:
            batch = Batch(
                records.values, [self.origin] * len(stamps), keys=records.keys, headers=records.headers
            )
            own = np.array(own_times(batch), np.float64)
            times = np.where(np.isnan(own), stamps, own)
        self._extend_merge_times(usable_times(times, now), now)
        self.sizes_bytes = np.concatenate([self.sizes_bytes, _sizes_bytes(records, is_transcoded)])
        added = (records.values, records.offsets, stamps.tolist(), records.keys, records.headers)
        for column, more in zip(self.columns, added, strict=True):
            column += more

    def move(self, count: int, columns: list[list[Any]]) -> None:
        for target, column in zip(columns, self.columns, strict=True):
            target += column[:count]
            del column[:count]
        if count:
            self.handed_time = float(self.merge_times[count - 1])
        self.merge_times, self.sizes_bytes = self.merge_times[count:], self.sizes_bytes[count:]

    def _extend_merge_times(self, added: Floats, now: float) -> None:
        """A record whose time is not trusted, or is too early, is merged with the record before it."""
        settled = self.merge_times[: self.settled]
        unsettled = len(self) - len(settled) + len(added)
        before = float(settled[-1]) if len(settled) else self.handed_time
        times = np.concatenate([self._last_times, added])
        self._last_times = times[-NEIGHBOURS:]
        trusted = trusted_times(times, before, now)[-unsettled:]
        if not len(settled) and np.count_nonzero(trusted[:NEIGHBOURS] < before) > MOST_OUTLIERS:
            before = -math.inf  # time has gone back, as when old records are replayed
        self.merge_times = np.concatenate([settled, np.maximum.accumulate(np.fmax(trusted, before))])


def merge(
    buffers: Sequence[PartitionBuffer],
    behind: Collection[PartitionBuffer],
    most_records: int,
    most_bytes: int,
) -> Batch:
    """Take the oldest records that nothing unfetched can precede. Ties go to the earlier buffer.

    `behind` are the buffers with more to fetch. The others hold nothing back.
    """
    settled = {buffer: buffer.settled for buffer in behind if len(buffers) > 1}
    horizon = min(
        (buffer.merge_times[count - 1] if count else -math.inf for buffer, count in settled.items()),
        default=math.inf,
    )
    ready = {}
    for buffer in filter(None, buffers):
        times = buffer.merge_times[: min(most_records, settled.get(buffer, most_records))]
        if count := int(times.searchsorted(horizon, "right")):
            ready[buffer] = count
    if not ready:
        return Batch()
    order = np.concatenate([buffer.merge_times[:count] for buffer, count in ready.items()]).argsort(
        kind="stable"
    )
    order = order[:most_records]
    sizes_bytes = np.concatenate([buffer.sizes_bytes[:count] for buffer, count in ready.items()])
    order = order[: max(1, sizes_bytes[order].cumsum().searchsorted(most_bytes, "right"))]
    owners = np.repeat(np.arange(len(ready)), list(ready.values()))
    taken = np.bincount(owners[order], minlength=len(ready)).tolist()
    is_taken = np.bincount(order, minlength=len(owners))
    return _gather(dict(zip(ready, taken, strict=True)), (is_taken.cumsum() - 1)[order])


def batch_size_bytes(batch: Batch) -> int:
    """A batch's size as `merge` counts it."""
    keys = batch.keys or [None] * len(batch.values)
    return int(_sizes_bytes(Records((), (), keys, batch.values, batch.headers or ()), True).sum())  # type: ignore[arg-type]


def _gather(counts: dict[PartitionBuffer, int], order: Integers) -> Batch:
    """Move records into a batch. `order` indexes the buffers' first records, laid end to end."""
    columns: list[Any] = [[], [], [], [], []]
    origins: list[Origin] = []
    for buffer, count in counts.items():
        buffer.move(count, columns)
        origins += [buffer.origin] * count
    columns.append(origins)
    if (np.diff(order) < 0).any():
        columns = list(map(itemgetter(*order.tolist()), columns))
    values, offsets, times, keys, headers, origins = columns
    return Batch(values, origins, offsets, times, keys=keys, headers=headers)


def _sizes_bytes(records: Records, is_transcoded: bool) -> Integers:
    sizes = _lengths(records.values) + _lengths(records.keys) + RECORD_COST_BYTES
    if is_transcoded:
        sizes += _lengths([getattr(value, "original", None) for value in records.values])
    if any(records.headers):
        sizes += [sum(len(name) + len(value or b"") for name, value in found) for found in records.headers]
    return sizes


def _lengths(column: Sequence[bytes | None]) -> Integers:
    return np.fromiter(map(length_hint, column), np.int64, len(column))  # `len`, but 0 for None
