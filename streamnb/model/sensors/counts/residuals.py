"""Residual counts: a logistic regression on a field's tokens, made of sums.

An example's residual r is about 1 less the probability that this sensor gave its label. Each of its tokens
adds x·r to its row's sum for that class, and (x·r)² to the row's sum of squares. So what is known already
adds little, and tokens that repeat each other share their weight. docs/sensors.md has the formulas.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.features.bags import Hashes, TokenSpan, span_size
from streamnb.model.jit import inlined, subroutine
from streamnb.model.records import RecordArray
from streamnb.model.sensors.base import ABSENT, SILENT, LogLikelihoods
from streamnb.model.sensors.counts.state import ClassTotals, Counts, subtract
from streamnb.model.sensors.table import COUNTS, DOCUMENTS, EMPTY, KEY, Table
from streamnb.model.steps import (
    LEARN,
    REPLAYED,
    RESIDUAL_PARTS,
    UNKNOWN_RESIDUAL,
    UNLEARN,
    Floats,
    SliceSteps,
)

# A bag is a set, scaled to this length. Stored residuals are subtracted with it, so it can never change.
_BAG_LENGTH = 0.7
_RATE = 0.8
_ADDED_SQUARES = 0.007  # so that a token with little behind it has little weight

# Where the sensors are seldom wrong, a label that they think very unlikely is more often a false one. So
# below a bound on its probability, its residual shrinks in step. The bound falls as the mean residual rises.
_DOUBTED_BELOW, _DOUBT_POWER = 0.25, 12


class EventRows(NamedTuple):
    """Where one event's tokens are in the table."""

    spans: RecordArray[TokenSpan]  # by feature
    slots: Hashes  # of all the sensors' bags, end to end. A token with no row has an empty slot
    rates: Floats  # working memory, as long as any one bag


@inlined
def _weigh(cells: Floats, slots: Hashes, rates: Floats, sums: Floats) -> float:
    """Set each class's sum over these rows, each divided by the root of its squares. Return their total."""
    squares, total = np.uint64(COUNTS + len(sums)), 0.0
    for token in range(len(slots)):
        rates[token] = cells[slots[token], squares]
    for token in range(len(slots)):  # a loop of its own, so that the roots are taken in vectors
        rates[token] = 1 / math.sqrt(rates[token] + _ADDED_SQUARES)
    for label in range(len(sums)):
        column, own = squares + np.uint64(1 + label), 0.0
        for token in range(len(slots)):
            own += rates[token] * cells[slots[token], column]
        sums[label], total = own, total + own
    return total


@subroutine
def token_margins(
    totals: RecordArray[ClassTotals], rows: Floats, size: int, pair: tuple[int, int], margins: Floats
) -> None:
    """Write what each row of a bag of `size` tokens adds to the first class's logit, less the second's."""
    (one, other), squares, residuals = pair, COUNTS + len(totals), 0.0
    for each in totals:
        residuals += each.residuals
    usual = (totals[one].residuals - totals[other].residuals) / residuals if residuals else 0.0
    factor = _RATE * _BAG_LENGTH / math.sqrt(size) if residuals else 0.0
    for row in range(len(rows)):
        total = 0.0
        for label in range(len(totals)):
            total += rows[row, np.uint64(squares + 1 + label)]
        lead = (
            rows[row, np.uint64(squares + 1 + one)]
            - rows[row, np.uint64(squares + 1 + other)]
            - total * usual
        )
        margins[row] = factor * lead / math.sqrt(rows[row, np.uint64(squares)] + _ADDED_SQUARES)


@subroutine
def _score(counts: Counts, event: EventRows, output: LogLikelihoods) -> None:
    """Write each residual sensor's logits: what each class has, beyond its share of all residuals."""
    sums, scales, end = counts.class_sums, output.evidence_scales, 0
    for column in counts.residual_columns:
        scales[column] = ABSENT
        for label in range(len(sums)):
            output.values[column, label] = 0.0
    for number, sensor in enumerate(counts.sensors):
        size = span_size(event.spans[sensor.feature])
        end, column = end + size, sensor.residual_column
        if column < 0 or size == 0:
            continue
        total, residuals = _weigh(counts.table.cells, event.slots[end - size : end], event.rates, sums), 0.0
        for totals in counts.totals[number]:
            residuals += totals.residuals
        if total == 0 or residuals == 0:
            scales[column] = max(scales[column], SILENT)
            continue
        scales[column], factor = 1.0, _RATE * _BAG_LENGTH / math.sqrt(size)
        for label, totals in enumerate(counts.totals[number]):
            output.values[column, label] += factor * (sums[label] - total * totals.residuals / residuals)


