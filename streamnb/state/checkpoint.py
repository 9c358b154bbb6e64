"""All that a file run needs to go on, as one series of frames: snapshot, marks, remembered events."""

from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO, NamedTuple

import msgspec

from streamnb.engine.records import PartitionProgress
from streamnb.errors import StateError
from streamnb.state.framing import read_frame, seal, unseal
from streamnb.state.snapshot import Snapshot, read_snapshot

_MARKS = b"marks"
_REMEMBERED = b"remembered"


class Checkpoint(NamedTuple):
    snapshot: Snapshot
    partition_progress: dict[int, PartitionProgress]
    remembered: list[bytes]


def encode_checkpoint(
    sealed_snapshot: bytes, partition_progress: Mapping[int, PartitionProgress], remembered: Iterable[bytes]
) -> Iterator[bytes]:
    yield sealed_snapshot
    yield seal(_MARKS, msgspec.msgpack.encode(partition_progress))
    for part in remembered:
        yield seal(_REMEMBERED, part)
    yield seal(_REMEMBERED, b"")  # the end, so that a cut between two frames is noticed


def read_checkpoint(file: BinaryIO) -> Checkpoint:
    snapshot = read_snapshot(file)
    try:
        partition_progress = msgspec.msgpack.decode(
            unseal(_MARKS, read_frame(_MARKS, file)), type=dict[int, PartitionProgress]
        )
    except msgspec.DecodeError as error:
        raise StateError(f"the marks are not valid: {error}") from None
    remembered = list(iter(lambda: unseal(_REMEMBERED, read_frame(_REMEMBERED, file)), b""))
    return Checkpoint(snapshot, partition_progress, remembered)
