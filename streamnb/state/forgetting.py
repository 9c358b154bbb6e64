"""A snapshot without one of its tenants, for `streamnb model forget-tenant`."""

from typing import NamedTuple

from streamnb.errors import UsageError
from streamnb.state.snapshot import Snapshot, restore_model, take_snapshot


class Forgotten(NamedTuple):
    """What was removed of a tenant."""

    labels: int  # that its layer had
    events: int


def require_tenant(name: str, snapshot: Snapshot, events: int) -> Forgotten:
    """What there is to forget, given the tenant's remembered events. Raises a `UsageError` if nothing is."""
    tenants = restore_model(snapshot.config, snapshot).tenants
    facts = tenants.facts(name) if tenants else None
    if not (facts or events):
        hint = (
            "Letter case counts; `streamnb model show` lists the largest"
            if tenants
            else "`input.tenant` is not set"
        )
        raise UsageError(f"the tenant {name!r} has no layer and no remembered events. {hint}")
    return Forgotten(facts.labels if facts else 0, events)


def without_tenant(name: str, snapshot: Snapshot, last_epoch: int, now: float) -> Snapshot:
    """Given the name, a `ModelChange`. Other tenants' labels can still be changed or withdrawn."""
    model = restore_model(snapshot.config, snapshot)
    if model.tenants:
        model.tenants.forget(name)
    model.epoch = max(model.epoch, last_epoch) + 1
    return take_snapshot(snapshot.config, model, now)
