"""Arrays in nameless files, so that the system can drop them from memory and read them back."""

import mmap
import os
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

_BLOCK_BYTES = 2**20  # an array no larger than this stays in memory


class ScratchBuffer:
    """A `Buffer` that is mapped from a file in `folder`. `failed` makes the error for a full disk."""

    def __init__(
        self, folder: Path, length: int, dtype: np.dtype[Any], failed: Callable[[OSError], Exception]
    ) -> None:
        self._folder = folder
        self._failed = failed
        self._file: IO[bytes] | None = None
        self._map: mmap.mmap | None = None
        self.array = np.zeros(0, dtype)
        self.grow(length)

    def grow(self, length: int) -> None:
        size_bytes = length * self.array.itemsize
        if size_bytes <= _BLOCK_BYTES:
            self.array.resize(length, refcheck=False)
            return
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
                self._file.write(self.array.view(np.uint8).data)
            # Real zeros, since a full disk under a hole would kill the process at a later write.
            self._file.seek(0, os.SEEK_END)
            zeros = memoryview(bytes(_BLOCK_BYTES))
            for start in range(self.array.nbytes, size_bytes, _BLOCK_BYTES):
                self._file.write(zeros[: size_bytes - start])
            self._file.flush()
            self._map = mmap.mmap(self._file.fileno(), size_bytes)
        except OSError as error:
            raise self._failed(error) from None
        self.array = np.frombuffer(self._map, self.array.dtype)

    def page_out(self) -> None:
        if self._map is not None:
            self._map.madvise(mmap.MADV_DONTNEED)
