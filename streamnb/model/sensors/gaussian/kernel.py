"""The kernel that scores, adds and takes back numbers, step by step."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.sensors.base import ABSENT, SILENT, LogLikelihoods
from streamnb.model.sensors.gaussian import moments, outliers
from streamnb.model.sensors.gaussian.moments import TIERS, UNITS, Moments, TierSums
from streamnb.model.sensors.gaussian.outliers import Outlier
from streamnb.model.steps import LEARN, UNLEARN, Floats, Integers, SliceSteps

VARIANCE_FLOOR = 1e-9  # of the field's variance over all classes
_CONSTANT_BELOW = 1e-24  # of the squared mean: such a variance is rounding
_MAX_DEVIATIONS = 1e100
# A class with fewer values than both of these counts for less in the range of the classes' means.
_SURE_MEAN_VALUES, _SURE_MEAN_SHARE = 30.0, 0.03

# A class's variance is its own, or is shrunk towards that of all classes, or is that of all classes.
TEXTBOOK, SHRUNK, LINEAR = range(3)


class GaussianSensor(KernelRecord):
    """One sensor's settings, and which of its tiers hold values."""

    column: int
    variant: int
    holds_outliers: bool
    since: int  # the first epoch whose steps it counts
    is_stale: bool  # `tiers` and the summaries must be worked out again
    has_outliers: bool  # or may have
    used_tiers: int
    tiers: Annotated[NDArray[np.uint8], (np.uint8, TIERS)]  # the first `used_tiers`, in order


class ClassSummary(KernelRecord):
    """The `Moments` of one sensor and one class over all tiers, in the unit of the highest."""

    count: float
    mean: float
    scatter: float


class Gaussians(NamedTuple):
    """The state of all Gaussian sensors."""

    sensors: RecordArray[GaussianSensor]
    # Tiers × sensors × classes, so that the pages of tiers not in use are never touched.
    sums: RecordArray[RecordArray[RecordArray[TierSums]]]
    tier_counts: Floats  # sensors × tiers: the events in each
    summaries: RecordArray[RecordArray[ClassSummary]]  # sensors × classes
    outliers: RecordArray[RecordArray[Outlier]]  # sensors × MOST_OUTLIERS


@inlined
def _summarise(state: Gaussians, number: int, label: int) -> None:
    sensor, group = state.sensors[number], Moments(0.0, 0.0, 0.0)
    for position in range(sensor.used_tiers):
        tier = sensor.tiers[position]
        sums, ratio = (
            state.sums[tier][number][label],
            UNITS[tier] / UNITS[sensor.tiers[sensor.used_tiers - 1]],
        )
        if sums.count > 0:
            mean, scatter = moments.mean_and_scatter(sums)
            group = moments.merged(group, Moments(sums.count, mean * ratio, scatter * ratio * ratio))
    summary = state.summaries[number][label]
    summary.count, summary.mean, summary.scatter = group


@subroutine
def _refresh(state: Gaussians, number: int) -> None:
    sensor = state.sensors[number]
    sensor.used_tiers, sensor.is_stale = 0, False
    for tier in range(TIERS):
        if state.tier_counts[number, tier] > 0:
            sensor.tiers[sensor.used_tiers] = tier
            sensor.used_tiers += 1
    for label in range(state.summaries.shape[1]):
        _summarise(state, number, label)


@inlined
def _add(state: Gaussians, number: int, label: int, value: float, sign: float) -> None:
    """Add a value to a class, or with a sign of -1 take it back."""
    tier = moments.tier_of(value)
    moments.add_value(state.sums[tier][number][label], value / UNITS[tier], sign)
    was_used, count = state.tier_counts[number, tier] > 0, 0.0
    for sums in state.sums[tier][number]:
        count += sums.count
    state.tier_counts[number, tier] = count
    if was_used != (count > 0):
        _refresh(state, number)
    else:
        _summarise(state, number, label)


@subroutine
def _admit(state: Gaussians, number: int, outlier: Outlier) -> None:
    """Move a value that was held out into the sums."""
    if outlier.weight > 0:
        _add(state, number, outlier.label, outlier.value, outlier.weight)
        outlier.label, outlier.value, outlier.weight = 0, 0.0, 0.0


