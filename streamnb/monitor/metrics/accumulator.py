"""The totals of committed work. Small batches are buffered and counted together, a column at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import TypeVar

import numpy as np

from streamnb.config import Config
from streamnb.engine import REJECT_REASONS
from streamnb.engine.records import (
    EMBEDDING_RESULTS,
    LABEL_OUTCOMES,
    OUTLIER_KINDS,
    Batch,
    LabelledPredictions,
    Outcome,
    Tally,
)
from streamnb.model.steps import STATUSES, Floats
from streamnb.monitor.catalog import LATENCY_BUCKETS_SECONDS, Metric
from streamnb.monitor.metrics.config_fit import ConfigFit
from streamnb.monitor.metrics.drift import DriftDetector
from streamnb.monitor.metrics.feedback import ClassShareWindow
from streamnb.monitor.metrics.notices import WarningLog
from streamnb.monitor.metrics.quality import QualityMetrics, RealAccuracy, log_losses
from streamnb.monitor.metrics.samples import ClassNumbers, Histogram, Sample, samples_by_label
from streamnb.monitor.metrics.verdicts import VerdictChecks

FLUSH_AT_BATCHES = 256
FLUSH_AT_RECORDS = 4096
RECENT_LATENCIES = 1000
CROSS_PARTITION = "other_partition"

Key = TypeVar("Key")


class _Buffer:
    """The results of committed batches that are not yet in the totals."""

    def __init__(self) -> None:
        self.tallies: list[Tally] = []
        self.labelled_predictions: list[LabelledPredictions] = []
        self.real_hits: list[bool] = []
        self.event_times: list[float] = []
        self.commit_times: list[float] = []
        self.commit_events: list[int] = []
        self.records = 0


class MetricsAccumulator:
    """The running totals behind the flow, label and quality metrics.

    It is not thread-safe. Call `flush` before reading anything.
    """

    def __init__(self, config: Config, warnings: WarningLog, clock: Callable[[], float]) -> None:
        self._warnings = warnings
        self._clock = clock
        self._assumes = config.labels.assumes
        self._routes = list(config.output.routes_by_name)
        self._verdicts = VerdictChecks(config, warnings)
        self._fit = ConfigFit(config, warnings)
        self._buffer = _Buffer()
        self._classes = ClassNumbers()
        self._class_names: list[str] = []
        self._latencies = Histogram(LATENCY_BUCKETS_SECONDS)
        self._drift = DriftDetector()
        self._feedback = ClassShareWindow()
        self._last_drift_at = 0.0
        self.drifts = self._assumed_judged = 0
        self.totals = Tally()
        self.quality = QualityMetrics(self._classes)
        self.real = RealAccuracy()
        self.recent_latencies_seconds: Floats = np.empty(0)
        self.use_classes(config.model.class_names)

    @property
    def assumed(self) -> int:
        """The labels assumed. A frozen model learns none, but is still judged by them."""
        return max(self.totals.labels["assumed"], self._assumed_judged)

    def use_classes(self, names: Sequence[str]) -> None:
        """Name the classes that the indexes of the coming outcomes stand for."""
        self.flush()
        self._class_names = list(names)
        self._class_numbers = self._classes.table(names)
        self._verdicts.use_classes(names)
        self._fit.use_classes(names)
        self._warnings.check_class_names(names)

    def add(self, batch: Batch, outcome: Outcome) -> None:
        if outcome.classes and outcome.classes != self._class_names:
            self.use_classes(outcome.classes)
        self._fit.add_posteriors(outcome.posterior_classes)
        buffer = self._buffer
        buffer.tallies.append(outcome.tally)
        if len(outcome.labelled_predictions.labels):
            buffer.labelled_predictions.append(outcome.labelled_predictions)
        buffer.real_hits += outcome.real_hits
        if rows := outcome.rows:
            times = batch.times
            buffer.event_times += times if len(rows) == len(times) else [times[row] for row in rows]
            buffer.commit_times.append(self._clock())
            buffer.commit_events.append(len(rows))
        buffer.records += len(batch.values)
        if buffer.records >= FLUSH_AT_RECORDS or len(buffer.tallies) >= FLUSH_AT_BATCHES:
            self.flush()

    def flush(self) -> None:
        """Add the buffered batches to the totals."""
        if not self._buffer.tallies:
            return
        buffer, self._buffer = self._buffer, _Buffer()
        tally = _summed(buffer.tallies)
        self.totals = _summed([self.totals, tally])
        if buffer.event_times:
            self._add_latencies(buffer)
        if buffer.real_hits:
            self.real.add(np.array(buffer.real_hits))
        labelled = (
            self._add_labelled_predictions(buffer.labelled_predictions)
            if buffer.labelled_predictions
            else Counter()
        )
        self._add_class_shares(labelled, tally)
        self._verdicts.add_predictions(tally.predictions)
        self._fit.check(self.totals)
        if tally.outliers:
            self._warnings.wrong_times(self.totals.outliers)

    def _add_latencies(self, buffer: _Buffer) -> None:
        event_times = np.fromiter(buffer.event_times, np.float64, len(buffer.event_times))
        commit_times = np.repeat(buffer.commit_times, buffer.commit_events)
        latencies = np.maximum(commit_times - event_times, 0.0)  # a producer's clock may be ahead
        latencies = latencies[event_times > 0]  # the others have no timestamp
        self._latencies.observe(latencies)
        recent = np.concatenate((self.recent_latencies_seconds, latencies[-RECENT_LATENCIES:]))
        self.recent_latencies_seconds = recent[-RECENT_LATENCIES:]

    def _add_labelled_predictions(self, parts: list[LabelledPredictions]) -> Counter[str]:
        """Update the quality metrics and the drift detector, and return the labels' count by class."""
        labelled = LabelledPredictions(*map(np.concatenate, zip(*parts, strict=True)))
        losses = log_losses(labelled.label_probabilities)
        numbers = self._class_numbers
        numbered = labelled._replace(
            labels=numbers[labelled.labels], predictions=numbers[labelled.predictions]
        )
        self.quality.add(numbered, losses)
        self._assumed_judged += int(labelled.is_assumed.sum())
        self._verdicts.add_labelled(labelled, is_frozen=self.totals.labels["frozen"] > 0)
        if not self._assumes:
            self.real.add(labelled.labels == labelled.predictions)
        for drift in self._drift.add(losses):
            self.drifts += 1
            self._last_drift_at = self._clock()
            self._warnings.drifted(drift)
        return +Counter(dict(zip(self._class_names, np.bincount(labelled.labels).tolist(), strict=False)))

    def _add_class_shares(self, labelled: Counter[str], tally: Tally) -> None:
        predicted = _regrouped((name, count) for (name, _), count in tally.predictions.items() if name)
        if self._feedback.add(labelled, predicted):
            self._warnings.check_shares(self._feedback.recent)

    def samples(self) -> Iterator[Sample]:
        yield from self._class_samples()
        totals = self.totals
        outcomes = _from_zero(LABEL_OUTCOMES, totals.labels)
        yield Sample(Metric.CROSS_PARTITION, outcomes.pop(CROSS_PARTITION))
        yield Sample(Metric.WITH_FIELDS, outcomes.pop("with_fields"))
        yield from samples_by_label(Metric.LABELS, outcomes)
        yield from samples_by_label(Metric.ROUTED, _from_zero(self._routes, totals.routed))
        yield Sample(Metric.TRUNCATED, totals.truncated.total())
        yield from samples_by_label(Metric.REJECTED, _from_zero(REJECT_REASONS, totals.rejected))
        yield from samples_by_label(Metric.FORGOTTEN, _from_zero(("window", "cap"), totals.forgotten))
        yield from samples_by_label(Metric.TIME_OUTLIERS, _from_zero(OUTLIER_KINDS, totals.outliers))
        yield from samples_by_label(Metric.EMBEDDED, _from_zero(EMBEDDING_RESULTS, totals.embedded))
        yield Sample(Metric.LATENCY, self._latencies.value())
        yield Sample(Metric.DRIFTS, self.drifts)
        yield Sample(Metric.LAST_DRIFT, self._last_drift_at)
        gap = self._feedback.recent.widest_gap()
        yield Sample(Metric.SHARE_GAP, gap.width if gap else 0.0)
        yield from self.quality.samples()
        yield from self.real.samples()
        yield from self._verdicts.samples()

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
    """The counts, with 0 for each known key: an alert would miss a series that first appears at 1."""
    return {**dict.fromkeys(known, 0), **counts}
