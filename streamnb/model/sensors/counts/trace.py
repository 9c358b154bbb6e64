"""A trace: the counts that each scored step saw, kept for its explanation, since later steps change them."""

from typing import NamedTuple

import numpy as np

from streamnb.model.features.bags import MISSING, Bags
from streamnb.model.jit import subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.sensors.counts.state import ClassTotals, Counts, KnownTokens
from streamnb.model.steps import Floats, Integers


class TracedBag(KernelRecord):
    """Where one sensor's known tokens of one step lie in `CountTrace.rows`, in the order of the text."""

    start: int
    end: int
    size: int  # its distinct tokens, known or not
    vocabulary: int


class CountTrace(NamedTuple):
    """The trace of one slice. It has no steps if none is wanted."""

    bags: RecordArray[RecordArray[TracedBag]]  # steps × sensors
    totals: RecordArray[RecordArray[RecordArray[ClassTotals]]]  # steps × sensors × classes
    rows: Floats  # copies of the table's
    amounts: Floats
    used: Integers  # one: the rows written so far


def _sized_trace(steps: int, sensors: int, classes: int, rows: int, columns: int) -> CountTrace:
    return CountTrace(
        TracedBag.zeros(steps, sensors),
        ClassTotals.zeros(steps, sensors, classes),
        np.empty((rows, columns)),
        np.empty(rows),
        np.zeros(1, np.int64),
    )


NO_TRACE = _sized_trace(0, 0, 0, 0, 0)


def new_trace(counts: Counts, bags: Bags) -> CountTrace:
    """Memory for the trace of these bags."""
    spans = np.asarray(bags.spans)[:, counts.sensors["feature"]]
    rows = int((spans["end"] - spans["start"]).sum(where=spans["start"] != MISSING))
    if len(spans) == 1:  # one event may be huge, but knows no more tokens than the table has
        rows = min(rows, len(counts.table.keys))
    sensors, classes = counts.totals.shape
    return _sized_trace(len(spans), sensors, classes, rows, counts.table.keys.shape[1])


@subroutine
def record(trace: CountTrace, counts: Counts, step: int, number: int, known: KnownTokens) -> None:
    """Copy what one sensor is about to score a step with."""
    bag, start = trace.bags[step][number], trace.used[0]
    bag.start, bag.end, bag.vocabulary = start, start + len(known.slots), counts.sensors[number].vocabulary
    trace.used[0] = bag.end
    for label in range(counts.totals.shape[1]):
        copy, total = trace.totals[step][number][label], counts.totals[number][label]
        copy.documents, copy.tokens, copy.residuals = total.documents, total.tokens, total.residuals
    rows, amounts = trace.rows[start : bag.end], trace.amounts[start : bag.end]
    for token in range(len(known.slots)):
        amounts[token] = known.amounts[token]
    for column in range(rows.shape[1]):  # the outer loop, since it is the short one
        for token in range(len(known.slots)):
            rows[token, column] = known.cells[known.slots[token], column]
