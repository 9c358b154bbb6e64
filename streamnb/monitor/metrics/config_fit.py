"""Checks for a config that names what the stream does not have, and yet rejects no record."""

from collections.abc import Iterator, Mapping, Sequence

from streamnb.class_names import key_among, rekeyed
from streamnb.config import Config, class_key
from streamnb.engine.records import Tally
from streamnb.fields.values import some_names
from streamnb.monitor.metrics.notices import WarningLog

ENOUGH_RECORDS = 100


class ConfigFit:
    """The checks behind the warnings `no_join` and `idle_config`."""

    def __init__(self, config: Config, warnings: WarningLog) -> None:
        self._config = config
        self._warnings = warnings
        self._classes: Sequence[str] = ()
        self._keys: set[str] = set()
        self._fitting: set[str] = set()  # posterior fields that have named a class
        self._foreign: dict[str, Sequence[str]] = {}  # what the others name

    def use_classes(self, names: Sequence[str]) -> None:
        self._classes, self._keys = names, set(map(class_key, names))

    def add_posteriors(self, names_by_field: Mapping[str, Sequence[str]]) -> None:
        for field, names in names_by_field.items():
            if not self._keys.isdisjoint(rekeyed(dict.fromkeys(names, 0.0), self._keys)):
                self._fitting.add(field)
                self._foreign.pop(field, None)
            elif field not in self._fitting and len(self._keys) > 1:
                self._foreign[field] = names

    def check(self, totals: Tally) -> None:
        if (events := totals.predictions.total()) >= ENOUGH_RECORDS:
            self._warnings.set("no_join", self._no_join(totals))
            self._warnings.set("idle_config", "; ".join(self._idle_settings(totals, events)) or None)

    def _no_join(self, totals: Tally) -> str | None:
        labels, config = totals.labels, self._config
        if labels["early"] < ENOUGH_RECORDS or labels["applied"] or labels["changed"] or labels["frozen"]:
            return None
        return (
            f"none of {labels['early']:,} labels has met its event: check that `{config.label_keys.id}` in a "
            f"label (labels.id) holds what `{config.input.id}` does in its event (input.id)"
        )

    def _idle_settings(self, totals: Tally, events: int) -> Iterator[str]:
        classes = f"the classes are {some_names(self._classes)}"
        routed = self._config.output.routes.get("class", ())
        if len(self._keys) > 1 and (
            unknown := [name for name in routed if key_among(name, self._classes) not in self._keys]
        ):
            yield f"output.routes names {some_names(unknown)}, but {classes}"
        if absent := [path for path, count in totals.not_copied.items() if count >= events]:
            yield f"output.copy names {some_names(absent)}, which none of {events:,} events had"
        for field, names in self._foreign.items():
            yield f"`{field}` scores {some_names(names)}, but {classes}: map them with labels.aliases"
