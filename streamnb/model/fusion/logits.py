"""Arithmetic on logits: logs of class probabilities, up to a constant."""

import math

from streamnb.model.jit import inlined, subroutine
from streamnb.model.steps import Floats

_LOST_BELOW = -40.0  # a term this far under the largest does not change their sum


@inlined
def clipped(value: float, bound: float) -> float:
    return max(-bound, min(value, bound))


@inlined
def _largest(logits: Floats) -> float:
    top = -math.inf
    for logit in logits:
        top = max(top, logit)
    return top


@inlined
def log_total(logits: Floats) -> float:
    """log Σ exp: what must be taken from the logits to make them logs of probabilities."""
    top, total = _largest(logits), 0.0
    for logit in logits:
        if logit - top > _LOST_BELOW:
            total += 1.0 if logit == top else math.exp(logit - top)
    return top if total == 1 else top + math.log(total)


@inlined
def softmax(logits: Floats, probabilities: Floats) -> None:
    top, total = _largest(logits), 0.0
    for index in range(len(logits)):
        probabilities[index] = 1.0 if logits[index] == top else math.exp(logits[index] - top)
        total += probabilities[index]
    for index in range(len(logits)):
        probabilities[index] /= total


@subroutine
def probability_of(logits: Floats, index: int) -> float:
    """One element of the softmax."""
    top, total = _largest(logits), 0.0
    for logit in logits:
        total += math.exp(logit - top)
    return math.exp(logits[index] - top) / total


@subroutine
def log_odds(logits: Floats, label: int, gradient: Floats) -> float:
    """The log-odds of one class against all others. Their gradient by each logit is written too."""
    logit, top, total = logits[label], -math.inf, 0.0
    if len(logits) == 2:
        top, gradient[label], gradient[1 - label] = logits[1 - label], 1.0, -1.0
        return float(logit - top)
    for index in range(len(logits)):
        top = top if index == label else max(top, logits[index])
    for index in range(len(logits)):
        gradient[index] = 0.0 if index == label else math.exp(logits[index] - top)
        total += gradient[index]
    for index in range(len(logits)):
        gradient[index] = 1.0 if index == label else -gradient[index] / total
    return float(logit - top - math.log(total))
