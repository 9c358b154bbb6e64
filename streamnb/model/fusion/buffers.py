"""The classes' counts, and the working memory that fusion uses for one step."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.jit import inlined
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.steps import LEARN, NO_EVIDENCE, OK, UNLEARN, WARMING_UP, WITHHELD, Floats, Integers

WARM_EXAMPLES = 5
_UNSEEN_MASS = 0.5  # a declared class without examples counts as half of one


class ClassCounts(KernelRecord):
    """What fusion counts for one class."""

    examples: int
    mass: float  # the examples, less what has been forgotten or withheld
    runs: int  # how often a run of this label has begun
    is_declared: bool


class StepBuffers(NamedTuple):
    """One step's working memory. Its arrays have an element for each active class.

    A class is active if it is declared or has examples.
    """

    active: Integers  # the active classes' numbers
    label_index: int  # in `active`, of the label that is learned or unlearned; or -1
    learned: int  # the examples of all classes
    log_masses: Floats
    prior: Floats  # as logits
    contributions: Floats  # sensors × classes: what each adds to the logits
    logits: Floats  # the prior and all contributions
    probabilities: Floats


def step_buffers(sensors: int, classes: int) -> StepBuffers:
    """Memory enough for a step in which every class is active."""
    log_masses, prior, logits, probabilities = np.zeros((4, classes))
    contributions = np.zeros((sensors, classes))
    return StepBuffers(
        np.zeros(classes, np.int64), -1, 0, log_masses, prior, contributions, logits, probabilities
    )


@inlined
def begin_step(
    classes: RecordArray[ClassCounts], action: int, label: int, memory: StepBuffers
) -> StepBuffers:
    """The memory cut to the active classes, with the class shares as the prior."""
    size, learned, label_index = 0, 0, -1
    for number in range(len(classes)):
        if classes[number].is_declared or classes[number].examples:
            if number == label and action & (LEARN | UNLEARN):
                label_index = size
            memory.active[size] = number
            memory.log_masses[size] = memory.prior[size] = math.log(classes[number].mass or _UNSEEN_MASS)
            learned += classes[number].examples
            size += 1
    return StepBuffers(
        memory.active[:size],
        label_index,
        learned,
        memory.log_masses[:size],
        memory.prior[:size],
        memory.contributions,
        memory.logits[:size],
        memory.probabilities[:size],
    )


@inlined
def count_example(counts: ClassCounts, change: int, action: int) -> None:
    counts.examples = max(counts.examples + change, 0)
    if not action & WITHHELD:
        counts.mass = max(counts.mass + change, 0.0)


@inlined
def status(classes: RecordArray[ClassCounts], evidence_scales: Floats, ignored_up_to: float) -> int:
    """A prediction's status. A sensor whose scale is at most `ignored_up_to` gives no evidence."""
    warm, is_cold, has_evidence = 0, False, False
    for scale in evidence_scales:
        has_evidence |= scale > ignored_up_to
    for each in classes:
        warm += each.examples >= WARM_EXAMPLES
        is_cold |= each.is_declared and each.examples < WARM_EXAMPLES
    return WARMING_UP if is_cold or warm < 2 else OK if has_evidence else NO_EVIDENCE
