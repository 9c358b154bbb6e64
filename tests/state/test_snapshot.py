import json
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
import zstandard

from streamnb.config import Config, parse_config
from streamnb.errors import StateError
from streamnb.model.model import ModelState
from streamnb.state.framing import LaterFormatError, seal, unseal
from streamnb.state.snapshot import SNAPSHOT, Snapshot, decode_snapshot, encode_snapshot

FRAME = seal(b"journal", b"some updates")


def test_every_damaged_bit_is_noticed():
    for bit in range(8 * len(FRAME)):
        damaged = bytearray(FRAME)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(StateError):
            unseal(b"journal", bytes(damaged))


def test_every_cut_is_called_truncated():
    for size in range(len(FRAME)):
        with pytest.raises(StateError, match="truncated"):
            unseal(b"journal", FRAME[:size])


def test_another_kind_and_a_later_format_are_named():
    with pytest.raises(StateError, match="this is 'journal'"):
        unseal(SNAPSHOT, FRAME)
    with pytest.raises(LaterFormatError, match=r"format 3.*upgrade"):
        unseal(b"journal", FRAME[:8] + b"\3\0 and a header of any new shape")


def test_arrays_and_settings_come_back_exactly():
    arrays = {
        "strided": np.arange(12.0).reshape(3, 4).T,
        "empty": np.empty((0, 3), np.int32),
        "scalar": np.array(np.inf),
        "big-endian": np.array([1, 2], ">u8"),
        "flags": np.array([True, False]),
        "compresses beyond the limit": np.zeros(2**20),
    }
    config = parse_config(
        {"fields": {"a.b": {"type": "tokens", "alpha": 0.5}}, "model": {"classes": [1, "x"]}}
    )
    state = ModelState({"seed": 2**100, "clock": -np.inf}, arrays)
    back = decode_snapshot(encode_snapshot(Snapshot(config, state, 12.5, 3, 4)))
    assert (back.config, back.model.meta, back.taken_at, back.learned, back.epoch) == (
        config,
        state.meta,
        12.5,
        3,
        4,
    )
    for name, array in arrays.items():
        assert np.array_equal(back.model.arrays[name], array)


def test_secrets_are_not_stored():
    config = parse_config({"http": {"token": "hunter2"}, "kafka": {"client": "confluent"}})
    data = encode_snapshot(Snapshot(config, ModelState({}, {}), 0.0, 0, 0))
    assert b"hunter2" not in data
    assert decode_snapshot(data).config == Config()


def forged(text=None, packed=b"", **changes):
    description = {"taken_at": 0, "learned": 0, "epoch": 0, "config": {}, "meta": {}, "arrays": []}
    text = text or json.dumps(description | changes).encode()
    return seal(SNAPSHOT, struct.pack("<I", len(text)) + text + packed)


def array_of(dtype, *shape):
    return [{"name": "a", "dtype": dtype, "shape": shape}]


FORGERIES = {
    "a pickle": pickle.dumps({"a": 1}),
    "no payload": seal(SNAPSHOT, b""),
    "deep": forged(b"[" * 100_000),
    "not utf-8": forged(b"\xff"),
    "no time": forged(taken_at=float("nan")),
    "bad config": forged(config={"limits": {"classes": -1}}),
    "objects": forged(arrays=array_of("|O", 1), packed=zstandard.compress(bytes(8))),
    "negative": forged(arrays=array_of("<f8", -1)),
    "vast but empty": forged(arrays=array_of("<f8", 0, 2**62, 2**62)),
    "short": forged(arrays=array_of("<f8", 9), packed=zstandard.compress(bytes(8))),
    "not zstd": forged(arrays=array_of("<f8", 1), packed=b"junk" * 9),
    "classes that are no list": forged(meta={"classes": 1}),
    "vast once built": forged(
        meta={"classes": ["a"] * 9999}, config={"fields": {f"f{number}": "text" for number in range(999)}}
    ),
    "a bomb": forged(arrays=array_of("|u1", 2**26), packed=zstandard.compress(bytes(2**26))),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forgery_with_a_right_checksum_is_refused_in_little_memory(forgery):
    assert decode_snapshot(forged()).learned == 0
    tracemalloc.start()
    with pytest.raises(StateError):
        decode_snapshot(FORGERIES[forgery])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10_000_000
