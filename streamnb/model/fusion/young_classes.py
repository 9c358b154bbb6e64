"""A class with a handful of examples, among far larger ones, is given little more than its share.

Its sensors' estimates are nearly all smoothing, which can beat the real classes on any unusual event.
"""

import math

from streamnb.model.fusion.buffers import ClassCounts, StepBuffers
from streamnb.model.fusion.logits import log_total
from streamnb.model.jit import inlined, subroutine
from streamnb.model.records import RecordArray
from streamnb.model.steps import Floats

MATURE_EXAMPLES = 10
_MATURE_SIZE = 0.1  # of the mean class: a class is also mature at this size


@inlined
def set_maturities(classes: RecordArray[ClassCounts], step: StepBuffers, maturities: Floats) -> bool:
    """Set how far each active class's evidence counts, from 0 to 1, and say whether any is under 1."""
    mature = 0
    for index, number in enumerate(step.active):
        examples, maturities[index] = classes[number].examples, 1.0
        if examples < MATURE_EXAMPLES and step.learned:
            size = max(examples, 1) * len(step.active) / step.learned
            maturities[index] = min(max((examples - 1) / (MATURE_EXAMPLES - 1), size / _MATURE_SIZE), 1.0)
        mature += maturities[index] == 1
    if mature < 2:  # the model is warming up, and has no answer to protect
        for index in range(len(step.active)):
            maturities[index] = 1.0
    return 2 <= mature < len(step.active)


@subroutine
def hold_to_shares(maturities: Floats, step: StepBuffers) -> None:
    """Move each young class's logit towards the one that gives it its share against the mature classes."""
    mature_mass = 0.0
    for index in range(len(step.active)):
        step.logits[index] = step.prior[index] if maturities[index] == 1 else -math.inf
        mature_mass += math.exp(step.log_masses[index]) if maturities[index] == 1 else 0.0
        for sensor in range(len(step.contributions)):
            step.logits[index] += step.contributions[sensor, index]
    per_example = log_total(step.logits) - math.log(mature_mass)
    for index in range(len(step.active)):
        by_share = step.log_masses[index] + per_example
        step.prior[index] += (1 - maturities[index]) * (by_share - step.prior[index])
        for sensor in range(len(step.contributions)):
            step.contributions[sensor, index] *= maturities[index]
