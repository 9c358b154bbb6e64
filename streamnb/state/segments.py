"""A shard's storage on disk: segment files that are only added to, and are deleted whole.

A segment is a series of blocks, and a block is a frame with a header, followed by that header's pages.
What counts is listed in a `ShardHead`, which is saved elsewhere: all else in the folder is from a crash.
"""

import os
import shutil
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from streamnb.config import Config
from streamnb.engine.join.formats import ShardProgress
from streamnb.engine.join.shard import Shard
from streamnb.errors import StateError
from streamnb.state.atomic import sync_path
from streamnb.state.framing import read_frame, seal, unseal
from streamnb.state.scratch import ScratchBuffer

_BLOCK = b"block"
_SEGMENTS_IN_WINDOW = 16  # so about a sixteenth of what is on disk has expired
_LARGEST_SEGMENT_BYTES = 2**26
_USABLE_SHARE = 0.8  # the rest is for expired records, and for an index while it is rebuilt
_RESERVE_SHARE, _MOST_RESERVE_BYTES = 0.05, 2**30  # of a disk, left to its other users


class Segment(Struct):
    """One file. Addresses run on from one to the next."""

    address: int
    began_at: float  # in stream time
    size_bytes: int = 0
    end: int = 0  # its records are numbered below this
    checksum: int = 0  # of its headers


class ShardHead(Struct):
    """A shard at one moment: its segments, and the encoded changes that they lack."""

    segments: list[Segment]
    changes: bytes


class Failures(NamedTuple):
    """The errors to raise, each made from a description."""

    damaged: Callable[[str], Exception]
    unwritable: Callable[[str], Exception]

    def of_write(self, path: Path, error: OSError) -> Exception:
        """The error for a failed write. A file that was deleted says nothing against its disk."""
        failure = self.damaged if isinstance(error, FileNotFoundError) else self.unwritable
        return failure(f"{path}: {error.strerror}")


def free_bytes(folder: Path) -> float:
    """The free space on a folder's disk, less a reserve. It may be negative."""
    disk = shutil.disk_usage(folder)
    return disk.free - min(disk.total * _RESERVE_SHARE, _MOST_RESERVE_BYTES)


def usable_bytes(folder: Path, config: Config, used_bytes: int) -> int:
    """What shards in a folder may take: within `limits.remembered_disk_bytes`, and the space on its disk."""
    return int(_USABLE_SHARE * min(config.limits.remembered_disk_bytes, used_bytes + free_bytes(folder)))


