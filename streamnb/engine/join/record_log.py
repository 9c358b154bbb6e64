"""A shard's join records and their index, in arrays that grow and shrink with the window."""

import math
from collections import deque

import numpy as np

from streamnb.engine.join.index import CHUNK_BITS, CHUNK_RECORDS, copy_entries, index_records
from streamnb.engine.join.record import JoinRecord, ShardArrays, ShardCursors
from streamnb.engine.join.storage import Storage
from streamnb.model.records import RecordArray
from streamnb.model.steps import Integers

_MOST_LOAD, _NEW_LOAD = 0.75, 0.5  # of the index
_LEAST_INDEX = 1024
_GROWTH_SHARE = 8  # the records grow by an eighth
_PASS_RECORDS = 2**18  # a pass over many records gives back its memory this often
_ENTRY = np.dtype(np.uint64)


class RecordLog:
    """The records from the floor to the end, in chunks that are used again once they are forgotten."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._cursors: RecordArray[ShardCursors] = ShardCursors.zeros(1)
        self._cursors["time"] = self._cursors["first_time"] = -math.inf
        self.cursors: ShardCursors = self._cursors.view(np.recarray)[0]
        self._records = storage.buffer(0, JoinRecord.dtype)
        self._index = storage.buffer(_LEAST_INDEX, _ENTRY)
        self._chunks: Integers = np.empty(0, np.int64)
        self._free: deque[int] = deque()
        self._unpaged = 0
        self.floor = self.end = 0  # as of the last `settle`, since a record's members are slow to read
        self._first_chunk = 0

    @property
    def arrays(self) -> ShardArrays:
        """The arrays for a kernel, valid until the next change made here."""
        return ShardArrays(self._cursors, self._records.array, self._chunks, self._index.array)  # type: ignore[arg-type]

    def get(self, numbers: Integers) -> RecordArray[JoinRecord]:
        return self._records.array.take(self._slots(numbers))  # type: ignore[return-value]

    def set(self, numbers: Integers, records: RecordArray[JoinRecord]) -> None:
        self._records.array.put(self._slots(numbers), records)  # type: ignore[arg-type]
        self._touched(len(numbers))

    def set_labels(self, numbers: Integers, labels: Integers | int) -> None:
        self._records.array["label"][self._slots(numbers)] = labels

    def set_residuals(self, numbers: Integers, residuals: Integers) -> None:
        self._records.array["residual"][self._slots(numbers)] = residuals

    def reserve(self, more: int) -> None:
        """Make room for a kernel to add this many records."""
        self._reserve_chunks(self.end + more + 1)
        wanted = self.end - self.floor + more
        size = len(self._index.array)
        if wanted > size * _MOST_LOAD or (size > 16 * _LEAST_INDEX and wanted < size * _NEW_LOAD / 4):
            old, self._index = self._index, self._storage.buffer(_index_size(wanted), _ENTRY)
            for start in range(0, size, _PASS_RECORDS):
                copy_entries(old.array[start : start + _PASS_RECORDS], self._index.array)
                old.page_out()

    def settle(self) -> None:
        """Take note of the cursors as a kernel left them, and free the chunks below the floor."""
        floor, _, _, end = self._cursors.item()[:4]  # type: ignore[attr-defined]
        self._touched(floor - self.floor + end - self.end)
        self.floor, self.end = floor, end
        if forgotten := (floor >> CHUNK_BITS) - self._first_chunk:
            self._free += self._chunks[:forgotten].tolist()
            self._chunks = self._chunks[forgotten:]
            self.cursors.first_chunk = self._first_chunk = floor >> CHUNK_BITS
            if len(self._free) > len(self._chunks) + 64:
                self._compact()

    def load(self, records: RecordArray[JoinRecord]) -> None:
        """Add stored records. The index has them only after `index_loaded`."""
        first, end = self.end, self.end + len(records)
        self._reserve_chunks(end)
        for chunk in range(first >> CHUNK_BITS, -(-end >> CHUNK_BITS)):
            start, stop = max(chunk << CHUNK_BITS, first), min((chunk + 1) << CHUNK_BITS, end)
            slot = self._chunks[chunk - self._first_chunk] + start % CHUNK_RECORDS
            target = self._records.array[slot : slot + stop - start]
            target.view(np.uint8)[:] = np.asarray(records[start - first : stop - first]).view(np.uint8)
        self.cursors.end = end
        self.settle()

    def append(self, records: RecordArray[JoinRecord]) -> None:
        """Add records as they are, and enter them in the index."""
        self.reserve(len(records))
        self.load(records)
        index_records(self.arrays, self.end - len(records), self.end)

    def index_loaded(self) -> None:
        self._index = self._storage.buffer(_index_size(self.end - self.floor), _ENTRY)
        self.cursors.waiting = self.cursors.cancelled = 0
        for first in range(self.floor, self.end, _PASS_RECORDS):
            index_records(self.arrays, first, min(first + _PASS_RECORDS, self.end))
            self._records.page_out()

    def _slots(self, numbers: Integers) -> Integers:
        return self._chunks[(numbers >> CHUNK_BITS) - self._first_chunk] + (numbers & (CHUNK_RECORDS - 1))

    def _reserve_chunks(self, end: int) -> None:
        more = -(-end >> CHUNK_BITS) - self._first_chunk - len(self._chunks)
        if more <= 0:
            return
        if more > len(self._free):
            length = len(self._records.array)
            added = max(more - len(self._free), length // CHUNK_RECORDS // _GROWTH_SHARE)
            self._records.grow(length + added * CHUNK_RECORDS)
            self._free += range(length, len(self._records.array), CHUNK_RECORDS)
        self._chunks = np.append(self._chunks, [self._free.popleft() for _ in range(more)])

    def _compact(self) -> None:
        old, self._records = (
            self._records,
            self._storage.buffer(len(self._chunks) << CHUNK_BITS, JoinRecord.dtype),
        )
        starts = np.arange(len(self._chunks)) << CHUNK_BITS
        for start, source in zip(starts.tolist(), self._chunks.tolist(), strict=True):
            self._records.array[start : start + CHUNK_RECORDS] = old.array[source : source + CHUNK_RECORDS]
            if start % _PASS_RECORDS == 0:
                old.page_out()
                self._records.page_out()
        self._chunks, self._free = starts, deque()

    def _touched(self, records: int) -> None:
        self._unpaged += records
        if self._unpaged > _PASS_RECORDS // 16:
            self._unpaged = 0
            self._records.page_out()


def _index_size(records: int) -> int:
    return max(int(records / _NEW_LOAD), _LEAST_INDEX)
