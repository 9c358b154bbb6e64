"""What the monitor and `streamnb model show` are told of the tenants."""

import hashlib
from typing import Any, NamedTuple

import numpy as np

from streamnb.class_names import class_key
from streamnb.model.features.bags import Hashes
from streamnb.model.steps import TenantSizes
from streamnb.model.tenants.store import ENTRY_BYTES, EVICTION_CAUSES, HEADROOM, TENANT_BYTES, TenantStore


class TenantFacts(NamedTuple):
    """What `streamnb model show` says of a tenant."""

    name: str
    labels: int
    withheld_labels: int  # from the shared model
    is_withheld: bool  # its next labels will be
    size_bytes: int
    trust: float  # the weight of its corrected answer, against the shared one
    idle_labels: int  # the labels that others have sent since its latest


def sizes(store: TenantStore) -> TenantSizes:
    return TenantSizes(
        tenants=int(store.totals["tenants"]),
        withheld_tenants=int(
            np.count_nonzero(store.state.tenants["is_withheld"] * store.state.tenants["labels"])
        ),
        size_bytes=store.used_bytes,
        most_bytes=int(HEADROOM * store.most_bytes),
        evicted={cause: store.evicted[cause] for cause in EVICTION_CAUSES},
        withheld_labels=int(store.totals["newly_withheld"]),
        labels=int(store.totals["labels"]),
    )


def facts(store: TenantStore, name: str) -> TenantFacts | None:
    if not (number := store.numbers.get(name)):
        return None
    tenant: Any = store.state.tenants[number]
    return TenantFacts(
        name,
        int(tenant["labels"]),
        int(tenant["withheld"]),
        bool(tenant["is_withheld"]),
        int(tenant["entries"] * ENTRY_BYTES) + TENANT_BYTES + len(name.encode()),
        float(1 / (1 + np.exp(-float(tenant["lead"])))),
        int(store.totals["labels"] - tenant["last_seen"]),
    )


def largest(store: TenantStore, most: int) -> list[TenantFacts]:
    """The tenants with the most labels."""
    numbers, names = store.by_idleness()[::-1], store.names
    order = np.argsort(-store.state.tenants["labels"][numbers], kind="stable")[:most]
    return [found for number in numbers[order].tolist() if (found := facts(store, names[number] or ""))]


def digest(store: TenantStore, feature_names: list[str], class_names: list[str]) -> str:
    """A digest of the tenants' labels and counts, equal on replicas that have the same journal."""
    entries, numbers = np.asarray(store.state.entries), store.by_idleness()
    entries = entries[(store.state.tenants["labels"] > 0)[entries["tenant"]]]
    owners, classes = _hashes(store.names), _hashes([class_key(name) for name in class_names])
    features = np.zeros(2**16, np.uint64)
    features[: len(feature_names)] = _hashes(feature_names)
    keys = (owners[entries["tenant"]] + entries["token"]) * (
        classes[entries["label"]] + features[entries["feature"]]
    )
    sums = [(keys * entries[name].view(np.uint32)).sum() for name in ("count", "weight")]
    sums += [
        (owners[numbers] * store.state.tenants[name][numbers].astype(np.uint64)).sum()
        for name in ("labels", "withheld")
    ]
    return hashlib.sha256(np.array(sums, "<u8").tobytes()).hexdigest()


def _hashes(names: list[str] | list[str | None]) -> Hashes:
    digests = (hashlib.sha256((name or "").encode()).digest()[:8] for name in names)
    return np.frombuffer(b"".join(digests), "<u8")
