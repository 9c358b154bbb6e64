"""The quality of the published predictions, as sums and counts that add up across replicas."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from streamnb.engine.records import LabelledPredictions
from streamnb.model.steps import Floats, Integers
from streamnb.monitor.catalog import LABEL_DELAY_BUCKETS_SECONDS, Metric
from streamnb.monitor.metrics.samples import ClassNumbers, Distribution, Histogram, Sample

RECENT_LABELS = 1000
CALIBRATION_BINS = 10
LEAST_PROBABILITY = 1e-15
MAX_CLASSES_WITH_EMPTY_CELLS = 10  # with more, a confusion cell off the diagonal appears when first used
BASELINES = ("majority", "last_label")

Booleans = NDArray[np.bool_]


def log_losses(label_probabilities: Floats) -> Floats:
    """The loss of each prediction whose label was a known class: no other had a probability."""
    known = label_probabilities[~np.isnan(label_probabilities)]
    return -np.log(np.clip(known, LEAST_PROBABILITY, 1.0))


def calibration_sums(top_probabilities: Floats, correct: Booleans) -> Floats:
    """Three rows with a column for each bin: the predictions, those right, and their summed probability."""
    bins = np.minimum((top_probabilities * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)
    rows = [np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, correct, top_probabilities)]
    return np.array(rows, np.float64)


class Baselines:
    """The majority and last-label baselines. Each predicts a label before it sees it."""

    def __init__(self) -> None:
        self._counts = np.zeros(1, np.int64)
        self._last = 0

    def hits(self, labels: Integers) -> tuple[Booleans, Booleans]:
        previous = np.concatenate(([self._last], labels[:-1]))
        self._last = int(labels[-1])
        return self._majorities(labels) == labels, previous == labels

    def _majorities(self, labels: Integers) -> Integers:
        """The commonest class before each label; the one known first, among equals."""
        added = np.bincount(labels, minlength=len(self._counts))
        before = np.concatenate((self._counts, np.zeros(len(added) - len(self._counts), np.int64)))
        self._counts = before + added
        contenders = np.flatnonzero(self._counts >= before.max())
        leaders = np.full(len(labels), contenders[0])
        if len(contenders) > 1:
            best = np.full(len(labels), -1)
            for number in contenders:
                seen = labels == number
                running = before[number] + seen.cumsum() - seen
                leaders[running > best] = number
                np.maximum(best, running, out=best)
        return leaders


class RealAccuracy:
    """Accuracy on the labels that were sent, leaving out those that were assumed."""

    def __init__(self) -> None:
        self._judged = self._correct = 0
        self.recent_hits: Booleans = np.zeros(0, np.bool_)

    def add(self, hits: Booleans) -> None:
        self._judged += len(hits)
        self._correct += int(np.count_nonzero(hits))
        self.recent_hits = np.concatenate((self.recent_hits, hits[-RECENT_LABELS:]))[-RECENT_LABELS:]

    def recent_accuracy(self) -> float | None:
        return float(self.recent_hits.mean()) if self._judged else None

    def samples(self) -> Iterator[Sample]:
        yield Sample(Metric.REAL_JUDGED, self._judged)
        yield Sample(Metric.REAL_CORRECT, self._correct)
        if (accuracy := self.recent_accuracy()) is not None:
            yield Sample(Metric.REAL_ACCURACY, accuracy)


class QualityMetrics:
    """Running accuracy, losses, calibration and confusion of the predictions that got a label."""

    def __init__(self, classes: ClassNumbers) -> None:
        self._classes = classes
        self._baselines = Baselines()
        self._confusion = np.zeros((classes.SLOTS, classes.SLOTS), np.int64)
        self._calibration = np.zeros((3, CALIBRATION_BINS))
        self._hits = np.zeros(1 + len(BASELINES), np.int64)  # the model's, then each baseline's
        self._recent_hits = np.zeros((len(self._hits), 0), np.bool_)
        self._delays = Histogram(LABEL_DELAY_BUCKETS_SECONDS)
        self._log_loss = self._brier_score = Distribution(0.0, 0)
        self.labelled = 0

    def add(self, labelled_predictions: LabelledPredictions, losses: Floats) -> None:
        """Add one or more labelled predictions, whose classes are given by their `ClassNumbers`."""
        correct = labelled_predictions.labels == labelled_predictions.predictions
        hits = np.stack((correct, *self._baselines.hits(labelled_predictions.labels)))
        self.labelled += len(correct)
        self._hits += [np.count_nonzero(row) for row in hits]
        self._recent_hits = np.hstack((self._recent_hits, hits[:, -RECENT_LABELS:]))[:, -RECENT_LABELS:]
        self._delays.observe(np.maximum(labelled_predictions.delays_seconds, 0.0))
        self._log_loss = _added(self._log_loss, losses)
        self._count_confusion(labelled_predictions.labels, labelled_predictions.predictions)
        # As for the log-loss: a class's first example, where it was not declared, had no probability.
        known = ~np.isnan(labelled_predictions.label_probabilities)
        self._brier_score = _added(self._brier_score, labelled_predictions.brier_scores[known])
        self._calibration += calibration_sums(labelled_predictions.top_probabilities[known], correct[known])

    def _count_confusion(self, labels: Integers, predictions: Integers) -> None:
        slots = self._classes.SLOTS
        counts = np.bincount(np.minimum(labels, slots - 1) * slots + np.minimum(predictions, slots - 1))
        self._confusion.reshape(-1)[: len(counts)] += counts

    def recent_accuracies(self) -> tuple[float | None, dict[str, float]]:
        """The model's accuracy and each baseline's, over the latest `RECENT_LABELS`."""
        if not self.labelled:
            return None, {}
        model, *baselines = self._recent_hits.mean(axis=1).tolist()
        return model, dict(zip(BASELINES, baselines, strict=True))

    def samples(self) -> Iterator[Sample]:
        yield Sample(Metric.JUDGED, self.labelled)
        yield Sample(Metric.CORRECT, int(self._hits[0]))
        for baseline, hits in zip(BASELINES, self._hits[1:].tolist(), strict=True):
            yield Sample(Metric.BASELINE_CORRECT, hits, (baseline,))
        accuracy, baselines = self.recent_accuracies()
        if accuracy is not None:
            yield Sample(Metric.ACCURACY, accuracy)
        for baseline, ratio in baselines.items():
            yield Sample(Metric.BASELINE_ACCURACY, ratio, (baseline,))
        yield Sample(Metric.LOG_LOSS, self._log_loss)
        yield Sample(Metric.BRIER_SCORE, self._brier_score)
        yield Sample(Metric.LABEL_DELAY, self._delays.value())
        yield from self._calibration_samples()
        yield from self._confusion_samples()

    def _calibration_samples(self) -> Iterator[Sample]:
        metrics = (Metric.CALIBRATION_JUDGED, Metric.CALIBRATION_CORRECT, Metric.CALIBRATION_PROBABILITY)
        for metric, sums in zip(metrics, self._calibration.tolist(), strict=True):
            for number, value in enumerate(sums, start=1):
                yield Sample(metric, value, (f"{number / CALIBRATION_BINS:.1f}",))

    def _confusion_samples(self) -> Iterator[Sample]:
        names = self._classes.slot_labels
        counts = self._confusion[: len(names), : len(names)]
        shown = counts > 0
        few = len(names) - 1 <= MAX_CLASSES_WITH_EMPTY_CELLS
        shown[1:, 1:] |= True if few else np.eye(len(names) - 1, dtype=np.bool_)
        for (label, prediction), count in zip(
            np.argwhere(shown).tolist(), counts[shown].tolist(), strict=True
        ):
            yield Sample(Metric.CONFUSION, count, (names[label], names[prediction]))


def _added(summary: Distribution, values: Floats) -> Distribution:
    return Distribution(summary.total + float(values.sum()), summary.observations + len(values))
