"""The checkpoint of a file run, stored as a series of frames."""

from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO, NamedTuple

import msgspec

from streamnb.engine.records import PartitionProgress
from streamnb.errors import StateError
from streamnb.state.framing import read_frame, seal, unseal
from streamnb.state.snapshot import Snapshot, read_snapshot

_PROGRESS = b"marks"
_REMEMBERED = b"remembered"


class Checkpoint(NamedTuple):
    """All that a file run needs to resume: the model, the join's progress, and the encoded join records."""

    snapshot: Snapshot
    partition_progress: dict[int, PartitionProgress]
    remembered: list[bytes]


def encode_checkpoint(
    sealed_snapshot: bytes, partition_progress: Mapping[int, PartitionProgress], remembered: Iterable[bytes]
) -> Iterator[bytes]:
    """Yield a checkpoint's frames, in their stored order."""
    yield sealed_snapshot
    yield seal(_PROGRESS, msgspec.msgpack.encode(partition_progress))
    for part in remembered:
        yield seal(_REMEMBERED, part)
    yield seal(_REMEMBERED, b"")  # the end, so that a cut between two frames is noticed


def read_checkpoint(file: BinaryIO) -> Checkpoint:
    """Read a checkpoint, or raise `StateError` if it is damaged or truncated."""
    snapshot = read_snapshot(file)
    try:
        partition_progress = msgspec.msgpack.decode(
            unseal(_PROGRESS, read_frame(_PROGRESS, file)), type=dict[int, PartitionProgress]
        )
    except msgspec.DecodeError as error:
        raise StateError(f"the marks are not valid: {error}") from None
    remembered = list(iter(lambda: unseal(_REMEMBERED, read_frame(_REMEMBERED, file)), b""))
    return Checkpoint(snapshot, partition_progress, remembered)
