"""Arithmetic on logits: logs of class probabilities, up to a constant."""

import math

from streamnb.model.jit import inlined, subroutine
from streamnb.model.steps import Floats

_LOST_BELOW = -40.0  # a term this far under the largest does not change their sum


@inlined
def bounded(value: float, bound: float) -> float:
    return max(-bound, min(value, bound))


@inlined
def _largest(logits: Floats) -> float:
    top = -math.inf
    for logit in logits:
        top = max(top, logit)
    return top


@inlined
def log_total(logits: Floats) -> float:
    """What must be taken from the logits to make them logs of probabilities."""
    top, total = _largest(logits), 0.0
    for logit in logits:
        if logit - top > _LOST_BELOW:
            total += 1.0 if logit == top else math.exp(logit - top)
    return top if total == 1 else top + math.log(total)


@inlined
def softmax(logits: Floats, probabilities: Floats) -> None:
    top, total = _largest(logits), 0.0
    for place in range(len(logits)):
        probabilities[place] = 1.0 if logits[place] == top else math.exp(logits[place] - top)
        total += probabilities[place]
    for place in range(len(logits)):
        probabilities[place] /= total


@subroutine
def log_odds(logits: Floats, own: int, slopes: Floats) -> float:
    """Of one class against all others. `slopes`, which may be `logits`, is set to their gradient."""
    logit, top, total = logits[own], -math.inf, 0.0
    if len(logits) == 2:
        top, slopes[own], slopes[1 - own] = logits[1 - own], 1.0, -1.0
        return float(logit - top)
    for place in range(len(logits)):
        top = top if place == own else max(top, logits[place])
    for place in range(len(logits)):
        slopes[place] = 0.0 if place == own else math.exp(logits[place] - top)
        total += slopes[place]
    for place in range(len(logits)):
        slopes[place] = 1.0 if place == own else -slopes[place] / total
    return float(logit - top - math.log(total))
