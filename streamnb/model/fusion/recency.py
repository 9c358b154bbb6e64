"""Where classes come in runs, the latest prompt labels shift the prior.

This is a second regression after stacking, so the sensors' weights are as good without it.
"""

import math
from typing import NamedTuple

from streamnb.model.fusion import kalman
from streamnb.model.fusion.buffers import StepBuffers
from streamnb.model.fusion.kalman import KalmanFilter
from streamnb.model.fusion.logits import clipped, log_odds, softmax
from streamnb.model.jit import inlined
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.steps import Floats

# The regression's inputs for each class, its traces: whether it was the label, and that less its
# probability; for the last label, and as running means.
LAST_LABEL, LAST_RESIDUAL, MEAN_LABEL, MEAN_RESIDUAL = range(TRACES := 4)
SHARPNESS = TRACES  # the weight after theirs: with a better prior, the sensors may deserve more trust
PRIOR_VARIANCES = (0.3, 0.3, 1.0, 3.0, 0.005)  # of the weights; means are smaller than what they average
_MEAN_RATE = 0.1
_PROCESS_NOISE = 2e-5

# Scoring changes nothing, so a shift stays when labels stop. These bounds keep a stale one cheap.
_MAX_SHIFT = 0.35
_MAX_SHARPENING = 0.22
# An event that is nearer to the last labelled one than chance would bring it has most likely just followed
# it, as a sensor's readings do. So its shift may be larger by its nearness beyond this, in nats.
CHANCE_NEARNESS = 1.0

# The shift is used while it has saved this much log-loss lately, which chance seldom gives.
_LEAST_SAVING = 2.0
_SAVING_LABELS = 2000  # the memory of that saving
_MAX_SAVING = 1.0  # from one label, so that an outlier proves nothing


class RecencyGate(KernelRecord):
    """Whether the shift is applied. Its members are stored in this order."""

    saving: float  # the log-loss that the shift has saved lately, or would have
    is_open: bool


class ShiftBounds(KernelRecord):
    """How far one step's answer may be shifted and sharpened."""

    shift: float
    sharpening: float


class Recency(NamedTuple):
    """The state of the shift, and its working memory for one step."""

    gate: RecordArray[RecencyGate]  # one
    traces: Floats  # classes × TRACES
    filter: KalmanFilter
    bounds: RecordArray[ShiftBounds]  # one
    shifted_logits: Floats
    shifted_probabilities: Floats
    logit_gradient: Floats


@inlined
def set_bounds(state: Recency, nearness: float, is_in_sorted_run: bool) -> bool:
    """Set the step's bounds, and say whether they allow any shift.

    A run too long for chance may come from sorting, so it is followed only by events that are near.
    """
    bounds = state.bounds[0]
    bounds.shift = max(nearness - CHANCE_NEARNESS, 0.0) + (0.0 if is_in_sorted_run else _MAX_SHIFT)
    bounds.sharpening = 0.0 if is_in_sorted_run else _MAX_SHARPENING
    return bool(bounds.shift > 0)


@inlined
def _shift(state: Recency, step: StepBuffers, is_clipped: bool, logits: Floats) -> float:
    """Write the shifted logits, and return what the unshifted ones were multiplied by."""
    weights, traces, bounds = state.filter.weights, state.traces, state.bounds[0]
    sharpness = 1 + clipped(weights[SHARPNESS], bounds.sharpening if is_clipped else math.inf)
    for index in range(len(step.active)):
        shift = 0.0
        for trace in range(TRACES):
            shift += weights[trace] * traces[step.active[index], trace]
        logits[index] = sharpness * step.logits[index] + clipped(
            shift, bounds.shift if is_clipped else math.inf
        )
    return float(sharpness)


@inlined
def shift_prior(state: Recency, step: StepBuffers) -> float:
    """Shift the step's prior, sharpen its contributions and return by what; set `shifted_probabilities`."""
    size = len(step.active)
    logits, probabilities = state.shifted_logits[:size], state.shifted_probabilities[:size]
    sharpness = _shift(state, step, True, logits)
    for index in range(size):
        step.prior[index] = logits[index] - sharpness * (step.logits[index] - step.prior[index])
        for sensor in range(len(step.contributions)):
            step.contributions[sensor, index] *= sharpness
    softmax(logits, probabilities)
    return sharpness


@inlined
def _shifted_log_odds(state: Recency, step: StepBuffers, is_clipped: bool) -> float:
    """The label's log-odds after the shift. Their gradient is left in `state.logit_gradient`."""
    logits = state.shifted_logits[: len(step.active)]
    _shift(state, step, is_clipped, logits)
    return log_odds(logits, step.label_index, state.logit_gradient)


@inlined
def _saving(state: Recency, step: StepBuffers) -> float:
    """The log-loss that the shift saved on this label, or would have."""
    odds, unshifted = _shifted_log_odds(state, step, True), step.probabilities[step.label_index]
    return clipped(-math.log(unshifted * (1 + math.exp(-odds))), _MAX_SAVING) if unshifted > 0 else 0.0


@inlined
def _step_weights(state: Recency, step: StepBuffers) -> None:
    """One filter step on the unclipped shift. On the clipped one, the weights would grow without limit."""
    odds = _shifted_log_odds(state, step, False)
    for weight in range(len(state.filter.gradient)):
        slope = 0.0
        for index in range(len(step.active)):
            value = step.logits[index] if weight == SHARPNESS else state.traces[step.active[index], weight]
            slope += state.logit_gradient[index] * value
        state.filter.gradient[weight] = slope
    kalman.learn(state.filter, odds, 1.0, _PROCESS_NOISE, math.inf)


@inlined
def learn(state: Recency, step: StepBuffers) -> None:
    """Learn from a prompt label, and open or shut the gate. `step.probabilities` are without a shift."""
    gate, weights = state.gate[0], state.filter.weights
    gate.saving = gate.saving * (1 - 1 / _SAVING_LABELS) + _saving(state, step)
    _step_weights(state, step)
    for index in range(len(step.active)):
        traces, is_label = state.traces[step.active[index]], 1.0 if index == step.label_index else 0.0
        traces[LAST_LABEL], traces[LAST_RESIDUAL] = is_label, is_label - step.probabilities[index]
        traces[MEAN_LABEL] += _MEAN_RATE * (traces[LAST_LABEL] - traces[MEAN_LABEL])
        traces[MEAN_RESIDUAL] += _MEAN_RATE * (traces[LAST_RESIDUAL] - traces[MEAN_RESIDUAL])
    # Only a label that makes its own class likelier is followed: classes that alternate were arranged so.
    at_once, by_means = (
        weights[LAST_LABEL] + weights[LAST_RESIDUAL],
        weights[MEAN_LABEL] + weights[MEAN_RESIDUAL],
    )
    gate.is_open = gate.saving > _LEAST_SAVING and at_once + _MEAN_RATE * by_means > 0
