"""What `streamnb model` prints of a model, a tenant and the snapshots, as a table or as JSON."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from streamnb.errors import UsageError

if TYPE_CHECKING:
    from streamnb.model.model import Model
    from streamnb.state.snapshot import Snapshot
    from streamnb.state.store import SnapshotInfo

_LISTED_TENANTS = 10


def print_model(model: "Model", snapshot: "Snapshot", as_json: bool) -> None:
    from streamnb.state.snapshot import FORMAT_VERSION

    facts: dict[str, Any] = {
        "format": FORMAT_VERSION,
        "taken_at": _iso_time(snapshot.taken_at),
        "learned": model.learned,
        "epoch": model.epoch,
        "fusion": snapshot.config.model.fusion,
        "counts_digest": model.counts_digest(),
        "classes": model.class_counts(),
        "fields": {name: field.type for name, field in snapshot.config.fields.items()},
        "sentence_models": {name: str(pin) for name, pin in model.sentence_models.items()},
        "weights": model.sizes().weights,
        "vocabulary": model.sizes().vocabulary,
    }
    if not (model.sentence_models or as_json):
        del facts["sentence_models"]
    largest = []
    if model.tenants:
        sizes, largest = (
            model.tenants.sizes(),
            [each._asdict() for each in model.tenants.largest(_LISTED_TENANTS)],
        )
        digest = model.tenants.digest(model.classes)
        facts["tenants"] = {"count": sizes.tenants, "size_bytes": sizes.size_bytes, "digest": digest}
        if as_json:
            facts["tenants"]["largest"] = largest
    _print_facts(facts, as_json)
    if largest and not as_json:
        print("\nThe tenants with the most labels:")
        _print_table([list(largest[0]), *(list(each.values()) for each in largest)])


def print_tenant(model: "Model", name: str, as_json: bool) -> None:
    if model.tenants is None:
        raise UsageError("the model has no tenants, since its config has no `input.tenant`")
    if (facts := model.tenants.facts(name)) is None:
        raise UsageError(
            f"the tenant {name!r} has no layer, and gets the shared model: it has no labels, or was evicted "
            "or forgotten. Letter case counts"
        )
    _print_facts(facts._asdict(), as_json)


def print_snapshots(snapshots: Sequence["SnapshotInfo"], as_json: bool) -> None:
    rows = [info._asdict() | {"taken_at": _iso_time(info.taken_at)} for info in snapshots]
    if as_json:
        print(json.dumps(rows))
    else:
        _print_table([list(rows[0]), *(list(row.values()) for row in rows)])


def _print_facts(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(facts))
        return
    rows: list[list[Any]] = []
    for name, fact in facts.items():
        rows += (
            [[name, ""], *([f"  {k}", v] for k, v in fact.items())]
            if isinstance(fact, dict)
            else [[name, fact]]
        )
    _print_table(rows)


def _iso_time(seconds: float) -> str:
    return (
        datetime.fromtimestamp(round(seconds, 3), UTC)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
    )


def _print_table(rows: list[list[Any]]) -> None:
    cells = [[_printable(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _printable(value: object) -> str:
    """Format a value, escaping control characters: class names come from untrusted messages."""
    text = f"{round(value, 4):.12g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)
