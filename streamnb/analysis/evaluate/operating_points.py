"""The threshold at which each class holds a false-positive rate, by the daemon's own rule for `ok`."""

import math

import numpy as np
from msgspec import Struct
from scipy.special import betaincinv

from streamnb.analysis.evaluate.scores import THRESHOLDS, ThresholdRow, ratio, threshold_rows
from streamnb.engine.records import LabelledPredictions
from streamnb.model.steps import NO_EVIDENCE, OK, Floats, Integers

CONFIDENCE = 0.95
_TAIL = (1 - CONFIDENCE) / 2

# The thresholds on offer: those whose distance from 1 has three digits. Predictions are counted against the
# very floats that a config would hold, so rounding and ties cannot move one across.
_THRESHOLDS = np.unique(
    [(10**places - digits) / 10**places for places in range(3, 20) for digits in range(1001)]
)


class OperatingPoint(Struct):
    """What follows from one threshold of one class."""

    threshold: float
    false_positives: int
    false_positive_rate: float
    interval: tuple[float, float]  # of that rate
    precision: float
    recall: float


class ClassRate(Struct):
    """How one class can hold the rate."""

    negatives: int  # examples of the other classes
    holds: bool  # if not, `point` is the nearest that a threshold comes
    point: OperatingPoint | None  # None with no negatives
    cautious: OperatingPoint | None  # where the whole interval is within the rate


class VerdictCounts:
    """Predictions with the status `ok`, by class, by rightness and by the highest threshold that they reach.

    Examples that were scored while the model was warming up are left out: none could be a false positive.
    """

    def __init__(self) -> None:
        self._examples = np.zeros(0, np.int64)  # by label
        self._reached = np.zeros((0, 2, len(_THRESHOLDS)), np.int64)  # class × (wrong, right) × threshold

    def add(self, labelled: LabelledPredictions, statuses: Floats, classes: int) -> None:
        """`statuses` are the model's, before any threshold, with NaN where one is no longer kept."""
        self._widen(classes)
        np.add.at(self._examples, labelled.labels[np.isin(statuses, (OK, NO_EVIDENCE))], 1)
        acted = labelled.where((statuses == OK) & (labelled.predictions >= 0))
        highest = np.searchsorted(_THRESHOLDS, acted.top_probabilities, side="right") - 1
        is_right = (acted.labels == acted.predictions).astype(int)
        np.add.at(self._reached, (acted.predictions, is_right, highest), 1)

    def holding(self, rate: float, names: list[str]) -> dict[str, ClassRate]:
        self._widen(len(names))
        return {name: self._class_rate(index, rate) for index, name in enumerate(names)}

    def thresholds(self, names: list[str]) -> dict[str, list[ThresholdRow]]:
        """What each of `THRESHOLDS` would do in a config."""
        self._widen(len(names))
        places, examples = np.searchsorted(_THRESHOLDS, THRESHOLDS), int(self._examples.sum())
        rows = {}
        for index, (name, positives) in enumerate(zip(names, self._examples.tolist(), strict=True)):
            wrong, right = self._at_least(index)[:, places]
            rows[name] = threshold_rows(wrong, right, examples - positives, positives)
        return rows

    def _at_least(self, index: int) -> Integers:
        """A class's (wrong, right) predictions × the thresholds that let them through."""
        return self._reached[index, :, ::-1].cumsum(axis=1)[:, ::-1]

    def _class_rate(self, index: int, rate: float) -> ClassRate:
        positives = int(self._examples[index])
        negatives = int(self._examples.sum()) - positives
        if not negatives:
            return ClassRate(0, holds=False, point=None, cautious=None)
        # No prediction has less than an even share, so any lower threshold does the same.
        start = int(np.searchsorted(_THRESHOLDS, 1 / len(self._examples), side="right")) - 1
        wrong, right = self._at_least(index)[:, start:]

        def point(place: int) -> OperatingPoint:
            mistakes, hits = int(wrong[place]), int(right[place])
            return OperatingPoint(
                float(_THRESHOLDS[start:][place]),
                mistakes,
                mistakes / negatives,
                exact_interval(mistakes, negatives),
                float(ratio(hits, hits + mistakes)),
                float(ratio(hits, positives)),
            )

        holding = np.flatnonzero(wrong / negatives <= rate)
        if not len(holding):
            return ClassRate(negatives, holds=False, point=point(-1), cautious=None)
        drops = holding[np.diff(wrong[holding], prepend=-1) != 0]
        cautious = next((each for each in map(point, drops) if each.interval[1] <= rate), None)
        return ClassRate(negatives, holds=True, point=point(holding[0]), cautious=cautious)

    def _widen(self, classes: int) -> None:
        if more := classes - len(self._examples):
            self._examples = np.pad(self._examples, (0, more))
            self._reached = np.pad(self._reached, ((0, more), (0, 0), (0, 0)))


def exact_interval(mistakes: int, examples: int) -> tuple[float, float]:
    """Clopper and Pearson's interval for a rate.

    It also holds for a threshold that was chosen to let through so many: that one's true rate lies between
    those of two order statistics, and the interval's ends are quantiles of theirs.

    >>> [round(end, 5) for end in exact_interval(4, 4827)]
    [0.00023, 0.00212]
    """
    low = betaincinv(mistakes, examples - mistakes + 1, _TAIL) if mistakes else 0.0
    high = betaincinv(mistakes + 1, examples - mistakes, 1 - _TAIL) if mistakes < examples else 1.0
    return float(low), float(high)


def negatives_needed(rate: float) -> int:
    """The fewest negatives whose interval can lie within the rate, which it does if none is a mistake.

    >>> negatives_needed(0.001)
    3688
    """
    return math.ceil(math.log(_TAIL) / math.log1p(-rate))
