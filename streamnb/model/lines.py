"""Lines out of a kernel: a MessagePack array, which becomes a list three times as fast as by `split`."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamnb.model.jit import inlined

ARRAY, BINARY, HEADER_BYTES = 0xDD, 0xC6, 5


@inlined
def write_header(output: NDArray[np.uint8], start: int, kind: int, length: int) -> None:
    """Open the array of so many lines, or one line of so many bytes."""
    output[start] = kind
    for byte in range(1, HEADER_BYTES):
        output[start + HEADER_BYTES - byte] = length >> 8 * (byte - 1)


def decode_lines(output: NDArray[np.uint8], size: int) -> list[bytes]:
    lines: list[bytes] = msgspec.msgpack.decode(output.data[:size])
    return lines