@subroutine
def _learn_robustly(state: Gaussians, number: int, label: int, value: float, overall: Moments) -> None:
    """Add a value or hold it out, and admit those that are no longer wild among `overall`."""
    sensor, held = state.sensors[number], state.outliers[number]
    unit, sensor.has_outliers = _unit(sensor), False
    for outlier in held:
        if outlier.weight > 0 and not outliers.is_wild(outlier.value / unit, overall):
            _admit(state, number, outlier)
        sensor.has_outliers |= outlier.weight > 0
    centre = overall.mean * unit
    place = held[outliers.tamest(held, centre)]
    is_wilder = place.weight == 0 or abs(value - centre) > abs(place.value - centre)
    if is_wilder and outliers.is_wild(value / unit, overall):
        _admit(state, number, place)
        place.label, place.value, place.weight, sensor.has_outliers = label, value, 1.0, True
    else:
        _add(state, number, label, value, 1.0)


@subroutine
def _unlearn(state: Gaussians, number: int, label: int, value: float) -> None:
    place = outliers.find(state.outliers[number], label, value)
    if place < 0:
        _add(state, number, label, value, -1.0)
    else:
        outlier = state.outliers[number][place]
        outlier.label, outlier.value, outlier.weight = 0, 0.0, 0.0


@inlined
def _unit(sensor: GaussianSensor) -> float:
    """That of the sensor's summaries."""
    return float(UNITS[sensor.tiers[max(sensor.used_tiers - 1, 0)]])


@inlined
def _overall(summaries: RecordArray[ClassSummary]) -> Moments:
    overall = Moments(0.0, 0.0, 0.0)
    for summary in summaries:
        overall = moments.merged(overall, Moments(summary.count, summary.mean, summary.scatter))
    return overall


@subroutine
def _deviations(distance: float, deviation: float) -> float:
    return max(-_MAX_DEVIATIONS, min(distance / deviation, _MAX_DEVIATIONS))


@inlined
def _score(
    variant: int, summaries: RecordArray[ClassSummary], overall: Moments, value: float, likelihoods: Floats
) -> float:
    """Write the log-likelihoods, and return the evidence scale.

    A class without values is given the distribution of all classes together.
    """
    classes = 0
    for summary in summaries:
        classes += summary.count > 0
    centre, variance = overall.mean, overall.scatter / overall.size
    if not variance > _CONSTANT_BELOW * centre * centre:
        return SILENT
    deviation, lowest, highest = math.sqrt(variance), 0.0, 0.0
    for label, summary in enumerate(summaries):
        count, mean, scatter = summary.count, summary.mean, summary.scatter
        if count == 0:
            count, mean, scatter = overall
        if variant == LINEAR:
            shift = (mean - centre) / deviation
            sure = shift * min(max(count / _SURE_MEAN_VALUES, count / (_SURE_MEAN_SHARE * overall.size)), 1.0)
            lowest, highest = min(lowest, sure), max(highest, sure)
            likelihoods[label] = shift * (_deviations(value - centre, deviation) - shift / 2)
        else:
            own = scatter / count if variant == TEXTBOOK else (scatter + variance) / (count + 1)
            spread = math.sqrt(max(own, VARIANCE_FLOOR * variance))
            likelihoods[label] = -0.5 * _deviations(value - mean, spread) ** 2 - math.log(spread / deviation)
    if classes < 2:
        return 0.0
    return 1 / (highest - lowest + 0.1) if variant == LINEAR else 1.0


@kernel
def run_gaussians(state: Gaussians, values: Floats, steps: SliceSteps, likelihoods: LogLikelihoods) -> None:
    """Carry out the steps on `values[sensor, step]`. NaN is a missing value."""
    for number in range(len(state.sensors)):
        if state.sensors[number].is_stale:
            _refresh(state, number)
    for step in range(len(steps.actions)):
        for number in range(
            len(state.sensors)
        ):  # innermost, since one sensor's divisions wait for each other
            sensor, value, label = state.sensors[number], values[number, step], steps.labels[step]
            scale = ABSENT if math.isnan(value) else SILENT
            action = 0 if math.isnan(value) or steps.epochs[step] < sensor.since else steps.actions[step]
            if action & UNLEARN:
                _unlearn(state, number, label, value)
            summaries = state.summaries[number]
            overall, scaled = _overall(summaries), value / _unit(sensor)
            if sensor.used_tiers and not math.isnan(value):
                scale = _score(
                    sensor.variant, summaries, overall, scaled, likelihoods.values[step, sensor.column]
                )
            likelihoods.evidence_scales[step, sensor.column] = scale
            if action & LEARN:
                if sensor.holds_outliers and (sensor.has_outliers or outliers.is_wild(scaled, overall)):
                    _learn_robustly(state, number, label, value, overall)
                else:
                    _add(state, number, label, value, 1.0)


@kernel
def admit_outliers(state: Gaussians, numbers: Integers) -> None:
    """Move all values that these sensors hold out into their sums."""
    for number in numbers:
        _refresh(state, number)
        for outlier in state.outliers[number]:
            _admit(state, number, outlier)
