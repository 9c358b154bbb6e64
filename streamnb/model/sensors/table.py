"""An open-addressing table of counts by class. It holds hashes, never text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamnb.model.features.bags import HASH_BITS, MULTIPLIER, Hashes
from streamnb.model.jit import inlined, kernel, prefetch, subroutine
from streamnb.model.steps import Floats

# A row is a key, the number of events that had the token, and a count for each class.
# A family may keep more columns after those.
KEY, DOCUMENTS, COUNTS = range(3)
EMPTY = np.uint64(0)

MAX_LOAD = 0.7
MIN_SLOTS = 1024
MAX_SLOTS = 2**32
_PREFETCH_ROWS = 16
_CACHE_LINE_BYTES = 64
COPY_BYTES = 8 * 2**20  # a pass over a table copies this much of it at a time


class Table(NamedTuple):
    """The hash table, slots × columns, as two views of one array: integers for keys, floats for counts."""

    keys: Hashes
    cells: Floats


def as_table(cells: Floats) -> Table:
    return Table(cells.view(np.uint64), cells)


def empty_table(slots: int, columns: int) -> Table:
    """A table that starts on a cache line. Otherwise every other row of two classes would span two."""
    size = slots * columns
    memory = np.zeros(size + _CACHE_LINE_BYTES // 8)
    first = -memory.ctypes.data % _CACHE_LINE_BYTES // 8
    return as_table(memory[first : first + size].reshape(slots, -1))


def resized(old: Table, slots: int, new_columns: Sequence[int] = ()) -> Table:
    """A table with the same rows, and a column of zeros before each of these."""
    table = empty_table(max(slots, MIN_SLOTS), old.keys.shape[1] + len(new_columns))
    length = max(COPY_BYTES // table.keys[0].nbytes, 1)
    for start in range(0, len(old.keys), length):
        rows = old.keys[start : start + length]
        put_rows(table, np.insert(rows, new_columns, 0, axis=1) if new_columns else rows)
    return table


def used_keys(table: Table) -> Hashes:
    """All keys, sorted: so they are grouped by sensor, and their order is free of the table's history."""
    column = table.keys[:, KEY]
    keys: Hashes = column[column != EMPTY]
    keys.sort()
    return keys


def rows_of(table: Table, keys: Hashes, width: int | None = None) -> Floats:
    """The first `width` columns of the keys' rows, and zeros for a key that has none."""
    rows = np.zeros((len(keys), width or table.cells.shape[1]))
    _copy_rows(table, keys, rows.view(np.uint64))
    return rows


@inlined
def first_key(sensor: Any) -> Any:
    """The base of a sensor's keys: a token's key is this plus its hash."""
    return np.uint64(sensor + 1) << np.uint64(HASH_BITS)


@inlined
def home_slot(keys: Hashes, key: np.uint64) -> np.uint64:
    """Where the search for a key begins. It depends on the table's address, so a table is never copied.

    The address is a seed that a sender cannot know. With none, words could be chosen to crowd together.
    """
    scrambler = MULTIPLIER * (np.uint64(keys.ctypes.data) | np.uint64(1))
    return (key * scrambler >> np.uint64(32)) * np.uint64(len(keys)) >> np.uint64(32)


@inlined
def _after(keys: Hashes, slot: np.uint64) -> np.uint64:
    following = slot + np.uint64(1)
    return following if following < np.uint64(len(keys)) else np.uint64(0)


@inlined
def prefetch_row(keys: Hashes, slot: np.uint64) -> None:
    """Start to load a row, and the key after it, which is the next place to look."""
    prefetch(keys, slot, KEY)
    if keys.shape[1] > _CACHE_LINE_BYTES // 8:
        prefetch(keys, slot, keys.shape[1] // 2)
    prefetch(keys, slot, keys.shape[1])


@inlined
def probe(keys: Hashes, key: np.uint64, slot: np.uint64) -> np.uint64:
    """The slot of the key, or else the empty one where it belongs, searching from `slot`."""
    while keys[slot, KEY] != key and keys[slot, KEY] != EMPTY:
        slot = _after(keys, slot)
    return slot


@subroutine
def vacate(keys: Hashes, hole: np.uint64) -> None:
    """Empty a slot, moving back the rows that were displaced past it."""
    slot = _after(keys, hole)
    while keys[slot, KEY] != EMPTY:
        home = home_slot(keys, keys[slot, KEY])
        stays = hole < home <= slot if hole < slot else (hole < home or home <= slot)
        if not stays:
            for column in range(keys.shape[1]):
                keys[hole, column] = keys[slot, column]
            hole = slot
        slot = _after(keys, slot)
    for column in range(keys.shape[1]):
        keys[hole, column] = EMPTY


@kernel
def put_rows(table: Table, rows: Hashes) -> None:
    """Insert or replace rows, which may be narrower than the table. One with no documents is removed."""
    keys = table.keys
    for row in range(len(rows)):
        prefetch(keys, home_slot(keys, rows[min(row + _PREFETCH_ROWS, len(rows) - 1), KEY]), KEY)
        key = rows[row, KEY]
        if key == EMPTY:
            continue
        slot = probe(keys, key, home_slot(keys, key))
        for column in range(rows.shape[1]):
            keys[slot, column] = rows[row, column]
        if table.cells[slot, DOCUMENTS] <= 0:
            vacate(keys, slot)


@kernel
def _copy_rows(table: Table, wanted: Hashes, rows: Hashes) -> None:
    keys = table.keys
    for row in range(len(wanted)):
        prefetch(keys, home_slot(keys, wanted[min(row + _PREFETCH_ROWS, len(wanted) - 1)]), KEY)
        slot = probe(keys, wanted[row], home_slot(keys, wanted[row]))
        for column in range(rows.shape[1]):
            rows[row, column] = keys[slot, column]
