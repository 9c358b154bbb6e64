"""The family of vector sensors, and its share of the model's memory."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping

import numpy as np

from streamnb.config.settings import Limits
from streamnb.errors import UsageError
from streamnb.fields.spec import SensorSpec, Vector
from streamnb.fields.vector import MAX_LENGTH, length_of
from streamnb.model.sensors.base import LogLikelihoods, SensorFamily
from streamnb.model.sensors.vectors.sensor import VectorSensor
from streamnb.model.steps import LEARN, Columns, Integers, SliceSteps
from streamnb.model.stored import Arrays

MOST_MEMORY_SHARE = 0.75  # of `limits.model_bytes`, for all vector sensors together
# Under this, the examples of another length than the declared one are taken for strays.
_MOST_STRAY_EXAMPLES = 100


def needed_bytes(length: int, classes: int) -> int:
    """A sensor's memory: its matrix, one to solve with, and the halves in a snapshot and in its bytes."""
    return 8 * length * (3 * length + 6 * classes)


class VectorSensors(SensorFamily):
    """Sensors of `vector` fields and of embedded texts. Their work is BLAS's, so they have no kernel."""

    NAME = "vectors"
    MODELS = ("vector_discriminant",)

    def __init__(self, sensors: list[SensorSpec], limits: Limits) -> None:
        super().__init__(sensors, limits)
        self._limits = limits
        self._columns = [sensor.column for sensor in sensors]
        self._features = [each.feature for each in sensors if isinstance(each.feature, Vector)]
        self._sensors = [VectorSensor() for _ in sensors]
        self._classes = 0
        self.longest = self._longest_that_fits()
        for feature in self._features:
            self.require_room(feature.field, feature.length or 1)

    @property
    def reserved_bytes(self) -> int:
        """What the sensors may come to. It is the same on every replica, whatever they have learned."""
        return self._bytes_at(self.longest)

    @property
    def used_bytes(self) -> int:
        """What they take at their declared lengths, or else at the longest that each has learned."""
        lengths = (
            feature.length or min(sensor.sums.length, self.longest)
            for feature, sensor in zip(self._features, self._sensors, strict=True)
        )
        return sum(needed_bytes(length, self._limits.classes) for length in lengths)

    def steps_until_growth(self, columns: Columns, rows: Integers, actions: Integers) -> int:
        """How many of these steps there are, up to and with the first that may raise `used_bytes`."""
        count = len(rows)
        for feature, sensor in zip(self._features, self._sensors, strict=True):
            if not feature.length:
                vectors, length = columns[feature.column], sensor.sums.length
                for step in np.flatnonzero(actions[:count] & LEARN).tolist():
                    if length_of(vector := vectors[rows[step]]) > length and any(vector):
                        count = step + 1
                        break
        return count

    def require_room(self, field: str, length: int) -> None:
        if length > self.longest:
            raise UsageError(
                f"`fields.{field}` has vectors of length {length}, and `limits.model_bytes` "
                f"({self._limits.model_bytes}) has room for a length of {self.longest}: raise it to "
                f"{math.ceil(self._bytes_at(length) / MOST_MEMORY_SHARE)} or more"
            )

    def learned_lengths(self, column: str) -> Integers:
        """For each length from 0 on, the examples that had it."""
        return self._sensors[[feature.column for feature in self._features].index(column)].sums.lengths

    def run(self, columns: Columns, steps: SliceSteps, likelihoods: LogLikelihoods) -> None:
        for sensor, feature, at in zip(self._sensors, self._features, self._columns, strict=True):
            values, scales = likelihoods.values[:, at], likelihoods.evidence_scales[:, at]
            sensor.run(columns[feature.column], steps, values, scales)

    def add_class(self, key: str) -> None:
        self._classes += 1
        for sensor in self._sensors:
            sensor.add_class()

    def reuse_class(self, label: int, key: str) -> None:
        for sensor in self._sensors:
            sensor.clear_class(label)

    def decay(self, factor: float) -> None:
        for sensor in self._sensors:
            sensor.sums.decay(factor)

    def dump(self) -> Arrays:
        dumps = enumerate(sensor.dump() for sensor in self._sensors)
        return {f"{number}.{name}": array for number, dump in dumps for name, array in dump.items()}

    def load(self, arrays: Arrays, stored_names: list[str], since: Mapping[str, int]) -> None:
        for name, sensor, feature in zip(self.names, self._sensors, self._features, strict=True):
            sensor.since = since[name]
            if name in stored_names:
                sensor.load(_part(arrays, f"{stored_names.index(name)}."), self._classes)
                self._check_length(feature, sensor)

    def counts(self, class_order: Integers) -> Iterator[tuple[str, bytes]]:
        for name, sensor in zip(self.names, self._sensors, strict=True):
            for sums in sensor.sums.digest(class_order):
                yield name, sums

    def _bytes_at(self, longest: int) -> int:
        lengths = (min(feature.length or longest, longest) for feature in self._features)
        return sum(needed_bytes(length, self._limits.classes) for length in lengths)

    def _longest_that_fits(self) -> int:
        room_bytes = MOST_MEMORY_SHARE * self._limits.model_bytes
        return bisect_right(range(1, MAX_LENGTH + 1), room_bytes, key=self._bytes_at)

    def _check_length(self, feature: Vector, sensor: VectorSensor) -> None:
        length = sensor.sums.commonest_length
        if feature.length in (None, length):
            self.require_room(feature.field, length)
        elif (examples := sensor.sums.lengths[length]) > _MOST_STRAY_EXAMPLES:
            raise UsageError(
                f"`fields.{feature.field}.length` is {feature.length}, and the stored model has learned "
                f"{examples} vectors of length {length}: change it back, or give the field a new name"
            )
        elif length:
            sensor.sums.lengths[np.arange(MAX_LENGTH + 1) != feature.length] = 0
            sensor.solve()


def drop_vector_class(arrays: Arrays, sensors: int, label: int, into: int | None) -> None:
    """Remove a class from a stored model's vector sensors, or merge it into another."""
    for prefix in (f"{VectorSensors.NAME}.{number}." for number in range(sensors)):
        sensor, own = VectorSensor(), _part(arrays, prefix)
        sensor.load(own, len(own["counts"]))
        sensor.sums.merge_class(label, into)
        sensor.solve()
        arrays.update({prefix + name: array for name, array in sensor.dump().items()})


def _part(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
