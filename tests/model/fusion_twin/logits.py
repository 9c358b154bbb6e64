"""Arithmetic on logits."""

from math import inf

import numpy as np


def softmax(logits):
    shares = np.exp(logits - logits.max())
    return shares / shares.sum()


def log_loss(log_odds):
    return float(np.logaddexp(0, -log_odds))


def log_odds_and_gradient(logits, label_index):
    """The log-odds of one class against all others, and their gradient in the logits."""
    others = logits.copy()
    others[label_index] = -inf
    gradient = -softmax(others)
    gradient[label_index] = 1
    return logits[label_index] - np.logaddexp.reduce(others), gradient


def clip(values, bound):
    return np.minimum(np.maximum(values, -bound), bound)
