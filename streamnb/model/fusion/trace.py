"""A trace: the terms of stacking behind each answer, kept for its explanation."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.fusion.buffers import StepBuffers
from streamnb.model.fusion.stacking import Stacking
from streamnb.model.jit import subroutine
from streamnb.model.steps import Floats


class FusionTrace(NamedTuple):
    """A row for each scored step, or none if no trace is wanted. Columns are sensors, then meta-features."""

    weights: Floats  # scored × columns, with all that multiplies them in the answer
    terms: Floats  # scored × columns × classes: weight times evidence, imputed for a missing field
    shifts: Floats  # scored × classes: what recent labels and moderation add to the logits
    maturities: Floats  # scored × classes


def new_trace(scored: int, columns: int, classes: int) -> FusionTrace:
    """The trace as plain fusion has it, which stacking writes over."""
    return FusionTrace(
        np.ones((scored, columns)),
        np.zeros((scored, columns, classes)),
        np.zeros((scored, classes)),
        np.ones((scored, classes)),
    )


NO_TRACE = new_trace(0, 0, 0)


@subroutine
def record(
    trace: FusionTrace, row: int, state: Stacking, step: StepBuffers, shift: tuple[Floats, float], lead: float
) -> None:
    """Write one step's terms.

    `shift` has the logits after the shift and moderation, and what those multiplied them by. `lead` is the
    log-odds of the trust in an upstream answer.
    """
    (shifted, sharpness), kept = shift, 1 / (1 + math.exp(lead))
    for column in range(trace.weights.shape[1]):
        weight = kept * sharpness * state.scaling[0].sharpness * state.filter.weights[column]
        trace.weights[row, column] = weight
        for index in range(len(step.active)):
            trace.terms[row, column, step.active[index]] = weight * state.evidence[column, index]
    for index in range(len(step.active)):
        trace.shifts[row, step.active[index]] = kept * (shifted[index] - sharpness * step.logits[index])
        trace.maturities[row, step.active[index]] = state.maturities[index]
