"""The shift by recent labels."""

from math import log

import numpy as np

from tests.model.fusion_twin.kalman import KalmanFilter
from tests.model.fusion_twin.logits import clip, log_loss, log_odds_and_gradient, softmax

# The weights are of the last label, the last residual, the means of those two, and the logits.
RECENCY_VARIANCES = (0.3, 0.3, 1.0, 3.0, 0.005)
RECENCY_MEAN_RATE = 0.1
RECENCY_NOISE = 2e-5
MAX_SHIFT = 0.35
MAX_SHARPENING = 0.22
CHANCE_NEARNESS = 1.0
LEAST_SAVING = 2.0
SAVING_LABELS = 2000
MAX_SAVING = 1.0


class Recency:
    """A shift of the logits towards the latest prompt labels, used while it has been saving log-loss."""

    def __init__(self):
        self.filter = KalmanFilter([(0, variance) for variance in RECENCY_VARIANCES])
        self.saving, self.is_on = 0.0, False

    def shifted(self, logits, traces, nearness, is_in_sorted_run):
        most_shift, most_sharpening = (0, 0) if is_in_sorted_run else (MAX_SHIFT, MAX_SHARPENING)
        most_shift += max(nearness - CHANCE_NEARNESS, 0)
        shift, sharpening = traces @ self.filter.weights[:4], self.filter.weights[4]
        return (1 + clip(sharpening, most_sharpening)) * logits + clip(shift, most_shift)

    def learn(self, logits, traces, label_index, *bounds):
        """Returns the new traces."""
        probabilities = softmax(logits)
        self.saving *= 1 - 1 / SAVING_LABELS
        if probabilities[label_index] > 0:
            shifted = self.shifted(logits, traces, *bounds)
            shifted_loss = log_loss(log_odds_and_gradient(shifted, label_index)[0])
            self.saving += clip(-log(probabilities[label_index]) - shifted_loss, MAX_SAVING)

        features = np.column_stack([traces, logits])
        log_odds, gradient = log_odds_and_gradient(logits + features @ self.filter.weights, label_index)
        self.filter.learn(gradient @ features, log_odds, 1, RECENCY_NOISE)
        weights = self.filter.weights
        foretells_itself = weights[:2].sum() + RECENCY_MEAN_RATE * weights[2:4].sum() > 0
        self.is_on = self.saving > LEAST_SAVING and foretells_itself

        is_label = np.arange(len(logits)) == label_index
        last, means = np.column_stack([is_label, is_label - probabilities]), traces[:, 2:]
        return np.hstack([last, means + RECENCY_MEAN_RATE * (last - means)])
