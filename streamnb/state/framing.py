"""The frame around everything that is stored: what it is, its format's version, and a checksum."""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from streamnb.errors import StateError

FORMAT_VERSION = 2

_MAGIC = b"STREAMNB"
# Magic, version, the kind's length, the payload's length, CRC-32 of kind and payload.
# Every later format must begin with the same magic and version field.
_HEADER = struct.Struct("<8sHBQI")
_READ_BYTES = 2**20


class LaterFormatError(StateError):
    """Data in a newer format than this release reads. It is not damaged, and must never be replaced."""


def seal(kind: bytes, payload: bytes) -> bytes:
    """Wrap a payload in a frame.

    >>> unseal(b"journal", seal(b"journal", b"updates"))
    b'updates'
    """
    checksum = zlib.crc32(payload, zlib.crc32(kind))
    return b"".join([_HEADER.pack(_MAGIC, FORMAT_VERSION, len(kind), len(payload), checksum), kind, payload])


def unseal(kind: bytes, data: bytes) -> bytes:
    """Return a frame's payload, or raise a `StateError` that says what is wrong with the frame."""
    kind_bytes, frame_bytes, checksum = _read_header(kind, data)
    if len(data) < frame_bytes:
        raise StateError(f"the {kind.decode()} data is truncated: {len(data):,} of {frame_bytes:,} bytes")
    body = memoryview(data)[_HEADER.size :]
    if len(data) > frame_bytes or zlib.crc32(body) != checksum:
        raise StateError(f"the {kind.decode()} data is damaged: its checksum does not match")
    if body[:kind_bytes] != kind:
        found = bytes(body[:kind_bytes]).decode(errors="replace")
        raise StateError(f"{kind.decode()} data was expected, and this is {found!r}")
    return bytes(body[kind_bytes:])


def kind_of(frame: bytes) -> bytes:
    """What a frame says that it holds, unchecked."""
    return frame[_HEADER.size :][: _HEADER.unpack_from(frame)[2]] if len(frame) >= _HEADER.size else b""


def frame_starts(data: bytes) -> Iterator[int]:
    """The places where a frame of this format may begin."""
    return (
        found.start() for found in re.finditer(re.escape(_MAGIC + FORMAT_VERSION.to_bytes(2, "little")), data)
    )


def read_frame(kind: bytes, file: BinaryIO) -> bytes:
    """Read the next frame of a file, still sealed. No more is allocated than the file holds."""
    header = file.read(_HEADER.size)
    _, frame_bytes, _ = _read_header(kind, header)
    parts = [header]
    frame_bytes -= len(header)
    while part := file.read(min(frame_bytes, _READ_BYTES)):
        parts.append(part)
        frame_bytes -= len(part)
    return b"".join(parts)


def _read_header(kind: bytes, data: bytes) -> tuple[int, int, int]:
    """Return the kind's length, the whole frame's length, and the checksum."""
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise StateError(f"this is not streamnb's {kind.decode()} data, or its first bytes are damaged")
    if len(data) < _HEADER.size:
        raise StateError(f"the {kind.decode()} data is truncated: it has only {len(data)} bytes")
    _, version, kind_bytes, payload_bytes, checksum = _HEADER.unpack_from(data)
    if version > FORMAT_VERSION:
        raise LaterFormatError(
            f"the {kind.decode()} data is in format {version}, and this release reads up to format "
            f"{FORMAT_VERSION}: upgrade streamnb"
        )
    if version < 1:
        raise StateError(f"the {kind.decode()} data is damaged: there is no format {version}")
    return kind_bytes, _HEADER.size + kind_bytes + payload_bytes, checksum
