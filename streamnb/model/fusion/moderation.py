"""Moderation: an answer is less sure when its event is far from labels that repeat each other.

Consecutive readings are alike, and so are their errors. Stacking then learns from events that the sensors
have all but seen, and from far fewer independent labels than it counts. That suits the next reading, but not
one that comes much later, as when labels are late or have stopped.
"""

import math

from streamnb.model.fusion.buffers import StepBuffers
from streamnb.model.fusion.logits import softmax
from streamnb.model.fusion.recency import CHANCE_NEARNESS, Recency
from streamnb.model.jit import inlined, subroutine
from streamnb.model.records import KernelRecord

_KEPT = 1 - 1 / 1000  # of each sum, at each label
_ADDED_SQUARES = 2.0  # so that a few errors in a row prove little
_FOLLOWED_NEARNESS = 1.5  # an event this near is fresh, if prompt labels are being followed


class LabelCorrelation(KernelRecord):
    """Sums over recent labels of how each resembled the one before. They are stored in this order."""

    labels: float
    nearness: float
    products: float  # of consecutive errors
    squares: float
    last_error: float


@inlined
def learn(sums: LabelCorrelation, step: StepBuffers, nearness: float, is_repeat: bool) -> None:
    """Add a label. `is_repeat` says that the one before was of its class."""
    if len(step.active) < 2:
        return
    error = 1 - step.probabilities[step.label_index]
    agreement = 1.0 if is_repeat else -1 / (len(step.active) - 1)
    sums.labels, sums.nearness = _KEPT * sums.labels + 1, _KEPT * sums.nearness + nearness
    sums.products = _KEPT * sums.products + agreement * error * sums.last_error
    sums.squares, sums.last_error = _KEPT * sums.squares + error * error, error


@inlined
def sharpness(sums: LabelCorrelation, nearness: float, is_shifted: bool) -> float:
    """What an event's logits are multiplied by: 1, unless labelled events have been nearer than it is."""
    usual = sums.nearness / (sums.labels + 1)
    fresh = _FOLLOWED_NEARNESS if is_shifted else usual
    if usual <= CHANCE_NEARNESS or nearness >= fresh or sums.products <= 0:
        return 1.0
    staleness = min(usual - CHANCE_NEARNESS, 1.0) * min((fresh - nearness) / (fresh - CHANCE_NEARNESS), 1.0)
    correlation = min(sums.products / (sums.squares + _ADDED_SQUARES), 1.0)
    return math.sqrt(1 - staleness * correlation * correlation)


@subroutine
def moderate(recent: Recency, step: StepBuffers, is_shifted: bool, factor: float) -> None:
    """Move the logits towards the class shares, but no class away from the likeliest or past it.

    The step's prior and contributions follow, and the result replaces the shifted logits and probabilities.
    """
    logits, size, likeliest = recent.shifted_logits if is_shifted else step.logits, len(step.active), 0
    for index in range(size):
        likeliest = index if logits[index] > logits[likeliest] else likeliest
    top = logits[likeliest]
    for index in range(size):
        logit, by_shares = logits[index], min(step.log_masses[index] - step.log_masses[likeliest], 0.0)
        recent.shifted_logits[index] = max(logit, top + factor * (logit - top) + (1 - factor) * by_shares)
        step.prior[index] = recent.shifted_logits[index] - factor * (logit - step.prior[index])
        for sensor in range(len(step.contributions)):
            step.contributions[sensor, index] *= factor
    softmax(recent.shifted_logits[:size], recent.shifted_probabilities[:size])
