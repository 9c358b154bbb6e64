"""Online logistic regression by a Kalman filter: second-order steps that never die away."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.errors import StateError
from streamnb.model.jit import subroutine, vectorised
from streamnb.model.sensors.base import Arrays, stored
from streamnb.model.steps import Floats

BLOCK = 64  # weights share a covariance in blocks of this many, so that the cost stays linear

# At odds of a million to one a label teaches nothing. Passing it over also stops the weights' growth.
_CERTAIN_LOG_ODDS = math.log(1e6)
_SMALL_STEP = 0.1  # in log-odds; up to it, the first-order solution is good to 1%
_BISECTIONS = 20
_MAX_STORED = 1e9  # far above any weight or covariance, and far below where their products overflow


class Filter(NamedTuple):
    weights: Floats
    covariance: Floats  # weights × BLOCK: each weight against those of its block
    starts: Floats  # the weights before any label
    variances: Floats  # and their variances
    slopes: Floats  # scratch: how the label's log-odds change with each weight
    direction: Floats  # scratch


def new_filter(weights: Floats, variances: Floats, before: Filter | None = None) -> Filter:
    """Weights that no label has moved yet, after those of `before`."""
    first = len(before.weights) if before else 0
    covariance = np.zeros((len(weights), BLOCK))
    covariance[np.arange(len(weights)), (first + np.arange(len(weights))) % BLOCK] = variances
    parts = [weights, covariance, weights.copy(), variances]
    if before:
        parts = [np.concatenate(pair) for pair in zip(before[:4], parts, strict=True)]
    return Filter(*parts, *np.zeros((2, len(parts[0]))))


def dump(state: Filter, name: str) -> Arrays:
    return {f"{name}_weights": state.weights.copy(), f"{name}_covariance": state.covariance.copy()}


def read_stored(arrays: Arrays, name: str, size: int) -> tuple[Floats, Floats]:
    """The weights and the covariance."""
    weights = stored(arrays, f"{name}_weights", (size,))
    covariance = stored(arrays, f"{name}_covariance", (size, BLOCK))
    if max(np.abs(weights).max(), np.abs(covariance).max()) > _MAX_STORED:
        raise StateError(f"the stored model's {name} weights are out of range")
    for first in range(0, size, BLOCK):
        block = covariance[first : first + BLOCK, : size - first]
        if not np.allclose(block, block.T) or np.linalg.eigvalsh(block)[0] < -1e-9:
            raise StateError(f"the stored model's `{name}_covariance` is not a covariance")
    return weights, covariance


@vectorised
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


@subroutine
def _aim(state: Filter) -> float:
    """Set the direction of a step, and return the variance of the label's log-odds."""
    for weight in range(len(state.weights)):
        first = weight - weight % BLOCK
        state.direction[weight] = _dot(state.slopes[first : first + BLOCK], state.covariance[weight])
    return max(_dot(state.slopes, state.direction), 0.0)


@subroutine
def _miss_after_step(log_odds: float, variance: float) -> float:
    """Solve miss = 1 / (1 + exp(log_odds + variance · miss)): the step that cannot overshoot."""
    low, high = 0.0, 1 / (1 + math.exp(log_odds))
    if variance * high < _SMALL_STEP:
        return high / (1 + variance * high * (1 - high))
    for _ in range(_BISECTIONS):
        miss = (low + high) / 2
        if miss * (1 + math.exp(log_odds + variance * miss)) > 1:
            high = miss
        else:
            low = miss
    return low


@subroutine
def learn(state: Filter, log_odds: float, worth: float, drift: float) -> None:
    """Step towards a label that counts `worth`, up to 1. The covariance goes `drift` of the way back."""
    if log_odds > _CERTAIN_LOG_ODDS:
        return
    variance = _aim(state)
    miss = _miss_after_step(log_odds, worth * variance)
    curvature = worth * miss * (1 - miss)
    shrink = curvature / (1 + curvature * variance)
    for weight in range(len(state.weights)):
        first, own = weight - weight % BLOCK, state.direction[weight]
        state.weights[weight] += worth * miss * own
        row, others = state.covariance[weight], state.direction[first : first + BLOCK]
        for other in range(len(others)):
            row[other] = (row[other] - shrink * (own * others[other])) * (1 - drift)
        row[weight - first] += drift * state.variances[weight]


@subroutine
def forget(state: Filter, share: float) -> None:
    """Go that share of the way back to the start."""
    for weight in range(len(state.weights)):
        state.weights[weight] += share * (state.starts[weight] - state.weights[weight])
        for other in range(BLOCK):
            state.covariance[weight, other] *= 1 - share
        state.covariance[weight, weight % BLOCK] += share * state.variances[weight]
