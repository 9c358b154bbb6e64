"""Where a shard keeps its pages and its arrays: the interface, and its implementation in memory."""

from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class Buffer(Protocol):
    """An array that can grow. No view of it may be kept."""

    array: NDArray[Any]

    def grow(self, length: int) -> None:
        """Add zeros, up to this length."""

    def page_out(self) -> None:
        """Give back the memory that it takes, if its content is safe elsewhere."""


class Storage(Protocol):
    """A log of pages, each found by its address, and room for the arrays that are derived from it."""

    is_durable: bool  # it keeps headers too, from which the shard can be loaded again
    record_bytes: int  # what a record takes besides its row of a page, its part of the index included
    page_bytes: int  # what a page takes besides its own bytes

    def buffer(self, length: int, dtype: np.dtype[Any]) -> Buffer: ...

    def append(self, header: bytes, pages: Sequence[bytes], end: int, time: float) -> int:
        """Add a block of records below `end`, and return the address from which its pages follow on."""

    def read(self, address: int, size_bytes: int) -> bytes: ...

    def forget_before(self, address: int | None, floor: int) -> None:
        """Let go of the pages before an address, or of all, and of the headers of records below `floor`."""

    def damaged(self, detail: str) -> Exception:
        """The error to raise for a page that is not as it was written."""


class MemoryBuffer:
    """A `Buffer` in memory."""

    def __init__(self, length: int, dtype: np.dtype[Any]) -> None:
        self.array = np.zeros(length, dtype)

    def grow(self, length: int) -> None:
        self.array.resize(length, refcheck=False)  # in place, so that a large one is never there twice

    def page_out(self) -> None:
        """Do nothing: memory holds the only copy."""


class MemoryStorage:
    """A `Storage` in memory."""

    is_durable = False
    record_bytes = 68
    page_bytes = 200

    def __init__(self) -> None:
        self._pages: dict[int, bytes] = {}
        self._addresses: deque[int] = deque()
        self._end = 0

    def buffer(self, length: int, dtype: np.dtype[Any]) -> MemoryBuffer:
        return MemoryBuffer(length, dtype)

    def append(self, header: bytes, pages: Sequence[bytes], end: int, time: float) -> int:
        first = self._end
        for page in pages:
            self._pages[self._end] = bytes(memoryview(page))  # the compressor's own has room to spare
            self._addresses.append(self._end)
            self._end += len(page)
        return first

    def read(self, address: int, size_bytes: int) -> bytes:
        return self._pages[address]

    def forget_before(self, address: int | None, floor: int) -> None:
        while self._addresses and (address is None or self._addresses[0] < address):
            del self._pages[self._addresses.popleft()]

    def damaged(self, detail: str) -> Exception:
        return RuntimeError(detail)
