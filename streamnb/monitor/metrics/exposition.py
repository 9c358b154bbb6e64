"""Samples in Prometheus's text format, beside the process's own metrics."""

from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest, metrics_core
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from streamnb.monitor.catalog import Metric
from streamnb.monitor.metrics.samples import Distribution, Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Exposition(Collector):
    """A Prometheus collector that renders the monitor's samples for `/metrics`."""

    def __init__(self, samples: Callable[[], Iterable[Sample]]) -> None:
        self._samples = samples
        self._build = Sample(Metric.BUILD, 1, (version("streamnb"),))
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[metrics_core.Metric]:
        families = {metric: _empty_family(metric) for metric in Metric}
        for sample in (*self._samples(), self._build):
            _add(families[sample.metric], sample)
        return iter(families.values())


def _empty_family(metric: Metric) -> metrics_core.Metric:
    declared = metric.value
    return metrics_core.Metric(declared.name.removesuffix("_total"), declared.help, declared.type)


def _add(family: metrics_core.Metric, sample: Sample) -> None:
    declared, value = sample.metric.value, sample.value
    labels = dict(zip(declared.labels, sample.labels, strict=True))
    if not isinstance(value, Distribution):
        family.add_sample(declared.name, labels, value)
        return
    for edge, count in value.buckets:
        family.add_sample(f"{declared.name}_bucket", labels | {"le": floatToGoString(edge)}, count)  # type: ignore[no-untyped-call]
    family.add_sample(f"{declared.name}_sum", labels, value.total)
    family.add_sample(f"{declared.name}_count", labels, value.observations)
