"""A shard's table: the newest rows as they are, and the others in compressed pages."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby

from msgspec import Struct

from streamnb.engine.join.storage import Storage
from streamnb.engine.packing import pack, unpack
from streamnb.engine.table import RowTable
from streamnb.errors import StateError
from streamnb.model.steps import Integers

# Before compression. A late label costs the reading of one page, and smaller ones compress less well.
PAGE_BYTES = 8 * 2**10


class StoredPage(Struct):
    """The rows of consecutive records."""

    first: int
    table: RowTable


class PageLog:
    """The rows of a shard's records, by number. Rows leave a page at a time."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self.tail = RowTable()
        self.tail_first = 0
        self.size_bytes = 0  # of the pages
        self._firsts, self._ends, self._addresses, self._sizes = (array("q") for _ in range(4))
        self._oldest = 0  # pages before this one are forgotten, and leave the arrays now and then

    def restore_from(self, floor: int) -> int:
        """The number from which rows must be loaded to give the same pages."""
        return self._firsts[self._oldest] if self._oldest < len(self._firsts) else floor

    def pages(self) -> Sequence[int]:
        return range(self._oldest, len(self._firsts))

    def end_of(self, page: int) -> int:
        return self._ends[page]

    def bytes_of(self, page: int) -> int:
        return self._sizes[page] + self._storage.page_bytes

    def take(self, numbers: list[int]) -> RowTable:
        """The rows of these records, whose numbers must ascend."""
        table = RowTable()
        for page, group in groupby(numbers, self._page_of):
            first, rows = (self.tail_first, self.tail) if page is None else self.read(page)
            table.extend(rows, [number - first for number in group])
        return table

    def read(self, page: int) -> tuple[int, RowTable]:
        """A page's first number and its rows."""
        data = self._storage.read(self._addresses[page], self._sizes[page])
        try:
            found = unpack(StoredPage, data, "a page of remembered events")
        except StateError as error:
            raise self._storage.damaged(str(error)) from None
        if found.first != self._firsts[page]:
            raise self._storage.damaged("a page of remembered events is not the one that was written there")
        return found.first, found.table

    def cut_tail(self, first: int, sizes_bytes: Integers) -> tuple[list[int], list[bytes]]:
        """Empty the tail. Return its rows from `first` on as pages, and the bounds between them."""
        totals = [0, *sizes_bytes.cumsum().tolist()]
        bounds, pages, start, skipped = [first], [], 0, first - self.tail_first
        while start < len(sizes_bytes):
            end = min(bisect_left(totals, totals[start] + PAGE_BYTES), len(sizes_bytes))
            pages.append(
                pack(StoredPage(first + start, self.tail.slice(skipped + start, skipped + end).trimmed()))
            )
            bounds.append(first + end)
            start = end
        self.tail, self.tail_first = RowTable(), bounds[-1]
        return bounds, pages

    def add_pages(self, bounds: list[int], sizes_bytes: list[int], address: int) -> None:
        self._firsts.extend(bounds[:-1])
        self._ends.extend(bounds[1:])
        self._addresses.extend(accumulate(sizes_bytes[:-1], initial=address) if sizes_bytes else ())
        self._sizes.extend(sizes_bytes)
        self.size_bytes += sum(sizes_bytes) + len(sizes_bytes) * self._storage.page_bytes

    def forget_before(self, floor: int) -> None:
        while self._oldest < len(self._ends) and self._ends[self._oldest] <= floor:
            self.size_bytes -= self.bytes_of(self._oldest)
            self._oldest += 1
        if self._oldest > len(self._ends) // 8:
            for column in (self._firsts, self._ends, self._addresses, self._sizes):
                del column[: self._oldest]
            self._oldest = 0
        self._storage.forget_before(self._addresses[self._oldest] if self.pages() else None, floor)

    def _page_of(self, number: int) -> int | None:
        return None if number >= self.tail_first else bisect_right(self._firsts, number) - 1
