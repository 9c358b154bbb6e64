"""Bags: the distinct tokens of one feature of one event, as hashes, with their amounts.

Hashes are stored with the model, so the way they are computed can never change.
"""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.steps import Floats, Integers

Hashes = NDArray[np.uint64]
Codes = NDArray[np.uint32]

HASH_BITS = 48
HASH_START = np.uint64(0xCBF29CE484222325)
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SCRAMBLER = np.uint64(0xD6E8FEB86659FD93)

MISSING = -1  # the start of the span of a field that is missing, and the length of such a string


class TokenSpan(KernelRecord):
    """Where one bag lies in `Bags.hashes` and `Bags.amounts`."""

    start: int
    end: int


class Bags(NamedTuple):
    """The bags of a slice of steps, laid end to end."""

    spans: RecordArray[RecordArray[TokenSpan]]  # steps × features
    hashes: Hashes
    amounts: Floats


class Strings(NamedTuple):
    """Strings as a kernel takes them: their code points, laid end to end."""

    codes: Codes
    lengths: Integers


def code_points(text: str) -> Codes:
    return np.array([text]).view(np.uint32)[: len(text)]  # numpy gives an empty string one character


def pack_strings(strings: Sequence[str | None]) -> Strings:
    try:
        joined = "".join(strings)  # type: ignore[arg-type]
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))  # type: ignore[arg-type]
    except TypeError:
        joined = "".join(filter(None, strings))
        lengths = np.array([MISSING if text is None else len(text) for text in strings], np.int64)
    return Strings(code_points(joined), lengths)


def string_ends(strings: Strings) -> Integers:
    """Where each string ends in the codes."""
    ends: Integers = np.maximum(strings.lengths, 0).cumsum()
    return ends


def replace_strings(strings: Strings, rows: Integers, new: Strings) -> Strings:
    """A copy with the new strings in these rows, which are in order and not missing."""
    ends, lengths = string_ends(strings)[rows], strings.lengths.copy()
    spans = zip((ends - lengths[rows]).tolist(), ends.tolist(), string_ends(new).tolist(), strict=True)
    old_codes, new_codes = strings.codes.data, new.codes.data  # a memoryview is quicker to slice
    parts: list[memoryview] = []
    kept_from = new_start = 0
    for start, end, new_end in spans:
        parts += old_codes[kept_from:start], new_codes[new_start:new_end]
        kept_from, new_start = end, new_end
    lengths[rows] = new.lengths
    return Strings(np.frombuffer(bytearray().join([*parts, old_codes[kept_from:]]), np.uint32), lengths)


def merge_buffer(most_tokens: int) -> NDArray[np.int32]:
    """The hash set that `merge_repeats` works in, and after it a seed.

    The seed changes no result. Without it, words could be chosen to crowd into one stretch of the set.
    """
    seen = np.empty(8 * most_tokens + 17, np.int32)
    seen[-1] = secrets.randbits(31)
    return seen


@inlined
def span_size(span: TokenSpan) -> int:
    return 0 if span.start == MISSING else span.end - span.start


@inlined
def extend_hash(state: np.uint64, value: np.uint64) -> np.uint64:
    return (state ^ value) * MULTIPLIER


@inlined
def finish_hash(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(32))) * _SCRAMBLER
    return (state ^ (state >> np.uint64(29))) * MULTIPLIER >> np.uint64(64 - HASH_BITS)


@subroutine
def merge_repeats(bags: Bags, start: int, end: int, repeat_amount: float, seen: NDArray[np.int32]) -> int:
    """Keep the first of each hash in `start:end`, adding `repeat_amount` for a repeat. Returns the end."""
    size = 16
    while size < 4 * (end - start):
        size *= 2
    for slot in range(size):
        seen[slot] = -1
    hashes, amounts, mask = bags.hashes[start:end], bags.amounts[start:end], np.uint64(size - 1)
    kept, scrambler = (
        np.uint64(0),
        MULTIPLIER * (np.uint64(2) * np.uint64(seen[len(seen) - 1]) + np.uint64(1)),
    )
    for token in hashes:
        slot = (token * scrambler >> np.uint64(32)) & mask
        while seen[slot] >= 0 and hashes[np.uint32(seen[slot])] != token:
            slot = (slot + np.uint64(1)) & mask
        if seen[slot] >= 0:
            amounts[np.uint32(seen[slot])] += repeat_amount
        else:
            seen[slot], hashes[kept], amounts[kept] = kept, token, 1.0
            kept += np.uint64(1)
    return start + int(np.int64(kept))


@kernel
def bag_strings(
    strings: Strings, sizes: Integers, features: Integers, bags: Bags, end: int, seen: NDArray[np.int32]
) -> int:
    """Bag whole strings, `sizes[feature, step]` of them at a time, from `end` on. Returns the new end."""
    string = position = 0
    for row in range(len(features)):
        for step in range(sizes.shape[1]):
            start, size = end, sizes[row, step]
            for _ in range(size):
                state = HASH_START
                for _ in range(strings.lengths[string]):
                    state = extend_hash(state, np.uint64(strings.codes[position]))
                    position += 1
                bags.hashes[end], bags.amounts[end] = finish_hash(state), 1.0
                string += 1
                end += 1
            if size > 1 and len(seen):
                end = merge_repeats(bags, start, end, 1.0, seen)
            span = bags.spans[step][features[row]]
            span.start, span.end = MISSING if size == MISSING else start, end
    return end
