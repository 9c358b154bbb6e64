"""A tenant's correction of the shared answer: a small regression, and the trust that it has earned."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.fusion.kalman import residual_after_step
from streamnb.model.fusion.logits import clipped, log_odds, softmax
from streamnb.model.jit import inlined, subroutine
from streamnb.model.steps import Floats, Integers
from streamnb.model.tenants.evidence import ClassSums
from streamnb.model.tenants.state import (
    FIRST_LEAD,
    INPUTS,
    PRIOR_MEANS,
    PRIOR_VARIANCES,
    SHARED,
    SHARED_TAILS,
    Tenant,
)

_LEAST_LOGIT = -30.0  # of the shared answer, under its likeliest class
_TAIL_LOGIT = 2.0
_MAX_CORRECTION = 50.0
_PROCESS_NOISE = 0.0003
_CERTAIN = 0.999  # a label that was so likely is not worth a step
_LEAST_LEAD, _MOST_LEAD = -5.0, 12.0
_LEAST_PROBABILITY = 1e-300

# Complaints alone would teach that the shared model is always wrong, or that every event is of one class.
# In a fair sample, it is often right about the common classes, and the labels or its answers vary.
_LEAST_CONFIRMED, _FAIRLY_CONFIRMED = 0.2, 0.5
_FAIR_CHANGES = 0.2  # of those expected


class Buffers(NamedTuple):
    """One step's working memory. Its first arrays have an element or a column for each active class."""

    active: Integers
    shared: Floats  # probabilities
    logits: Floats
    corrected: Floats  # probabilities
    answer: Floats  # the two, mixed
    logit_gradient: Floats
    inputs: Floats
    gradient: Floats  # by the weights
    gain: Floats
    sums: ClassSums


def new_buffers(classes: int) -> Buffers:
    shared, logits, corrected, answer, logit_gradient, *sums = np.zeros((11, classes))
    by_class = shared, logits, corrected, answer, logit_gradient, np.zeros((INPUTS, classes))
    return Buffers(
        np.zeros(classes, np.int64), *by_class, np.zeros(INPUTS), np.zeros(INPUTS), ClassSums(*sums)
    )


@inlined
def begin_step(probabilities: Floats, memory: Buffers) -> Buffers:
    """The memory cut to the active classes, with the shared answer, in which the others are NaN."""
    size = 0
    for label, probability in enumerate(probabilities):
        if not math.isnan(probability):
            memory.active[size], memory.shared[size], memory.answer[size] = label, probability, probability
            size += 1
    return Buffers(
        memory.active[:size],
        memory.shared[:size],
        memory.logits[:size],
        memory.corrected[:size],
        memory.answer[:size],
        memory.logit_gradient[:size],
        memory.inputs,
        memory.gradient,
        memory.gain,
        memory.sums,
    )


@inlined
def log_of(probability: float) -> float:
    return math.log(max(probability, _LEAST_PROBABILITY))


@inlined
def fairness_of(tenant: Tenant) -> float:
    """How far the tenant's labels look like a fair sample of its events, from 0 to 1."""
    confirmed = tenant.confirmations / (tenant.recent + 0.5) - _LEAST_CONFIRMED
    varied = (tenant.changes + 0.5) / (_FAIR_CHANGES * tenant.expected_changes + 0.5)
    return min(varied, 1.0) * min(max(confirmed / (_FAIRLY_CONFIRMED - _LEAST_CONFIRMED), 0.0), 1.0)


@inlined
def correct(tenant: Tenant, step: Buffers) -> None:
    """Set the corrected probabilities and the answer, given the inputs from the tenant's counts."""
    top = second = -math.inf
    for index, probability in enumerate(step.shared):
        logit = step.logits[index] = max(log_of(probability), _LEAST_LOGIT)
        top, second = max(top, logit), max(second, min(top, logit))
    fairness, trust = fairness_of(tenant), 1 / (1 + math.exp(-float(tenant.lead)))
    for index in range(len(step.active)):
        logit, correction = step.logits[index] - (top + second) / 2, 0.0
        step.inputs[SHARED, index] = fairness * logit
        step.inputs[SHARED_TAILS, index] = fairness * (logit - _TAIL_LOGIT * math.tanh(logit / _TAIL_LOGIT))
        for each in range(INPUTS):
            correction += tenant.weights[each] * step.inputs[each, index]
        step.logits[index] += clipped(correction, _MAX_CORRECTION)
    softmax(step.logits, step.corrected)
    for index in range(len(step.active)):
        step.answer[index] = trust * step.corrected[index] + (1 - trust) * step.shared[index]


@inlined
def learn(tenant: Tenant, step: Buffers, index: int, is_a_test: bool) -> None:
    """A Kalman-filter step towards the label of this index. One that is no test leaves the shared weights."""
    saved = log_of(step.corrected[index]) - max(log_of(step.shared[index]), _LEAST_LOGIT)
    tenant.lead = max(_LEAST_LEAD, min(tenant.lead + saved, _MOST_LEAD))
    if step.corrected[index] > _CERTAIN:
        return
    odds, variance = log_odds(step.logits, index, step.logit_gradient), 0.0
    for each in range(INPUTS):
        step.gradient[each] = 0.0
        for other in range(len(step.active) if is_a_test or each > SHARED_TAILS else 0):
            step.gradient[each] += step.logit_gradient[other] * step.inputs[each, other]
    for each in range(INPUTS):
        step.gain[each] = 0.0
        for other in range(INPUTS):
            step.gain[each] += tenant.covariance[each, other] * step.gradient[other]
        variance += step.gain[each] * step.gradient[each]
    variance = max(variance, 0.0)
    error = residual_after_step(odds, variance)
    curvature = error * (1 - error) / (1 + error * (1 - error) * variance)
    for each in range(INPUTS):
        tenant.weights[each] += error * step.gain[each]
        for other in range(INPUTS):
            left = tenant.covariance[each, other] - curvature * (step.gain[each] * step.gain[other])
            prior = PRIOR_VARIANCES[each] if each == other else 0.0
            tenant.covariance[each, other] = left + _PROCESS_NOISE * (prior - left)


@subroutine
def withdraw(tenant: Tenant, labels: int) -> None:
    """Take one label's share, of so many, out of all that the tenant has learned in order."""
    kept = 1 - 1 / labels
    tenant.lead = FIRST_LEAD + kept * (tenant.lead - FIRST_LEAD)
    tenant.recent, tenant.disagreement = kept * tenant.recent, kept * tenant.disagreement
    tenant.changes, tenant.confirmations = kept * tenant.changes, kept * tenant.confirmations
    tenant.variance, tenant.expected_changes = kept * tenant.variance, kept * tenant.expected_changes
    for each in range(INPUTS):
        tenant.weights[each] = PRIOR_MEANS[each] + kept * (tenant.weights[each] - PRIOR_MEANS[each])
        for other in range(INPUTS):
            prior = PRIOR_VARIANCES[each] if each == other else 0.0
            tenant.covariance[each, other] = prior + kept * (tenant.covariance[each, other] - prior)
