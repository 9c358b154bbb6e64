"""A shard: the remembered events and waiting labels of some of the ids, with its changelog."""

import math
from collections.abc import Iterator

import numpy as np

from streamnb.engine.join.codes import LabelCodes
from streamnb.engine.join.formats import ShardChanges, ShardEntry, ShardProgress
from streamnb.engine.join.page_log import PageLog
from streamnb.engine.join.record import JoinRecord
from streamnb.engine.join.record_log import RecordLog
from streamnb.engine.join.storage import MemoryStorage, Storage
from streamnb.engine.packing import pack, unpack
from streamnb.engine.table import RowTable
from streamnb.errors import StateError
from streamnb.model.records import RecordArray
from streamnb.model.steps import Integers

_MOST_UNSTORED_CHANGES = 2**16
_OLDEST_RECORDS = 16  # more than one, since any may be dated ahead
_NUMBER = np.dtype("<i8")


class _Unwritten:
    """What one copy of a shard lacks: the records from `first` on, and changes to earlier ones."""

    def __init__(self, first: int) -> None:
        self.first = first
        self.changed: set[int] = set()


class Shard:
    """A log of records and a log of their rows, and what the changelog and the storage have yet to get.

    The changelog has an entry for each transaction. The storage has a block for each period, and periods end
    at points that the records alone decide, so the shard's size does not depend on batching or restarts.
    """

    def __init__(self, number: int, codes: LabelCodes, storage: Storage | None = None) -> None:
        self.number = number
        self.storage = storage or MemoryStorage()
        self.records = RecordLog(self.storage)
        self.pages = PageLog(self.storage)
        self.received = 0  # the rows that it has taken from transfers, since it was loaded
        self.evict_to = 0  # as in the cursors, which are slow to read
        self._codes = codes
        self._unstored = _Unwritten(0)
        self._unlogged: _Unwritten | None = None
        self._entries: list[ShardEntry] = []

    @property
    def size_bytes(self) -> int:
        """What its pages and records take, without the rows of the tail."""
        return self.pages.size_bytes + (self.records.end - self.records.floor) * self.storage.record_bytes

    def progress(self) -> ShardProgress:
        cursors = self.records.arrays.cursors.item()[:6]  # type: ignore[attr-defined]
        return ShardProgress(*cursors, self.pages.restore_from(self.records.floor))  # type: ignore[call-arg]

    def record_work(self, rows: RowTable, changed: list[int]) -> None:
        """Follow up a kernel, which has added records for these rows and changed these earlier ones."""
        floor = self.records.floor
        self.pages.tail.extend(rows)
        if self._unlogged is not None:
            self._unlogged.changed.update(changed)
        self.records.settle()
        if self.records.floor > floor:
            self.pages.forget_before(self.records.floor)
        self._store_later(changed)

    def append(self, records: RecordArray[JoinRecord], rows: RowTable) -> None:
        """Add records that need no joining."""
        self.records.append(records)
        self.record_work(rows, [])

    def evict_pages(self) -> Iterator[int]:
        """Mark one more of the oldest pages for eviction at each step, and yield the bytes that it frees."""
        first = self.records.floor
        for page in self.pages.pages():
            end = self.pages.end_of(page)
            self.records.cursors.evict_to = self.evict_to = max(end, self.evict_to)
            yield self.pages.bytes_of(page) + (end - first) * self.storage.record_bytes
            first = end

    def capped_window_seconds(self) -> float:
        """The age of the oldest records, if those before them were evicted and did not expire."""
        if not 0 < self.evict_to >= self.records.floor:
            return math.inf
        return _seconds_between(self._oldest_time(), self.records.cursors.time)

    def held_seconds(self, stream_time: float) -> float:
        """How far its time is behind a reader's."""
        time = self.records.cursors.time
        return _seconds_between(time if time > -math.inf else self._oldest_time(), stream_time)

    def end_period(self) -> None:
        """Cut the tail into pages."""
        if self.pages.tail.rows:
            self._log(ends_period=True)
            first = max(self.pages.tail_first, self.records.floor)
            sizes = self.records.get(np.arange(first, self.records.end))["size_bytes"]
            self._store(*self.pages.cut_tail(first, sizes.astype(np.int64)))

    def take_entries(self) -> list[ShardEntry]:
        """The changelog's entries since the last call."""
        unlogged = self._unlogged
        if unlogged is not None and (unlogged.changed or unlogged.first < self.records.end):
            self._log(ends_period=False)
        entries, self._entries = self._entries, []
        return entries

    def head(self) -> bytes:
        """What the storage lacks. Applied after its blocks, this gives the shard as it is now."""
        return pack(self._with_rows(self._changes(self._unstored, self.records.end)))

    def rows(self) -> Iterator[tuple[RecordArray[JoinRecord], RowTable]]:
        """All its records with their rows, oldest first, some at a time."""
        for page in [*self.pages.pages(), None]:
            first, table = (self.pages.tail_first, self.pages.tail) if page is None else self.pages.read(page)
            start, end = max(first, self.records.floor), first + table.rows
            yield self.records.get(np.arange(start, end)), table.slice(start - first, table.rows)

    def skip_to(self, number: int) -> None:
        """While loading, forget the records below a number, whether they have been loaded or not."""
        cursors = self.records.cursors
        cursors.floor, cursors.end = max(cursors.floor, number), max(cursors.end, number)
        self.records.settle()
        self.pages.forget_before(self.records.floor)
        if self.records.floor == self.records.end:
            self.pages.tail, self.pages.tail_first = RowTable(), self.records.end

    def load_block(self, header: bytes, address: int) -> int:
        """Load a block that the storage has, with its pages at `address`. Return their size in bytes."""
        changes = unpack(ShardChanges, header, "a block of remembered events")
        self._apply(changes)
        if changes.page_bounds:
            self.pages.add_pages(changes.page_bounds, changes.page_bytes, address)
            self.pages.tail_first = self._unstored.first = self.records.end
        return sum(changes.page_bytes)

    def load_entry(self, data: bytes) -> ShardProgress:
        """Load an entry of the changelog, or a head. Return the progress that it was written at."""
        changes = unpack(ShardChanges, data, "the remembered events")
        added, changed = self._apply(changes)
        self.pages.tail.extend(changes.table.slice(changes.table.rows - added, changes.table.rows))
        self._store_later(changed.tolist())
        if changes.ends_period:
            self.end_period()
        return changes.progress

    def finish_loading(self, progress: ShardProgress, has_changelog: bool) -> None:
        if max(self.records.end, progress.floor) != progress.end:
            detail = f"they end at number {self.records.end:,}, and should at {progress.end:,}"
            raise StateError(f"the remembered events are not whole: {detail}")
        if self.records.floor > progress.floor:
            raise StateError(
                f"the remembered events numbered {progress.floor:,} to {self.records.floor:,} are missing"
            )
        self.skip_to(progress.floor)
        cursors = self.records.cursors
        cursors.assumed_to, cursors.evict_to = max(progress.assumed_to, cursors.floor), progress.evict_to
        cursors.time, cursors.first_time = progress.time, progress.first_time
        self.evict_to = progress.evict_to
        self.records.index_loaded()
        self._unlogged = _Unwritten(progress.end) if has_changelog else None

    def _oldest_time(self) -> float:
        floor, end = self.records.floor, self.records.end
        began = self.records.get(np.arange(floor, min(floor + _OLDEST_RECORDS, end)))["time"].min(
            initial=math.inf
        )
        return float(began if began > -math.inf else self.records.cursors.first_time)

    def _apply(self, changes: ShardChanges) -> tuple[int, Integers]:
        """Apply stored changes to the records. Return how many were added, and which were changed."""
        records = self._codes.decode(changes.records, changes.labels)
        first = changes.progress.end - len(records)
        if not self.records.end:  # the log's beginning may have been deleted
            self.skip_to(first)
        self.skip_to(changes.progress.floor)
        if first > self.records.end:
            raise StateError(f"the remembered events numbered {self.records.end:,} to {first:,} are missing")
        added = records[self.records.end - first :]
        self.records.load(added)
        numbers = np.frombuffer(changes.changed_numbers, _NUMBER)
        is_kept = numbers >= self.records.floor
        changed = np.asarray(self._codes.decode(changes.changed_records, changes.labels))
        self.records.set(numbers[is_kept], changed[is_kept])  # type: ignore[arg-type]
        return len(added), numbers[is_kept]

    def _changes(self, unwritten: _Unwritten, end: int) -> ShardChanges:
        """The records from `unwritten.first` to `end`, and the earlier ones that have changed."""
        floor = self.records.floor
        first = max(unwritten.first, floor)
        changed = np.array(sorted(unwritten.changed), _NUMBER)
        changed = changed[(changed >= floor) & (changed < first)]
        return ShardChanges(
            self.progress(),
            np.asarray(self.records.get(np.arange(first, end))).tobytes(),
            self._codes.names,
            changed_numbers=changed.tobytes(),
            changed_records=np.asarray(self.records.get(changed)).tobytes(),
        )

    def _with_rows(self, changes: ShardChanges) -> ShardChanges:
        tail = self.pages.tail
        changes.table = tail.slice(
            tail.rows - len(changes.records) // JoinRecord.dtype.itemsize, tail.rows
        ).trimmed()
        return changes

    def _log(self, ends_period: bool) -> None:
        if self._unlogged is not None:
            changes = self._with_rows(self._changes(self._unlogged, self.records.end))
            changes.ends_period = ends_period
            self._entries.append(ShardEntry(self.number, pack(changes), self.records.end))
            self._unlogged = _Unwritten(self.records.end)

    def _store_later(self, changed: list[int]) -> None:
        if self.storage.is_durable:
            self._unstored.changed.update(changed)
            if len(self._unstored.changed) > _MOST_UNSTORED_CHANGES:
                self._store([], [])

    def _store(self, bounds: list[int], pages: list[bytes]) -> None:
        """Add a block to the storage: the changes to its records, and any new pages with theirs."""
        end = max(bounds[-1] if bounds else self._unstored.first, self.records.floor)
        sizes, header = list(map(len, pages)), b""
        if self.storage.is_durable:
            changes = self._changes(self._unstored, end)
            changes.progress = ShardProgress(floor=self.records.floor, end=end)
            changes.page_bounds, changes.page_bytes = bounds, sizes
            header = pack(changes)
        address = self.storage.append(header, pages, end, float(self.records.cursors.time))
        self.pages.add_pages(bounds, sizes, address)
        self._unstored = _Unwritten(end)


def _seconds_between(earlier: float, later: float) -> float:
    return float(later - earlier) if later > earlier > -math.inf else 0.0
