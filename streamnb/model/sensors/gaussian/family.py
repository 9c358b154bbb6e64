"""The family of sensors that model a number in each class as a normal distribution."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamnb.config.settings import Limits
from streamnb.errors import StateError
from streamnb.fields.spec import SensorSpec
from streamnb.model.records import extended
from streamnb.model.sensors.base import LogLikelihoods, SensorFamily
from streamnb.model.sensors.gaussian import kernel, moments
from streamnb.model.sensors.gaussian.kernel import ClassSummary, Gaussians, GaussianSensor, run_gaussians
from streamnb.model.sensors.gaussian.moments import TIERS, TierSums
from streamnb.model.sensors.gaussian.outliers import MOST_OUTLIERS, Outlier
from streamnb.model.steps import Columns, Floats, Integers, SliceSteps
from streamnb.model.stored import (
    Arrays,
    floats_to_records,
    match_names,
    records_to_floats,
    rounded_bytes,
    stored_array,
)

_VARIANTS = {
    "gaussian": kernel.TEXTBOOK,
    "shrunk_gaussian": kernel.SHRUNK,
    "linear_discriminant": kernel.LINEAR,
}

_FORGOTTEN_BELOW = 2.0**-10  # events left in a tier; an outlier would otherwise outlast many half-lives


class GaussianSensors(SensorFamily):
    """Sensors that keep each class's count, sum and sum of squares, in tiers by magnitude."""

    NAME = "gaussians"
    MODELS = tuple(_VARIANTS)

    def __init__(self, sensors: list[SensorSpec], limits: Limits) -> None:
        super().__init__(sensors, limits)
        self._fields = [sensor.feature.field for sensor in sensors]
        self._sensors = GaussianSensor.array(
            *({"column": sensor.column, "variant": _VARIANTS[sensor.model]} for sensor in sensors)
        )
        self._sensors["holds_outliers"] = [sensor.holds_outliers for sensor in sensors]
        self._outliers = Outlier.zeros(len(sensors), MOST_OUTLIERS)
        self._allocate(np.zeros((0, 2), np.int64), TierSums.zeros(0, 0))

    def run(self, columns: Columns, steps: SliceSteps, likelihoods: LogLikelihoods) -> None:
        values = np.array([columns[field] for field in self._fields], np.float64)
        run_gaussians(self._state, values, steps, likelihoods)

    def add_class(self, key: str) -> None:
        used, sums = self._used_tiers()
        self._allocate(used, extended(sums, 1))

    def decay(self, factor: float) -> None:
        used, sums = self._used_tiers()
        moments.scale_sums(sums, factor)
        sums[sums["count"] < _FORGOTTEN_BELOW] = 0
        self._write(used, sums)
        self._outliers["weight"] *= factor
        self._outliers[self._outliers["weight"] < _FORGOTTEN_BELOW] = 0

    def dump(self) -> Arrays:
        used, sums = self._used_tiers()
        return {
            "places": used,
            "sums": records_to_floats(sums),
            "outliers": records_to_floats(self._outliers),
        }

    def load(self, arrays: Arrays, stored_names: list[str], since: Mapping[str, int]) -> None:
        used = stored_array(arrays, "places", (None, 2), np.int64)
        shape = (len(used), self._state.summaries.shape[1], len(TierSums.dtype.descr))
        sums = floats_to_records(stored_array(arrays, "sums", shape), TierSums.dtype)
        if ((used < 0) | (used >= (len(stored_names), TIERS))).any() or (sums["count"] < 0).any():
            raise StateError("the stored model's sums of numbers are out of range")
        now, then = match_names(self.names, stored_names)
        numbers = np.full(len(stored_names), -1)
        numbers[then] = now
        used = np.column_stack([numbers[used[:, 0]], used[:, 1]])
        self._sensors["since"] = [since[name] for name in self.names]
        self._write(used[used[:, 0] >= 0], sums[used[:, 0] >= 0])
        if "outliers" in arrays:  # format 1 has none
            self._load_outliers(
                stored_array(arrays, "outliers", (len(stored_names), MOST_OUTLIERS, 3))[then], now
            )

    def _load_outliers(self, stored: Floats, sensors: Integers) -> None:
        labels, _, weights = stored.T
        if (
            (labels < 0) | (weights < 0) | ((labels >= self._state.summaries.shape[1]) & (weights > 0))
        ).any():
            raise StateError("the stored model's outliers are out of range")
        if len(sensors):
            self._outliers[sensors] = floats_to_records(stored, Outlier.dtype)
        self._sensors["has_outliers"] = self._outliers["weight"].any(axis=1)
        self._admit_outliers(~self._sensors["holds_outliers"])

    def _admit_outliers(self, of_sensors: Any) -> None:
        if len(numbers := np.flatnonzero(self._sensors["has_outliers"] & of_sensors)):
            kernel.admit_outliers(self._state, numbers)

    def counts(self, class_order: Integers) -> Iterator[tuple[str, bytes]]:
        whole = copy.copy(self)  # which values are held out depends on their order
        whole._sensors, whole._outliers = copy.deepcopy((self._sensors, self._outliers))
        whole._allocate(*self._used_tiers())
        whole._admit_outliers(True)
        used, sums = whole._used_tiers()
        for (sensor, tier), cells in zip(used.tolist(), sums[:, class_order], strict=True):
            # A sum of values that cancel is left with rounding alone, so it is cut at the tier's last digits.
            cells["sum"] = np.round(cells["sum"] * 2.0**40) / 2.0**40
            floats = records_to_floats(cells[["count", "sum", "squares"]])
            yield self.names[sensor], bytes([tier]) + rounded_bytes(floats)

    def _used_tiers(self) -> tuple[Integers, NDArray[Any]]:
        """Each pair of a sensor and a tier that holds values, and a copy of its `TierSums` by class."""
        used = np.ascontiguousarray(np.argwhere(self._state.tier_counts > 0))
        return used, np.asarray(self._state.sums)[used[:, 1], used[:, 0]]

    def _allocate(self, used: Integers, sums: NDArray[Any]) -> None:
        sensors, classes = len(self.names), sums.shape[1]
        self._state = Gaussians(
            self._sensors,
            TierSums.zeros(TIERS, sensors, classes),
            np.zeros((sensors, TIERS)),
            ClassSummary.zeros(sensors, classes),
            self._outliers,
        )
        self._write(used, sums)

    def _write(self, used: Integers, sums: NDArray[Any]) -> None:
        self._state.sums[used[:, 1], used[:, 0]] = sums
        self._state.tier_counts[used[:, 0], used[:, 1]] = sums["count"].sum(axis=1)
        self._sensors["is_stale"] = True
