"""The memory of all tenants: their names and records, the table of their entries, and eviction."""

import secrets
from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamnb.model.records import RecordArray, extended
from streamnb.model.sensors.pruning import FORGOTTEN_BELOW_DOCUMENTS, KEPT_SHARE
from streamnb.model.sensors.table import MAX_LOAD, MAX_SLOTS
from streamnb.model.steps import Integers
from streamnb.model.tenants.entries import put_entries
from streamnb.model.tenants.state import (
    BACKGROUND_BUCKETS,
    NO_TENANT,
    TOTALS,
    UNKNOWN_TENANT,
    Entry,
    LayerFeature,
    Layers,
    Tenant,
    Totals,
    blank_tenant,
)

EVICTION_CAUSES = ("tenants", "model_bytes")

ENTRY_BYTES = Entry.dtype.itemsize / MAX_LOAD
TENANT_BYTES = Tenant.dtype.itemsize + 200  # and its name's, which Python holds in a list and a dictionary

HEADROOM = 7 / 8  # of the memory; the rest takes the labels up to the next check
_MOST_CHECK_PERIOD, _LABEL_BYTES = 2**14, 2**13
_EVICTED_AT_ONCE = 1 / 64  # of `limits.tenants`, so that one search for the idlest pays for many
_LARGEST_SHARE = 1 / 8  # of a full memory: with more, a tenant loses its rarest tokens before any is evicted
_LEAST_SLOTS = 64


def _as_words(records: RecordArray[Any]) -> NDArray[np.uint32]:
    return np.asarray(records).view(np.uint32).reshape(len(records), -1)


