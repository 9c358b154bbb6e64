"""The tenants in a stored model: dumping, loading, and the changes that `streamnb model` makes."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamnb.errors import StateError
from streamnb.model.steps import Integers
from streamnb.model.stored import Arrays, floats_to_records, records_to_floats, stored_array
from streamnb.model.tenants.state import NO_TENANT, TOTALS, Entry, Tenant
from streamnb.model.tenants.store import TenantStore

_STORED_TOTALS = ["labels", "withheld", "usual_disagreement", "squares"]
_ENTRY_COLUMNS = ("token", "feature", "label", "count", "weight")
_MOST_STORED = 2.0**53
_MOST_SMALL = 2**31 - 1


def dump_tenants(store: TenantStore) -> Arrays:
    """The tenants, the idlest first, and their entries in that order. It is free of the table's history."""
    numbers, tenants = store.by_idleness(), np.asarray(store.state.tenants)
    places = np.zeros(len(tenants), np.uint64)
    places[numbers] = np.arange(1, len(numbers) + 1)
    entries = store.state.entries
    slots = (places != 0)[entries["tenant"]].nonzero()[0]
    keys = places[entries["tenant"][slots]] << np.uint64(32)
    keys |= (
        entries["token"][slots]
        ^ (entries["feature"][slots].astype(np.uint32) << 16)
        ^ entries["label"][slots]
    )
    slots = slots[keys.argsort()]
    names = [(store.names[number] or "").encode() for number in numbers.tolist()]
    return {
        "names": np.frombuffer(b"".join(names), np.uint8),
        "name_bytes": np.array(list(map(len, names)), np.int64),
        "records": records_to_floats(tenants[np.append(NO_TENANT, numbers)]),
        "totals": records_to_floats(store.state.totals[_STORED_TOTALS]),
        "background": store.state.background.copy(),
        **{f"entry_{name}s": entries[name][slots] for name in _ENTRY_COLUMNS},
    }


def load_tenants(store: TenantStore, arrays: Arrays, features: Integers, classes: int) -> None:
    """Fill an empty store. `features` has the present number of each stored feature, or -1."""
    names = _stored_names(arrays)
    records = _stored_records(arrays, len(names))
    totals = stored_array(arrays, "totals", (1, len(_STORED_TOTALS)))
    if (
        not 0 <= totals[0, :2].min() <= np.abs(totals[0, :3]).max() <= _MOST_STORED
        or records["last_seen"].max() > totals[0, 0]
    ):
        raise StateError("the stored model's totals of tenants are out of range")
    numbers = store.add(names)
    store.state.tenants[[NO_TENANT, *numbers]] = records
    store.state.totals[_STORED_TOTALS] = tuple(totals[0])
    store.state.background[:] = stored_array(arrays, "background", store.state.background.shape).clip(
        0, _MOST_STORED
    )
    size = int(records["entries"][1:].sum())
    columns = {
        name: stored_array(arrays, f"entry_{name}s", (size,), Entry.dtype[name].type)
        for name in _ENTRY_COLUMNS
    }
    if size and (
        columns["label"].max() >= classes or min(columns["count"].min(), columns["weight"].min()) < 0
    ):
        raise StateError("the stored model's counts of tenants are out of range")
    present = np.full(TOTALS + 1, -1, np.int32)
    present[: len(features)], present[TOTALS] = features, TOTALS
    entries = Entry.zeros(size)
    for name, column in columns.items():
        entries[name] = column
    entries["feature"] = present[columns["feature"]]
    entries["tenant"] = np.repeat(np.array(numbers, np.uint32), records["entries"][1:])
    entries["tenant"][present[columns["feature"]] < 0] = NO_TENANT
    store.totals["tenants"], store.totals["entries"] = len(names), size
    store.rebuild(entries)


def _stored_names(arrays: Arrays) -> list[str]:
    data, sizes = (
        stored_array(arrays, "names", (None,), np.uint8),
        stored_array(arrays, "name_bytes", (None,), np.int64),
    )
    text = data.tobytes()
    names = [
        text[start:end].decode(errors="replace") for start, end in pairwise([0, *sizes.cumsum().tolist()])
    ]
    if sizes.sum() != len(data) or not all(names) or len(set(names)) < len(names):
        raise StateError("the stored model's names of tenants are damaged")
    return names


def _stored_records(arrays: Arrays, tenants: int) -> NDArray[Any]:
    floats = stored_array(arrays, "records", (1 + tenants, records_to_floats(Tenant.zeros(1)).shape[1]))
    is_sound = np.abs(floats).max() <= _MOST_STORED and np.abs(floats[:, 4:9]).max() <= _MOST_SMALL
    records = floats_to_records(floats * is_sound, Tenant.dtype)
    counts = (
        "withheld",
        "ngram_labels",
        "last_seen",
        "entries",
        "until_review",
        "recent",
        "variance",
        "traffic",
    )
    if (
        not is_sound
        or min(records[name].min() for name in counts) < 0
        or records["labels"][0]
        or (records["labels"][1:] < 1).any()
    ):
        raise StateError("the stored model's records of tenants are out of range")
    return records


def drop_tenant_class(arrays: Arrays, label: int, heir: int | None, examples_before: int) -> None:
    """Remove a class from a whole model's arrays, or give its entries to another. Loading sums those."""
    if "tenants.records" not in arrays:
        return
    labels = arrays["tenants.entry_labels"]
    if heir is None:
        arrays["tenants.entry_counts"][labels == label] = 0
        kept = arrays["fusion.classes"][:, 0].sum() / max(examples_before, 1)
        arrays["tenants.totals"][0, _STORED_TOTALS.index("withheld")] *= kept  # they are not stored by class
        arrays["tenants.totals"][0, _STORED_TOTALS.index("squares")] *= kept**2
    labels[labels == label] = heir or 0
    labels[labels > label] -= 1
    records = floats_to_records(arrays["tenants.records"], Tenant.dtype)
    records["last_label"] = records["last_foreseen"] = -1
    arrays["tenants.records"] = records_to_floats(records)
