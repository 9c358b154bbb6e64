"""The checkpoint of a file run: a snapshot's frame, followed by the join's."""

from typing import BinaryIO, NamedTuple

import msgspec
from msgspec import Struct

from streamnb.engine.join.format_1 import PartitionProgress
from streamnb.engine.join.formats import StreamProgress
from streamnb.errors import StateError
from streamnb.state.framing import kind_of, read_frame, seal, unseal
from streamnb.state.request_log import LogPosition
from streamnb.state.segments import ShardHead
from streamnb.state.snapshot import Snapshot, read_snapshot

_JOIN = b"join"
_PROGRESS, _REMEMBERED = b"marks", b"remembered"  # of format 1


class JoinHead(Struct):
    """The join of a file run, which has one shard."""

    stream: StreamProgress = StreamProgress()
    shard: ShardHead | None = None
    log: LogPosition | None = None  # while `serve` runs, or after it was killed


class Format1Join(NamedTuple):
    """The join as format 1 stored it, with all its records."""

    progress: dict[int, PartitionProgress]
    parts: list[bytes]


class Checkpoint(NamedTuple):
    """All that a file run needs to resume, besides the segments that its join lists."""

    snapshot: Snapshot
    join: JoinHead | Format1Join

    @property
    def log(self) -> LogPosition | None:
        return self.join.log if isinstance(self.join, JoinHead) else None


def encode_checkpoint(sealed_snapshot: bytes, join: JoinHead) -> list[bytes]:
    return [sealed_snapshot, seal(_JOIN, msgspec.msgpack.encode(join))]


def read_checkpoint(file: BinaryIO) -> Checkpoint:
    """Read a checkpoint, or raise `StateError` if it is damaged or truncated."""
    snapshot, frame = read_snapshot(file), read_frame(_JOIN, file)
    try:
        if kind_of(frame) != _PROGRESS:
            return Checkpoint(snapshot, msgspec.msgpack.decode(unseal(_JOIN, frame), type=JoinHead))
        progress = msgspec.msgpack.decode(unseal(_PROGRESS, frame), type=dict[int, PartitionProgress])
    except msgspec.DecodeError as error:
        raise StateError(f"the join's progress is not valid: {error}") from None
    parts = list(
        iter(lambda: unseal(_REMEMBERED, read_frame(_REMEMBERED, file)), b"")
    )  # an empty one is last
    return Checkpoint(snapshot, Format1Join(progress, parts))