class SegmentStorage:
    """A `Storage` in a folder of its own. Forgotten segments stay until a head without them is saved."""

    is_durable = True
    record_bytes = 96
    page_bytes = 16

    def __init__(self, folder: Path, config: Config, shard_count: int, failures: Failures) -> None:
        self._folder = folder
        self._failures = failures
        self._segment_seconds = config.labels.window_seconds / _SEGMENTS_IN_WINDOW
        share_bytes = max(config.limits.remembered_disk_bytes, config.limits.remembered_bytes) // shard_count
        self._segment_bytes = min(share_bytes // _SEGMENTS_IN_WINDOW, _LARGEST_SEGMENT_BYTES)
        self._segments: list[Segment] = []
        self._forgotten: list[Segment] = []
        self._end = self._synced_to = 0

    @property
    def needs_head(self) -> bool:
        """Whether so much is forgotten that a head should be saved early, to free the space."""
        return sum(segment.size_bytes for segment in self._forgotten) >= self._segment_bytes

    def load(self, shard: Shard, head: ShardHead | None) -> ShardProgress:
        """Fill an empty shard that has this storage, and delete all that the head does not list."""
        self._segments = [] if head is None else head.segments
        with self._writing():
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for segment in self._segments:
            self._load_segment(shard, segment)
            self._end = self._synced_to = segment.address + segment.size_bytes
        with self._writing():
            for path in set(self._folder.glob("*.segment")) - set(map(self._path, self._segments)):
                path.unlink()
            for last in self._segments[-1:]:
                os.truncate(self._path(last), last.size_bytes)
        return ShardProgress() if head is None else shard.load_entry(head.changes)

    def head(self, shard: Shard) -> ShardHead:
        """The head to save. Encode it before the shard changes, and then call `delete_forgotten`."""
        return ShardHead(self._segments, shard.head())

    def successor(self) -> "SegmentStorage":
        """An empty storage in the same folder. These segments are deleted once its first head is saved."""
        successor = copy(self)
        successor._segments, successor._forgotten = [], [*self._forgotten, *self._segments]
        return successor

    def sync(self) -> None:
        """Make all that was added safe from a power cut."""
        unsynced = [each for each in self._segments if each.address + each.size_bytes > self._synced_to]
        with self._writing():
            for path in [*map(self._path, unsynced), self._folder]:
                sync_path(path)
        self._synced_to = self._end

    def delete_forgotten(self) -> None:
        with self._writing():
            while self._forgotten:
                self._path(self._forgotten.pop()).unlink(missing_ok=True)

    def buffer(self, length: int, dtype: np.dtype[Any]) -> ScratchBuffer:
        folder = self._folder.parent
        return ScratchBuffer(folder, length, dtype, partial(self._failures.of_write, folder))

    def append(self, header: bytes, pages: Sequence[bytes], end: int, time: float) -> int:
        is_new = not self._segments or self._is_full(self._segments[-1], time)
        if is_new:
            self._segments.append(Segment(self._end, time))
        segment, frame = self._segments[-1], seal(_BLOCK, header)
        with self._writing(), self._path(segment).open("wb" if is_new else "r+b") as file:
            file.seek(segment.size_bytes)
            segment.size_bytes += file.write(b"".join([frame, *pages]))
        segment.end, segment.checksum = end, zlib.crc32(frame, segment.checksum)
        address, self._end = self._end + len(frame), segment.address + segment.size_bytes
        return address

    def read(self, address: int, size_bytes: int) -> bytes:
        segment = self._segments[bisect_right(self._segments, address, key=attrgetter("address")) - 1]
        try:
            # Without pathlib and a file object, which would double the cost of a late label's page.
            descriptor = os.open(f"{self._folder}/{_file_name(segment)}", os.O_RDONLY)
            try:
                return os.pread(descriptor, size_bytes, address - segment.address)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise self.damaged(f"{_file_name(segment)}: {error.strerror}") from None

    def forget_before(self, address: int | None, floor: int) -> None:
        while self._segments and self._segments[0].end <= floor:
            self._forgotten.append(self._segments.pop(0))

    def damaged(self, detail: str) -> Exception:
        return self._failures.damaged(f"{self._folder}: {detail}")

    def _is_full(self, segment: Segment, time: float) -> bool:
        return segment.size_bytes >= self._segment_bytes or time - segment.began_at >= self._segment_seconds

    def _load_segment(self, shard: Shard, segment: Segment) -> None:
        path, checksum = self._path(segment), 0
        try:
            with path.open("rb") as file:
                if os.fstat(file.fileno()).st_size < segment.size_bytes:
                    raise StateError("it is truncated")
                while file.tell() < segment.size_bytes:
                    frame = read_frame(_BLOCK, file)
                    checksum = zlib.crc32(frame, checksum)
                    pages_bytes = shard.load_block(unseal(_BLOCK, frame), segment.address + file.tell())
                    file.seek(pages_bytes, os.SEEK_CUR)
            if checksum != segment.checksum:
                raise StateError("it is not the file that was written there")
        except (OSError, StateError) as error:
            raise self.damaged(f"{path.name}: {getattr(error, 'strerror', error)}") from None

    def _path(self, segment: Segment) -> Path:
        return self._folder / _file_name(segment)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failures.of_write(error.filename or self._folder, error) from None


def _file_name(segment: Segment) -> str:
    return f"{segment.address:020}.segment"
