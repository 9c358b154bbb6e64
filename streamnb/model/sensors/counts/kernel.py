"""The kernel that scores, counts and uncounts tokens, step by step."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.features.bags import MISSING, Bags, Hashes, span_size
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.sensors.base import ABSENT, NO_TOKENS, SILENT, LogLikelihoods
from streamnb.model.sensors.counts import absent, estimates, meta_features, residuals, trace
from streamnb.model.sensors.counts.state import (
    BERNOULLI,
    LENGTH,
    MULTINOMIAL,
    PEAK,
    STALE,
    Counts,
    CountSensor,
    KnownTokens,
    histogram_of,
    subtract,
)
from streamnb.model.sensors.counts.trace import CountTrace
from streamnb.model.sensors.table import (
    COUNTS,
    DOCUMENTS,
    EMPTY,
    KEY,
    MAX_LOAD,
    Table,
    first_key,
    home_slot,
    prefetch_row,
    probe,
    vacate,
)
from streamnb.model.steps import LEARN, SCORE, UNBOUNDED, UNLEARN, Floats, SliceSteps


class Bag(NamedTuple):
    """The distinct tokens that one sensor reads in one step."""

    hashes: Hashes
    amounts: Floats
    slots: Hashes  # how far each token's search has come: to its row, or to the empty slot that it would take


class CountBuffers(NamedTuple):
    """Memory for the slots of one step's bags, end to end, and for one bag's `KnownTokens`."""

    slots: Hashes
    known_slots: Hashes
    known_amounts: Floats


def count_buffers(tokens: int) -> CountBuffers:
    return CountBuffers(np.empty(tokens, np.uint64), np.empty(tokens, np.uint64), np.empty(tokens))


@inlined
def _counted_part(sensor: CountSensor, bag: Bag, action: int) -> tuple[Bag, float]:
    """The tokens of an example that are counted, and what their amounts are multiplied by.

    They depend on the example alone, so that a withdrawal subtracts what was added.
    """
    if action & UNBOUNDED:
        return bag, 1.0
    amounts, total = bag.amounts[: sensor.most_tokens], 0.0
    for amount in amounts:
        total += amount
    return Bag(bag.hashes[: len(amounts)], amounts, bag.slots), min(sensor.most_amount / total, 1.0)


@inlined
def _look_up(table: Table, number: int, bag: Bag, buffers: CountBuffers) -> KnownTokens:
    """Fill `bag.slots`, and gather the tokens that have a row."""
    keys, base, known = table.keys, first_key(number), np.uint64(0)
    for token in range(len(bag.hashes)):
        bag.slots[token] = home_slot(keys, base + bag.hashes[token])
        prefetch_row(keys, bag.slots[token])
    for token in range(len(bag.hashes)):
        slot = bag.slots[token] = probe(keys, base + bag.hashes[token], bag.slots[token])
        buffers.known_slots[known], buffers.known_amounts[known] = slot, bag.amounts[token]
        known += np.uint64(keys[slot, KEY] != EMPTY)
    found = int(np.int64(known))
    return KnownTokens(table.cells, buffers.known_slots[:found], buffers.known_amounts[:found])


@inlined
def _score(counts: Counts, number: int, known: KnownTokens, likelihoods: Floats) -> float:
    """Write the log-likelihoods, and return the evidence scale: 1 over the root of the tokens known."""
    sensor, totals = counts.sensors[number], counts.totals[number]
    if sensor.model == BERNOULLI and sensor.vocabulary > 0:
        tokens = estimates.bernoulli(counts, number, known, likelihoods)
    elif len(known.slots) == 0:
        return SILENT
    elif sensor.model == MULTINOMIAL:
        if sensor.tfidf:
            estimates.weigh_by_rarity(totals, known)
        tokens = estimates.multinomial(sensor, totals, known, likelihoods)
    else:
        tokens = estimates.nested_bins(sensor, totals, known, likelihoods)
    classes = 0
    for total in totals:
        classes += total.documents > 0
    return 1 / math.sqrt(max(tokens, 1.0)) if classes > 1 and tokens > 0 else 0.0


@inlined
def _count(counts: Counts, number: int, whole: Bag, action: int, label: int) -> None:
    sensor, total, capacity = counts.sensors[number], counts.totals[number][label], counts.capacity[0]
    bag, scale = _counted_part(sensor, whole, action)
    keys, cells = counts.table
    base, column, tokens, new = first_key(number), np.uint64(COUNTS + label), 0.0, 0
    is_bernoulli, admitted = sensor.model == BERNOULLI, capacity.admitted_rows - capacity.rows
    histogram = histogram_of(counts, sensor, label)
    for token in range(len(bag.hashes)):
        key = base + bag.hashes[token]
        # An earlier token may have taken the empty slot.
        slot = bag.slots[token] = probe(keys, key, bag.slots[token])
        is_new = keys[slot, KEY] == EMPTY
        if new >= admitted and is_new:
            continue
        keys[slot, KEY] = key
        new += is_new
        amount = 1.0 if is_bernoulli else scale * bag.amounts[token]
        if is_bernoulli:
            absent.move_word(histogram, slot, cells[slot, column], np.int64(1))  # type: ignore[arg-type]
        cells[slot, DOCUMENTS] += 1
        cells[slot, column] += amount
        tokens += amount
    total.documents, total.tokens, total.absent_sum_added = total.documents + 1, total.tokens + tokens, STALE
    if is_bernoulli:
        absent.raise_cut(histogram, total.documents)
    sensor.vocabulary += new
    capacity.rows += new
    capacity.needs_eviction |= (
        sensor.vocabulary > capacity.most_vocabulary or capacity.rows > capacity.most_rows
    )


@subroutine
def _uncount(counts: Counts, number: int, whole: Bag, action: int, label: int) -> None:
    sensor, totals = counts.sensors[number], counts.totals[number]
    bag, scale = _counted_part(sensor, whole, action)
    keys, cells = counts.table
    histogram, total = histogram_of(counts, sensor, label), totals[label]
    for token in range(len(bag.hashes)):
        key = first_key(number) + bag.hashes[token]
        slot = probe(keys, key, home_slot(keys, key))
        count = cells[slot, COUNTS + label]
        if count == 0:  # evicted or forgotten since
            continue
        if sensor.model == BERNOULLI:
            absent.move_word(histogram, slot, count, np.int64(-1))  # type: ignore[arg-type]
        cells[slot, COUNTS + label] = subtract(
            count, 1.0 if sensor.model == BERNOULLI else scale * bag.amounts[token]
        )
        total.tokens = subtract(total.tokens, count - cells[slot, COUNTS + label])
        remaining = 0.0
        for other in range(len(totals)):
            remaining += cells[slot, COUNTS + other]
        # Counts outlast their documents only after forgetting, which has shrunk both.
        cells[slot, DOCUMENTS] = subtract(cells[slot, DOCUMENTS], 1.0) or min(remaining, 1.0)
        if remaining == 0:
            vacate(keys, slot)
            sensor.vocabulary -= 1
            counts.capacity[0].rows -= 1
    total.documents, total.absent_sum_added = subtract(total.documents, 1.0), STALE
    if sensor.model == BERNOULLI:
        absent.raise_cut(histogram, total.documents)


@subroutine
def _uncount_step(counts: Counts, bags: Bags, steps: SliceSteps, step: int, buffers: CountBuffers) -> None:
    """Uncount in every sensor before any looks its tokens up, since removing a row moves others."""
    for number, sensor in enumerate(counts.sensors):
        span = bags.spans[step][sensor.feature]
        if span.start != MISSING and steps.epochs[step] >= sensor.since:
            bag = Bag(bags.hashes[span.start : span.end], bags.amounts[span.start : span.end], buffers.slots)
            _uncount(counts, number, bag, steps.actions[step], steps.labels[step])


@inlined
def _fits(counts: Counts, bags: Bags, steps: SliceSteps, step: int, buffers: CountBuffers) -> bool:
    """Whether the step can run in the memory that is there. If not, `counts.capacity` says what it needs."""
    capacity, tokens, fits = counts.capacity[0], 0, True
    changes, label = steps.actions[step] & (LEARN | UNLEARN), steps.labels[step]
    for number, sensor in enumerate(counts.sensors):
        size = span_size(bags.spans[step][sensor.feature])
        tokens += size
        if changes and sensor.model == BERNOULLI:
            histogram = histogram_of(counts, sensor, label)
            header = histogram.header[0]
            fits &= header.size + min(size, header.size + 1) + 1 <= len(histogram.entries)
            left = counts.totals[number][label].documents - 1
            capacity.needs_lower_cut |= changes >= UNLEARN and not absent.cut_holds(header.cut, left)
    capacity.needed_tokens = tokens
    fits &= tokens <= len(buffers.slots)
    if changes:
        fits &= min(capacity.rows + tokens, capacity.admitted_rows) <= MAX_LOAD * len(counts.table.keys)
    return fits and not capacity.needs_lower_cut


@kernel
def run_counts(
    counts: Counts,
    bags: Bags,
    steps: SliceSteps,
    likelihoods: LogLikelihoods,
    first: int,
    buffers: CountBuffers,
    traced: CountTrace,
) -> int:
    """Carry out steps from `first` on, and return the first that must wait for memory or for an eviction."""
    for step in range(first, len(steps.actions)):
        if counts.capacity[0].needs_eviction or not _fits(counts, bags, steps, step, buffers):
            return step
        action, label, values = steps.actions[step], steps.labels[step], likelihoods.values[step]
        if action & UNLEARN:
            _uncount_step(counts, bags, steps, step, buffers)
        used = 0
        for number in range(len(counts.sensors)):
            sensor = counts.sensors[number]
            span = bags.spans[step][sensor.feature]
            if span.start == MISSING:
                likelihoods.evidence_scales[step, sensor.column] = ABSENT
                continue
            slots = buffers.slots[used:]
            bag = Bag(bags.hashes[span.start : span.end], bags.amounts[span.start : span.end], slots)
            used += span.end - span.start
            known = _look_up(counts.table, number, bag, buffers)
            if len(traced.bags) and action & SCORE:
                traced.bags[step][number].size = span.end - span.start
                trace.record(traced, counts, step, number, known)
            scale = _score(counts, number, known, values[sensor.column])
            if span.start == span.end:
                scale = ABSENT if scale == SILENT else NO_TOKENS
            likelihoods.evidence_scales[step, sensor.column] = scale
            if scale > 0 and sensor.meta_feature == PEAK:
                meta_features.peak(counts.totals[number], known, values[sensor.meta_column])
            if scale > 0 and sensor.meta_feature == LENGTH:
                counted, factor = _counted_part(sensor, bag, 0)
                meta_features.length(
                    counts.totals[number], counted.amounts, factor, values[sensor.meta_column]
                )
            if action & LEARN and steps.epochs[step] >= sensor.since:
                _count(counts, number, bag, action, label)
        if len(counts.residual_columns):
            output = LogLikelihoods(values, likelihoods.evidence_scales[step], likelihoods.nearness)
            event = residuals.EventRows(bags.spans[step], buffers.slots, buffers.known_amounts)
            residuals.run_step(counts, event, steps, step, output)
    return len(steps.actions)
