"""Model snapshots as bytes: a JSON header and compressed arrays of plain numbers, with no code."""

import json
import math
import struct
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
import numpy as np
import zstandard
from msgspec import Meta, Struct
from numpy.typing import NDArray

from streamnb.config import Config, parse_config
from streamnb.errors import StateError, UsageError
from streamnb.model.model import Model, ModelState
from streamnb.state.atomic import write_atomically
from streamnb.state.framing import FORMAT_VERSION, read_frame, seal, unseal

__all__ = [
    "FORMAT_VERSION",
    "SNAPSHOT",
    "Snapshot",
    "decode_snapshot",
    "encode_snapshot",
    "read_snapshot",
    "read_snapshot_file",
    "restore_model",
    "take_snapshot",
    "write_snapshot_file",
]

SNAPSHOT = b"snapshot"

# A model may take this many times its stored size, so a small hostile file cannot claim much memory.
# The writer pads a snapshot that compresses better.
MAX_EXPANSION = 64

_BYTES_PER_FIELD_AND_CLASS = 256  # about what a model sets aside before it has counted anything
_COMPRESSION_LEVEL = 1
_SECRET_TABLES = ("kafka", "http", "registry")
_LENGTH = struct.Struct("<I")
_YEAR_9999_SECONDS = 253_370_764_800

_Natural = Annotated[int, Meta(ge=0, le=2**62)]


class Snapshot(Struct, frozen=True):
    """A copy of a model at one moment, with the config that it ran under."""

    config: Config  # stored without the tables that hold secrets
    model: ModelState
    taken_at: float
    learned: int
    epoch: int


class _ArraySpec(Struct):
    """The name, type and shape of one stored array."""

    name: str
    dtype: Annotated[str, Meta(pattern=r"^(\|[biu]1|<[iuf][248])$")]  # little-endian numbers, never objects
    shape: Annotated[list[_Natural], Meta(max_length=8)]

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class _SnapshotHeader(Struct):
    """The JSON at the start of a snapshot's payload."""

    taken_at: Annotated[float, Meta(ge=0, le=_YEAR_9999_SECONDS)]
    learned: _Natural
    epoch: _Natural
    config: dict[str, Any]
    meta: dict[str, Any]
    arrays: list[_ArraySpec]

    def min_packed_bytes(self, config: Config) -> int:
        """The smallest size of the compressed arrays that `MAX_EXPANSION` allows."""
        classes = len(config.model.classes) + len(self.meta.get("classes", ()))
        set_aside_bytes = _BYTES_PER_FIELD_AND_CLASS * len(config.fields) * classes
        return (set_aside_bytes + sum(array.size_bytes for array in self.arrays)) // MAX_EXPANSION


def take_snapshot(config: Config, model: Model, now: float) -> Snapshot:
    """Copy the model, so that it may be encoded on another thread."""
    return Snapshot(config, model.dump(), now, model.learned, model.epoch)


def restore_model(config: Config, snapshot: Snapshot) -> Model:
    """Load the stored model under `config`, or raise a `UsageError` that names an incompatible change."""
    return Model.load(config, snapshot.model)


def encode_snapshot(snapshot: Snapshot) -> bytes:
    """Encode a snapshot as one sealed frame."""
    arrays = {
        name: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for name, array in snapshot.model.arrays.items()
    }
    tables = msgspec.structs.asdict(snapshot.config)
    header = _SnapshotHeader(
        snapshot.taken_at,
        snapshot.learned,
        snapshot.epoch,
        {name: table for name, table in tables.items() if name not in _SECRET_TABLES},
        snapshot.model.meta,
        [_ArraySpec(name, array.dtype.str, list(array.shape)) for name, array in arrays.items()],
    )
    text = json.dumps(msgspec.to_builtins(header), separators=(",", ":")).encode()
    compressor = zstandard.ZstdCompressor(_COMPRESSION_LEVEL).compressobj()
    parts = [compressor.compress(array.data) for array in arrays.values() if array.size]
    packed = b"".join([*parts, compressor.flush()]).ljust(header.min_packed_bytes(snapshot.config), b"\0")
    return seal(SNAPSHOT, b"".join([_LENGTH.pack(len(text)), text, packed]))


def decode_snapshot(data: bytes) -> Snapshot:
    """Decode one sealed frame, or raise `StateError`."""
    payload = unseal(SNAPSHOT, data)
    try:
        text_end = _LENGTH.size + _LENGTH.unpack_from(payload)[0]
        stored = msgspec.convert(json.loads(payload[_LENGTH.size : text_end]), _SnapshotHeader)
        config = parse_config({name: t for name, t in stored.config.items() if name not in _SECRET_TABLES})
        if len(payload) - text_end < stored.min_packed_bytes(config):
            raise ValueError("it claims more memory than a snapshot of this size can need")
        arrays = _unpack_arrays(stored.arrays, memoryview(payload)[text_end:])
    except (ValueError, TypeError, RecursionError, struct.error, zstandard.ZstdError) as error:
        raise StateError(f"the snapshot is not valid: {error}") from None
    return Snapshot(config, ModelState(stored.meta, arrays), stored.taken_at, stored.learned, stored.epoch)


def read_snapshot(file: BinaryIO) -> Snapshot:
    return decode_snapshot(read_frame(SNAPSHOT, file))


def read_snapshot_file(path: Path) -> Snapshot:
    try:
        with path.open("rb") as file:
            return read_snapshot(file)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except StateError as error:
        raise type(error)(f"{path}: {error}") from None


def write_snapshot_file(path: Path, data: bytes) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name the file to write")
    if path.is_symlink() or (path.exists() and not path.is_file()):  # a rename would replace /dev/stdout
        path.write_bytes(data)
    else:
        write_atomically(path, [data])


def _unpack_arrays(specs: list[_ArraySpec], packed: memoryview) -> dict[str, NDArray[Any]]:
    reader = zstandard.ZstdDecompressor().stream_reader(packed)
    arrays = {}
    for spec in specs:
        buffer = bytearray(spec.size_bytes)
        if buffer and reader.readinto(buffer) != len(buffer):
            raise ValueError(f"the array {spec.name!r} is incomplete")
        arrays[spec.name] = np.frombuffer(buffer, spec.dtype).reshape(spec.shape)
    return arrays
