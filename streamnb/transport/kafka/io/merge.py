"""Several partitions as one stream in time order, each keeping its own order."""

import math
from collections.abc import Callable, Collection, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from streamnb.engine.records import Batch, Origin
from streamnb.model.steps import Floats, Integers
from streamnb.transport.kafka.clients.protocol import Records

RECORD_COST_BYTES = 200  # of Python's objects, besides the key, the value and the headers

OwnTimes = Callable[[Sequence[bytes | None]], Sequence[float | None] | None]


class PartitionBuffer:
    """One partition's records that have been fetched and not yet handed over."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.columns: list[list[Any]] = [[], [], [], [], []]  # values, offsets, times, keys, headers
        self.merge_times: Floats = np.empty(0)  # the time by which each is merged, which never goes back
        self.sizes_bytes: Integers = np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self.merge_times)

    @property
    def first_offset(self) -> int:
        offset: int = self.columns[1][0]
        return offset

    def extend(self, records: Records, now: float, own_times: OwnTimes | None = None) -> None:
        stamps = np.array(records.timestamps_ms, np.float64)
        merge_times = times = np.where(stamps < 0, now, stamps / 1000)
        if own_times is not None and (found := own_times(records.values)) is not None:
            own = np.array(found, np.float64)
            merge_times = np.where(np.isnan(own), times, own)
        # A record from the future would keep its partition waiting behind all the others.
        self.merge_times = np.maximum.accumulate(
            np.concatenate([self.merge_times, np.minimum(merge_times, now)])
        )
        self.sizes_bytes = np.concatenate([self.sizes_bytes, _sizes_bytes(records)])
        added = (records.values, records.offsets, times.tolist(), records.keys, records.headers)
        for column, more in zip(self.columns, added, strict=True):
            column += more

    def move(self, count: int, columns: list[list[Any]]) -> None:
        for target, column in zip(columns, self.columns, strict=True):
            target += column[:count]
            del column[:count]
        self.merge_times, self.sizes_bytes = self.merge_times[count:], self.sizes_bytes[count:]


def merge(
    buffers: Sequence[PartitionBuffer],
    behind: Collection[PartitionBuffer],
    most_records: int,
    most_bytes: int,
) -> Batch:
    """Take the oldest records that nothing unfetched can precede. Ties go to the earlier buffer.

    `behind` are the buffers with more to fetch. The others hold nothing back.
    """
    horizon = min((buffer.merge_times[-1] if buffer else -math.inf for buffer in behind), default=math.inf)
    ready = {
        buffer: count
        for buffer in buffers
        if buffer and (count := int(buffer.merge_times[:most_records].searchsorted(horizon, "right")))
    }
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
    return _gather(dict(zip(ready, taken, strict=True)), order.argsort().argsort())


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


def _sizes_bytes(records: Records) -> Integers:
    sizes = np.array([len(value or b"") for value in records.values], np.int64) + RECORD_COST_BYTES
    if any(records.keys):
        sizes += [len(key or b"") for key in records.keys]
    if any(records.headers):
        sizes += [sum(len(name) + len(value or b"") for name, value in found) for found in records.headers]
    return sizes
