"""What fusion knows of the classes, and its working space for one step."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamnb.model.jit import inlined
from streamnb.model.sensors.base import Records
from streamnb.model.steps import LEARN, NO_EVIDENCE, OK, UNLEARN, WARMING_UP, Floats, Integers

WARM_EXAMPLES = 5
_UNSEEN_MASS = 0.5  # a declared class without examples counts as half of one

# `mass` is the examples less what has been forgotten; `runs` is how often a run of this label has begun.
CLASS = np.dtype([("examples", "i8"), ("mass", "f8"), ("is_declared", "i8"), ("runs", "i8")])

_ROWS = 5  # of scratch before the pulls: one for each other array of floats in a `Turn`


class Scratch(NamedTuple):
    playing: Integers
    rows: Floats


def turn_scratch(sensors: int, classes: int) -> Scratch:
    return Scratch(np.zeros(classes, np.int64), np.zeros((_ROWS + sensors, classes)))


class Turn(NamedTuple):
    """One step. Its arrays have a place for each class in play: one that is declared or has examples."""

    playing: Integers  # the classes' numbers
    own: int  # the place of the label that is learned or unlearned, or -1
    learned: int
    log_masses: Floats
    prior: Floats  # as logits
    logits: Floats  # the prior and all sensors
    probabilities: Floats
    spare: Floats
    pulls: Floats  # for each sensor, what it adds to the logits


@inlined
def begin_turn(classes: Records, action: int, label: int, scratch: Scratch) -> Turn:
    (playing, rows), size, learned, own = scratch, 0, 0, -1
    for number in range(len(classes)):
        if classes[number].is_declared or classes[number].examples:
            if number == label and action & (LEARN | UNLEARN):
                own = size
            playing[size] = number
            rows[0, size] = rows[1, size] = math.log(classes[number].mass or _UNSEEN_MASS)
            learned += classes[number].examples
            size += 1
    return Turn(
        playing[:size],
        own,
        learned,
        rows[0, :size],
        rows[1, :size],
        rows[2, :size],
        rows[3, :size],
        rows[4, :size],
        rows[_ROWS:],
    )


@inlined
def recount(counts: Any, change: int) -> None:
    counts.examples, counts.mass = max(counts.examples + change, 0), max(counts.mass + change, 0.0)


@inlined
def status(classes: Records, gains: Floats, quiet: float) -> int:
    warm, is_cold, has_evidence = 0, False, False
    for gain in gains:
        has_evidence |= gain > quiet
    for each in classes:
        warm += each.examples >= WARM_EXAMPLES
        is_cold |= each.is_declared and each.examples < WARM_EXAMPLES
    return WARMING_UP if is_cold or warm < 2 else OK if has_evidence else NO_EVIDENCE