@inlined
def _own_residual(counts: Counts, column: int, logits: Floats, label: int) -> float:
    """One sensor's error, among the label and the classes that its field has examples of."""
    active, top, total, residuals, examples = counts.class_sums, -math.inf, 0.0, 0.0, 0.0
    for other in range(len(logits)):
        active[other] = logits[other] if other == label else -math.inf
        for number, sensor in enumerate(counts.sensors):
            if sensor.residual_column == column:
                totals = counts.totals[number][other]
                active[other] = logits[other] if totals.documents > 0 else active[other]
                residuals, examples = residuals + totals.residuals, examples + totals.residual_examples
        top = max(top, active[other])
    for logit in active:
        total += math.exp(logit - top)
    probability = math.exp(logits[label] - top) / total
    bound = _DOUBTED_BELOW * max(1 - residuals / (examples + 1), 0.0) ** _DOUBT_POWER
    return float((1 - probability) * (probability / bound if probability < bound else 1.0))


@subroutine
def _residual(counts: Counts, output: LogLikelihoods, label: int) -> int:
    """The mean error of the sensors whose fields are present. A join record has room for only one."""
    total, present = 0.0, 0
    for column in counts.residual_columns:
        if output.evidence_scales[column] != ABSENT:
            total, present = total + _own_residual(counts, column, output.values[column], label), present + 1
    return int(total / max(present, 1) * RESIDUAL_PARTS + 0.5)


@inlined
def _add(table: Table, slots: Hashes, classes: int, label: int, amount: float) -> None:
    keys, cells = table
    squares, own = np.uint64(COUNTS + classes), np.uint64(COUNTS + classes + 1 + label)
    for slot in slots:
        if keys[slot, KEY] != EMPTY:
            cells[slot, own] += amount
            cells[slot, squares] += amount * amount


@inlined
def _take_back(table: Table, slots: Hashes, classes: int, label: int, amount: float) -> None:
    """Subtract an amount. If it is not what was added, still leave sums that examples could have made."""
    keys, cells = table
    squares, own = COUNTS + classes, COUNTS + classes + 1 + label
    for slot in slots:
        if keys[slot, KEY] != EMPTY:
            cells[slot, own] = subtract(cells[slot, own], amount) if cells[slot, COUNTS + label] else 0.0
            total = 0.0
            for other in range(classes):
                total += cells[slot, squares + 1 + other]
            least = total * total / max(cells[slot, DOCUMENTS], 1.0)  # which equal amounts would give
            cells[slot, squares] = max(cells[slot, squares] - amount * amount, least) if total else 0.0


@subroutine
def _count(counts: Counts, event: EventRows, steps: SliceSteps, step: int) -> None:
    residual, label, end = steps.residuals[step] / RESIDUAL_PARTS, steps.labels[step], 0
    for number, sensor in enumerate(counts.sensors):
        size = span_size(event.spans[sensor.feature])
        start, end = end, end + size
        if sensor.residual_column < 0 or size == 0 or steps.epochs[step] < sensor.residual_since:
            continue
        slots, totals = event.slots[start : start + min(size, sensor.most_tokens)], counts.totals[number]
        amount, own = residual * _BAG_LENGTH / math.sqrt(size), totals[label]
        if steps.actions[step] & LEARN:
            _add(counts.table, slots, len(totals), label, amount)
            own.residuals, own.residual_examples = own.residuals + residual, own.residual_examples + 1
        else:
            _take_back(counts.table, slots, len(totals), label, amount)
            own.residual_examples = subtract(own.residual_examples, 1.0)
            own.residuals = subtract(own.residuals, residual) if own.residual_examples else 0.0


@inlined
def run_step(counts: Counts, event: EventRows, steps: SliceSteps, step: int, output: LogLikelihoods) -> None:
    """Unlearn, score and learn, after the sensors that own the rows have done so."""
    action, row = steps.actions[step], steps.rows[step]
    _score(counts, event, output)
    if not action & (LEARN | UNLEARN):
        return
    residual = steps.row_residuals[row]
    # To estimate an unknown one, this is fair: the rows that only this example had are gone by now.
    if residual == UNKNOWN_RESIDUAL or not action & (UNLEARN | REPLAYED):
        residual = _residual(counts, output, steps.labels[step])
    steps.residuals[step] = steps.row_residuals[row] = residual
    _count(counts, event, steps, step)
    if action & UNLEARN:
        _score(counts, event, output)
