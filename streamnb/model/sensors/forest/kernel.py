"""The kernels that score an event in every tree, and count and uncount examples."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.features.bags import Hashes, extend_hash, finish_hash
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.sensors.base import ABSENT, SILENT, LogLikelihoods
from streamnb.model.sensors.forest.trees import BINS, TREES, Bits, Trees
from streamnb.model.sensors.table import (
    COUNTS,
    DOCUMENTS,
    EMPTY,
    KEY,
    Table,
    home_slot,
    prefetch_row,
    probe,
    vacate,
)
from streamnb.model.steps import LEARN, UNLEARN, Floats, SliceSteps

_PARENT_EXAMPLES = 4.0  # a node's class shares are shrunk towards its parent's, as by this many examples
_UNSEEN_EXAMPLES = 0.5
_MOST_MISSING_LEVELS = 3  # both sides of each are summed, so a walk ends at the next
_PREFETCH_SLOTS = 16
_SMALLEST_PRODUCT = 1e-150  # a share is over 10⁻¹³⁰, so one more factor cannot underflow


class ForestCursors(KernelRecord):
    """The forest's place among the sensors, and how far it has come."""

    column: int
    meta_column: int
    since: int  # the first epoch whose steps it counts
    learned: int  # examples ever, whatever was withdrawn or forgotten
    rows: int  # of the sample
    # The kernel stops for upkeep at either of these.
    stop_at_learned: int
    stop_at_rows: int


class Paths(NamedTuple):
    """An event's way down each tree. Each level is a bit, with the root's split highest."""

    leaves: Bits  # numbers among the nodes: the root is 1, and node n has the children 2n and 2n + 1
    missing: Bits  # the levels whose field is missing, where the side in `leaves` is drawn


class LastExample(NamedTuple):
    """The event that was learned last, unless something has been unlearned since."""

    values: Floats  # all NaN if there is none
    leaves: Bits  # 0 if there is none


class ForestState(NamedTuple):
    """The sample of examples, their counts in the trees, and working memory for one step."""

    cursors: RecordArray[ForestCursors]  # one
    sample: Table  # a row for each distinct event, with its values after its counts
    trees: Trees
    nodes: NDArray[np.uint32]  # nodes × trees × classes: trees first, their tops would evict each other
    last: LastExample
    paths: Paths
    counts: Floats  # classes × trees, at one level
    shares: Floats  # classes × trees
    inverses: Floats  # by tree


