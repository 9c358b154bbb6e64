"""A model with a `posterior` field starts by passing it on, until stacking has done better.

This is Bayesian model averaging of the two answers, on the logits. A few labels make stacking's weights
noisy, and a classifier upstream may well be calibrated already.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.class_names import class_key, rekeyed
from streamnb.fields.spec import SensorSpec
from streamnb.model.fusion.buffers import ClassCounts, StepBuffers
from streamnb.model.fusion.logits import log_total, softmax
from streamnb.model.jit import inlined, subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.sensors.base import LogLikelihoods
from streamnb.model.steps import Floats

# The lead is the log-odds that the upstream answer is the better one.
FIRST_LEAD = 4.0
MAX_LEAD = 8.0  # so that stacking takes over soon once it is better
LOST_LEAD = -12.0  # from here on the upstream answer is left to stacking, for good
_PRIOR_EXAMPLES = 30.0  # of the classifier's own class shares, which are added to the observed ones


class UpstreamSensor(KernelRecord):
    """A sensor of a `posterior` field."""

    column: int
    includes_prior: bool


class Upstream(NamedTuple):
    """The trust in the upstream answer, and working memory for one step."""

    lead: Floats  # one
    sensors: RecordArray[UpstreamSensor]
    prior_shares: Floats  # for each class
    prior: Floats
    logits: Floats
    probabilities: Floats


def new_upstream(lead: Floats, sensors: list[SensorSpec], class_keys: list[str]) -> Upstream:
    """Trust in these sensors. Its class shares are those of the first that has a `prior`, or else equal."""
    named = next((sensor.training_prior for sensor in sensors if sensor.training_prior), {})
    shares = rekeyed(
        {class_key(name): share / sum(named.values()) for name, share in named.items()}, class_keys
    )
    return Upstream(
        lead,
        UpstreamSensor.array(*({"column": s.column, "includes_prior": s.includes_prior} for s in sensors)),
        np.array([shares.get(key, 1 / len(class_keys)) for key in class_keys], np.float64),
        *np.zeros((3, len(class_keys))),
    )


@inlined
def is_trusted(state: Upstream, evidence_scales: Floats) -> bool:
    """Whether the upstream answer counts for anything in this event."""
    is_present = False
    if state.lead[0] > LOST_LEAD:
        for sensor in state.sensors:
            is_present |= evidence_scales[sensor.column] > 0
    return is_present


@inlined
def _contribution(state: Upstream, sensor: UpstreamSensor, given: LogLikelihoods, number: int) -> float:
    if given.evidence_scales[sensor.column] <= 0:
        return 0.0
    return float(given.values[sensor.column, number] - (state.prior[number] if sensor.includes_prior else 0))


@subroutine
def set_logits(
    state: Upstream, classes: RecordArray[ClassCounts], given: LogLikelihoods, step: StepBuffers
) -> None:
    """Work out the upstream answer: Γ_opt of the `posterior` fields alone."""
    for index, number in enumerate(step.active):
        state.prior[number] = math.log(classes[number].mass + _PRIOR_EXAMPLES * state.prior_shares[number])
        state.logits[index] = state.prior[number]
        for sensor in state.sensors:
            state.logits[index] += _contribution(state, sensor, given, number)


@subroutine
def mix(state: Upstream, given: LogLikelihoods, step: StepBuffers) -> None:
    """Move the step's prior and contributions towards the upstream answer; set `state.probabilities`."""
    trust, mixed = 1 / (1 + math.exp(-state.lead[0])), state.probabilities[: len(step.active)]
    for index, number in enumerate(step.active):
        step.prior[index] += trust * (state.prior[number] - step.prior[index])
        mixed[index] = step.prior[index] + trust * (state.logits[index] - state.prior[number])
        for column in range(len(step.contributions)):
            step.contributions[column, index] *= 1 - trust
            mixed[index] += step.contributions[column, index]
        for sensor in state.sensors:
            step.contributions[sensor.column, index] += trust * _contribution(state, sensor, given, number)
    softmax(mixed, mixed)


@subroutine
def learn(state: Upstream, step: StepBuffers) -> None:
    """Add to the lead what the upstream answer saved in log-loss, against stacking, on this label."""
    logits, label = state.logits[: len(step.active)], step.label_index
    saved = (logits[label] - log_total(logits)) - (step.logits[label] - log_total(step.logits))
    state.lead[0] = max(LOST_LEAD, min(state.lead[0] + saved, MAX_LEAD))
