"""Writing JSON Lines to a file or to standard output."""

import gzip
import logging
import mmap
import os
import select
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files.blocks import BLOCK_BYTES, GZIP_WINDOW
from streamnb.transport.files.json_lines import objects
from streamnb.transport.protocol import Messages
from streamnb.waits import waiting_for

_STANDARD_OUTPUT = 1
_OPEN_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_COMPRESSION_LEVEL = 1
_PIPE_PIECE_BYTES = 16 * 2**10  # so that a slow reader can be told from one that has stopped
_GZIP_TIME = slice(4, 8)  # in a member's header; zero in ours
_PACKED_STEP_BYTES = BLOCK_BYTES // 64  # unpacks to some megabytes at the very most

log = logging.getLogger(__name__)


class FileSink:
    """An unbuffered `Sink`. In a .gz file each write is a whole gzip member, so it is always readable."""

    max_message_bytes: int | None = None

    def __init__(self, address: FileAddress, append: bool) -> None:
        self._name = "standard output" if address.is_standard else address.path
        self._compresses = address.path.lower().endswith(".gz")
        self._appends = append
        try:
            self._descriptor = (
                os.dup(_STANDARD_OUTPUT)
                if address.is_standard
                else os.open(address.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            )
        except OSError as error:
            raise UsageError(f"cannot write to {self._name}: {error.strerror}") from None
        status = os.fstat(self._descriptor)
        self._is_regular = stat.S_ISREG(status.st_mode)
        self._wait = f"the {'disk under' if self._is_regular else 'reader of'} {self._name}"
        # A stream that the shell opened, under whatever name, is never truncated here.
        is_ours = not address.is_standard and not address.path.startswith(_OPEN_STREAMS)
        has_content = self._is_regular and is_ours and status.st_size > 0
        self._holds_old_output = has_content and not append
        if has_content and append:
            self._repair_tail(Path(address.path))

    def write(self, messages: Messages) -> None:
        data = b"\n".join([*messages.values, b""])
        if self._compresses:
            data = gzip.compress(data, _COMPRESSION_LEVEL, mtime=0)
        try:
            if self._holds_old_output:  # not before, so that a run that fails to start destroys nothing
                os.ftruncate(self._descriptor, 0)
                self._holds_old_output = False
            self._write_all(data)
        except OSError as error:
            raise self._failure(error) from None
        if self._appends:  # the caller is about to commit its offsets
            self.sync()

    def sync(self) -> None:
        """Make what was written survive a power cut."""
        if self._is_regular:
            try:
                with waiting_for("output", self._wait):
                    os.fsync(self._descriptor)
            except OSError as error:
                raise self._failure(error) from None

    def close(self) -> None:
        os.close(self._descriptor)

    def _write_all(self, data: bytes) -> None:
        rest, piece_bytes = memoryview(data), None if self._is_regular else _PIPE_PIECE_BYTES
        with waiting_for("output", self._wait) as wait:
            while rest:
                try:
                    rest = rest[os.write(self._descriptor, rest[:piece_bytes]) :]
                    wait.has_advanced = True
                except BlockingIOError:  # the parent left standard output non-blocking
                    select.select([], [self._descriptor], [])

    def _failure(self, error: OSError) -> StreamnbError:
        cause = "its reader has gone" if isinstance(error, BrokenPipeError) else error.strerror
        return StreamnbError(f"cannot write to {self._name}: {cause}")

    def _repair_tail(self, path: Path) -> None:
        """Cut off a write that a crash left unfinished. It was never committed, so it will come again."""
        try:
            with mapped(path) as data:
                size_bytes = len(data)
                whole_bytes = _whole_members_bytes(data) if self._compresses else data.rfind(b"\n") + 1
                rest = data[whole_bytes : whole_bytes + BLOCK_BYTES]
            if self._compresses and any(rest[_GZIP_TIME]):
                raise UsageError(f"cannot append to {path}, which another program left truncated")
            if not self._compresses and rest and (rest[:1] != b"{" or list(objects([rest]))):
                self._write_all(b"\n")  # the line is not ours, or only its end is missing
            elif rest:
                log.warning(
                    "%s ends in an unfinished write: cutting %d bytes", path, size_bytes - whole_bytes
                )
                os.ftruncate(self._descriptor, whole_bytes)
        except zlib.error as error:
            raise UsageError(f"cannot append to {path}, which is not sound gzip: {error}") from None
        except OSError as error:
            raise self._failure(error) from None


def open_file_sink(address: FileAddress, append: bool = False) -> FileSink:
    """Open a sink. Without `append`, the first write replaces what the file holds."""
    return FileSink(address, append)


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _whole_members_bytes(data: mmap.mmap) -> int:
    """The length of the complete gzip members at the start of the data."""
    whole_bytes = position = 0
    member = zlib.decompressobj(GZIP_WINDOW)
    while packed := data[position : position + _PACKED_STEP_BYTES]:
        member.decompress(packed)
        position += len(packed) - len(member.unused_data)
        if member.eof:
            whole_bytes, member = position, zlib.decompressobj(GZIP_WINDOW)
    return whole_bytes
