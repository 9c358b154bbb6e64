"""Reading the bytes of a file or a pipe, a block at a time.

Reading is a chain of generators: blocks, lines, then records. Each stage passes on an empty item when the one
before it has nothing yet, so a quiet pipe never holds up the caller and no thread is needed.
"""

import fcntl
import os
import select
import stat
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TypeVar

from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.addresses import FileAddress

BLOCK_BYTES = 256 * 2**10  # a batch of a few thousand short messages
SAMPLE_BYTES = 2**20  # from which a file's format is detected
GZIP_MAGIC = b"\x1f\x8b\x08"
GZIP_WINDOW = 16 + zlib.MAX_WBITS

_STANDARD_INPUT = 0

Blocks = Iterator[bytes]
Placeholder = TypeVar("Placeholder")


class InputFile:
    """A file, pipe or terminal that is open for reading."""

    def __init__(self, address: FileAddress) -> None:
        self.name = "stdin" if address.is_standard else address.path
        self.is_standard = address.is_standard
        self.deadline = 0.0  # on the monotonic clock: how long a read may wait
        self.was_quiet = False  # the latest read found nothing
        self.read_bytes = 0
        self.counts = "line"  # what the numbers of its records count, once the format is known
        self.delimiter: str | None = None  # once it is known to be a table
        self._is_read_in_order = True
        self._summed = (0, 0)  # the size and the result of the latest `checksum`
        try:
            # O_NONBLOCK, or opening a FIFO would wait for its writer, ignoring signals.
            self._descriptor = (
                os.dup(_STANDARD_INPUT)
                if address.is_standard
                else os.open(address.path, os.O_RDONLY | os.O_NONBLOCK)
            )
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from None
        status = os.fstat(self._descriptor)
        self.is_regular = stat.S_ISREG(status.st_mode)
        self.size_bytes = status.st_size if self.is_regular else None
        if stat.S_ISDIR(status.st_mode):
            self.close()
            raise UsageError(f"cannot read {self.name}: it is a folder")
        if stat.S_ISFIFO(status.st_mode):
            self._widen_pipe()

    @property
    def suffix(self) -> str:
        """The name's extension in lower case, ignoring a final `.gz`."""
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def blocks(self) -> Blocks:
        """Yield the content, decompressed if it is gzip. An empty block means that nothing has come yet."""
        head, blocks = yield from peek(self._raw_blocks(), lambda head: not GZIP_MAGIC.startswith(head), b"")
        yield from self._gunzip(blocks) if head.startswith(GZIP_MAGIC) else blocks

    def random_access(self) -> BinaryIO:
        """A regular file's bytes as they are stored, to be read in any order. It need not be closed."""
        self._is_read_in_order = False
        return open(self._descriptor, "rb", buffering=0, closefd=False)

    def checksum(self, size_bytes: int) -> int:
        """The CRC-32 of a regular file's first bytes, or of all if it is shorter. Reading is not affected.

        After `random_access` it is always of the whole file, since any part may have been used.
        """
        if not self._is_read_in_order:
            size_bytes = self.size_bytes or 0
        start, checksum = self._summed if self._summed[0] <= size_bytes else (0, 0)
        try:
            while block := os.pread(self._descriptor, min(size_bytes - start, BLOCK_BYTES), start):
                start, checksum = start + len(block), zlib.crc32(block, checksum)
        except OSError as error:
            raise StreamnbError(f"cannot read {self.name}: {error.strerror}") from None
        self._summed = (start, checksum)
        return checksum

    def close(self) -> None:
        os.close(self._descriptor)

    def _widen_pipe(self) -> None:
        """Enlarge the pipe's buffer. A read takes at most that much, so the default makes small batches."""
        with suppress(OSError, AttributeError):  # only Linux has this
            if fcntl.fcntl(self._descriptor, fcntl.F_GETPIPE_SZ) < BLOCK_BYTES:
                fcntl.fcntl(self._descriptor, fcntl.F_SETPIPE_SZ, BLOCK_BYTES)

    def _raw_blocks(self) -> Blocks:
        while True:
            self.was_quiet = not (self.is_regular or self._wait_for_bytes())
            try:
                block = b"" if self.was_quiet else os.read(self._descriptor, BLOCK_BYTES)
            except OSError as error:
                raise StreamnbError(f"cannot read {self.name}: {error.strerror}") from None
            if not block and not self.was_quiet:
                return
            self.read_bytes += len(block)
            yield block

    def _wait_for_bytes(self) -> bool:
        wait_seconds = max(self.deadline - time.monotonic(), 0.0)
        return bool(select.select([self._descriptor], [], [], wait_seconds)[0])

    def _gunzip(self, blocks: Blocks) -> Blocks:
        member = zlib.decompressobj(GZIP_WINDOW)
        for packed in blocks:
            if not packed:
                yield b""
            is_full = False
            while packed or is_full:
                if member.eof:
                    if not (packed := packed.lstrip(b"\0")):  # padding may follow a member
                        break
                    member = zlib.decompressobj(GZIP_WINDOW)
                try:
                    block = member.decompress(packed, BLOCK_BYTES)
                except zlib.error as error:
                    raise StreamnbError(f"{self.name} is a damaged gzip file: {error}") from None
                packed = member.unused_data if member.eof else member.unconsumed_tail
                is_full = len(block) == BLOCK_BYTES
                yield block
        if not member.eof:
            raise StreamnbError(f"{self.name} is truncated: it ends in the middle of its gzip data")


def peek(
    blocks: Blocks, is_enough: Callable[[bytearray], bool], placeholder: Placeholder
) -> Generator[Placeholder, None, tuple[bytes, Blocks]]:
    """Return the first bytes, and an iterator that starts over. Yield `placeholder` while waiting."""
    head = bytearray()
    try:
        for block in blocks:
            head += block
            if len(head) >= SAMPLE_BYTES or is_enough(head):
                break
            yield placeholder
    except StreamnbError as error:
        if not head:
            raise
        blocks = _raise_after_empty_block(error)  # what came before the fault is delivered first
    sample = bytes(head)
    again = (sample[start : start + BLOCK_BYTES] for start in range(0, len(sample), BLOCK_BYTES))
    return sample, chain(again, blocks)


def _raise_after_empty_block(error: StreamnbError) -> Blocks:
    yield b""
    raise error
