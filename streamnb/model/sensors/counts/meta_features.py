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
def peak(totals: RecordArray[ClassTotals], known: KnownTokens, values: Floats) -> None:
    """For each class, the log-odds ratio of the one token that speaks most for it."""
    tokens, added = 0.0, _PEAK_EVENTS + len(totals)
    for total in totals:
        tokens += total.tokens
    for label in range(len(totals)):
        usual = (totals[label].tokens + 1) / (tokens + len(totals))
        column, best = np.uint64(COUNTS + label), 0.0
        for slot in known.slots:
            share = (known.cells[slot, column] + added * usual) / (known.cells[slot, DOCUMENTS] + added)
            best = max(best, share)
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
