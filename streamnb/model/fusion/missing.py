"""What stacking does when a field is missing: it imputes that field's evidence.

Weights that were learned together cancel each other, so leaving a field out is not neutral. With P the
filter's covariance, the best weights without the columns m are w − P[:, m] · P[m, m]⁻¹ · w[m], to second
order. Imputing x[m] = −P[m, m]⁻¹ · P[m, :] · x gives the same logits, and keeps learning consistent.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.fusion.buffers import StepBuffers
from streamnb.model.fusion.kalman import BLOCK, KalmanFilter
from streamnb.model.jit import inlined, subroutine
from streamnb.model.sensors.base import ABSENT, NO_TOKENS
from streamnb.model.steps import Floats, Integers

# The second order does not reach far: with less of the usual evidence, imputation fades to the class shares.
_LEAST_PRESENT_SHARE = 0.25
# P is measured near the decision boundary, where the other fields seem weaker than they are.
_SHARPENING_POWER = 0.3

_JITTER = 1e-9  # of a variance, so that copies of one sensor can be factorised


class Imputation(NamedTuple):
    """Working memory for one step."""

    shares: Floats  # for each column of evidence, how much of it is imputed
    columns: Integers  # those that are, in one block
    factor: Floats  # the Cholesky factor of their covariance
    solution: Floats


def new_imputation(columns: int) -> Imputation:
    return Imputation(np.zeros(columns), np.zeros(BLOCK, np.int64), np.zeros((BLOCK, BLOCK)), np.zeros(BLOCK))


@inlined
def is_missing(evidence_scale: float) -> bool:
    return (evidence_scale == ABSENT) | (evidence_scale == NO_TOKENS)


@inlined
def is_any_missing(evidence_scales: Floats) -> bool:
    found = False
    for scale in evidence_scales:
        found |= is_missing(scale)
    return found


@inlined
def reach(present_share: float) -> float:
    """How far imputation can be relied on, from 0 to 1."""
    return min(present_share / _LEAST_PRESENT_SHARE, 1.0) ** 2


@inlined
def sharpness(present_share: float, imputed: float) -> float:
    """What the logits are multiplied by, when those shares of the usual evidence are present and imputed."""
    return float((1 + imputed / present_share) ** _SHARPENING_POWER)


@subroutine
def _factorise(covariance: Floats, columns: Integers, factor: Floats) -> None:
    for row in range(len(columns)):
        for other in range(row + 1):
            whole = rest = covariance[columns[row], columns[other] % BLOCK]
            for earlier in range(other):
                rest -= factor[row, earlier] * factor[other, earlier]
            if other < row:
                factor[row, other] = rest / factor[other, other]
            else:
                factor[row, row] = math.sqrt(max(rest, 0.0) + _JITTER * whole + 1e-300)


@subroutine
def _solve(factor: Floats, values: Floats) -> None:
    for row in range(len(values)):
        for earlier in range(row):
            values[row] -= factor[row, earlier] * values[earlier]
        values[row] /= factor[row, row]
    for row in range(len(values) - 1, -1, -1):
        for later in range(row + 1, len(values)):
            values[row] -= factor[later, row] * values[later]
        values[row] /= factor[row, row]


@subroutine
def impute(
    state: Imputation, stacker: KalmanFilter, evidence: Floats, bias_input: float, step: StepBuffers
) -> None:
    """Fill in the rows of `evidence`, now 0, that have a share in `state.shares`."""
    for first in range(0, len(state.shares), BLOCK):
        count, end = 0, min(first + BLOCK, len(evidence))
        for column in range(first, min(end, len(state.shares))):
            if state.shares[column] > 0:
                state.columns[count] = column
                count += 1
        columns, solution = state.columns[:count], state.solution[:count]
        _factorise(stacker.covariance, columns, state.factor)
        for index in range(len(step.active)):
            bias = len(evidence) + step.active[index] - first
            for place, column in enumerate(columns):
                covariances = stacker.covariance[column]
                solution[place] = -covariances[bias] * bias_input if bias < BLOCK else 0.0
                for other in range(first, end):
                    solution[place] -= covariances[other - first] * evidence[other, index]
            _solve(state.factor, solution)
            for place, column in enumerate(columns):
                evidence[column, index] = state.shares[column] * solution[place]
