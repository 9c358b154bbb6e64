"""The settings that replicas compare, and which differences between them are refused."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from streamnb.config import Config, class_key
from streamnb.fields.values import some_names
from streamnb.model.description import read_description
from streamnb.model.spec import TENANT_SENSOR, counted_options
from streamnb.state.snapshot import Snapshot
from streamnb.transport.kafka.topology import GroupOptions

# Named one by one, so that a table with secrets is never stored by default.
_COMPARED_TABLES = ("input", "model", "labels", "output", "limits", "snapshots")
_OTHER_COUNTS = "they would come to different counts"
_OTHER_JOIN = "labels would miss their events"
_MUST_AGREE = {
    "--input": _OTHER_JOIN,
    "--labels": _OTHER_JOIN,
    "input.id": _OTHER_JOIN,
    "input.label": "one of them would not see the labels",
    "labels.id": _OTHER_JOIN,
    "labels.label": "one of them would not see the labels",
    "input.time": "their windows would run on different clocks",
    "input.time_unit": "one of them would reject the times",
    "input.tenant": _OTHER_COUNTS,
    "model.classes": "one of them could not restore a class that the other has learned",
    "model.half_life_examples": _OTHER_COUNTS,
    "limits.vocabulary": _OTHER_COUNTS,
    "limits.model_bytes": _OTHER_COUNTS,
    "limits.tenants": _OTHER_COUNTS,
    "kafka.client": "a group runs on one client",
}
_MAX_VALUE_CHARACTERS = 200

# Each sensor as a hash of its name, its field's type and its counted options.
SensorIds = frozenset[int]


class Difference(NamedTuple):
    """A setting with two values. `harm` says why replicas may not differ in it, or is None if they may."""

    key: str
    here: object
    there: object
    harm: str | None

    def describe(self, other: str) -> str:
        """Name the setting and both values.

        >>> Difference("input.time", "ts", None, None).describe("the replica b")
        '`input.time` is "ts" here and not set on the replica b'
        """
        here, there = (
            "not set" if value is None else json.dumps(value)[:_MAX_VALUE_CHARACTERS]
            for value in (self.here, self.there)
        )
        return f"`{self.key}` is {here} here and {there} on {other}"


class ReplicaSettings(Struct, frozen=True):
    """A replica's settings as JSON values, with no secret among them."""

    values: dict[str, Any]  # by dotted key
    fields: dict[str, dict[str, Any]]  # each one's type and options
    sensors: dict[str, dict[str, Any]]  # each one's counted options

    @classmethod
    def of(cls, config: Config, options: GroupOptions) -> "ReplicaSettings":
        values = {
            f"{table}.{key}": value
            for table in _COMPARED_TABLES
            for key, value in msgspec.to_builtins(getattr(config, table)).items()
        }
        values["model.classes"] = sorted(map(class_key, config.model.classes))
        values["kafka.client"] = config.kafka.client
        values["--input"] = options.input.topic
        values["--labels"] = options.labels and options.labels.topic
        as_stored = msgspec.json.encode([values, config.fields, counted_options(config)])
        return cls(*msgspec.json.decode(as_stored))

    @property
    def sensor_ids(self) -> SensorIds:
        return _sensor_ids({name: field["type"] for name, field in self.fields.items()}, self.sensors)

    def differences(self, other: "ReplicaSettings") -> list[Difference]:
        """All the differences, with those that are refused first."""
        found = [*self._sensor_differences(other)]
        for name in sorted(self.fields.keys() & other.fields.keys()):
            found += [
                Difference(f"fields.{name}.{option}", here, there, None)
                for option, here, there in _unequal(self.fields[name], other.fields[name])
            ]
        found += [
            Difference(key, here, there, _MUST_AGREE.get(key))
            for key, here, there in _unequal(self.values, other.values)
        ]
        return sorted(found, key=lambda difference: difference.harm is None)

    def _sensor_differences(self, other: "ReplicaSettings") -> Iterator[Difference]:
        for name, field in self.fields.items():
            if (there := other.fields.get(name, field)["type"]) != field["type"]:
                yield Difference(f"fields.{name}.type", field["type"], there, _OTHER_COUNTS)
        for name, counted in self.sensors.items():
            theirs = other.sensors.get(name, counted)
            for option in sorted(counted.keys() | theirs.keys()):
                if counted.get(option) != theirs.get(option):
                    key = f"fields.{_field_of(name)}.{option}"
                    yield Difference(key, counted.get(option), theirs.get(option), _OTHER_COUNTS)
        only_here, only_there = (
            sorted(one.sensors.keys() - two.sensors.keys() - {TENANT_SENSOR})
            for one, two in ((self, other), (other, self))
        )
        if only_here and only_there:
            harm = (
                f"only this one has the sensors {some_names(only_here)} and only that one has "
                f"{some_names(only_there)}, so neither could store the whole model"
            )
            yield self._fields_difference(other, only_here + only_there, harm)
        elif self.fields.keys() != other.fields.keys():
            yield self._fields_difference(other, only_here + only_there, None)

    def _fields_difference(
        self, other: "ReplicaSettings", sensors: list[str], harm: str | None
    ) -> Difference:
        """The setting that gives the two different sensors: the list of fields, or else one's option."""
        if self.fields.keys() == other.fields.keys():
            name = _field_of(sensors[0])
            for option, here, there in _unequal(self.fields[name], other.fields[name]):
                return Difference(f"fields.{name}.{option}", here, there, harm)
        return Difference("fields", list(self.fields), list(other.fields), harm)


def config_sensor_ids(config: Config) -> SensorIds:
    return _sensor_ids({name: field.type for name, field in config.fields.items()}, counted_options(config))


def snapshot_sensor_ids(snapshot: Snapshot) -> SensorIds:
    description = read_description(snapshot.model.meta)
    counted = {name: sensor.counted_options for name, sensor in description.sensors.items()}
    return _sensor_ids(description.fields, counted)


def _sensor_ids(field_types: Mapping[str, str], sensors: Mapping[str, Mapping[str, Any]]) -> SensorIds:
    texts = (
        json.dumps([name, field_types.get(_field_of(name)), counted], sort_keys=True)
        for name, counted in sensors.items()
    )
    return frozenset(int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) for text in texts)


def _field_of(sensor_name: str) -> str:
    return sensor_name.rpartition(".")[0]


def _unequal(here: Mapping[str, Any], there: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    """The keys with two values. One that only a later release has is no difference."""
    return [(key, value, there[key]) for key, value in here.items() if there.get(key, value) != value]
