"""The encoding of all that the engine stores: MessagePack in one Zstandard frame, with its checksum."""

import threading
from functools import cache
from typing import Any, TypeVar

import msgspec
import zstandard

from streamnb.errors import StateError

Stored = TypeVar("Stored")

_LEVEL = 1


class _Codecs(threading.local):
    """A compressor and a decompressor for each thread, since neither may be shared."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()
_decoder = cache(msgspec.msgpack.Decoder)


def pack(value: Any) -> bytes:
    """Encode a value.

    >>> unpack(list[int], pack([1, 2]), "the numbers")
    [1, 2]
    """
    return _codecs.compress(msgspec.msgpack.encode(value))


def unpack(kind: type[Stored], data: bytes, what: str) -> Stored:
    """Decode a value, or raise a `StateError` that begins with `what`."""
    try:
        value: Stored = _decoder(kind).decode(_codecs.decompress(data))  # type: ignore[arg-type]
    except (msgspec.DecodeError, zstandard.ZstdError, UnicodeDecodeError, MemoryError) as error:
        raise StateError(f"{what} cannot be read: {error}") from None
    return value


def is_format_1(data: bytes) -> bool:
    """Whether an entry of a changelog is in format 1, which was not compressed."""
    return not data.startswith(zstandard.FRAME_HEADER)
