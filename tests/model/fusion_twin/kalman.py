"""The Kalman filter of both regressions."""

from math import inf, log

import numpy as np

BLOCK = 64
CERTAIN_ODDS = 1e6
SMALL_STEP = 0.1
BISECTIONS = 20


class KalmanFilter:
    """Online logistic regression. Weights in different blocks have no covariance."""

    def __init__(self, starts):
        self.start_weights, self.start_variances = np.array(starts, float).T
        self.weights, self.covariance = self.start_weights.copy(), np.diag(self.start_variances)

    def add_weight(self, weight, variance):
        self.start_weights = np.append(self.start_weights, weight)
        self.start_variances = np.append(self.start_variances, variance)
        self.weights = np.append(self.weights, weight)
        self.covariance = np.pad(self.covariance, (0, 1))
        self.covariance[-1, -1] = variance

    def learn(self, gradient, log_odds, sample_weight, process_noise, max_gain=inf):
        if log_odds > log(CERTAIN_ODDS):
            return
        direction = self.covariance @ gradient
        variance = max(gradient @ direction, 0)
        residual = residual_after_step(log_odds, sample_weight * variance)
        if sample_weight * residual * variance > max_gain:
            residual = 1 / (1 + np.exp(log_odds + max_gain))
            sample_weight = max_gain / (residual * variance)
        self.weights += sample_weight * residual * direction
        curvature = sample_weight * residual * (1 - residual)
        blocks = np.arange(len(self.weights)) // BLOCK
        within_blocks = np.outer(direction, direction) * (blocks[:, None] == blocks)
        self.covariance -= within_blocks * curvature / (1 + curvature * variance)
        self.covariance += process_noise * (np.diag(self.start_variances) - self.covariance)

    def forget(self, share):
        self.weights += share * (self.start_weights - self.weights)
        self.covariance += share * (np.diag(self.start_variances) - self.covariance)


def residual_after_step(log_odds, variance):
    """The r with r = 1 / (1 + exp(log_odds + variance · r)), approximated as the product does."""
    low, high = 0.0, 1 / (1 + np.exp(log_odds))
    if variance * high < SMALL_STEP:
        return high / (1 + variance * high * (1 - high))
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        is_too_high = log_odds + variance * middle > log((1 - middle) / middle)
        low, high = (low, middle) if is_too_high else (middle, high)
    return low
