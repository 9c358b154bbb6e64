"""The stored format of everything that a group keeps in Kafka: MessagePack, in the checksummed frame.

Attributes are stored by name, so a later release may add some.
"""

import base64
from typing import TypeVar

import msgspec
from msgspec import Struct, field

from streamnb.errors import StateError
from streamnb.state.framing import seal, unseal
from streamnb.transport.kafka.topics import RECORD_BYTES

CHUNK_BYTES = RECORD_BYTES - 1000  # leaves room for the frame, a key, and Kafka's own headers


class ChangelogChunk(Struct):
    """A record of `journal` or `pending`: an entry, or as much of one as fits."""

    writer: str  # new after every restore
    index: int
    count: int
    data: bytes
    last: int = 0  # in pending: the highest number among the entry's events


class ShardCheckpoint(Struct):
    """How far a shard's join has come, stored as the metadata of its committed offsets."""

    stream_time: float = field(name="clock")
    floor: int  # remembered events numbered below this have expired
    pending_offset: int  # a restore reads pending from here
    since: float  # the time that the group began to read from; 0 for the earliest record


class Manifest(Struct):
    """A snapshot's description. Its key is ERA/NAME, and its chunks' keys are ERA/NAME/INDEX."""

    taken_at: float
    size_bytes: int
    learned: int
    epoch: int
    journal_offset: int  # it holds exactly the entries below this
    chunks: int
    chunk_offsets: tuple[int, int] | None  # the first and the last; None until all are written
    sensors: frozenset[int] | None = None  # their ids; None from the first release
    classes: tuple[str, ...] = ()


Stored = TypeVar("Stored", ChangelogChunk, ShardCheckpoint, Manifest)

_KINDS: dict[type, bytes] = {ChangelogChunk: b"piece", ShardCheckpoint: b"checkpoint", Manifest: b"manifest"}
_METADATA_PREFIX = "streamnb:"


def encode(value: ChangelogChunk | ShardCheckpoint | Manifest) -> bytes:
    return seal(_KINDS[type(value)], msgspec.msgpack.encode(value))


def decode(kind: type[Stored], data: bytes | None, where: str) -> Stored:
    try:
        return msgspec.msgpack.decode(unseal(_KINDS[kind], data or b""), type=kind)
    except StateError as error:
        raise type(error)(f"{where}: {error}") from None
    except msgspec.DecodeError as error:
        raise StateError(f"{where}: the {_KINDS[kind].decode()} is not valid: {error}") from None


def to_offset_metadata(checkpoint: ShardCheckpoint) -> str:
    return _METADATA_PREFIX + base64.b64encode(encode(checkpoint)).decode()


def from_offset_metadata(metadata: str, where: str) -> ShardCheckpoint | None:
    """Decode a checkpoint, or return None for an offset that another program set."""
    if not metadata.startswith(_METADATA_PREFIX):
        return None
    try:
        data = base64.b64decode(metadata.removeprefix(_METADATA_PREFIX))
    except ValueError:
        raise StateError(f"{where}: the checkpoint is damaged") from None
    return decode(ShardCheckpoint, data, where)


def split_into_chunks(data: bytes) -> list[bytes]:
    return [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]


def encode_entry(writer: str, data: bytes, last: int = 0) -> list[bytes]:
    """Encode a changelog entry as the values of one or more records."""
    parts = split_into_chunks(data)
    return [encode(ChangelogChunk(writer, index, len(parts), part, last)) for index, part in enumerate(parts)]


class EntryAssembler:
    """A buffer that joins chunks into entries. Different writers' chunks may alternate in one partition.

    >>> assembler = EntryAssembler()
    >>> first, second = ChangelogChunk("a", 0, 2, b"up"), ChangelogChunk("a", 1, 2, b"dates")
    >>> assembler.add(first, "here"), assembler.add(second, "here")
    (None, b'updates')
    """

    def __init__(self) -> None:
        self._unfinished: dict[str, list[bytes]] = {}

    @property
    def is_between_entries(self) -> bool:
        return not self._unfinished

    def add(self, chunk: ChangelogChunk, where: str) -> bytes | None:
        parts = self._unfinished.setdefault(chunk.writer, [])
        if chunk.index != len(parts):
            raise StateError(f"{where}: a piece of this entry is missing")
        parts.append(chunk.data)
        return b"".join(self._unfinished.pop(chunk.writer)) if len(parts) == chunk.count else None
