"""What state folders and Kafka groups share: the naming, retention and restoring of snapshots."""

import math
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple, Protocol

from streamnb.state.forgetting import Forgotten
from streamnb.state.snapshot import Snapshot, restore_model, take_snapshot

NEVER_THINNED = 10  # the newest snapshots, however close together
_KEPT_PER_DOUBLING = 3  # of age, about


# Makes a model from another, given the store's latest epoch, which it must go beyond, and the time.
ModelChange = Callable[[Snapshot, int, float], Snapshot]


class SnapshotInfo(NamedTuple):
    """One line of a list of snapshots."""

    name: str
    taken_at: float
    size_bytes: int
    learned: int
    epoch: int


class ModelStore(Protocol):
    """A place that holds a model and its snapshots, as `streamnb model` uses it."""

    def snapshots(self) -> list[SnapshotInfo]:
        """List the snapshots, oldest first."""

    def read(self, name: str | None) -> Snapshot:
        """Read a snapshot by its name; with None, the model as it is now."""

    def replace(self, snapshot: Snapshot) -> None:
        """Make this the model, in a new epoch. Refused while a daemon runs. The store may be empty.

        The replaced model stays as a snapshot, and the remembered events are kept.
        """

    def change(self, change: ModelChange) -> None:
        """Like `replace`, with a model that is made from the present one once no daemon can change that."""

    def forget_tenant(self, name: str) -> Forgotten:
        """Remove a tenant's layer and erase its remembered events. Refused while a daemon runs."""

    def close(self) -> None: ...


def snapshot_name(taken_at: float) -> str:
    """A snapshot's name: its time in ISO 8601's basic form, which sorts and is safe in a file's name.

    >>> snapshot_name(1800000000.25)
    '20270115T080000.250Z'
    """
    moment = datetime.fromtimestamp(round(taken_at, 3), UTC)
    return f"{moment:%Y%m%dT%H%M%S}.{moment.microsecond // 1000:03}Z"


def in_new_epoch(snapshot: Snapshot, replaced_epoch: int, now: float) -> Snapshot:
    """Copy a snapshot into a new epoch, for an import or a rollback.

    A label that was applied in an earlier epoch is never subtracted from its counts.
    """
    model = restore_model(snapshot.config, snapshot)
    model.start_epoch(replaced_epoch)
    return take_snapshot(snapshot.config, model, now)


def expired(snapshots: Iterable[SnapshotInfo], now: float, keep_seconds: float) -> list[SnapshotInfo]:
    """The snapshots to delete, oldest first. The newest is never among them.

    Age counts from the moment a snapshot was superseded: a model that stood unchanged for a month and was
    poisoned today can still be had back. The older they are, the more thinly they are kept, except for the
    last of each epoch, which is what undoes an import or a rollback.
    """
    ordered = sorted(snapshots, key=lambda snapshot: snapshot.taken_at)
    thinned = len(ordered) - NEVER_THINNED
    return [
        snapshot
        for index, (snapshot, successor) in enumerate(pairwise(ordered))
        if now - successor.taken_at > keep_seconds
        or (index < thinned and _is_in_same_period(successor, snapshot, now))
    ]


def _is_in_same_period(successor: SnapshotInfo, snapshot: SnapshotInfo, now: float) -> bool:
    """Whether the two share an epoch and a thinning period, whose length grows with their age."""
    # Periods are powers of two on a fixed grid, so they nest: what a long one keeps, the short ones kept.
    age_seconds = max(now - successor.taken_at, 1.0)
    period_seconds = 2.0 ** math.floor(math.log2(age_seconds / _KEPT_PER_DOUBLING))
    same_period = snapshot.taken_at // period_seconds == successor.taken_at // period_seconds
    return same_period and snapshot.epoch == successor.epoch
