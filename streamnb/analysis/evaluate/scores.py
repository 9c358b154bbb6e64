"""Measures of quality, summed batch by batch in memory that does not grow with the file."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from streamnb.engine.records import LabelledPredictions
from streamnb.model.steps import Floats, Integers
from streamnb.monitor.metrics.quality import CALIBRATION_BINS, calibration_sums, log_losses

MAX_CURVE_POINTS = 64
THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)

# Probabilities whose log-odds are within 1/64 of each other tie for ROC AUC, so that none has to be kept.
_EDGES = np.union1d(expit(np.arange(-36, 36, 1 / 64)), THRESHOLDS)


class ClassScores(Struct):
    examples: int
    precision: float
    recall: float
    f1: float


class CalibrationBin(Struct):
    examples: int
    probability: float  # the mean of the top probabilities
    accuracy: float


class Quality(Struct):
    """NaN, which is null in JSON, stands for a measure that these examples do not define."""

    examples: int
    accuracy: float
    precision: float  # like recall and F1, the plain mean over the classes
    recall: float
    f1: float
    roc_auc: float  # the mean of each class against the rest
    log_loss: float
    brier_score: float
    calibration_error: float
    first_examples: int  # of undeclared classes: wrong, and left out of the four measures above
    classes: dict[str, ClassScores]
    confusion: list[list[int]]  # label × prediction, in the order of `classes`
    unpredicted: list[int]  # by label: scored while no class was known
    calibration: list[CalibrationBin]


class ThresholdRow(Struct):
    threshold: float
    false_positives: int
    false_positive_rate: float
    precision: float
    recall: float


class Scoreboard:
    def __init__(self) -> None:
        self._confusion = np.zeros((0, 1), np.int64)  # the first column is for no prediction
        self._calibration = np.zeros((3, CALIBRATION_BINS))
        self._log_loss_sum = self._brier_sum = 0.0
        self._histograms = np.zeros((0, 2, len(_EDGES) + 1), np.int64)  # class × (others, its own) × bin

    def add(self, labelled_predictions: LabelledPredictions, probabilities: Floats) -> None:
        """`probabilities` is judgements × classes, with NaN for what was not published or is not at hand."""
        self._widen(probabilities.shape[1])
        labels = labelled_predictions.labels
        np.add.at(self._confusion, (labels, labelled_predictions.predictions + 1), 1)
        known = ~np.isnan(labelled_predictions.label_probabilities)
        self._log_loss_sum += float(log_losses(labelled_predictions.label_probabilities).sum())
        self._brier_sum += float(labelled_predictions.brier_scores[known].sum())
        correct = labels == labelled_predictions.predictions
        self._calibration += calibration_sums(labelled_predictions.top_probabilities[known], correct[known])
        ranked = ~np.isnan(probabilities[np.arange(len(labels)), labels])
        classes = np.arange(probabilities.shape[1])
        bins = np.searchsorted(_EDGES, np.nan_to_num(probabilities[ranked]), side="right")
        np.add.at(self._histograms, (classes, (labels[ranked, None] == classes).astype(int), bins), 1)

    def scores(self, names: list[str]) -> Quality:
        self._widen(len(names))
        confusion, totals = self._confusion[:, 1:], self._confusion.sum(axis=1)
        right, called = confusion.diagonal(), confusion.sum(axis=0)
        precision = np.nan_to_num(ratio(right, called))  # a class that is never predicted scores 0
        recall, f1 = ratio(right, totals), ratio(2 * right, totals + called)
        judged, correct, stated = self._calibration
        areas = self._roc_areas()
        return Quality(
            examples=int(totals.sum()),
            accuracy=float(ratio(right.sum(), totals.sum())),
            precision=_mean(precision[totals > 0]),
            recall=_mean(recall[totals > 0]),
            f1=_mean(f1[totals > 0]),
            roc_auc=_mean(areas[~np.isnan(areas)]),
            log_loss=float(ratio(self._log_loss_sum, judged.sum())),
            brier_score=float(ratio(self._brier_sum, judged.sum())),
            calibration_error=float(ratio(abs(correct - stated).sum(), judged.sum())),
            first_examples=int(totals.sum() - judged.sum()),
            classes=dict(zip(names, map(ClassScores, *_lists(totals, precision, recall, f1)), strict=True)),
            confusion=confusion.tolist(),
            unpredicted=self._confusion[:, 0].tolist(),
            calibration=list(
                map(
                    CalibrationBin, *_lists(judged.astype(int), ratio(stated, judged), ratio(correct, judged))
                )
            ),
        )

    def thresholds(self, index: int) -> list[ThresholdRow]:
        """What follows from acting on a class only when its probability is at least each threshold."""
        at_least = self._histograms[index, :, ::-1].cumsum(axis=1)[:, ::-1]
        wrong, right = at_least[:, np.searchsorted(_EDGES, THRESHOLDS, side="right")]
        others, own = at_least[:, 0]
        columns = _lists(wrong, ratio(wrong, others), ratio(right, right + wrong), ratio(right, own))
        return list(map(ThresholdRow, THRESHOLDS, *columns))

    def _roc_areas(self) -> Floats:
        others, own = self._histograms.astype(float).transpose(1, 0, 2)
        beaten = others.cumsum(axis=1) - others / 2
        return ratio((own * beaten).sum(axis=1), own.sum(axis=1) * others.sum(axis=1))

    def _widen(self, classes: int) -> None:
        if more := classes - len(self._confusion):
            self._confusion = np.pad(self._confusion, (0, more))
            self._histograms = np.pad(self._histograms, ((0, more), (0, 0), (0, 0)))


class Curve:
    """Hits along the stream, in equal stretches that double in length as it grows."""

    def __init__(self, series: int) -> None:
        self._sums = np.zeros((MAX_CURVE_POINTS, 1 + series))  # the first column counts the examples
        self._stretch = 1
        self._examples = 0

    def add(self, hits: NDArray[np.bool_]) -> None:
        positions = self._examples + np.arange(len(hits))
        self._examples += len(hits)
        while self._examples > self._stretch * MAX_CURVE_POINTS:
            halved = self._sums[::2] + self._sums[1::2]
            self._sums, self._stretch = np.vstack([halved, np.zeros_like(halved)]), 2 * self._stretch
        np.add.at(self._sums, positions // self._stretch, np.column_stack([np.ones(len(hits)), hits]))

    def points(self) -> tuple[Integers, Floats]:
        """Where each stretch ends, and their accuracies by series. A short last one joins the one before."""
        sums = self._sums[self._sums[:, 0] > 0]
        if len(sums) > 1 and sums[-1, 0] < self._stretch:
            sums = np.vstack([sums[:-2], sums[-2:].sum(axis=0)])
        return sums[:, 0].cumsum().astype(np.int64), sums[:, 1:] / sums[:, :1]


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """NaN where there is nothing to divide by."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.greater(bottom, 0), np.divide(top, bottom), np.nan)


def _mean(values: Floats) -> float:
    return float(ratio(values.sum(), len(values)))


def _lists(*arrays: NDArray[Any]) -> list[list[Any]]:
    return [array.tolist() for array in arrays]
