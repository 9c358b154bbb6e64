"""Where classes come in runs, the latest prompt labels shift the prior a little.

This is a stage after tempering, so the sensors' weights are as good without it.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.fusion import kalman
from streamnb.model.fusion.buffers import Turn
from streamnb.model.fusion.kalman import Filter
from streamnb.model.fusion.logits import bounded, log_odds, softmax
from streamnb.model.jit import inlined, subroutine
from streamnb.model.sensors.base import Records
from streamnb.model.steps import Floats

# For each class: whether it was the label, and by how much its probability missed that; latest and averaged.
LAST_LABEL, LAST_MISS, MEAN_LABEL, MEAN_MISS = range(TRACES := 4)
SHARPNESS = TRACES  # the weight after theirs: with a better prior, the sensors may deserve more trust
VARIANCES = (0.3, 0.3, 1.0, 3.0, 0.005)  # of the weights; means are smaller than what they average
_MEAN_RATE = 0.1
_DRIFT = 2e-5

# Scoring changes nothing, so a shift stays when labels stop. These bounds keep a stale one cheap.
_MAX_SHIFT = 0.35
_MAX_SHARPENING = 0.22

# The shift is used while it has saved this much log-loss lately, which chance seldom gives.
_PROOF = 2.0
_PROOF_LABELS = 2000  # the memory of that saving
_MAX_SAVING = 1.0  # from one label, so that an outlier proves nothing

RECORD = np.dtype([("saving", np.float64), ("is_on", np.int64)])


class Recency(NamedTuple):
    record: Records  # one RECORD
    traces: Floats  # classes × TRACES
    filter: Filter


@subroutine
def _shift(weights: Floats, traces: Floats, turn: Turn, most_shift: float, most_sharpening: float) -> float:
    """Set `turn.spare` to the shifted logits, and return what the unshifted ones were multiplied by."""
    sharpness = 1 + bounded(weights[SHARPNESS], most_sharpening)
    for place in range(len(turn.playing)):
        shift = 0.0
        for trace in range(TRACES):
            shift += weights[trace] * traces[turn.playing[place], trace]
        turn.spare[place] = sharpness * turn.logits[place] + bounded(shift, most_shift)
    return float(sharpness)


@inlined
def shift_prior(state: Recency, turn: Turn) -> None:
    """Change the turn's prior and pulls, and set `turn.spare` to the probabilities that go with them."""
    sharpness = _shift(state.filter.weights, state.traces, turn, _MAX_SHIFT, _MAX_SHARPENING)
    for place in range(len(turn.playing)):
        turn.prior[place] = turn.spare[place] - sharpness * (turn.logits[place] - turn.prior[place])
        for sensor in range(len(turn.pulls)):
            turn.pulls[sensor, place] *= sharpness
    softmax(turn.spare, turn.spare)


@inlined
def _saving(state: Recency, turn: Turn) -> float:
    """The log-loss that the shift saved on this label, or would have."""
    _shift(state.filter.weights, state.traces, turn, _MAX_SHIFT, _MAX_SHARPENING)
    odds, unshifted = log_odds(turn.spare, turn.own, turn.spare), turn.probabilities[turn.own]
    return bounded(-math.log(unshifted * (1 + math.exp(-odds))), _MAX_SAVING) if unshifted > 0 else 0.0


@inlined
def _step_weights(state: Filter, traces: Floats, turn: Turn) -> None:
    """As if there were no bounds, against which the weights would push for ever."""
    _shift(state.weights, traces, turn, math.inf, math.inf)
    odds = log_odds(turn.spare, turn.own, turn.spare)
    for weight in range(len(state.slopes)):
        slope = 0.0
        for place in range(len(turn.playing)):
            value = turn.logits[place] if weight == SHARPNESS else traces[turn.playing[place], weight]
            slope += turn.spare[place] * value
        state.slopes[weight] = slope
    kalman.learn(state, odds, 1.0, _DRIFT)


@inlined
def learn(state: Recency, turn: Turn) -> None:
    """`turn.probabilities` are those without a shift."""
    record, weights = state.record[0], state.filter.weights
    record.saving = record.saving * (1 - 1 / _PROOF_LABELS) + _saving(state, turn)
    _step_weights(state.filter, state.traces, turn)
    for place in range(len(turn.playing)):
        traces, is_label = state.traces[turn.playing[place]], 1.0 if place == turn.own else 0.0
        traces[LAST_LABEL], traces[LAST_MISS] = is_label, is_label - turn.probabilities[place]
        traces[MEAN_LABEL] += _MEAN_RATE * (traces[LAST_LABEL] - traces[MEAN_LABEL])
        traces[MEAN_MISS] += _MEAN_RATE * (traces[LAST_MISS] - traces[MEAN_MISS])
    # Classes that take turns were arranged so by hand: only a label that foretells itself is followed.
    at_once, by_means = weights[LAST_LABEL] + weights[LAST_MISS], weights[MEAN_LABEL] + weights[MEAN_MISS]
    record.is_on = record.saving > _PROOF and at_once + _MEAN_RATE * by_means > 0
