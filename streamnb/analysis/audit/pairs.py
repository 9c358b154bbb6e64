"""The choice of the pairs of sensors to measure, and the summary of each pair over the classes."""

import math
from itertools import combinations

import numpy as np
from msgspec import Struct

from streamnb.analysis.audit.binning import (
    BinnedSensor,
    ClassPermutations,
    prepare_sensor,
    rank_correlation,
    scored_by_both,
)
from streamnb.analysis.audit.dependence import Dependence, Kind, measure
from streamnb.model.steps import Floats

MAX_SENSORS = 256
MAX_PAIRS = 600
LEAST_EVENTS = 15  # scored by both sensors in a class, and outside it
# The chance that sensors which are all independent give any finding at all.
FALSE_ALARM_RATE = 0.002
# Two sensors are redundant when their ranks go together this closely, unless the gap between them tells the
# class (as that between temperature and dew point tells rain), so that together they gain this much accuracy.
REDUNDANT_CORRELATION = 0.9
USEFUL_JOINT_GAIN = 0.01

_SEVERITY: tuple[Kind, ...] = ("none", "equal", "unequal")


class Pair(Struct):
    """Two sensors, with their dependence for each audited class and overall."""

    sensors: tuple[str, str]
    redundant: bool
    dependence: Kind
    correlation: float  # of ranks, inside the classes
    worst_class: str
    classes: dict[str, Dependence]

    @property
    def worst(self) -> Dependence:
        return self.classes[self.worst_class]


class OneVsRest:
    """Every sensor's binned outputs for one class against the rest."""

    def __init__(self, positive: int, log_odds: Floats, labels: ClassPermutations) -> None:
        self.positive = positive
        self.sensors: list[BinnedSensor] = [prepare_sensor(column, labels, positive) for column in log_odds.T]
        self._inside = labels.classes == positive

    def has_enough(self, first: int, second: int) -> bool:
        inside = self._inside[scored_by_both(self.sensors[first], self.sensors[second])]
        return min(int(inside.sum()), int((~inside).sum())) >= LEAST_EVENTS

    def correlation(self, first: int, second: int) -> float:
        both = scored_by_both(self.sensors[first], self.sensors[second])
        found = rank_correlation(self.sensors[first].ranks[both], self.sensors[second].ranks[both])
        if math.isnan(found) and np.ptp(bins := self.sensors[first].bins[both]):
            # A sensor that never errs is constant inside the classes, yet another may still repeat it.
            return 1.0 if np.array_equal(bins, self.sensors[second].bins[both]) else found
        return found

    def similarity(self) -> Floats:
        """Sensors × sensors: the stronger of the rank correlations inside the class and outside it."""
        ranks = np.array([sensor.ranks for sensor in self.sensors])
        with np.errstate(divide="ignore", invalid="ignore"):
            sides = [np.corrcoef(ranks[:, side]) for side in (self._inside, ~self._inside)]
        strongest: Floats = np.abs(np.nan_to_num(sides)).max(axis=0)
        return strongest


def measure_pairs(names: list[str], views: dict[str, OneVsRest], labels: ClassPermutations) -> list[Pair]:
    """Measure the pairs of sensors, and return the most harmful first. `views` are by class."""
    candidates = list(combinations(range(min(len(names), MAX_SENSORS)), 2))
    significance = FALSE_ALARM_RATE / max(1, len(candidates) * len(views))
    pairs = []
    for first, second in _most_correlated(candidates, views):
        usable = {name: view for name, view in views.items() if view.has_enough(first, second)}
        found = {
            name: measure(view.sensors[first], view.sensors[second], labels, view.positive, significance)
            for name, view in usable.items()
        }
        if found:
            correlations = [view.correlation(first, second) for view in usable.values()]
            pairs.append(_summarise_pair((names[first], names[second]), found, correlations))
    return sorted(pairs, key=lambda pair: (*_harm(pair.worst), np.nan_to_num(pair.correlation)), reverse=True)


def _summarise_pair(
    sensors: tuple[str, str], found: dict[str, Dependence], correlations: list[float]
) -> Pair:
    correlation = float(np.mean([each for each in correlations if not math.isnan(each)] or math.nan))
    return Pair(
        sensors=sensors,
        redundant=correlation >= REDUNDANT_CORRELATION and not any(map(_gains_jointly, found.values())),
        dependence=max((each.kind for each in found.values()), key=_SEVERITY.index),
        correlation=correlation,
        worst_class=max(found, key=lambda name: _harm(found[name])),
        classes=found,
    )


def _gains_jointly(found: Dependence) -> bool:
    return found.joint_gain > USEFUL_JOINT_GAIN + 0.5 / math.sqrt(found.examples)  # beyond sampling noise


def _harm(found: Dependence) -> tuple[float, float, int]:
    return found.decisions_changed, found.distance, _SEVERITY.index(found.kind)


def _most_correlated(candidates: list[tuple[int, int]], views: dict[str, OneVsRest]) -> list[tuple[int, int]]:
    """The candidates, or the `MAX_PAIRS` most correlated if there are more."""
    if len(candidates) <= MAX_PAIRS:
        return candidates
    similarity = np.max([view.similarity() for view in views.values()], axis=0)
    return sorted(candidates, key=lambda pair: -similarity[pair])[:MAX_PAIRS]
