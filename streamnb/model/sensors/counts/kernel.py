"""The kernel that reads, counts and uncounts tokens, step by step."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.features.bags import MISSING, Bags, Hashes
from streamnb.model.jit import inlined, kernel, prefetch, subroutine
from streamnb.model.sensors.base import SILENT, Lessons, Readings, Records
from streamnb.model.sensors.counts import absent, estimates, meta_features
from streamnb.model.sensors.counts.estimates import BERNOULLI, MULTINOMIAL, STALE, Known
from streamnb.model.sensors.counts.table import (
    COUNTS,
    DOCUMENTS,
    EMPTY,
    KEY,
    MAX_LOAD,
    Table,
    first_key,
    home_slot,
    probe,
    vacate,
)
from streamnb.model.steps import LEARN, UNLEARN, Floats

# What is left of a fraction that was added and then subtracted is rounding, not a count.
_RESIDUE = 1e-9

ROOM = np.dtype(
    [
        ("rows", np.int64),
        ("most_rows", np.int64),  # above this, rare tokens are evicted after the step
        ("admitted_rows", np.int64),  # above this, new tokens are not even counted
        ("most_vocabulary", np.int64),
        ("crowded", np.int64),  # a limit has been passed
        ("tokens", np.int64),  # of the step that the kernel stopped at for lack of room
        ("cut_too_high", np.int64),  # that step would unlearn more than a ladder has slack for
    ]
)


class Counts(NamedTuple):
    table: Table
    counters: Records  # of COUNTER
    totals: Records  # counters × classes, of TOTAL
    ladders: Floats  # Bernoulli counters × classes × absent.ROWS × rungs
    room: Records  # one ROOM


class Bag(NamedTuple):
    hashes: Hashes
    amounts: Floats
    slots: Hashes  # where each token is, or the empty slot that its search ended at


class CountScratch(NamedTuple):
    slots: Hashes
    known_slots: Hashes
    known_amounts: Floats


@inlined
def _look_up(table: Table, sensor: int, bag: Bag, scratch: CountScratch) -> int:
    """Fill `bag.slots`, gather the known tokens, and return how many those are."""
    keys, base, known = table.keys, first_key(sensor), np.uint64(0)
    for token in range(len(bag.hashes)):
        bag.slots[token] = home_slot(keys, base + bag.hashes[token])
        prefetch(keys, bag.slots[token])
        prefetch(keys, bag.slots[token] + np.uint64(1))  # the rest of its row, and the next place to look
    for token in range(len(bag.hashes)):
        slot = bag.slots[token] = probe(keys, base + bag.hashes[token], bag.slots[token])
        scratch.known_slots[known], scratch.known_amounts[known] = slot, bag.amounts[token]
        known += np.uint64(keys[slot, KEY] != EMPTY)
    return int(np.int64(known))


@inlined
def _read(counts: Counts, sensor: int, known: Known, likelihoods: Floats) -> float:
    """Returns the gain: evidence grows with the root of the number of tokens, not with their number."""
    counter, totals = counts.counters[sensor], counts.totals[sensor]
    if counter.model == BERNOULLI and counter.vocabulary > 0:
        spoke = estimates.bernoulli(counter, totals, counts.ladders[counter.ladder], known, likelihoods)
    elif len(known.slots) == 0:
        return SILENT
    elif counter.model == MULTINOMIAL:
        if counter.tfidf:
            estimates.weigh_by_rarity(totals, known)
        spoke = estimates.multinomial(counter, totals, known, likelihoods)
    else:
        spoke = estimates.tree(counter, totals, known, likelihoods)
    classes = 0
    for total in totals:
        classes += total.documents > 0
    return 1 / math.sqrt(max(spoke, 1.0)) if classes > 1 and spoke > 0 else 0.0


@inlined
def _count(counts: Counts, sensor: int, bag: Bag, label: int) -> None:
    counter, total, room = counts.counters[sensor], counts.totals[sensor, label], counts.room[0]
    keys, cells = counts.table
    base, column, tokens, new = first_key(sensor), np.uint64(COUNTS + label), 0.0, 0
    is_bernoulli, admitted = counter.model == BERNOULLI, room.admitted_rows - room.rows
    ladder = counts.ladders[counter.ladder, label]
    for token in range(len(bag.hashes)):
        key = base + bag.hashes[token]
        slot = probe(keys, key, bag.slots[token])  # an earlier token may have taken the empty slot
        is_new = keys[slot, KEY] == EMPTY
        if new >= admitted and is_new:
            continue
        keys[slot, KEY] = key
        new += is_new
        amount = 1.0 if is_bernoulli else bag.amounts[token]
        if is_bernoulli:
            absent.move_word(ladder, cells[slot, column], np.int64(1))  # type: ignore[arg-type]
        cells[slot, DOCUMENTS] += 1
        cells[slot, column] += amount
        tokens += amount
    total.documents, total.tokens, total.ladder_added = total.documents + 1, total.tokens + tokens, STALE
    if is_bernoulli:
        absent.settle(ladder, total.documents)
    counter.vocabulary += new
    room.rows += new
    room.crowded |= counter.vocabulary > room.most_vocabulary or room.rows > room.most_rows


@inlined
def _less(count: float, amount: float) -> float:
    return count - amount if count - amount > _RESIDUE * min(amount, 1.0) else 0.0


@subroutine
def _uncount(counts: Counts, sensor: int, bag: Bag, label: int) -> None:
    counter, totals = counts.counters[sensor], counts.totals[sensor]
    keys, cells = counts.table
    ladder, total = counts.ladders[counter.ladder, label], totals[label]
    for token in range(len(bag.hashes)):
        key = first_key(sensor) + bag.hashes[token]
        slot = probe(keys, key, home_slot(keys, key))
        count = cells[slot, COUNTS + label]
        if count == 0:  # evicted or forgotten since
            continue
        if counter.model == BERNOULLI:
            absent.move_word(ladder, count, np.int64(-1))  # type: ignore[arg-type]
        cells[slot, COUNTS + label] = _less(count, 1.0 if counter.model == BERNOULLI else bag.amounts[token])
        total.tokens = _less(total.tokens, count - cells[slot, COUNTS + label])
        remaining = 0.0
        for other in range(len(totals)):
            remaining += cells[slot, COUNTS + other]
        # Counts outlast their documents only after forgetting, which has shrunk both.
        cells[slot, DOCUMENTS] = _less(cells[slot, DOCUMENTS], 1.0) or min(remaining, 1.0)
        if remaining == 0:
            vacate(keys, slot)
            counter.vocabulary -= 1
            counts.room[0].rows -= 1
    total.documents, total.ladder_added = _less(total.documents, 1.0), STALE
    if counter.model == BERNOULLI:
        absent.settle(ladder, total.documents)


@inlined
def _has_room(counts: Counts, bags: Bags, lessons: Lessons, step: int, scratch: CountScratch) -> bool:
    room, tokens, fits = counts.room[0], 0, True
    changes = lessons.actions[step] & (LEARN | UNLEARN)
    for sensor, counter in enumerate(counts.counters):
        start, end = bags.spans[step, counter.feature, 0], bags.spans[step, counter.feature, 1]
        size = 0 if start == MISSING else end - start
        tokens += size
        fits &= size <= len(scratch.slots)
        if changes and counter.model == BERNOULLI:
            ladder = counts.ladders[counter.ladder, lessons.labels[step]]
            rungs = ladder[absent.RUNGS, 0]
            fits &= rungs + min(size, rungs + 1) + 2 <= ladder.shape[1]
            left = counts.totals[sensor, lessons.labels[step]].documents - 1
            room.cut_too_high |= changes >= UNLEARN and not absent.cut_holds(ladder[absent.POWERS, 0], left)
    room.tokens = tokens
    if changes:
        fits &= min(room.rows + tokens, room.admitted_rows) <= MAX_LOAD * len(counts.table.keys)
    return fits and not room.cut_too_high


@kernel
def run_counters(
    counts: Counts, bags: Bags, lessons: Lessons, readings: Readings, first: int, scratch: CountScratch
) -> int:
    """Carry out steps from `first` on, and return the first that must wait for room or for an eviction."""
    for step in range(first, len(lessons.actions)):
        if counts.room[0].crowded or not _has_room(counts, bags, lessons, step, scratch):
            return step
        action, label = lessons.actions[step], lessons.labels[step]
        for sensor in range(len(counts.counters)):
            counter = counts.counters[sensor]
            start, end = bags.spans[step, counter.feature, 0], bags.spans[step, counter.feature, 1]
            if start == MISSING:
                readings.gains[step, counter.column] = SILENT
                continue
            bag = Bag(bags.hashes[start:end], bags.amounts[start:end], scratch.slots)
            is_current = lessons.epochs[step] >= counter.since
            if action & UNLEARN and is_current:
                _uncount(counts, sensor, bag, label)
            found = _look_up(counts.table, sensor, bag, scratch)
            known = Known(counts.table.cells, scratch.known_slots[:found], scratch.known_amounts[:found])
            likelihoods = readings.likelihoods[step, counter.column]
            gain = readings.gains[step, counter.column] = _read(counts, sensor, known, likelihoods)
            if gain > 0 and counter.cue == meta_features.PEAK:
                meta_features.peak(
                    counts.totals[sensor], known, readings.likelihoods[step, counter.cue_column]
                )
            if gain > 0 and counter.cue == meta_features.LENGTH:
                meta_features.length(
                    counts.totals[sensor], bag.amounts, readings.likelihoods[step, counter.cue_column]
                )
            if action & LEARN and is_current:
                _count(counts, sensor, bag, label)
    return len(lessons.actions)
