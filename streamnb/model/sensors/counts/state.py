"""The arrays that the counting kernel works on."""

from typing import NamedTuple

from streamnb.model.features.bags import Hashes
from streamnb.model.jit import inlined
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.sensors.counts.absent import CountOfCounts, HistogramEntry, HistogramHeader
from streamnb.model.sensors.table import Table
from streamnb.model.steps import Floats, Integers

MULTINOMIAL, BERNOULLI, NESTED_BINS = range(3)
LIDSTONE, M_ESTIMATE, HALF_INSTANCE, BALANCED = range(4)
NO_META_FEATURE, PEAK, LENGTH = range(3)

STALE = -1.0

# What is left of a fraction that was added and then subtracted is rounding, not a count.
_RESIDUE = 1e-9


class CountSensor(KernelRecord):
    """One sensor's settings, as in its `SensorSpec`, and the size of its vocabulary."""

    column: int
    feature: int  # its number in `Bags.spans`
    model: int
    smoothing: int
    alpha: float
    p: float
    tfidf: bool
    most_tokens: int
    most_amount: float
    meta_feature: int
    meta_column: int
    histogram: int  # its number among the Bernoulli sensors
    since: int  # the first epoch whose steps it counts
    vocabulary: int
    residual_column: int  # of the residual sensor that shares its rows, or NO_COLUMN
    residual_since: int  # the first epoch whose steps that sensor counts in them


class ClassTotals(KernelRecord):
    """One sensor's totals for one class."""

    documents: float
    tokens: float
    absent_sum: float  # Bernoulli's, cached until the class learns or its smoothing changes
    absent_sum_added: float  # the pseudo-count that it was taken with, or STALE
    residuals: float  # their sum, over the examples that a residual sensor counted in this one's rows
    residual_examples: float


class Capacity(KernelRecord):
    """How full the table is, its limits, and why the kernel stopped early."""

    rows: int
    most_rows: int  # above this, rare tokens are evicted after the step
    admitted_rows: int  # above this, new tokens are not even counted
    most_vocabulary: int
    needed_tokens: int  # by the step that the kernel stopped at
    needs_eviction: bool
    needs_lower_cut: bool  # that step would unlearn more than a histogram's cut has slack for


class Counts(NamedTuple):
    """The state of all counting sensors."""

    table: Table
    sensors: RecordArray[CountSensor]
    totals: RecordArray[RecordArray[ClassTotals]]  # sensors × classes
    histogram_headers: RecordArray[RecordArray[HistogramHeader]]  # Bernoulli sensors × classes
    histogram_entries: RecordArray[RecordArray[RecordArray[HistogramEntry]]]
    capacity: RecordArray[Capacity]  # one
    residual_columns: Integers
    class_sums: Floats  # working memory, one for each class


class KnownTokens(NamedTuple):
    """The tokens of an event that a sensor has counts for."""

    cells: Floats  # the whole table
    slots: Hashes
    amounts: Floats


@inlined
def subtract(count: float, amount: float) -> float:
    return count - amount if count - amount > _RESIDUE * min(amount, 1.0) else 0.0


@inlined
def histogram_of(counts: Counts, sensor: CountSensor, label: int) -> CountOfCounts:
    number = sensor.histogram
    return CountOfCounts(
        counts.histogram_headers[number][label : label + 1], counts.histogram_entries[number][label]
    )
