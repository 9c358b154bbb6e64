"""The kernels that score an event in every tree, and count and uncount examples."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.features.bags import Hashes, extend_hash, finish_hash
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.sensors.base import ABSENT, SILENT, LogLikelihoods
from streamnb.model.sensors.forest.trees import BINS, Trees
from streamnb.model.sensors.table import COUNTS, DOCUMENTS, EMPTY, KEY, Table, home_slot, probe, vacate
from streamnb.model.steps import LEARN, UNLEARN, Floats, Integers, SliceSteps

_PARENT_EXAMPLES = 4.0  # a node's class shares are shrunk towards its parent's, as by this many examples
_UNSEEN_EXAMPLES = 0.5
_MOST_MISSING_LEVELS = 3  # both sides of each are summed, so a walk ends at the next
_NO_BIN = -1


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


class Path(KernelRecord):
    """An example's way down one tree. Each level is a bit, with the root's split highest."""

    leaf: int  # its number among the nodes: the root is 1, and node n has the children 2n and 2n + 1
    missing: int  # the levels whose field is missing, where the side in `leaf` is drawn


class ForestState(NamedTuple):
    """The sample of examples, their counts in the trees, and working memory for one step."""

    cursors: RecordArray[ForestCursors]  # one
    sample: Table  # a row for each distinct event, with its values after its counts
    trees: Trees
    nodes: NDArray[np.uint32]  # trees × nodes × classes
    bins: Integers  # by field
    paths: RecordArray[Path]  # by tree
    by_class: Floats  # 3 × classes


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
    if math.isnan(value):
        return _NO_BIN
    known, count = trees.bin_values[field], trees.bin_counts[field]
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if known[middle] < value else (low, middle)
    if trees.is_category[field]:
        return low if known[low] == value else int(count + int(value) % (BINS - count))
    return low - 1 if low > 0 and value - known[low - 1] <= known[low] - value else low


@subroutine
def _find_paths(state: ForestState, values: Floats, key: np.uint64) -> None:
    trees, bins = state.trees, state.bins
    for field in range(len(bins)):
        bins[field] = _bin(trees, field, values[field])
    for tree, path in enumerate(state.paths):
        leaf, missing = 1, 0
        for level in range(trees.depths[tree]):
            own = bins[trees.fields[tree, level]]
            leaf = 2 * leaf + trees.sides[tree, level, max(own, 0)]
            missing = 2 * missing + (own == _NO_BIN)
        if missing:
            leaf ^= missing & int(np.int64(finish_hash(extend_hash(key, np.uint64(tree)))))
        path.leaf, path.missing = leaf, missing


@inlined
def _gather(nodes: NDArray[np.uint32], node: int, missing: int, counts: Floats) -> None:
    """Sum the counts of the nodes that differ from this one only at the missing levels."""
    for label in range(len(counts)):
        counts[label] = nodes[node, label]
    turned = missing
    while turned:
        for label in range(len(counts)):
            counts[label] += nodes[node ^ turned, label]
        turned = (turned - 1) & missing


@inlined
def _walk(nodes: NDArray[np.uint32], path: Path, depth: int, shares: Floats, counts: Floats) -> None:
    """Turn the root's class shares into the leaf's."""
    missing_levels = 0
    for below in range(depth - 1, -1, -1):
        missing = path.missing >> below
        if missing & 1:
            missing_levels += 1
            if missing_levels > _MOST_MISSING_LEVELS:
                return
            continue
        _gather(nodes, path.leaf >> below, missing, counts)
        total = _PARENT_EXAMPLES
        for count in counts:
            total += count
        if total == _PARENT_EXAMPLES:
            return
        inverse = 1 / total
        for label in range(len(shares)):
            shares[label] = (counts[label] + _PARENT_EXAMPLES * shares[label]) * inverse


@subroutine
def _score(state: ForestState, likelihoods: Floats, votes: Floats) -> float:
    """Write the mean over trees of log(p / θ), and the log of their mean p / θ. Return the evidence scale."""
    priors, shares, counts = state.by_class[0], state.by_class[1], state.by_class[2]
    examples, classes, trees = 0.0, 0, len(state.paths)
    for count in state.nodes[0, 1]:
        examples, classes = examples + count, classes + (count > 0)
    if examples == 0 or state.trees.depths[0] == 0:
        return SILENT
    for label in range(len(priors)):
        priors[label] = max(state.nodes[0, 1, label], _UNSEEN_EXAMPLES) / examples
        likelihoods[label] = votes[label] = 0.0
    for tree, path in enumerate(state.paths):
        for label in range(len(priors)):
            shares[label] = priors[label]
        _walk(state.nodes[tree], path, state.trees.depths[tree], shares, counts)
        for label in range(len(priors)):
            likelihoods[label] += math.log(shares[label])
            votes[label] += shares[label]
    for label in range(len(priors)):
        likelihoods[label] = likelihoods[label] / trees - math.log(priors[label])
        votes[label] = math.log(votes[label] / trees / priors[label])
    return 1.0 if classes > 1 else 0.0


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
    for tree, path in enumerate(state.paths):
        node = path.leaf
        while node:
            state.nodes[tree, node, label] += change
            node >>= 1


@kernel
def run_forest(
    state: ForestState, values: Floats, keys: Hashes, steps: SliceSteps, output: LogLikelihoods, first: int
) -> int:
    """Carry out steps from `first` on, and return the first that must wait for upkeep."""
    cursors = state.cursors[0]
    for step in range(first, len(steps.actions)):
        if keys[step] == EMPTY:
            output.evidence_scales[step, cursors.column] = ABSENT
            continue
        action = steps.actions[step] if steps.epochs[step] >= cursors.since else 0
        _find_paths(state, values[step], keys[step])
        if action & UNLEARN:
            _count(state, values[step], keys[step], steps.labels[step], np.int64(-1))  # type: ignore[arg-type]
        likelihoods = output.values[step]
        scale = _score(state, likelihoods[cursors.column], likelihoods[cursors.meta_column])
        output.evidence_scales[step, cursors.column] = scale
        if action & LEARN:
            _count(state, values[step], keys[step], steps.labels[step], np.int64(1))  # type: ignore[arg-type]
            cursors.learned += 1
            if cursors.learned >= cursors.stop_at_learned or cursors.rows >= cursors.stop_at_rows:
                return step + 1
    return len(steps.actions)


@kernel
def count_sample(state: ForestState) -> None:
    """Count the whole sample in nodes that are empty: first in the leaves, and then in their ancestors."""
    keys, cells = state.sample
    nodes, classes = state.nodes, state.nodes.shape[2]
    for slot in range(len(keys)):
        if keys[slot, KEY] != EMPTY:
            _find_paths(state, cells[slot][COUNTS + classes :], keys[slot, KEY])
            for label in range(classes):
                count = int(cells[slot, COUNTS + label])
                if count:
                    for tree, path in enumerate(state.paths):
                        nodes[tree, path.leaf, label] += count
    for tree in range(len(nodes)):
        for node in range((1 << state.trees.depths[tree]) - 1, 0, -1):
            for label in range(classes):
                nodes[tree, node, label] = nodes[tree, 2 * node, label] + nodes[tree, 2 * node + 1, label]
