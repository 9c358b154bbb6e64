"""The stored format of everything that a group keeps in Kafka: MessagePack, in the checksummed frame.

Attributes are stored by name, so a later release may add some.
"""

import base64
from typing import TypeVar

import msgspec
from msgspec import Struct

from streamnb.errors import StateError
from streamnb.state.framing import seal, unseal
from streamnb.transport.kafka.topics import RECORD_BYTES

PIECE_BYTES = RECORD_BYTES - 1000  # leaves room for the frame, a key, and Kafka's own headers


class Chunk(Struct):
    """A record of the journal or of pending: an entry, or as much of one as fits."""

    writer: str  # new after every restore
    index: int
    count: int
    data: bytes
    last: int = 0  # in pending: the highest number among the entry's events


class Checkpoint(Struct):
    """The note on a committed offset: where its shard's state stands."""

    clock: float
    floor: int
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


Stored = TypeVar("Stored", Chunk, Checkpoint, Manifest)

_KINDS: dict[type, bytes] = {Chunk: b"piece", Checkpoint: b"checkpoint", Manifest: b"manifest"}
_NOTE_PREFIX = "streamnb:"


def encode(value: Chunk | Checkpoint | Manifest) -> bytes:
    return seal(_KINDS[type(value)], msgspec.msgpack.encode(value))


def decode(shape: type[Stored], data: bytes | None, where: str) -> Stored:
    try:
        return msgspec.msgpack.decode(unseal(_KINDS[shape], data or b""), type=shape)
    except StateError as error:
        raise type(error)(f"{where}: {error}") from None
    except msgspec.DecodeError as error:
        raise StateError(f"{where}: the {_KINDS[shape].decode()} is not valid: {error}") from None


def to_note(checkpoint: Checkpoint) -> str:
    return _NOTE_PREFIX + base64.b64encode(encode(checkpoint)).decode()


def from_note(note: str, where: str) -> Checkpoint | None:
    """None for an offset that another program set."""
    if not note.startswith(_NOTE_PREFIX):
        return None
    try:
        data = base64.b64decode(note.removeprefix(_NOTE_PREFIX))
    except ValueError:
        raise StateError(f"{where}: the checkpoint is damaged") from None
    return decode(Checkpoint, data, where)


def cut(data: bytes) -> list[bytes]:
    return [data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES)]


def to_pieces(writer: str, data: bytes, last: int = 0) -> list[bytes]:
    parts = cut(data)
    return [encode(Chunk(writer, index, len(parts), part, last)) for index, part in enumerate(parts)]


class Assembler:
    """Joins pieces again. Those of different writers may alternate in one partition.

    >>> assembler = Assembler()
    >>> assembler.add(Chunk("a", 0, 2, b"le"), "here"), assembler.add(Chunk("a", 1, 2, b"ssons"), "here")
    (None, b'lessons')
    """

    def __init__(self) -> None:
        self._unfinished: dict[str, list[bytes]] = {}

    @property
    def is_between_entries(self) -> bool:
        return not self._unfinished

    def add(self, piece: Chunk, where: str) -> bytes | None:
        parts = self._unfinished.setdefault(piece.writer, [])
        if piece.index != len(parts):
            raise StateError(f"{where}: a piece of this entry is missing")
        parts.append(piece.data)
        return b"".join(self._unfinished.pop(piece.writer)) if len(parts) == piece.count else None
