"""The write-ahead log of `serve`: the batches that were acknowledged since the last save.

Entries are numbered, and the checkpoint says how many of them it includes. So a crash between a save and the
emptying of the log replays nothing twice. The file is filled with zeros ahead of its entries: a full disk is
then found before a batch has changed anything, and a sync has no new size to record.
"""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from operator import length_hint
from pathlib import Path

import msgspec
from msgspec import Struct

from streamnb.engine.codec.decoding import Decoded
from streamnb.engine.records import Batch, Origin
from streamnb.engine.replaying import unpack_decoded
from streamnb.errors import StateError, StreamnbError
from streamnb.state.atomic import sync_path
from streamnb.state.framing import frame_starts, read_frame, seal, unseal
from streamnb.waits import waiting_for

ORIGINS = tuple(Origin("http", is_labels=is_labels, has_unique_offsets=True) for is_labels in (False, True))

_REQUESTS = b"requests"
_GROWTH_BYTES = 2**20
_MOST_EXPANSION = 2  # of a message by its decoding; past this and the growth, a full disk is a failed write
_sync_data = getattr(os, "fdatasync", os.fsync)

log = logging.getLogger(__name__)


class LogPosition(Struct, frozen=True):
    """A point in one run's log."""

    run: str  # random, so that neither an older log nor a client's text can pass for an entry
    entries: int


class _LogEntry(Struct):
    """One batch."""

    after: LogPosition  # the entries before it
    now: float
    stream_time: float
    first_offset: int
    are_labels: bytes  # 0 or 1 for each message
    packed_batch: bytes


class RequestLog:
    """The writer of a new log."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.position = LogPosition(secrets.token_hex(8), 0)
        self.size_bytes = self._reserved_bytes = 0
        with self._writing():
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            sync_path(path.parent)
        with suppress(OSError):  # the folder may be new too
            sync_path(path.absolute().parent.parent)

    def reserve(self, batch: Batch) -> None:
        """Make room for a batch. If this raises, the log is as good as before."""
        self._reserved_bytes = max(self._reserved_bytes, self.size_bytes)
        end = self.size_bytes + _GROWTH_BYTES + _MOST_EXPANSION * sum(map(length_hint, batch.values))
        if end > self._reserved_bytes:
            with self._writing():
                self._write(bytes(end + _GROWTH_BYTES - self._reserved_bytes), self._reserved_bytes)
                _sync_data(self._descriptor)
            self._reserved_bytes = end + _GROWTH_BYTES

    def append(self, batch: Batch, packed_batch: bytes) -> None:
        """Add a batch for which room was reserved, and return once it is on the disk."""
        are_labels = bytes([origin.is_labels for origin in batch.origins])
        entry = _LogEntry(
            self.position, batch.now, batch.group_time, batch.offsets[0], are_labels, packed_batch
        )
        frame = seal(_REQUESTS, msgspec.msgpack.encode(entry))
        with self._writing():
            self._write(frame, self.size_bytes)
            _sync_data(self._descriptor)
        self.size_bytes += len(frame)
        self.position = LogPosition(self.position.run, self.position.entries + 1)

    def clear(self) -> None:
        """Drop the entries, which a checkpoint now includes."""
        with self._writing():
            os.ftruncate(self._descriptor, 0)
            self.size_bytes = self._reserved_bytes = 0
            os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)

    def _write(self, data: bytes, offset: int) -> None:
        written = 0
        while written < len(data):
            written += os.pwrite(self._descriptor, memoryview(data)[written:], offset + written)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with waiting_for("disk", f"a write to {self._path}"):
                yield
        except OSError as error:
            raise StreamnbError(f"cannot write {self._path}: {error.strerror}") from None


def read_log(path: Path, position: LogPosition) -> Iterator[tuple[Batch, Decoded]]:
    """Yield the batches after a position.

    The last write may be torn, and was then never acknowledged. A gap before a later entry is damage, and
    raises a `StateError`.
    """
    try:
        data = path.read_bytes()
    except OSError as error:
        raise StateError(str(error.strerror)) from None
    wanted, whole_bytes = position.entries, 0
    for entry, whole_bytes in _whole_entries(data):  # noqa: B007
        if entry.after.run == position.run and entry.after.entries >= wanted:
            if entry.after.entries > wanted:
                raise StateError(f"its entry number {wanted:,} is damaged, and later ones are whole")
            wanted += 1
            values, decoded = unpack_decoded(entry.packed_batch)
            batch = request_batch(values, entry.are_labels, entry.first_offset, entry.now, entry.stream_time)
            yield batch, decoded
    if data[whole_bytes:].strip(b"\0"):
        log.warning("%s ends in an unfinished write, as a crash leaves one; it is ignored", path)


def request_batch(
    values: list[bytes], are_labels: bytes, first_offset: int, now: float, stream_time: float
) -> Batch:
    """A batch of posted messages, which is the same when it arrives and when it is replayed."""
    origins, offsets = [ORIGINS[each] for each in are_labels], range(first_offset, first_offset + len(values))
    return Batch(values, origins, offsets, [now] * len(values), now, group_time=stream_time)


def _whole_entries(data: bytes) -> Iterator[tuple[_LogEntry, int]]:
    """Each entry whose checksum is right, and where it ends."""
    file, end = BytesIO(data), 0
    for start in frame_starts(data):
        if start >= end:
            file.seek(start)
            try:
                entry = msgspec.msgpack.decode(unseal(_REQUESTS, read_frame(_REQUESTS, file)), type=_LogEntry)
            except (StateError, msgspec.DecodeError):
                continue
            end = file.tell()
            yield entry, end
