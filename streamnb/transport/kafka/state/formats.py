"""The stored format of everything that a group keeps in Kafka: MessagePack, in the checksummed frame.

Attributes are stored by name, so a later release may add some.
"""

import base64
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from streamnb.engine.join.formats import ShardProgress, StreamProgress
from streamnb.errors import StateError
from streamnb.state.framing import kind_of, seal, unseal
from streamnb.transport.kafka.topics import RECORD_BYTES
from streamnb.transport.protocol import FilePosition

CHUNK_BYTES = RECORD_BYTES - 1000  # leaves room for the frame, a key, and Kafka's own headers
TRANSFER_KEY = b"transfer"  # in pending, where the changelog's records have no key


class InboxPosition(Struct, frozen=True, array_like=True):
    """How far a shard's transfers have been joined. The order of the attributes is the stored format."""

    resume_offset: int = 0  # where to read from, since different writers' chunks may alternate
    offset: int = 0  # transfers that end below this are joined
    rows: int = 0  # and this many rows of the one that ends there


class Watermark(Struct, frozen=True):
    """How far a replica has read its sources, as of the transfer that carries this."""

    sources: list[int]  # as `source_number` gives them
    time: float  # its stream time
    hold_time: float  # it has sent all that it has from before this time
    is_behind: bool


class ChangelogChunk(Struct, omit_defaults=True):
    """A record of `journal` or `pending`: an entry or a transfer, or as much of one as fits."""

    writer: str  # new after every restore
    index: int
    count: int
    data: bytes
    # In pending:
    last: int = 0  # the entry's `ShardEntry.end`
    shards: int = 0  # the group's number of them; 0 in format 1
    inbox: InboxPosition | None = None  # of an entry, for a group whose checkpoints are lost
    watermark: Watermark | None = None  # of a transfer


class ShardCheckpoint(Struct, frozen=True):
    """How far a shard has come, and where in `pending` that is."""

    lineage: str  # a cache with another has other records under the same numbers
    progress: ShardProgress
    pending_offset: int  # a restore reads the changelog from here
    end_offset: int  # to here
    inbox: InboxPosition

    @property
    def trim_offset(self) -> int:
        return min(self.pending_offset, self.inbox.resume_offset)


class SourceCheckpoint(Struct, frozen=True, omit_defaults=True):
    """The metadata of a source partition's committed offset."""

    shards: int  # the group's number of them. Shard N goes with the input's partition N.
    since: float  # the time that the group began to read from; 0 for the earliest record
    writer: str = ""
    stream: StreamProgress = StreamProgress()
    shard: ShardCheckpoint | None = None
    labels_file: FilePosition | None = None  # with the input's first partition
    topic_ids: dict[int, int] = {}  # of the sources and the internal topics, by the CRC-32 of their names


class Format1Checkpoint(Struct, frozen=True):
    """The metadata of an offset in format 1."""

    stream_time: float = field(name="clock")
    floor: int  # remembered events numbered below this have expired
    pending_offset: int
    since: float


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


Stored = TypeVar("Stored", ChangelogChunk, SourceCheckpoint, Format1Checkpoint, Manifest)

_KINDS: dict[type, bytes] = {
    ChangelogChunk: b"piece",
    SourceCheckpoint: b"position",
    Format1Checkpoint: b"checkpoint",
    Manifest: b"manifest",
}
_METADATA_PREFIX = "streamnb:"


def encode(value: ChangelogChunk | SourceCheckpoint | Format1Checkpoint | Manifest) -> bytes:
    return seal(_KINDS[type(value)], msgspec.msgpack.encode(value))


def decode(kind: type[Stored], data: bytes | None, where: str) -> Stored:
    try:
        return msgspec.msgpack.decode(unseal(_KINDS[kind], data or b""), type=kind)
    except StateError as error:
        raise type(error)(f"{where}: {error}") from None
    except msgspec.DecodeError as error:
        raise StateError(f"{where}: the {_KINDS[kind].decode()} is not valid: {error}") from None


def to_offset_metadata(checkpoint: SourceCheckpoint | Format1Checkpoint) -> str:
    return _METADATA_PREFIX + base64.b64encode(encode(checkpoint)).decode()


def from_offset_metadata(metadata: str, where: str) -> SourceCheckpoint | Format1Checkpoint | None:
    """Decode a checkpoint, or return None for an offset that another program set."""
    if not metadata.startswith(_METADATA_PREFIX):
        return None
    try:
        data = base64.b64decode(metadata.removeprefix(_METADATA_PREFIX))
    except ValueError:
        raise StateError(f"{where}: the checkpoint is damaged") from None
    if kind_of(data) == _KINDS[Format1Checkpoint]:
        return decode(Format1Checkpoint, data, where)
    return decode(SourceCheckpoint, data, where)


def split_into_chunks(data: bytes, most_bytes: int = RECORD_BYTES) -> list[bytes]:
    size_bytes = min(most_bytes, CHUNK_BYTES)
    return [data[start : start + size_bytes] for start in range(0, len(data), size_bytes)]


def encode_entry(writer: str, data: bytes, **attributes: Any) -> list[bytes]:
    """Encode an entry or a transfer as the values of one or more records."""
    parts = split_into_chunks(data) or [b""]
    return [
        encode(ChangelogChunk(writer, index, len(parts), part, **attributes))
        for index, part in enumerate(parts)
    ]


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
