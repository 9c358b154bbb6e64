"""The table of all tenants' entries. A token's classes share a home slot, so one search finds them all."""

import numpy as np

from streamnb.model.features.bags import MULTIPLIER
from streamnb.model.jit import inlined, kernel, prefetch, subroutine
from streamnb.model.records import RecordArray
from streamnb.model.tenants.state import NO_TENANT, Entry, Layers

_RESIDUE = 1e-4  # what is left of a count below this is rounding


@inlined
def home_slot(layers: Layers, tenant: int, feature: int, token: int) -> int:
    key = ((np.uint64(tenant) << np.uint64(32)) | np.uint64(token)) + np.uint64(feature) * MULTIPLIER
    key *= np.uint64(layers.totals[0].seed)
    key = (key ^ (key >> np.uint64(32))) * MULTIPLIER
    return int(np.int64((key >> np.uint64(32)) * np.uint64(len(layers.entries)) >> np.uint64(32)))


@inlined
def prefetch_home(layers: Layers, tenant: int, feature: int, token: int) -> None:
    prefetch(layers.entry_words, home_slot(layers, tenant, feature, token), 0)


@inlined
def slot_after(entries: RecordArray[Entry], slot: int) -> int:
    return slot + 1 if slot + 1 < len(entries) else 0


@inlined
def is_of(entry: Entry, tenant: int, feature: int, token: int) -> bool:
    return entry.token == token and entry.tenant == tenant and entry.feature == feature


@inlined
def find(layers: Layers, tenant: int, feature: int, token: int, label: int) -> int:
    """The slot of an entry, or else the empty one where it belongs."""
    entries, slot = layers.entries, home_slot(layers, tenant, feature, token)
    while entries[slot].tenant != NO_TENANT and not (
        is_of(entries[slot], tenant, feature, token) and entries[slot].label == label
    ):
        slot = slot_after(entries, slot)
    return slot


@subroutine
def add(layers: Layers, tenant: int, key: tuple[int, int, int], count: float, weight: float) -> None:
    """Add to the entry of a feature, a token and a class."""
    entry, totals = layers.entries[find(layers, tenant, *key)], layers.totals[0]
    if entry.tenant == NO_TENANT:
        if totals.entries >= totals.most_entries:  # until the next check makes room
            return
        entry.tenant, entry.count, entry.weight = tenant, 0.0, 0.0
        entry.feature, entry.token, entry.label = key
        layers.tenants[tenant].entries += 1
        totals.entries, totals.filled_slots = totals.entries + 1, totals.filled_slots + 1
    entry.count, entry.weight = entry.count + count, entry.weight + weight


@subroutine
def subtract(layers: Layers, tenant: int, key: tuple[int, int, int], count: float, weight: float) -> None:
    slot, totals = find(layers, tenant, *key), layers.totals[0]
    entry = layers.entries[slot]
    if entry.tenant == NO_TENANT:  # evicted or forgotten since
        return
    entry.count, entry.weight = entry.count - count, max(entry.weight - weight, 0.0)
    if entry.count < _RESIDUE:
        _vacate(layers, slot)
        layers.tenants[tenant].entries -= 1
        totals.entries, totals.filled_slots = totals.entries - 1, totals.filled_slots - 1


@subroutine
def _vacate(layers: Layers, hole: int) -> None:
    """Empty a slot, moving back the entries that were displaced past it."""
    entries = layers.entries
    slot = slot_after(entries, hole)
    while entries[slot].tenant != NO_TENANT:
        home = home_slot(layers, entries[slot].tenant, entries[slot].feature, entries[slot].token)
        if not (hole < home <= slot if hole < slot else (hole < home or home <= slot)):
            entries[hole] = entries[slot]
            hole = slot
        slot = slot_after(entries, slot)
    entries[hole].tenant = NO_TENANT


@kernel
def put_entries(layers: Layers, given: RecordArray[Entry]) -> None:
    """Add the entries of those tenants that have labels. Two with one key are summed."""
    for each in given:
        if each.tenant != NO_TENANT and layers.tenants[each.tenant].labels > 0 and each.count >= _RESIDUE:
            key = np.int64(each.feature), np.int64(each.token), np.int64(each.label)
            add(layers, np.int64(each.tenant), key, np.float64(each.count), np.float64(each.weight))  # type: ignore[arg-type]
