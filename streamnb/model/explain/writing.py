"""Lists of entries, chosen and written as JSON by kernels, with no Python object for an entry."""

import json
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.features.bags import Codes, Strings, pack_strings, string_ends
from streamnb.model.jit import inlined, kernel
from streamnb.model.lines import (
    ARRAY,
    BINARY,
    CHUNK_BYTES,
    HEADER_BYTES,
    chunks_of,
    copy_text,
    decode_lines,
    write_header,
)
from streamnb.model.steps import Floats, Integers

Bytes = NDArray[np.uint8]

MAX_VALUE_CHARACTERS = 100  # a longer word or value is shown cut
_MAX_TEXT_CHARACTERS = 200
WEIGHT_PARTS = 10_000  # a weight is a whole number of these
NO_ENTRY = -1

_MOST_CHARACTER_BYTES, _MOST_WEIGHT_BYTES = 6, 24
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)

# The columns of an entry. Its value and its text are spans of the code points in `Values`.
PHRASE, VALUE_START, VALUE_END, TEXT_START, TEXT_END, FAVOURS, WEIGHT = range(ENTRY_COLUMNS := 7)


class Slot(IntEnum):
    """What is filled into a phrase. Strings come without their quotes."""

    END = 0
    VALUE = 1
    TEXT = 2
    CLASS = 3
    WEIGHT = 4


_END, _VALUE, _TEXT, _CLASS, _WEIGHT = map(int, Slot)


def escaped(text: str) -> bytes:
    """A JSON string without its quotes."""
    return json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace")


class Values:
    """The code points that entries quote."""

    def __init__(self) -> None:
        self._parts: list[Codes] = [np.empty(0, np.uint32)]
        self._size = 0

    def add_codes(self, codes: Codes) -> int:
        """Returns where they begin."""
        self._parts.append(codes)
        self._size += len(codes)
        return self._size - len(codes)

    def add(self, strings: Sequence[str | None] | Strings) -> Integers:
        """Returns each one's start and end."""
        packed = strings if isinstance(strings, Strings) else pack_strings(strings)
        ends = string_ends(packed) + self.add_codes(packed.codes)
        return np.stack([ends - np.maximum(packed.lengths, 0), ends], axis=1)

    @property
    def codes(self) -> Codes:
        return np.concatenate(self._parts)

    @property
    def text(self) -> str:
        return as_text(self.codes)


def as_text(codes: Codes) -> str:
    return str(codes.data, "utf-32-le", "surrogatepass")


class _Table(NamedTuple):
    """Phrases, as the kernel takes them. A phrase's number is that of its first piece."""

    texts: NDArray[Any]  # as chunks
    pieces: Integers  # the start and end of a text, and the slot after it
    classes: Integers  # the start and end of each name


class Phrases:
    """The JSON of each kind of entry, with slots for what differs."""

    def __init__(self) -> None:
        self._texts = b""
        self._pieces: list[tuple[int, int, int]] = []
        self._longest = 0
        self._table: tuple[tuple[str, ...], _Table] | None = None

    def add(self, parts: Iterable[bytes | Slot]) -> int:
        """Returns the phrase's number. It may have the value and the class twice."""
        first, start, before = len(self._pieces), len(self._texts), len(self._texts)
        for part in (*parts, Slot.END):
            if isinstance(part, Slot):
                self._pieces.append((start, len(self._texts), part))
                start = len(self._texts)
            else:
                self._texts += part
        self._longest, self._table = max(self._longest, start - before), None
        return first

    def write(self, entries: Integers, chosen: Integers, codes: Codes, classes: Sequence[str]) -> list[bytes]:
        """A JSON list for each row of `chosen`, which has places in `entries`, or `NO_ENTRY`."""
        table = self._table_for(tuple(classes))
        fixed = self._longest + 2 * _MOST_CHARACTER_BYTES * max(map(len, classes)) + _MOST_WEIGHT_BYTES
        quoted = 2 * MAX_VALUE_CHARACTERS + _MAX_TEXT_CHARACTERS
        entry_bytes = fixed + _MOST_CHARACTER_BYTES * quoted
        # Little of it is ever touched.
        output = np.empty(
            (1 + len(chosen)) * (HEADER_BYTES + 2) + chosen.size * entry_bytes + CHUNK_BYTES, np.uint8
        )
        return decode_lines(output, _write_lists(table, entries, chosen, codes, output, chunks_of(output)))

    def _table_for(self, classes: tuple[str, ...]) -> _Table:
        if self._table is None or self._table[0] != classes:
            names = list(map(escaped, classes))
            ends = np.cumsum([len(self._texts), *map(len, names)])
            texts = chunks_of(b"".join([self._texts, *names, bytes(CHUNK_BYTES)]))
            self._table = classes, _Table(texts, np.array(self._pieces), np.stack([ends[:-1], ends[1:]], 1))
        return self._table[1]


