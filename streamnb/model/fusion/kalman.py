"""Online logistic regression by a Kalman filter: second-order steps that never die away."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.errors import StateError
from streamnb.model.jit import subroutine, vectorised
from streamnb.model.steps import Floats
from streamnb.model.stored import Arrays, stored_array

BLOCK = 64  # weights share a covariance in blocks of this many, so that the cost stays linear

# At odds of a million to one a label changes nothing. Passing it over also stops the weights' growth.
_CERTAIN_LOG_ODDS = math.log(1e6)
_SMALL_STEP = 0.1  # in log-odds; up to it, the first-order solution is good to 1%
_BISECTIONS = 20
_MAX_STORED = 1e9  # far above any weight or covariance, and far below where their products overflow


class KalmanFilter(NamedTuple):
    """A regression's weights with their uncertainty, and working memory for one step."""

    weights: Floats
    covariance: Floats  # weights × BLOCK: each weight against those of its block
    prior_means: Floats
    prior_variances: Floats
    gradient: Floats  # of the label's log-odds, by each weight
    direction: Floats  # of the step: the covariance times the gradient


def new_filter(weights: Floats, variances: Floats, before: KalmanFilter | None = None) -> KalmanFilter:
    """A filter with these prior means and variances. They follow the weights of `before`, if it is given."""
    first = len(before.weights) if before else 0
    covariance = np.zeros((len(weights), BLOCK))
    covariance[np.arange(len(weights)), (first + np.arange(len(weights))) % BLOCK] = variances
    parts = [weights, covariance, weights.copy(), variances]
    if before:
        parts = [np.concatenate(pair) for pair in zip(before[:4], parts, strict=True)]
    return KalmanFilter(*parts, *np.zeros((2, len(parts[0]))))


def dump(state: KalmanFilter, name: str) -> Arrays:
    return {f"{name}_weights": state.weights.copy(), f"{name}_covariance": state.covariance.copy()}


def read_stored(arrays: Arrays, name: str, size: int) -> tuple[Floats, Floats]:
    """The stored weights and covariance, checked."""
    weights = stored_array(arrays, f"{name}_weights", (size,))
    covariance = stored_array(arrays, f"{name}_covariance", (size, BLOCK))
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
def _set_direction(state: KalmanFilter) -> float:
    """Set the direction of a step, and return the variance of the label's log-odds."""
    for weight in range(len(state.weights)):
        first = weight - weight % BLOCK
        state.direction[weight] = _dot(state.gradient[first : first + BLOCK], state.covariance[weight])
    return max(_dot(state.gradient, state.direction), 0.0)


@subroutine
def residual_after_step(log_odds: float, variance: float) -> float:
    """Solve r = 1 / (1 + exp(log_odds + variance · r)): the implicit step, which cannot overshoot."""
    low, high = 0.0, 1 / (1 + math.exp(log_odds))
    if variance * high < _SMALL_STEP:
        return high / (1 + variance * high * (1 - high))
    for _ in range(_BISECTIONS):
        residual = (low + high) / 2
        if residual * (1 + math.exp(log_odds + variance * residual)) > 1:
            high = residual
        else:
            low = residual
    return low


@subroutine
def learn(
    state: KalmanFilter, log_odds: float, sample_weight: float, process_noise: float, max_gain: float
) -> None:
    """Step towards a label, whose log-odds gain `max_gain` at most.

    The covariance then goes `process_noise` of the way back to its prior.
    """
    if log_odds > _CERTAIN_LOG_ODDS:
        return
    variance = _set_direction(state)
    residual = residual_after_step(log_odds, sample_weight * variance)
    if sample_weight * residual * variance > max_gain:
        residual = 1 / (1 + math.exp(log_odds + max_gain))
        sample_weight = max_gain / (residual * variance)
    curvature = sample_weight * residual * (1 - residual)
    shrink = curvature / (1 + curvature * variance)
    for weight in range(len(state.weights)):
        first, own = weight - weight % BLOCK, state.direction[weight]
        state.weights[weight] += sample_weight * residual * own
        row, others = state.covariance[weight], state.direction[first : first + BLOCK]
        for other in range(len(others)):
            row[other] = (row[other] - shrink * (own * others[other])) * (1 - process_noise)
        row[weight - first] += process_noise * state.prior_variances[weight]


@subroutine
def move_towards_prior(state: KalmanFilter, share: float) -> None:
    """Move the weights and the covariance that share of the way back to their prior."""
    for weight in range(len(state.weights)):
        state.weights[weight] += share * (state.prior_means[weight] - state.weights[weight])
        for other in range(BLOCK):
            state.covariance[weight, other] *= 1 - share
        state.covariance[weight, weight % BLOCK] += share * state.prior_variances[weight]
