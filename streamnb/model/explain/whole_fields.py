"""The candidates of the sensors that read no words. Those on one value make one reason together."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from streamnb.fields import FieldType
from streamnb.fields.spec import Combination, Embedding, SensorSpec
from streamnb.model.explain.candidates import Candidates
from streamnb.model.explain.sharing import Scored
from streamnb.model.explain.wording import Wording, text_name
from streamnb.model.explain.writing import PHRASE, VALUE_END, VALUE_START, Slot, Values
from streamnb.model.steps import Columns

_FIELD_TEXTS = {"vector": "the vector “{}”", "posterior": "the opinion of “{}”"}


class WholeFields:
    """Numbers, categories, the forest, vectors, posteriors, and any sensor that is known only by name."""

    def __init__(
        self,
        sensors: Mapping[int, SensorSpec | str],
        fields: Mapping[str, FieldType],
        counting: list[str],
        wording: Wording,
    ) -> None:
        """`sensors` is by column, and `counting` has the names of the model's counting sensors, in order."""
        self._fields, self._wording = fields, wording
        groups: dict[tuple[str, object], list[int]] = {}
        for column, sensor in sensors.items():
            groups.setdefault(_subject(sensor), []).append(column)
        firsts = [sensors[columns[0]] for columns in groups.values()]
        self._columns = np.array(list(chain.from_iterable(groups.values())), np.int64)
        self._starts = np.cumsum([0, *map(len, groups.values())])[:-1]
        self._phrases = list(map(self._phrase, firsts))
        self._numbers, self._categories = (
            {
                place: sensor.feature.field
                for place, sensor in enumerate(firsts)
                if not isinstance(sensor, str) and self._type_of(sensor) == kind
            }
            for kind in ("number", "category")
        )
        self._counting = [counting.index(getattr(firsts[place], "name", "")) for place in self._categories]
        self.unknown = [
            wording.reason("unknown", field, f"“{field}” is “", Slot.VALUE, "”, which has never been learned")
            for field in self._categories.values()
        ]

    def candidates(self, scored: Scored, columns: Columns, values: Values) -> list[Candidates]:
        if not self._phrases:
            return []
        found = Candidates.of(
            self._phrases, np.add.reduceat(scored.contest.sensors[:, self._columns], self._starts, axis=1)
        )
        quoted: list[str | None] = []
        for field in self._numbers.values():
            quoted += _spelt(columns[field])
        for field in self._categories.values():
            quoted += columns[field]
        if places := [*self._numbers, *self._categories]:
            spans = values.add(quoted).reshape(len(places), -1, 2)[:, scored.steps]
            found.entries[:, places, VALUE_START : VALUE_END + 1] = spans.transpose(1, 0, 2)
        if places := list(self._categories):
            bags = np.asarray(scored.trace.bags)[scored.steps][:, self._counting]
            is_unknown = (bags["size"] > 0) & (bags["end"] == bags["start"])
            found.entries[:, places, PHRASE] = np.where(
                is_unknown, self.unknown, found.entries[:, places, PHRASE]
            )
        return [found]

    def _type_of(self, sensor: SensorSpec) -> str | None:
        return self._fields[sensor.feature.field].type if sensor.feature.field in self._fields else None

    def _phrase(self, sensor: SensorSpec | str) -> int:
        reason = self._wording.reason
        if sensor == "tenant":
            return reason("tenant", None, "this tenant's own labels")
        if isinstance(sensor, str):
            return reason("sensor", None, f"the sensor “{sensor}”")
        field, kind = sensor.feature.field, self._type_of(sensor)
        if isinstance(sensor.feature, Combination):
            return self._wording.of_combination(sensor.feature.numbers + sensor.feature.categories)
        if isinstance(sensor.feature, Embedding):
            is_alone = set(self._wording.fields.values()) == {field}
            return reason("meaning", field, f"the meaning of {text_name(field, None, is_alone)}")
        if kind == "number":
            return reason("value", field, f"“{field}” is ", Slot.VALUE)
        if kind == "category":
            return reason("value", field, f"“{field}” is “", Slot.VALUE, "”")
        if kind in _FIELD_TEXTS:
            return reason(kind, field, _FIELD_TEXTS[kind].format(field))
        return reason(
            "sensor", field or None, f"the field “{field}”" if field else f"the sensor “{sensor.name}”"
        )


def _subject(sensor: SensorSpec | str) -> tuple[str, object]:
    if isinstance(sensor, str):
        return "", sensor
    return sensor.feature.field, None if sensor.feature.field else sensor.name


def _spelt(numbers: Sequence[float | None]) -> list[str | None]:
    return [None if number is None else f"{number:.15g}" for number in numbers]
