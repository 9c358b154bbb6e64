"""Detection of label leakage: keys that give the label away, so that a model scores well only on a file."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from itertools import pairwise

from streamnb.analysis.init.inference import ENOUGH_VALUES, Column, TypeGuess, as_number
from streamnb.class_names import class_key

# The share of the majority guess's mistakes that one key must remove to be suspect.
SUSPECT_GAIN = 0.98
# A run of one class must be less likely than this to count.
SUSPECT_CHANCE = 1e-9


def find_leak(column: Column, guess: TypeGuess, labels: Mapping[int, str]) -> str | None:
    """How the column gives the labels away, if it does. `labels` are by row."""
    if len(labels) < ENOUGH_VALUES or not 2 <= len(set(labels.values())) <= len(labels) / 2:
        return None
    return _leak_by_presence(column, labels) or _leak_by_value(column, guess, labels)


def _leak_by_presence(column: Column, labels: Mapping[int, str]) -> str | None:
    totals = Counter(labels.values())
    for is_present, state in ((False, "empty"), (True, "filled in")):
        group = Counter(label for row, label in labels.items() if (row in column) == is_present)
        for label, count in group.most_common(1):
            log_chance = count * math.log(totals[label] / len(labels))
            if count >= 0.995 * group.total() and log_chance < math.log(SUSPECT_CHANCE):
                return f"of the {group.total():,} rows where it is {state}, {count:,} are {label!r}"
    return None


def _leak_by_value(column: Column, guess: TypeGuess, labels: Mapping[int, str]) -> str | None:
    rows = [row for row in labels if row in column and not isinstance(column[row], list | dict)]
    if len(rows) < ENOUGH_VALUES:
        return None
    if guess.type == "number":
        right = _right_by_neighbour([(as_number(column[row]) or 0.0, labels[row]) for row in rows])
    else:
        right = _right_by_lookup([(class_key(column[row]), labels[row]) for row in rows])
    majority = max(Counter(labels[row] for row in rows).values())
    if len(rows) - majority >= ENOUGH_VALUES / 4 and right - majority >= SUSPECT_GAIN * (
        len(rows) - majority
    ):
        return f"it alone tells the label in {right / len(rows):.1%} of {len(rows):,} rows"
    return None


def _right_by_lookup(pairs: list[tuple[Hashable, str]]) -> int:
    """Rows whose label is the commonest among the other rows with their value."""
    groups: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for value, label in pairs:
        groups[value][label] += 1
    tops = ([count for _, count in group.most_common(2)] + [0] for group in groups.values())
    return sum(first for first, second, *_ in tops if first > second + 1)


def _right_by_neighbour(pairs: list[tuple[float, str]]) -> int:
    """Count the rows that a few thresholds classify. Ties are interleaved, so file order does not count."""
    seen: Counter[tuple[float, str]] = Counter()
    totals = Counter(pairs)
    keyed = []
    for pair in pairs:
        seen[pair] += 1
        keyed.append((pair[0], seen[pair] / (totals[pair] + 1), pair[1]))
    ordered = [label for *_, label in sorted(keyed)]
    changes = sum(one != other for one, other in pairwise(ordered))
    return len(pairs) - max(0, changes - len(set(ordered)) + 1)
