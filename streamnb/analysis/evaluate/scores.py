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
    """Precision, recall and F1 of one class."""

    examples: int
    precision: float
    recall: float
    f1: float


class CalibrationBin(Struct):
    """The predictions whose top probability fell in one bin of the reliability diagram."""

    examples: int
    probability: float  # the mean of the top probabilities
    accuracy: float


class QualityScores(Struct):
    """Every measure of quality of one run over a file.

    NaN, which is null in JSON, stands for a measure that these examples do not define.
    """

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
    """The errors made by acting on a class only at or above one probability."""

    threshold: float
    false_positives: int
    false_positive_rate: float
    precision: float
    recall: float


class ScoreAccumulator:
    """Running sums over labelled predictions, from which `QualityScores` are computed."""

    def __init__(self) -> None:
        self._confusion = np.zeros((0, 1), np.int64)  # the first column is for no prediction
        self._calibration = np.zeros((3, CALIBRATION_BINS))
        self._log_loss_sum = self._brier_sum = 0.0
        self._histograms = np.zeros((0, 2, len(_EDGES) + 1), np.int64)  # class × (others, its own) × bin

    def add(self, labelled_predictions: LabelledPredictions, probabilities: Floats) -> None:
        """Add a batch of labelled predictions.

        `probabilities` is predictions × classes, with NaN for what was not published or is no longer kept.
        """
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

    def scores(self, names: list[str]) -> QualityScores:
        self._widen(len(names))
        confusion, totals = self._confusion[:, 1:], self._confusion.sum(axis=1)
        right, predicted = confusion.diagonal(), confusion.sum(axis=0)
        precision = np.nan_to_num(ratio(right, predicted))  # a class that is never predicted scores 0
        recall, f1 = ratio(right, totals), ratio(2 * right, totals + predicted)
        binned, correct, stated = self._calibration
        areas = self._roc_areas()
        return QualityScores(
            examples=int(totals.sum()),
            accuracy=float(ratio(right.sum(), totals.sum())),
            precision=_mean(precision[totals > 0]),
            recall=_mean(recall[totals > 0]),
            f1=_mean(f1[totals > 0]),
            roc_auc=_mean(areas[~np.isnan(areas)]),
            log_loss=float(ratio(self._log_loss_sum, binned.sum())),
            brier_score=float(ratio(self._brier_sum, binned.sum())),
            calibration_error=float(ratio(abs(correct - stated).sum(), binned.sum())),
            first_examples=int(totals.sum() - binned.sum()),
            classes=dict(zip(names, map(ClassScores, *_lists(totals, precision, recall, f1)), strict=True)),
            confusion=confusion.tolist(),
            unpredicted=self._confusion[:, 0].tolist(),
            calibration=list(
                map(
                    CalibrationBin, *_lists(binned.astype(int), ratio(stated, binned), ratio(correct, binned))
                )
            ),
        )

    def thresholds(self, index: int) -> list[ThresholdRow]:
        """The examples whose probability of a class is at least each threshold, whatever their status."""
        at_least = self._histograms[index, :, ::-1].cumsum(axis=1)[:, ::-1]
        wrong, right = at_least[:, np.searchsorted(_EDGES, THRESHOLDS, side="right")]
        return threshold_rows(wrong, right, *at_least[:, 0])

    def _roc_areas(self) -> Floats:
        negatives, positives = self._histograms.astype(float).transpose(1, 0, 2)
        beaten = negatives.cumsum(axis=1) - negatives / 2
        return ratio((positives * beaten).sum(axis=1), positives.sum(axis=1) * negatives.sum(axis=1))

    def _widen(self, classes: int) -> None:
        if more := classes - len(self._confusion):
            self._confusion = np.pad(self._confusion, (0, more))
            self._histograms = np.pad(self._histograms, ((0, more), (0, 0), (0, 0)))


class LearningCurve:
    """Accuracy along the stream, in equal buckets that double in size as the stream grows."""

    def __init__(self, series: int) -> None:
        self._sums = np.zeros((MAX_CURVE_POINTS, 1 + series))  # the first column counts the examples
        self._bucket_size = 1
        self._examples = 0

    def add(self, hits: NDArray[np.bool_]) -> None:
        positions = self._examples + np.arange(len(hits))
        self._examples += len(hits)
        while self._examples > self._bucket_size * MAX_CURVE_POINTS:
            halved = self._sums[::2] + self._sums[1::2]
            self._sums, self._bucket_size = np.vstack([halved, np.zeros_like(halved)]), 2 * self._bucket_size
        np.add.at(self._sums, positions // self._bucket_size, np.column_stack([np.ones(len(hits)), hits]))

    def points(self) -> tuple[Integers, Floats]:
        """Where each bucket ends, and its accuracy by series. A short last bucket joins the one before."""
        sums = self._sums[self._sums[:, 0] > 0]
        if len(sums) > 1 and sums[-1, 0] < self._bucket_size:
            sums = np.vstack([sums[:-2], sums[-2:].sum(axis=0)])
        return sums[:, 0].cumsum().astype(np.int64), sums[:, 1:] / sums[:, :1]


def threshold_rows(wrong: Integers, right: Integers, negatives: int, positives: int) -> list[ThresholdRow]:
    """`wrong` and `right` count the examples that reach each of `THRESHOLDS`."""
    columns = _lists(wrong, ratio(wrong, negatives), ratio(right, right + wrong), ratio(right, positives))
    return list(map(ThresholdRow, THRESHOLDS, *columns))


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """Divide, with NaN where the divisor is not above 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.greater(bottom, 0), np.divide(top, bottom), np.nan)


def _mean(values: Floats) -> float:
    return float(ratio(values.sum(), len(values)))


def _lists(*arrays: NDArray[Any]) -> list[list[Any]]:
    return [array.tolist() for array in arrays]