class TenantStore:
    """Gives tenants their numbers, and keeps them within `most_bytes` and `most_tenants`."""

    def __init__(self, features: RecordArray[LayerFeature], most_bytes: int, most_tenants: int) -> None:
        self.most_bytes = most_bytes
        # The labels from one check of the memory to the next.
        self.check_period = int(min(max((1 - HEADROOM) * most_bytes // _LABEL_BYTES, 1), _MOST_CHECK_PERIOD))
        self.names: list[str | None] = [None]  # by number
        self.numbers: dict[str | None, int] = {None: NO_TENANT}
        self.evicted: Counter[str] = Counter()  # by one of EVICTION_CAUSES
        self._blank = np.asarray(blank_tenant())
        self._name_bytes = 0
        self._free: list[int] = []
        self._left: list[int] = []  # numbers that entries in the table still have
        limits = {
            "most_tenants": most_tenants,
            "most_entries": min(most_bytes / ENTRY_BYTES, MAX_LOAD * (MAX_SLOTS - 1)),
            "seed": secrets.randbits(64) | 1,
        }
        tenants, entries, background = (
            blank_tenant(),
            Entry.zeros(_LEAST_SLOTS),
            np.zeros(BACKGROUND_BUCKETS + 1),
        )
        words = _as_words(tenants), _as_words(entries)
        self.state = Layers(tenants, entries, *words, features, Totals.array(limits), background)
        self.totals: Any = self.state.totals[0]

    @property
    def used_bytes(self) -> int:
        return (
            int(self.totals["entries"] * ENTRY_BYTES + self.totals["tenants"] * TENANT_BYTES)
            + self._name_bytes
        )

    def look_up(self, names: Sequence[str | None], learns: NDArray[Any]) -> Integers:
        """The number of each tenant. One that has none and is to learn gets a blank record."""
        numbers = np.fromiter(map(self.numbers.get, names, repeat(UNKNOWN_TENANT)), np.int64, len(names))
        unknown = (numbers == UNKNOWN_TENANT).nonzero()[0]
        if new := dict.fromkeys(map(names.__getitem__, unknown[learns[unknown] != 0].tolist())):
            self.add(list(new))
            numbers[unknown] = [self.numbers.get(names[step], UNKNOWN_TENANT) for step in unknown.tolist()]
        return numbers

    def add(self, names: Sequence[str | None]) -> list[int]:
        """Give these tenants blank records, and return their numbers."""
        if (lacking := len(names) - len(self._free)) > 0:
            size, more = len(self.names), max(lacking, len(self.names) // 4)
            tenants = extended(self.state.tenants, 0, more)
            self.state = self.state._replace(tenants=tenants, tenant_words=_as_words(tenants))
            self.names += [None] * more
            self._free += range(size + more - 1, size - 1, -1)
        numbers = [self._free.pop() for _ in names]
        self.state.tenants[numbers] = self._blank
        for number, name in zip(numbers, names, strict=True):
            self.names[number], self.numbers[name] = name, number
            self._name_bytes += len((name or "").encode())
        return numbers

    def release_empty(self, numbers: Integers) -> None:
        """Free the records of those tenants that have no labels."""
        numbers = numbers[numbers > NO_TENANT]
        for number in set(numbers[self.state.tenants["labels"][numbers] == 0].tolist()):
            name, entries = self.names[number], self.state.tenants["entries"][number]
            del self.numbers[name]
            self.names[number], self.state.tenants["entries"][number] = None, 0
            self._name_bytes -= len((name or "").encode())
            self.totals["entries"] -= entries
            (self._left if entries else self._free).append(number)
        if len(self._left) * TENANT_BYTES > len(self.state.entries) + self.used_bytes / 8:
            self.rebuild(self.state.entries)

    def remove(self, numbers: Integers) -> None:
        """Remove tenants that have labels. Their entries leave the table when it is next rebuilt."""
        self.state.tenants["labels"][numbers] = 0
        self.totals["tenants"] -= len(numbers)
        self.release_empty(numbers)

    def by_idleness(self) -> Integers:
        """The numbers of all tenants, the idlest first."""
        numbers = self.state.tenants["labels"].nonzero()[0]
        return numbers[self.state.tenants["last_seen"][numbers].argsort()]

    def make_room_for_one(self) -> None:
        """Evict the idlest tenants, so that there are fewer than `most_tenants`."""
        most = self.totals["most_tenants"]
        self._evict(
            self.by_idleness()[: self.totals["tenants"] - most + max(int(_EVICTED_AT_ONCE * most), 1)],
            "tenants",
        )

    def enforce_limits(self) -> None:
        if self.totals["tenants"] > self.totals["most_tenants"]:
            self._evict(self.by_idleness()[: -self.totals["most_tenants"]], "tenants")
        if self.used_bytes <= HEADROOM * self.most_bytes:
            return
        kept_bytes = KEPT_SHARE * HEADROOM * self.most_bytes
        self._prune_largest(int((self.used_bytes - kept_bytes) / ENTRY_BYTES) + 1)
        if self.used_bytes > kept_bytes:
            numbers = self.by_idleness()
            sizes = self.state.tenants["entries"][numbers] * ENTRY_BYTES + TENANT_BYTES
            sizes += [len((self.names[number] or "").encode()) for number in numbers.tolist()]
            self._evict(
                numbers[: sizes.cumsum().searchsorted(self.used_bytes - kept_bytes) + 1], "model_bytes"
            )

    def reserve(self, more: int) -> None:
        """Make sure that the table has room for so many more entries, or for all that it may hold."""
        more = min(more, self.totals["most_entries"] - self.totals["entries"])
        if self.totals["filled_slots"] + more > MAX_LOAD * len(self.state.entries):
            self.rebuild(self.state.entries, more)

    def decay(self, factor: float) -> None:
        entries = self.state.entries
        entries["count"] *= factor
        entries["weight"] *= factor
        self.state.background[:] *= factor
        entries["tenant"][entries["count"] < FORGOTTEN_BELOW_DOCUMENTS] = NO_TENANT
        self.rebuild(entries)

    def rebuild(self, entries: RecordArray[Entry], more: int = 0) -> None:
        """Make a table of those entries whose tenants have labels, with room to grow."""
        most, needed = int(self.totals["most_entries"]), int(self.totals["entries"]) + more
        # An eighth more than it may hold, or a full table would be rebuilt for each tenant that leaves.
        slots = int(max(min(1.6 * needed, most * 9 / 8), needed) / MAX_LOAD) + _LEAST_SLOTS
        table = Entry.zeros(min(slots, MAX_SLOTS - 1))
        self.state = self.state._replace(entries=table, entry_words=_as_words(table))
        self.state.tenants["entries"] = self.totals["entries"] = self.totals["filled_slots"] = 0
        self.totals["most_entries"] = max(most, needed)
        put_entries(self.state, entries)
        self.totals["most_entries"] = most
        self._free, self._left = self._free + self._left, []

    def _evict(self, numbers: Integers, cause: str) -> None:
        self.evicted[cause] += len(numbers)
        self.remove(numbers)

    def _prune_largest(self, wanted: int) -> None:
        """Drop up to so many entries: the rarest of the tenants that are over their share."""
        entries, sizes = self.state.entries, self.state.tenants["entries"]
        excess = np.maximum(sizes - int(_LARGEST_SHARE * self.totals["most_entries"]), 0)
        for number in excess.nonzero()[0].tolist():
            slots = ((entries["tenant"] == number) & (entries["feature"] != TOTALS)).nonzero()[0]
            order = np.lexsort(
                [entries[name][slots] for name in ("label", "feature", "token", "weight", "count")]
            )
            share = -(-int(excess[number]) * min(wanted, int(excess.sum())) // int(excess.sum()))
            entries["tenant"][slots[order[:share]]] = NO_TENANT
        if excess.any():
            self.rebuild(entries)
