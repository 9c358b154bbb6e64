"""The monitor: the daemon and its transports report to it, and HTTP reads from it."""

import heapq
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, EngineSizes, Outcome
from streamnb.monitor.catalog import Metric
from streamnb.monitor.metrics.accumulator import MetricsAccumulator
from streamnb.monitor.metrics.notices import RejectLog, WarningLog
from streamnb.monitor.metrics.quality import RECENT_LABELS
from streamnb.monitor.metrics.samples import Distribution, Sample, samples_by_label, shortened
from streamnb.monitor.metrics.sensors import SensorLosses, limit_samples, size_samples
from streamnb.monitor.stalls.tracker import StallTracker
from streamnb.monitor.summary import History, HistoryPoint, Summary

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
STALLED_AFTER_SECONDS = 60.0
FIRST_ITERATION_WITHIN_SECONDS = 600.0  # kernels may have to be compiled first
BUSY_FOR_SECONDS = 1.0
MAX_SUMMARY_WEIGHTS = 12
STAGES = ("poll", "process", "commit")


class Monitor:
    """The process's metrics, health and live summary.

    It is thread-safe. Readers never wait for the engine: its sizes are copied out on the loop's own thread.
    """

    def __init__(
        self,
        config: Config,
        *,
        log_rejects: bool = False,
        rejects_hint: str = "--dead-letter keeps them all",
        clock: Callable[[], float] = time.time,
        steady_clock: Callable[[], float] = time.monotonic,
        stalls: StallTracker | None = None,
    ) -> None:
        self._stalls = stalls or StallTracker()
        self._config = config
        self._clock, self._steady_clock = clock, steady_clock
        self._lock = threading.Lock()
        self._warnings = WarningLog(config, steady_clock)
        self._accumulator = MetricsAccumulator(config, self._warnings, clock)
        self._rejects = RejectLog(steady_clock, log_rejects, rejects_hint)
        self._sensor_losses = SensorLosses()
        self._history = History()
        self._started_at = steady_clock()
        self._alive_at: float | None = None
        self._ticked_at = self._worked_at = -math.inf
        self._records = self._commits = self._aborts = self._rebalances = 0
        self._shards_loading = self._cache_failures = 0
        self._stage_seconds = dict.fromkeys(STAGES, 0.0)
        self._restores = Distribution(0.0, 0)
        self._lag: dict[tuple[str, int], int] = {}
        self._snapshot: tuple[float, int] | None = None
        self._throttling: tuple[float, int] | None = None
        self._sizes: EngineSizes | None = None
        self._awaits_first_time = config.input.time is not None
        self.engine: Engine | None = None

    # What the daemon and the transports report.

    def committed(self, batch: Batch, outcome: Outcome, stage_seconds: Mapping[str, float]) -> None:
        with self._lock:
            self._accumulator.add(batch, outcome)
            for scores in outcome.scores:
                self._sensor_losses.add(scores)
            if outcome.dead_letters:
                self._rejects.add(outcome.dead_letters)
            if self._awaits_first_time and self.engine and (seconds := self.engine.store.progress().time) > 0:
                self._awaits_first_time = False
                self._warnings.check_first_time(seconds)
            if records := len(batch.values):
                self._records += records
                self._commits += 1
                self._worked_at = self._steady_clock()
                for stage, seconds in stage_seconds.items():
                    self._stage_seconds[stage] += seconds

    def aborted(self) -> None:
        self._aborts += 1

    def engine_changed(self, engine: Engine | None) -> None:
        if engine is None:
            self._tick()  # record the old engine's final sizes
        else:
            sizes = engine.sizes()
            with self._lock:
                self._sizes = sizes
                self._accumulator.use_classes(engine.model.classes)
                if engine.model.sensor_names != self._sensor_losses.names:
                    self._sensor_losses = SensorLosses(engine.model.sensor_names)
        self.engine = engine

    def alive(self) -> None:
        self._alive_at = now = self._steady_clock()
        if now - self._ticked_at >= TICK_SECONDS:
            self._ticked_at = now
            self._tick()

    def lag(self, records: Mapping[tuple[str, int], int]) -> None:
        self._lag = dict(records)

    def throttling(self, seconds: float, batch_limit_bytes: int) -> None:
        self._throttling = (seconds, batch_limit_bytes)

    def rebalanced(self) -> None:
        self._rebalances += 1

    def configs_differ(self, message: str | None) -> None:
        with self._lock:
            self._warnings.configs_differ(message)

    def few_replicas(self, message: str | None) -> None:
        with self._lock:
            self._warnings.set("few_replicas", message)

    def writes_refused(self, message: str | None) -> None:
        with self._lock:
            self._warnings.set("writes_refused", message)

    def restored(self, seconds: float) -> None:
        self._restores = Distribution(self._restores.total + seconds, self._restores.observations + 1)

    def loading(self, shards: int) -> None:
        self._shards_loading = shards

    def cache_failed(self, message: str) -> None:
        with self._lock:
            self._cache_failures += 1
            self._warnings.cache_failed(message)

    def evicted_at_load(self, records: int) -> None:
        with self._lock:
            self._accumulator.totals.forgotten["cap"] += records
            self._warnings.evicted_at_load(records)

    def snapshot(self, taken_at: float, size_bytes: int) -> None:
        self._snapshot = (taken_at, size_bytes)

    def close(self) -> None:
        """Log the number of rejects not yet logged, and a summary of the run."""
        self._rejects.flush()
        log.info("%s", self.summary().describe())

    def _tick(self) -> None:
        engine = self.engine
        sizes = engine.sizes() if engine else None
        with self._lock:
            self._accumulator.flush()
            self._history.add(self._history_point())
            self._warnings.end_incidents()
            if sizes:
                self._sizes = sizes
                self._warnings.check_sizes(sizes)
            self._rejects.tick()

    # What HTTP and the demo read.

    def is_healthy(self) -> bool:
        if self._alive_at is None:
            return self._steady_clock() - self._started_at < FIRST_ITERATION_WITHIN_SECONDS
        return self._steady_clock() - self._alive_at < STALLED_AFTER_SECONDS

    def is_busy(self) -> bool:
        return self._steady_clock() - self._worked_at < BUSY_FOR_SECONDS

    def samples(self) -> list[Sample]:
        with self._lock:
            self._accumulator.flush()
            samples = [*self._accumulator.samples(), *self._warnings.samples(), *self._loop_samples()]
            samples += self._sensor_losses.samples()
        return [*samples, *limit_samples(self._config), *(size_samples(self._sizes) if self._sizes else ())]

    def summary(self) -> Summary:
        weights = self._sizes.model.weights if self._sizes else {}
        heaviest = heapq.nlargest(MAX_SUMMARY_WEIGHTS, weights, key=lambda name: abs(weights[name]))
        engine = self.engine
        with self._lock:
            accumulator = self._accumulator
            accumulator.flush()
            now, latencies = self._history_point(), accumulator.recent_latencies_seconds
            p50, p99 = np.percentile(latencies, (50, 99)).tolist() if len(latencies) else (None, None)
            return Summary(
                healthy=self.is_healthy(),
                ready=engine is not None,
                uptime_seconds=now.uptime_seconds,
                predictions=now.predictions,
                learned=accumulator.totals.learned.total(),
                accuracy_labels=min(accumulator.quality.labelled, RECENT_LABELS),
                rejected=accumulator.totals.rejected.total(),
                drifts=accumulator.drifts,
                accuracy=now.accuracy,
                baselines=now.baselines,
                events_per_second=self._history.events_per_second(now),
                latency_p50_seconds=p50,
                latency_p99_seconds=p99,
                lag_records=sum(self._lag.values()) if self._lag else None,
                sensors=len(weights),
                weights=[(shortened(name), weights[name]) for name in heaviest],
                warnings=list(self._warnings.active.values()),
                history=list(self._history.points),
                assumed=accumulator.assumed,
                real_accuracy=accumulator.real.recent_accuracy(),
                real_accuracy_labels=len(accumulator.real.recent_hits),
                classes=list(engine.model.classes) if engine else [],
                learns=engine is None or engine.learns,
                idle_seconds=self._history.idle_seconds(now),
                stalled_seconds={cause: each for cause, each in self._stalls.stalled_seconds.items() if each},
                shards_loading=self._shards_loading,
            )

    def _history_point(self) -> HistoryPoint:
        predictions = self._accumulator.totals.predictions.total()
        uptime_seconds = self._steady_clock() - self._started_at
        return HistoryPoint(uptime_seconds, predictions, *self._accumulator.quality.recent_accuracies())

    def _loop_samples(self) -> Iterator[Sample]:
        yield Sample(Metric.READY, self.engine is not None)
        alive_at = self._started_at if self._alive_at is None else self._alive_at
        yield Sample(Metric.LAST_TURN, self._clock() - (self._steady_clock() - alive_at))
        yield Sample(Metric.RECORDS, self._records)
        yield Sample(Metric.COMMITS, self._commits)
        yield Sample(Metric.ABORTS, self._aborts)
        yield Sample(Metric.REBALANCES, self._rebalances)
        yield Sample(Metric.SHARDS_LOADING, self._shards_loading)
        yield Sample(Metric.CACHE_FAILURES, self._cache_failures)
        yield Sample(Metric.RESTORES, self._restores)
        yield from samples_by_label(Metric.STAGE_SECONDS, self._stage_seconds)
        yield from samples_by_label(Metric.STALLED, self._stalls.stalled_seconds)
        yield from samples_by_label(Metric.STALLS, self._stalls.counts)
        for (topic, partition), records in self._lag.items():
            yield Sample(Metric.LAG, records, (topic, str(partition)))
        if self._throttling:
            yield from map(Sample, (Metric.THROTTLED, Metric.BATCH_LIMIT), self._throttling)
        if self._snapshot:
            yield from map(Sample, (Metric.SNAPSHOT_TIME, Metric.SNAPSHOT_BYTES), self._snapshot)
