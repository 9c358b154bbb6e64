"""Checks for a config that names what the stream does not have, and yet rejects no record."""

from collections.abc import Iterator, Sequence

from streamnb.config import Config, class_key
from streamnb.engine.records import Tally
from streamnb.fields.values import some_names

ENOUGH_RECORDS = 100


def unjoined_labels(config: Config, totals: Tally) -> str | None:
    """The warning `no_join`, if labels and events have both come and none have met."""
    waited, met = (
        totals.labels["early"],
        sum(totals.labels[each] for each in ("applied", "changed", "frozen")),
    )
    if met or min(waited, totals.predictions.total()) < ENOUGH_RECORDS:
        return None
    return (
        f"none of {waited:,} labels has met its event: check that `{config.label_keys.id}` in a label "
        f"(labels.id) holds what `{config.input.id}` does in its event (input.id)"
    )


def idle_outputs(config: Config, totals: Tally, classes: Sequence[str]) -> str | None:
    """The warning `idle_output`, for routes of unknown classes, and copied keys that no event has."""
    events = totals.predictions.total()
    found = _idle_outputs(config, totals, classes, events) if events >= ENOUGH_RECORDS else ()
    return "; ".join(found) or None


def _idle_outputs(config: Config, totals: Tally, classes: Sequence[str], events: int) -> Iterator[str]:
    routed = config.output.routes.get("class", ())
    if routed and len(classes) > 1 and not config.model.classes:
        known = set(map(class_key, classes))
        if unknown := [name for name in routed if class_key(name) not in known]:
            yield f"output.routes names {some_names(unknown)}, but the classes are {some_names(classes)}"
    if absent := [path for path, count in totals.not_copied.items() if count >= events]:
        yield f"output.copy names {some_names(absent)}, which none of {events:,} events had"
