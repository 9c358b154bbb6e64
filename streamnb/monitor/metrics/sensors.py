"""Figures by sensor, and the sizes of the state beside their limits."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from streamnb.config import Config
from streamnb.engine.records import EngineSizes
from streamnb.model.steps import Scores
from streamnb.monitor.catalog import Metric
from streamnb.monitor.metrics.samples import (
    MAX_NAMED_SENSORS,
    OTHER,
    Distribution,
    Sample,
    samples_by_label,
    shortened,
)


class SensorLosses:
    """Each sensor's running log-loss."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = list(names)
        self._sums = np.zeros(len(names))
        self._counts = np.zeros(len(names))

    def add(self, scores: Scores) -> None:
        self._sums += scores.sensor_loss_sums
        self._counts += scores.sensor_loss_counts

    def samples(self) -> Iterator[Sample]:
        sums, counts = (
            _bounded(dict(zip(self.names, column.tolist(), strict=True)), sum)
            for column in (self._sums, self._counts)
        )
        for name, total in sums.items():
            yield Sample(Metric.SENSOR_LOG_LOSS, Distribution(total, counts[name]), (name,))


def limit_samples(config: Config) -> Iterator[Sample]:
    yield Sample(Metric.CLASSES_LIMIT, config.limits.classes)
    yield Sample(Metric.MODEL_LIMIT, config.limits.model_bytes)
    yield Sample(Metric.VOCABULARY_LIMIT, config.limits.vocabulary)
    yield Sample(Metric.REMEMBERED_LIMIT, config.limits.remembered_bytes)
    yield Sample(Metric.WINDOW_LIMIT, config.labels.window_seconds)
    yield Sample(Metric.SNAPSHOT_INTERVAL, config.snapshots.every_seconds)
    if config.input.tenant:
        yield Sample(Metric.TENANTS_LIMIT, config.limits.tenants)


def size_samples(sizes: EngineSizes) -> Iterator[Sample]:
    yield Sample(Metric.EXAMPLES, sizes.model.learned)
    yield Sample(Metric.CLASSES, sizes.model.classes)
    yield Sample(Metric.MODEL_BYTES, sizes.model.table_bytes)
    yield Sample(Metric.REMEMBERED_EVENTS, sizes.remembered_events)
    yield Sample(Metric.WAITING_LABELS, sizes.waiting_labels)
    yield Sample(Metric.REMEMBERED_BYTES, sizes.remembered_bytes)
    yield Sample(Metric.REMEMBERED_DISK, sizes.remembered_disk_bytes)
    yield Sample(Metric.REMEMBERED_DISK_CAPACITY, sizes.disk_capacity_bytes)
    yield Sample(Metric.TIME_HELD, sizes.held_seconds)
    yield Sample(Metric.WINDOW, sizes.window_seconds)
    yield from samples_by_label(Metric.VOCABULARY, _bounded(sizes.model.vocabulary, max))
    yield from samples_by_label(Metric.EVICTED, _bounded(sizes.model.evicted_tokens, sum))
    yield from samples_by_label(Metric.SENSOR_WEIGHT, _bounded(sizes.model.weights, fmean))
    if tenants := sizes.model.tenants:
        yield Sample(Metric.TENANTS, tenants.tenants)
        yield Sample(Metric.TENANT_BYTES, tenants.size_bytes)
        yield Sample(Metric.TENANT_CAPACITY, tenants.most_bytes)
        yield from samples_by_label(Metric.EVICTED_TENANTS, tenants.evicted)
        yield Sample(Metric.WITHHELD_TENANTS, tenants.withheld_tenants)
        yield Sample(Metric.WITHHELD_LABELS, tenants.withheld_labels)


def _bounded(by_sensor: Mapping[str, float], merge: Callable[[list[float]], float]) -> dict[str, float]:
    """The first sensors by name, and the rest merged into one."""
    entries = list(by_sensor.items())
    named = {shortened(name): value for name, value in entries[:MAX_NAMED_SENSORS]}
    if rest := [value for _, value in entries[MAX_NAMED_SENSORS:]]:
        named[OTHER] = merge(rest)
    return named
