"""The bank of sensors that model a number in each class as a normal distribution."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from streamnb.errors import StateError
from streamnb.model.jit import kernel, subroutine
from streamnb.model.plan import SensorSpec
from streamnb.model.sensors.base import SILENT, Arrays, Lessons, Readings, Records, matching, rounded, stored
from streamnb.model.sensors.gaussian import moments
from streamnb.model.sensors.gaussian.moments import COUNT, TIERS, UNITS, WIDTH
from streamnb.model.steps import LEARN, UNLEARN, Columns, Floats, Integers

VARIANCE_FLOOR = 1e-9  # of the field's variance over all classes
_CONSTANT_BELOW = 1e-24  # of the squared mean: such a variance is rounding
_MAX_DEVIATIONS = 1e100
_FORGOTTEN_BELOW = 2.0**-10  # events left in a tier; an outlier would otherwise outlast many half-lives

TEXTBOOK, SHRUNK, LINEAR = range(3)

_GAUSSIAN = np.dtype(
    [
        ("column", np.int64),
        ("variant", np.int64),
        ("since", np.int64),
        ("is_stale", np.int64),  # `tiers` and the summaries must be worked out again
        ("used", np.int64),
        ("tiers", np.uint8, TIERS),  # the first `used` are those that hold values, in order
    ]
)


class Moments(NamedTuple):
    gaussians: Records
    sums: Floats  # tiers × sensors × classes × WIDTH; the pages of tiers not in use are never touched
    held: Floats  # sensors × tiers: the events in each
    summaries: Floats  # sensors × classes × (count, mean, scatter), in the unit of the highest tier


@subroutine
def _summarise(state: Moments, sensor: int, label: int) -> None:
    gaussian, group = state.gaussians[sensor], (0.0, 0.0, 0.0)
    for place in range(gaussian.used):
        tier = gaussian.tiers[place]
        sums, ratio = state.sums[tier, sensor, label], UNITS[tier] / UNITS[gaussian.tiers[gaussian.used - 1]]
        if sums[COUNT] > 0:
            mean, scatter = moments.mean_and_scatter(sums)
            group = moments.merged(group, (sums[COUNT], mean * ratio, scatter * ratio * ratio))
    summary = state.summaries[sensor, label]
    summary[0], summary[1], summary[2] = group


@subroutine
def _refresh(state: Moments, sensor: int) -> None:
    gaussian = state.gaussians[sensor]
    gaussian.used = gaussian.is_stale = 0
    for tier in range(TIERS):
        if state.held[sensor, tier] > 0:
            gaussian.tiers[gaussian.used] = tier
            gaussian.used += 1
    for label in range(state.summaries.shape[1]):
        _summarise(state, sensor, label)


@subroutine
def _change(state: Moments, sensor: int, label: int, value: float, sign: float) -> None:
    tier = moments.tier_of(value)
    moments.add_value(state.sums[tier, sensor, label], value / UNITS[tier], sign)
    was_held, held = state.held[sensor, tier] > 0, 0.0
    for other in range(state.summaries.shape[1]):
        held += state.sums[tier, sensor, other, COUNT]
    state.held[sensor, tier] = held
    if was_held != (held > 0):
        _refresh(state, sensor)
    else:
        _summarise(state, sensor, label)


@subroutine
def _deviations(distance: float, deviation: float) -> float:
    return max(-_MAX_DEVIATIONS, min(distance / deviation, _MAX_DEVIATIONS))


@subroutine
def _read(variant: int, summaries: Floats, value: float, likelihoods: Floats) -> float:
    """A class without values is given the distribution of all classes together. Returns the gain."""
    overall, classes = (0.0, 0.0, 0.0), 0
    for label in range(len(summaries)):
        overall = moments.merged(overall, (summaries[label, 0], summaries[label, 1], summaries[label, 2]))
        classes += summaries[label, 0] > 0
    centre, variance = overall[1], overall[2] / overall[0]
    if not variance > _CONSTANT_BELOW * centre * centre:
        return SILENT
    deviation, lowest, highest = math.sqrt(variance), 0.0, 0.0
    for label in range(len(summaries)):
        count, mean, scatter = summaries[label, 0], summaries[label, 1], summaries[label, 2]
        if count == 0:
            count, mean, scatter = overall
        if variant == LINEAR:
            shift = (mean - centre) / deviation
            lowest, highest = min(lowest, shift), max(highest, shift)
            likelihoods[label] = shift * (_deviations(value - centre, deviation) - shift / 2)
        else:
            own = scatter / count if variant == TEXTBOOK else (scatter + variance) / (count + 1)
            spread = math.sqrt(max(own, VARIANCE_FLOOR * variance))
            likelihoods[label] = -0.5 * _deviations(value - mean, spread) ** 2 - math.log(spread / deviation)
    if classes < 2:
        return 0.0
    return 1 / (highest - lowest + 0.1) if variant == LINEAR else 1.0


@kernel
def _run(state: Moments, numbers: Floats, lessons: Lessons, readings: Readings) -> None:
    for sensor in range(len(state.gaussians)):
        gaussian = state.gaussians[sensor]
        if gaussian.is_stale:
            _refresh(state, sensor)
        for step in range(len(lessons.actions)):
            value, label, gain = numbers[sensor, step], lessons.labels[step], SILENT
            action = (
                0 if math.isnan(value) or lessons.epochs[step] < gaussian.since else lessons.actions[step]
            )
            if action & UNLEARN:
                _change(state, sensor, label, value, -1.0)
            if gaussian.used and not math.isnan(value):
                scaled = value / UNITS[gaussian.tiers[gaussian.used - 1]]
                likelihoods = readings.likelihoods[step, gaussian.column]
                gain = _read(gaussian.variant, state.summaries[sensor], scaled, likelihoods)
            readings.gains[step, gaussian.column] = gain
            if action & LEARN:
                _change(state, sensor, label, value, 1.0)


class Gaussians:
    def __init__(self, sensors: dict[int, SensorSpec]) -> None:
        self.names = [sensor.name for sensor in sensors.values()]
        self._fields = [sensor.feature.field for sensor in sensors.values()]
        self._gaussians = np.zeros(len(sensors), _GAUSSIAN)
        self._gaussians["column"] = list(sensors)
        self._gaussians["variant"] = [
            LINEAR if sensor.model == "linear" else TEXTBOOK if sensor.settings.models else SHRUNK
            for sensor in sensors.values()
        ]
        self._fill(np.zeros((0, 2), np.int64), np.zeros((0, 0, WIDTH)))

    def run(self, columns: Columns, lessons: Lessons, readings: Readings) -> None:
        _run(self._state, np.array([columns[field] for field in self._fields], np.float64), lessons, readings)

    def add_class(self, key: str) -> None:
        places, sums = self._held()
        self._fill(places, np.pad(sums, ((0, 0), (0, 1), (0, 0))))

    def decay(self, factor: float) -> None:
        places, sums = self._held()
        moments.scale_sums(sums, factor)
        sums[sums[..., COUNT] < _FORGOTTEN_BELOW] = 0
        self._write(places, sums)

    def dump(self) -> Arrays:
        places, sums = self._held()
        return {"places": places, "sums": sums}

    def load(self, arrays: Arrays, kept: list[str], since: Mapping[str, int]) -> None:
        places = stored(arrays, "places", (None, 2), np.int64)
        sums = stored(arrays, "sums", (len(places), self._state.summaries.shape[1], WIDTH))
        if ((places < 0) | (places >= (len(kept), TIERS))).any() or (sums[..., COUNT] < 0).any():
            raise StateError("the stored model's sums of numbers are out of range")
        now, then = matching(self.names, kept)
        numbers = np.full(len(kept), -1)
        numbers[then] = now
        places = np.column_stack([numbers[places[:, 0]], places[:, 1]])
        self._gaussians["since"] = [since[name] for name in self.names]
        self._write(places[places[:, 0] >= 0], sums[places[:, 0] >= 0])

    def counts(self, class_order: Integers) -> Iterator[tuple[str, bytes]]:
        places, sums = self._held()
        for (sensor, tier), cells in zip(places.tolist(), sums[:, class_order], strict=True):
            # A sum of values that cancel is left with rounding alone, so it is cut at the tier's last digits.
            cells[:, moments.SUM] = np.round(cells[:, moments.SUM] * 2.0**40) / 2.0**40
            yield self.names[sensor], bytes([tier]) + rounded(cells[:, [COUNT, moments.SUM, moments.SQUARES]])

    def _held(self) -> tuple[Integers, Floats]:
        """Each sensor and tier that holds values, and its sums."""
        places = np.ascontiguousarray(np.argwhere(self._state.held > 0))
        return places, self._state.sums[places[:, 1], places[:, 0]]

    def _fill(self, places: Integers, sums: Floats) -> None:
        sensors, classes = len(self.names), sums.shape[1]
        tiers, summaries = np.zeros((TIERS, sensors, classes, WIDTH)), np.zeros((sensors, classes, 3))
        self._state = Moments(self._gaussians, tiers, np.zeros((sensors, TIERS)), summaries)
        self._write(places, sums)

    def _write(self, places: Integers, sums: Floats) -> None:
        self._state.sums[places[:, 1], places[:, 0]] = sums
        self._state.held[places[:, 0], places[:, 1]] = sums[..., COUNT].sum(axis=1)
        self._gaussians["is_stale"] = 1
