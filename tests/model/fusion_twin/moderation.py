"""Moderation of answers that are far from correlated labels."""

import numpy as np

from tests.model.fusion_twin.recency import CHANCE_NEARNESS

CORRELATION_LABELS = 1000
ADDED_SQUARES = 2.0
FOLLOWED_NEARNESS = 1.5


class Moderation:
    def __init__(self):
        self.sums, self.last_error = np.zeros(4), 0.0

    def learn(self, probabilities, label_index, nearness, is_repeat):
        error = 1 - probabilities[label_index]
        product = error * self.last_error / (1 if is_repeat else 1 - len(probabilities))
        self.sums = self.sums * (1 - 1 / CORRELATION_LABELS) + [1, nearness, product, error**2]
        self.last_error = error

    def moderated(self, logits, log_masses, nearness, is_shifted):
        labels, nearnesses, products, squares = self.sums
        usual = nearnesses / (labels + 1)
        if usual <= CHANCE_NEARNESS:
            return logits
        far = np.interp(nearness, [CHANCE_NEARNESS, FOLLOWED_NEARNESS if is_shifted else usual], [1, 0])
        correlation = np.clip(products / (squares + ADDED_SQUARES), 0, 1)
        factor = np.sqrt(1 - min(usual - CHANCE_NEARNESS, 1) * far * correlation**2)
        gaps, by_shares = logits - logits.max(), np.minimum(log_masses - log_masses[logits.argmax()], 0)
        return logits.max() + np.maximum(gaps, factor * gaps + (1 - factor) * by_shares)
