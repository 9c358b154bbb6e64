"""Meta-features: further inputs to stacking from a text sensor's counts, which a sum over tokens hides."""

import math

import numpy as np

from streamnb.model.jit import inlined
from streamnb.model.records import RecordArray
from streamnb.model.sensors.counts.state import ClassTotals, KnownTokens
from streamnb.model.sensors.table import COUNTS, DOCUMENTS
from streamnb.model.steps import Floats

# A token's class shares are shrunk by this many events and one for each class, so one sighting is no peak.
_PEAK_EVENTS = 2.0
_LENGTH_EVENTS = 5.0  # by which a class's mean length is shrunk towards that of all classes
_LEAST_REST = 1e-15  # of a share that rounding has made 1


@inlined
def _token_share(cells: Floats, slot: np.uint64, label: int, usual: float, classes: int) -> float:
    """A class's share of the events that had a token, shrunk towards its usual share."""
    added = _PEAK_EVENTS + classes
    return float((cells[slot, np.uint64(COUNTS + label)] + added * usual) / (cells[slot, DOCUMENTS] + added))


@inlined
def peak_row(totals: RecordArray[ClassTotals], rows: Floats, label: int) -> int:
    """Which of these rows gives a class its `peak`."""
    tokens, best, found = 0.0, 0.0, 0
    for total in totals:
        tokens += total.tokens
    usual = (totals[label].tokens + 1) / (tokens + len(totals))
    for row in range(len(rows)):
        share = _token_share(rows, np.uint64(row), label, usual, len(totals))
        if share > best:
            best, found = share, row
    return found


@inlined
def peak(totals: RecordArray[ClassTotals], known: KnownTokens, values: Floats) -> None:
    """For each class, the log-odds ratio of the one token that speaks most for it."""
    tokens = 0.0
    for total in totals:
        tokens += total.tokens
    for label in range(len(totals)):
        usual, best = (totals[label].tokens + 1) / (tokens + len(totals)), 0.0
        for slot in known.slots:
            best = max(best, _token_share(known.cells, slot, label, usual, len(totals)))
        values[label] = math.log(best * max(1 - usual, _LEAST_REST) / (usual * max(1 - best, _LEAST_REST)))


@inlined
def length(totals: RecordArray[ClassTotals], amounts: Floats, scale: float, values: Floats) -> None:
    """How well the number of tokens, known or not, fits each class's mean."""
    size = tokens = events = 0.0
    for amount in amounts:
        size += scale * amount
    for total in totals:
        tokens, events = tokens + total.tokens, events + total.documents
    added = _LENGTH_EVENTS * tokens / events
    for label in range(len(totals)):
        mean = (totals[label].tokens + added) / (totals[label].documents + _LENGTH_EVENTS)
        gap = math.log((size + 1) / (mean + 1))
        values[label] = -gap * gap
