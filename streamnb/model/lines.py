"""Lines out of a kernel: a MessagePack array, which becomes a list three times as fast as by `split`."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamnb.model.jit import inlined

ARRAY, BINARY, HEADER_BYTES = 0xDD, 0xC6, 5

# Text is copied a whole chunk at a time. What that writes past a part's end, the next part overwrites.
CHUNK_BYTES = 32
_CHUNK = np.dtype([("bytes", np.uint8, CHUNK_BYTES)])


def chunks_of(buffer: bytes | NDArray[np.uint8]) -> NDArray[Any]:
    """A view with the chunk that starts at each byte. The buffer needs `CHUNK_BYTES` to spare."""
    return np.ndarray(len(buffer) - CHUNK_BYTES + 1, _CHUNK, buffer, strides=(1,))


@inlined
def copy_text(source: NDArray[Any], start: int, size: int, target: NDArray[Any], end: int) -> int:
    """Add bytes from one view of chunks to another at `end`, and return the new end."""
    copied = 0
    while copied < size:
        target[np.uint64(end + copied)] = source[np.uint64(start + copied)]
        copied += CHUNK_BYTES
    return end + size


@inlined
def write_header(output: NDArray[np.uint8], start: int, kind: int, length: int) -> None:
    """Open the array of so many lines, or one line of so many bytes."""
    output[start] = kind
    for byte in range(1, HEADER_BYTES):
        output[start + HEADER_BYTES - byte] = length >> 8 * (byte - 1)


def decode_lines(output: NDArray[np.uint8], size: int) -> list[bytes]:
    lines: list[bytes] = msgspec.msgpack.decode(output.data[:size])
    return lines
