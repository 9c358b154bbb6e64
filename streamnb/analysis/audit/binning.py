"""A sensor's outputs as bins and ranks, in which only their order is left."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from streamnb.model.steps import Floats, Integers

Flags = NDArray[np.bool_]

MAX_BINS = 12
EVENTS_PER_CELL = 30
SHUFFLES = 24


class BinnedSensor(NamedTuple):
    """One sensor's outputs for one class against the rest, event by event."""

    bins: Integers  # -1 where it gave no output
    ranks: Floats  # inside the event's own class, centred; 0 where it gave no output


class ClassPermutations:
    """The events' classes, and seeded orders that shuffle the events inside each class."""

    def __init__(self, classes: Integers) -> None:
        random = np.random.default_rng(0)
        self.classes = classes
        self.orders = [np.argsort(classes + random.random(len(classes))) for _ in range(SHUFFLES + 1)]


def prepare_sensor(scores: Floats, labels: ClassPermutations, positive: int) -> BinnedSensor:
    """Bin and rank one sensor's scores.

    `scores` is any rising function of its probability for the class, and NaN where it gave none.
    """
    present = ~np.isnan(scores)
    bins, ranks = np.full(len(scores), -1), np.zeros(len(scores))
    if present.any():
        _, levels = np.unique(scores[present], return_inverse=True)
        classes = labels.classes[present]
        bins[present] = _cut(levels, classes == positive)[levels]
        ranks[present] = _ranks_inside_classes(levels, classes)
    return BinnedSensor(bins, ranks)


def scored_by_both(first: BinnedSensor, second: BinnedSensor) -> Flags:
    return (first.bins >= 0) & (second.bins >= 0)


def rank_correlation(first: Floats, second: Floats) -> float:
    first, second = first - first.mean(), second - second.mean()
    spread = math.sqrt((first @ first) * (second @ second))
    return float(np.clip(first @ second / spread, -1, 1)) if spread > 1e-9 else math.nan


def _cut(levels: Integers, inside: Flags) -> Integers:
    """The bin of each distinct output. Ties stay together; bins are finest where the class is in doubt."""
    totals, hits = np.bincount(levels), np.bincount(levels, inside)
    most = int(np.clip(math.sqrt(len(levels) / EVENTS_PER_CELL), 3, MAX_BINS))
    if len(totals) <= most:
        return np.arange(len(totals))
    share = isotonic_regression(hits / totals, weights=totals).x
    parts = (hits, totals - hits, totals * share * (1 - share))
    weights = np.sum([part / part.sum() for part in parts if part.any()], axis=0)
    middles = (np.cumsum(weights) - weights / 2) / weights.sum()
    return np.unique((middles * most).astype(int), return_inverse=True)[1]


def _ranks_inside_classes(levels: Integers, classes: Integers) -> Floats:
    keys = classes * (levels.max() + 1) + levels
    ordered, sizes = np.sort(keys), np.bincount(classes)
    middles = (np.searchsorted(ordered, keys, "left") + np.searchsorted(ordered, keys, "right")) / 2
    ranks: Floats = (middles - (np.cumsum(sizes) - sizes)[classes]) / sizes[classes] - 0.5
    return ranks