def in_parts(weights: Floats) -> Integers:
    """Weights as they are written."""
    return np.rint(weights * WEIGHT_PARTS).astype(np.int64)


def heaviest(ranks: Floats, offsets: Integers, most: int) -> Integers:
    """For each stretch between two offsets, the places of its largest positive ranks, then `NO_ENTRY`."""
    chosen = np.full((len(offsets) - 1, most), NO_ENTRY)
    _choose(ranks, offsets, chosen)
    return chosen


@kernel
def _choose(ranks: Floats, offsets: Integers, chosen: Integers) -> None:
    """An insertion sort, which keeps equal ranks in their order."""
    most = chosen.shape[1]
    for event in range(len(chosen)):
        best, size = chosen[event], 0
        for item in range(offsets[event], offsets[event + 1]):
            rank, place = ranks[np.uint64(item)], size
            if rank > 0:
                while place > 0 and ranks[np.uint64(best[np.uint64(place - 1)])] < rank:
                    if place < most:
                        best[np.uint64(place)] = best[np.uint64(place - 1)]
                    place -= 1
                if place < most:
                    best[np.uint64(place)], size = item, min(size + 1, most)


@inlined
def _write_string(codes: Codes, output: Bytes) -> int:
    """Write code points as the inside of a JSON string, and return its size."""
    end = 0
    for place in range(len(codes)):
        code = int(np.int64(codes[place]))
        if code < 0x20 or code == 0x22 or code == 0x5C or 0xD800 <= code < 0xE000:
            output[end], output[end + 1] = 0x5C, 0x75
            for digit in range(4):
                output[end + 5 - digit] = _HEX_DIGITS[code >> 4 * digit & 15]
            end += 6
        elif code < 0x80:
            output[np.uint64(end)] = code
            end += 1
        else:
            more = 1 + (code >= 0x800) + (code >= 0x10000)
            output[end] = 0xFF80 >> more & 0xFF | code >> 6 * more
            for byte in range(more):
                output[end + more - byte] = 0x80 | code >> 6 * byte & 0x3F
            end += 1 + more
    return end


@inlined
def _write_weight(parts: int, output: Bytes) -> int:
    """Write a weight in decimals, with no needless zeros, and return its size."""
    ten, left, point = np.uint64(10), np.uint64(abs(parts)), 1 + (parts < 0)
    output[0], whole = 0x2D, left // np.uint64(10 * WEIGHT_PARTS)
    while whole:
        whole, point = whole // ten, point + 1
    end = point + 5
    for place in range(end - 1, (parts < 0) - 1, -1):
        if place == point:
            output[np.uint64(place)] = 0x2E
        else:
            output[np.uint64(place)], left = np.uint64(0x30) + left % ten, left // ten
    while end > point + 2 and output[np.uint64(end - 1)] == 0x30:
        end -= 1
    return end


@kernel
def _write_lists(
    table: _Table, entries: Integers, chosen: Integers, codes: Codes, output: Bytes, chunks: NDArray[Any]
) -> int:
    """Returns the size of all the lines."""
    end = HEADER_BYTES
    write_header(output, 0, ARRAY, len(chosen))
    for event in range(len(chosen)):
        header, end = end, end + HEADER_BYTES
        output[end] = 0x5B
        end = first = end + 1
        for place in chosen[event]:
            if place == NO_ENTRY:
                continue
            if end > first:
                output[end] = 0x2C
                end += 1
            entry, slot = entries[place], _VALUE
            piece = entry[PHRASE]
            while slot != _END:
                start, stop, slot = table.pieces[piece, 0], table.pieces[piece, 1], table.pieces[piece, 2]
                end = copy_text(table.texts, start, stop - start, chunks, end)
                piece += 1
                if slot in (_VALUE, _TEXT):
                    column = VALUE_START if slot == _VALUE else TEXT_START
                    most = MAX_VALUE_CHARACTERS if slot == _VALUE else _MAX_TEXT_CHARACTERS
                    start, stop = entry[column], min(entry[column + 1], entry[column] + most)
                    end += _write_string(codes[start:stop], output[end:])
                elif slot == _CLASS:
                    start, stop = table.classes[entry[FAVOURS], 0], table.classes[entry[FAVOURS], 1]
                    end = copy_text(table.texts, start, stop - start, chunks, end)
                elif slot == _WEIGHT:
                    end += _write_weight(entry[WEIGHT], output[end:])
        output[end] = 0x5D
        end += 1
        write_header(output, header, BINARY, end - header - HEADER_BYTES)
    return end
