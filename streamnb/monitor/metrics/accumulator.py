"""The totals of committed work. Small batches are set aside and counted together, a column at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import TypeVar

import numpy as np

from streamnb.config import Config
from streamnb.engine import REJECT_REASONS
from streamnb.engine.records import LABEL_OUTCOMES, Batch, LabelledPredictions, Outcome, Tally
from streamnb.model.steps import STATUSES, Floats
from streamnb.monitor.catalog import LATENCY_BUCKETS_SECONDS, Metric
from streamnb.monitor.metrics.drift import DriftDetector
from streamnb.monitor.metrics.feedback import Feedback
from streamnb.monitor.metrics.notices import Notices
from streamnb.monitor.metrics.quality import Quality, log_losses
from streamnb.monitor.metrics.samples import ClassNumbers, Histogram, Sample, samples_by_label

FOLD_AT_BATCHES = 256
FOLD_AT_RECORDS = 4096
RECENT_LATENCIES = 1000
CROSS_PARTITION = "other_partition"

Key = TypeVar("Key")


class _Unfolded:
    def __init__(self) -> None:
        self.tallies: list[Tally] = []
        self.labelled_predictions: list[LabelledPredictions] = []
        self.event_times: list[float] = []
        self.commit_times: list[float] = []
        self.commit_events: list[int] = []
        self.records = 0


class MetricsAccumulator:
    """Not thread-safe. Call `fold` before reading anything."""

    def __init__(self, config: Config, notices: Notices, clock: Callable[[], float]) -> None:
        self._notices = notices
        self._clock = clock
        self._unfolded = _Unfolded()
        self._classes = ClassNumbers()
        self._class_names: list[str] = []
        self._latencies = Histogram(LATENCY_BUCKETS_SECONDS)
        self._drift = DriftDetector()
        self._feedback = Feedback()
        self._last_drift_at = 0.0
        self.drifts = 0
        self.totals = Tally()
        self.quality = Quality(self._classes)
        self.recent_latencies_seconds: Floats = np.empty(0)
        self.use_classes(config.model.class_names)

    def use_classes(self, names: Sequence[str]) -> None:
        """Name the classes that the indexes of the coming outcomes stand for."""
        self.fold()
        self._class_names = list(names)
        self._class_numbers = self._classes.table(names)

    def add(self, batch: Batch, outcome: Outcome) -> None:
        if outcome.classes and outcome.classes != self._class_names:
            self.use_classes(outcome.classes)
        unfolded = self._unfolded
        unfolded.tallies.append(outcome.tally)
        if len(outcome.labelled_predictions.labels):
            unfolded.labelled_predictions.append(outcome.labelled_predictions)
        if rows := outcome.rows:
            times = batch.times
            unfolded.event_times += times if len(rows) == len(times) else [times[row] for row in rows]
            unfolded.commit_times.append(self._clock())
            unfolded.commit_events.append(len(rows))
        unfolded.records += len(batch.values)
        if unfolded.records >= FOLD_AT_RECORDS or len(unfolded.tallies) >= FOLD_AT_BATCHES:
            self.fold()

    def fold(self) -> None:
        if not self._unfolded.tallies:
            return
        unfolded, self._unfolded = self._unfolded, _Unfolded()
        tally = _summed(unfolded.tallies)
        self.totals = _summed([self.totals, tally])
        if unfolded.event_times:
            self._fold_latencies(unfolded)
        labelled = (
            self._fold_judgements(unfolded.labelled_predictions)
            if unfolded.labelled_predictions
            else Counter()
        )
        self._fold_shares(labelled, tally)
        if tally.labels[CROSS_PARTITION]:
            self._notices.check_partitions(crossed=True)

    def _fold_latencies(self, unfolded: _Unfolded) -> None:
        event_times = np.fromiter(unfolded.event_times, np.float64, len(unfolded.event_times))
        commit_times = np.repeat(unfolded.commit_times, unfolded.commit_events)
        latencies = np.maximum(commit_times - event_times, 0.0)  # a producer's clock may be ahead
        self._latencies.observe(latencies)
        recent = np.concatenate((self.recent_latencies_seconds, latencies[-RECENT_LATENCIES:]))
        self.recent_latencies_seconds = recent[-RECENT_LATENCIES:]

    def _fold_judgements(self, parts: list[LabelledPredictions]) -> Counter[str]:
        """Returns the number of labels of each class."""
        judged = LabelledPredictions(*map(np.concatenate, zip(*parts, strict=True)))
        losses = log_losses(judged.label_probabilities)
        numbers = self._class_numbers
        numbered = judged._replace(labels=numbers[judged.labels], predictions=numbers[judged.predictions])
        self.quality.add(numbered, losses)
        for drift in self._drift.add(losses):
            self.drifts += 1
            self._last_drift_at = self._clock()
            self._notices.drifted(drift)
        return +Counter(dict(zip(self._class_names, np.bincount(judged.labels).tolist(), strict=False)))

    def _fold_shares(self, labelled: Counter[str], tally: Tally) -> None:
        predicted = _regrouped((name, count) for (name, _), count in tally.predictions.items() if name)
        if self._feedback.add(labelled, predicted):
            self._notices.check_shares(self._feedback.recent)

    def samples(self) -> Iterator[Sample]:
        yield from self._class_samples()
        totals = self.totals
        fates = _from_zero(LABEL_OUTCOMES, totals.labels)
        yield Sample(Metric.CROSS_PARTITION, fates.pop(CROSS_PARTITION))
        yield from samples_by_label(Metric.LABELS, fates)
        yield from samples_by_label(Metric.REJECTED, _from_zero(REJECT_REASONS, totals.rejected))
        yield from samples_by_label(Metric.FORGOTTEN, _from_zero(("window", "cap"), totals.forgotten))
        yield Sample(Metric.LATENCY, self._latencies.value())
        yield Sample(Metric.DRIFTS, self.drifts)
        yield Sample(Metric.LAST_DRIFT, self._last_drift_at)
        gap = self._feedback.recent.widest_gap()
        yield Sample(Metric.SHARE_GAP, gap.width if gap else 0.0)
        yield from self.quality.samples()

    def _class_samples(self) -> Iterator[Sample]:
        label_of, totals = self._classes.label, self.totals
        predicted = _regrouped(
            ((label_of(name), status), count) for (name, status), count in totals.predictions.items()
        )
        known = self._classes.slot_labels[1:]
        for labels, count in _from_zero([("", "warming_up"), *product(known, STATUSES)], predicted).items():
            yield Sample(Metric.PREDICTIONS, count, labels)
        for metric, by_class in ((Metric.LEARNED, totals.learned), (Metric.UNLEARNED, totals.unlearned)):
            counts = _regrouped((label_of(name), count) for name, count in by_class.items())
            yield from samples_by_label(metric, _from_zero(known, counts))


def _summed(tallies: Sequence[Tally]) -> Tally:
    counters = ([getattr(tally, name) for tally in tallies] for name in Tally.__struct_fields__)
    return Tally(*(_regrouped(item for part in parts if part for item in part.items()) for parts in counters))


def _regrouped(counts: Iterable[tuple[Key, int]]) -> Counter[Key]:
    sums: Counter[Key] = Counter()
    for key, count in counts:
        sums[key] += count
    return sums


def _from_zero(known: Iterable[Key], counts: Mapping[Key, int]) -> dict[Key, int]:
    """A series that first appears at 1 shows no increase, and an alert would miss it."""
    return {**dict.fromkeys(known, 0), **counts}