@kernel
def hash_events(values: Floats, field_keys: Hashes, keys: Hashes) -> None:
    """Set each event's key, or EMPTY if it has no field. A missing field leaves the key as it is."""
    for row in range(len(values)):
        key, is_empty = np.uint64(0), True
        for field in range(len(field_keys)):
            if not math.isnan(values[row, field]):
                bits = np.float64(values[row, field] + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
                own = extend_hash(field_keys[field], bits)
                key += finish_hash(own) ^ (finish_hash(~own) << np.uint64(16))
                is_empty = False
        keys[row] = EMPTY if is_empty else max(key, np.uint64(1))


@inlined
def _bin(trees: Trees, field: int, value: float) -> int:
    """A number's nearest bin; a category's own, or else one of the spare ones."""
    known, count = trees.bin_values[field], trees.bin_counts[field]
    low, half = np.uint64(0), np.uint64(BINS // 2)
    while half:  # to the last bin that is not above the value. A branch here would be mispredicted
        low += half * np.uint64(known[low + half] <= value)
        half >>= np.uint64(1)
    if trees.is_category[field]:
        return int(np.int64(low)) if known[low] == value else int(count + int(value) % (BINS - count))
    return int(np.int64(low) + (value - known[low] > known[low + np.uint64(1)] - value))


@subroutine
def _find_paths(state: ForestState, values: Floats, key: np.uint64) -> None:
    trees, (leaves, missing), is_whole = state.trees, state.paths, True
    for tree in range(TREES):
        leaves[tree], missing[tree] = 1 << trees.depth, 0
    for place, field in enumerate(trees.fields):
        if math.isnan(values[field]):
            bits, into, is_whole = trees.levels[place], missing, False
        else:
            bits, into = trees.sides[place, _bin(trees, field, values[field])], leaves
        for tree in range(TREES):
            into[tree] |= bits[tree]
    if not is_whole:
        for tree in range(TREES):
            leaves[tree] |= missing[tree] & np.uint16(finish_hash(extend_hash(key, np.uint64(tree))))


@subroutine
def _gather_around_gaps(state: ForestState, tree: int, below: int) -> None:
    """Sum the counts of the nodes that differ from the path's only at the missing levels."""
    node, missing = state.paths.leaves[tree] >> below, np.int64(state.paths.missing[tree]) >> below
    beyond = missing
    for _ in range(_MOST_MISSING_LEVELS):
        beyond &= beyond - 1
    is_walked = not (missing & 1 or beyond)
    for label in range(len(state.counts)):
        count, turned = float(state.nodes[node, tree, label]), missing
        while turned and is_walked:
            count += state.nodes[node ^ turned, tree, label]
            turned = (turned - 1) & missing
        state.counts[label, tree] = count if is_walked else 0.0


@inlined
def _descend(state: ForestState, below: int) -> None:
    """Take each tree's class shares one level down. A node with no counts leaves them as they are.

    All the trees go together, so that their reads overlap and the arithmetic is done in vectors.
    """
    nodes, counts, shares, inverses = state.nodes, state.counts, state.shares, state.inverses
    for label in range(len(counts)):
        for tree in range(TREES):
            counts[label, tree] = nodes[np.uint64(state.paths.leaves[tree]) >> np.uint64(below), tree, label]
    gaps = 0
    for tree in range(TREES):
        inverses[tree], gaps = _PARENT_EXAMPLES, gaps | state.paths.missing[tree]
    if gaps:
        for tree in range(TREES):
            if state.paths.missing[tree] >> below:
                _gather_around_gaps(state, tree, below)
    for label in range(len(counts)):
        for tree in range(TREES):
            inverses[tree] += counts[label, tree]
    for tree in range(TREES):
        inverses[tree] = 1 / inverses[tree]
    for label in range(len(counts)):
        for tree in range(TREES):
            shares[label, tree] = (counts[label, tree] + _PARENT_EXAMPLES * shares[label, tree]) * inverses[
                tree
            ]


@inlined
def _mean_log(values: Floats) -> float:
    """Factors are multiplied up before their log is taken, since a log costs twenty products."""
    total, product = 0.0, 1.0
    for value in values:
        product *= value
        if product < _SMALLEST_PRODUCT:
            total, product = total + math.log(product), 1.0
    return (total + math.log(product)) / len(values)


@inlined
def _examples(nodes: NDArray[np.uint32], node: int | np.uint64, tree: int) -> float:
    total = 0.0
    for label in range(nodes.shape[2]):
        total += nodes[node, tree, label]
    return total


@subroutine
def _score(state: ForestState, likelihoods: Floats, votes: Floats) -> float:
    """Write the mean over trees of log(p / θ), and the log of their mean p / θ. Return the evidence scale."""
    root, examples, classes = state.nodes[1, 0], _examples(state.nodes, 1, 0), 0
    if examples == 0 or state.trees.depth == 0:
        return SILENT
    for label in range(len(root)):
        for tree in range(TREES):
            state.shares[label, tree] = max(root[label], _UNSEEN_EXAMPLES) / examples
    for below in range(state.trees.depth - 1, -1, -1):
        _descend(state, below)
    for label in range(len(root)):
        prior, total = max(root[label], _UNSEEN_EXAMPLES) / examples, 0.0
        for share in state.shares[label]:
            total += share
        likelihoods[label] = _mean_log(state.shares[label]) - math.log(prior)
        votes[label] = math.log(total / TREES / prior)
        classes += root[label] > 0
    return 1.0 if classes > 1 else 0.0


@inlined
def _bit_length(bits: np.uint64) -> np.uint64:
    """Read from the exponent of a float, which is 1022 for a half."""
    return (np.float64(bits + 0.5).view(np.uint64) >> np.uint64(52)) - np.uint64(1022)


@subroutine
def _nearness(state: ForestState) -> float:
    """How surprisingly near the event is to the last example, in nats.

    It is the mean over trees of −log of the share of all examples in the smallest node that has them both.
    """
    examples, shares = _examples(state.nodes, 1, 0), state.inverses
    if state.last.leaves[0] == 0 or examples == 0:
        return 0.0
    for tree in range(TREES):
        leaf = np.uint64(state.paths.leaves[tree])
        apart = _bit_length(leaf ^ np.uint64(state.last.leaves[tree]))
        shares[tree] = max(_examples(state.nodes, leaf >> apart, tree), 1.0) / examples
    return -_mean_log(shares)


@subroutine
def _set_last(state: ForestState, values: Floats, is_kept: bool) -> None:
    """Keep the event whose paths were just found, or else none."""
    for field in range(len(values)):
        state.last.values[field] = values[field] + 0.0 if is_kept else math.nan
    for tree in range(TREES):
        state.last.leaves[tree] = state.paths.leaves[tree] if is_kept else 0


@subroutine
def _count(state: ForestState, values: Floats, key: np.uint64, label: int, change: int) -> None:
    """Add an example to the sample and to the nodes on its paths, or take it out if the sample has it."""
    keys, cells = state.sample
    slot, cursors = probe(keys, key, home_slot(keys, key)), state.cursors[0]
    if cells[slot, COUNTS + label] + change < 0:
        return
    if keys[slot, KEY] == EMPTY:
        keys[slot, KEY] = key
        cursors.rows += 1
        for field in range(len(values)):
            cells[slot, cells.shape[1] - len(values) + field] = values[field] + 0.0
    cells[slot, COUNTS + label] += change
    cells[slot, DOCUMENTS] += change
    if cells[slot, DOCUMENTS] == 0:
        vacate(keys, slot)
        cursors.rows -= 1
    for tree in range(TREES):
        node = np.uint64(state.paths.leaves[tree])
        while node:
            state.nodes[node, tree, np.uint64(label)] += change
            node >>= np.uint64(1)


@kernel
def run_forest(
    state: ForestState, values: Floats, keys: Hashes, steps: SliceSteps, output: LogLikelihoods, first: int
) -> int:
    """Carry out steps from `first` on, and return the first that must wait for upkeep."""
    cursors = state.cursors[0]
    for step in range(first, len(steps.actions)):
        action, is_present = steps.actions[step], keys[step] != EMPTY
        counted = action if is_present and steps.epochs[step] >= cursors.since else 0
        output.evidence_scales[step, cursors.column] = ABSENT
        if is_present:
            if counted & LEARN:
                prefetch_row(state.sample.keys, home_slot(state.sample.keys, keys[step]))
            _find_paths(state, values[step], keys[step])
            if counted & UNLEARN:
                _count(state, values[step], keys[step], steps.labels[step], np.int64(-1))  # type: ignore[arg-type]
            likelihoods = output.values[step]
            scale = _score(state, likelihoods[cursors.column], likelihoods[cursors.meta_column])
            output.evidence_scales[step, cursors.column], output.nearness[step] = scale, _nearness(state)
        if action & (LEARN | UNLEARN):
            _set_last(state, values[step], counted & LEARN != 0)
        if counted & LEARN:
            _count(state, values[step], keys[step], steps.labels[step], np.int64(1))  # type: ignore[arg-type]
            cursors.learned += 1
            if cursors.learned >= cursors.stop_at_learned or cursors.rows >= cursors.stop_at_rows:
                return step + 1
    return len(steps.actions)


@kernel
def count_sample(state: ForestState, last_keys: Hashes) -> None:
    """Count the whole sample in the leaves, which are empty, and find those of the last example."""
    keys, cells = state.sample
    nodes, classes = state.nodes, state.nodes.shape[2]
    for slot in range(len(keys)):
        prefetch_row(keys, np.uint64(min(slot + _PREFETCH_SLOTS, len(keys) - 1)))
        if keys[slot, KEY] != EMPTY:
            _find_paths(state, cells[slot][COUNTS + classes :], keys[slot, KEY])
            for label in range(classes):
                count = int(cells[slot, COUNTS + label])
                if count:
                    for tree in range(TREES):
                        nodes[state.paths.leaves[tree], tree, label] += count
    _find_paths(state, state.last.values, last_keys[0])
    _set_last(state, state.last.values, last_keys[0] != EMPTY)
