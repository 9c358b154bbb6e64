"""The values that metrics take, and the bounds on their labels."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamnb.model.steps import Floats, Integers
from streamnb.monitor.catalog import Metric

MAX_NAMED_CLASSES = 100
MAX_NAMED_SENSORS = 200
MAX_LABEL_CHARACTERS = 100
OTHER = "(other)"


class Distribution(NamedTuple):
    """A histogram's value or, without buckets, a summary's."""

    total: float
    observations: float
    buckets: Sequence[tuple[float, int]] = ()  # an upper edge, and the observations up to it


class Sample(NamedTuple):
    """The value of one series: a metric, with its labels' values."""

    metric: Metric
    value: float | Distribution
    labels: tuple[str, ...] = ()


def samples_by_label(metric: Metric, values: Mapping[str, float]) -> Iterator[Sample]:
    return (Sample(metric, value, (label,)) for label, value in values.items())


def shortened(name: str) -> str:
    """A name fit to be a label's value. A checksum keeps long names apart, alike on every replica."""
    if len(name) <= MAX_LABEL_CHARACTERS:
        return name
    ending = f"…{zlib.crc32(name.encode()):08x}"
    return name[: MAX_LABEL_CHARACTERS - len(ending)] + ending


class Histogram:
    """A cumulative histogram that observes whole arrays."""

    def __init__(self, edges: Sequence[float]) -> None:
        self._edges = np.array([*edges, np.inf])
        self._counts = np.zeros(len(self._edges), np.int64)
        self._total = 0.0

    def observe(self, values: Floats) -> None:
        self._counts += np.sort(values).searchsorted(self._edges, side="right")
        self._total += float(values.sum())

    def value(self) -> Distribution:
        counts = self._counts.tolist()
        return Distribution(self._total, counts[-1], list(zip(self._edges.tolist(), counts, strict=True)))


class ClassNumbers:
    """A lasting number for each class, whose index in the model may change with a restore.

    Number 0 is the null prediction. Classes past `MAX_NAMED_CLASSES` share the last slot and its label.
    """

    SLOTS = MAX_NAMED_CLASSES + 2

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {"": 0}
        self.slot_labels = [""]

    def of(self, name: str | None) -> int:
        if (number := self._numbers.get(name or "")) is None:
            number = self._numbers[name or ""] = len(self._numbers)
            if number < self.SLOTS:
                self.slot_labels.append(shortened(name or "") if number <= MAX_NAMED_CLASSES else OTHER)
        return number

    def table(self, names: Iterable[str]) -> Integers:
        """From an index into `names` to the class's number, and from -1 to 0."""
        return np.array([*map(self.of, names), 0], np.int64)

    def label(self, name: str | None) -> str:
        return self.slot_labels[min(self.of(name), self.SLOTS - 1)]
