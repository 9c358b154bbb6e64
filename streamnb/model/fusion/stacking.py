"""Tempering: each sensor's evidence is squashed and weighed, with weights learned from the fused log-loss.

The weights are, in order, those of the sensors, of their cues, of the class shares, and each class's bias.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamnb.model.fusion import kalman, step_size
from streamnb.model.fusion.buffers import Turn
from streamnb.model.fusion.kalman import Filter
from streamnb.model.fusion.logits import bounded, log_odds, softmax
from streamnb.model.jit import inlined, subroutine
from streamnb.model.sensors.base import NO_CUE, Readings, Records
from streamnb.model.steps import Floats

# Evidence is linear up to its knee and grows as a fourth root beyond. Past this many knees it is cut off.
_MAX_KNEES = 100.0
_MAX_PULL = 50.0  # so that no published probability underflows, and Γ_opt can be recomputed from them

_VOICE_LABELS = 500
_LEAST_VOICE = 1e-4

# Of a sensor. Its voice is how hard it has lately pulled, on average.
TEMPER = np.dtype([("knee", "f8"), ("cue", "i8"), ("reads_posterior", "i8"), ("voice", "f8")])


class Tempering(NamedTuple):
    tempers: Records
    course: Records  # one step_size.COURSE
    filter: Filter
    evidence: Floats  # scratch: (sensors, cues and the class shares) × classes in play


@inlined
def _centre(evidence: Floats) -> float:
    """The mean of the three likeliest classes: the decision lies among those, however many there are."""
    top = second = third = -math.inf
    for value in evidence:
        top, second, third = max(top, value), max(second, min(top, value)), max(third, min(second, value))
    if len(evidence) < 3:
        return (top + second) / 2 if len(evidence) == 2 else top
    return (top + second + third) / 3


@inlined
def _squash(evidence: Floats, gain: float, knee: float) -> None:
    centre, scale = _centre(evidence), gain / knee
    for place in range(len(evidence)):
        knees = bounded((evidence[place] - centre) * scale, _MAX_KNEES)
        size = math.sqrt(1 + knees * knees)
        evidence[place] = knee * knees * math.sqrt(math.sqrt(size)) / size


@inlined
def _heard(tempers: Records, gains: Floats) -> float:
    """The share of all the sensors' voices that speaks of this event."""
    heard = total = 0.0
    for sensor in range(len(tempers)):
        voice = tempers[sensor].voice + _LEAST_VOICE
        heard, total = heard + (voice if gains[sensor] > 0 else 0.0), total + voice
    return heard / total


@inlined
def _listen(state: Tempering, turn: Turn) -> None:
    for sensor in range(len(state.tempers)):
        own, loudest = state.tempers[sensor], 0.0
        for place in range(len(turn.playing)):
            loudest = max(loudest, abs(state.filter.weights[sensor] * state.evidence[sensor, place]))
        own.voice += (loudest - own.voice) / _VOICE_LABELS


@inlined
def _tilt_prior(weights: Floats, evidence: Floats, heard: float, turn: Turn) -> None:
    """`weights` are that of the class shares, and the biases.

    They mostly cancel the sensors' own leanings, so they fall silent as the sensors do.
    """
    middle = 0.0
    for log_mass in turn.log_masses:
        middle += log_mass / len(turn.playing)
    for place in range(len(turn.playing)):
        evidence[place] = heard * (turn.log_masses[place] - middle)
        bias = heard * weights[1 + turn.playing[place]]
        turn.prior[place] += bounded(weights[0] * evidence[place] + bias, _MAX_PULL)


@inlined
def temper(state: Tempering, turn: Turn, reading: Readings) -> None:
    """Set the turn's prior and pulls."""
    weights, size, shares = state.filter.weights, len(turn.playing), len(state.evidence) - 1
    _tilt_prior(weights[shares:], state.evidence[shares], _heard(state.tempers, reading.gains), turn)
    for sensor in range(len(state.tempers)):
        own, gain = state.tempers[sensor], reading.gains[sensor]
        for is_cue in range(1 if own.cue == NO_CUE else 2):
            row = own.cue if is_cue else sensor
            evidence = state.evidence[row, :size]
            for place in range(size):
                prior = turn.log_masses[place] if own.reads_posterior else 0.0
                evidence[place] = reading.likelihoods[row, turn.playing[place]] - prior if gain > 0 else 0.0
            _squash(evidence, 1.0 if is_cue else gain, own.knee)
            for place in range(size):
                before = turn.pulls[sensor, place] if is_cue else 0.0
                turn.pulls[sensor, place] = bounded(before + weights[row] * evidence[place], _MAX_PULL)


@inlined
def _set_slopes(state: Tempering, heard: float, turn: Turn) -> float:
    """Returns the label's log-odds."""
    slopes, evidence = state.filter.slopes, state.evidence
    odds = log_odds(turn.logits, turn.own, turn.spare)
    for row in range(len(evidence)):
        slope = 0.0
        for place in range(len(turn.playing)):
            slope += turn.spare[place] * evidence[row, place]
        slopes[row] = slope
    for bias in range(len(evidence), len(slopes)):
        slopes[bias] = 0.0
    for place in range(len(turn.playing)):
        slopes[len(evidence) + turn.playing[place]] = heard * turn.spare[place]
    return odds


@inlined
def learn(state: Tempering, counts: Any, label: int, turn: Turn, gains: Floats, is_changed: bool) -> bool:
    """Step towards a label, unless it is passed over. `counts` are its class's."""
    course = state.course[0]
    if step_size.is_sorted(course, counts, label, turn.learned) or turn.own < 0 or len(turn.playing) < 2:
        return False
    odds = _set_slopes(state, _heard(state.tempers, gains), turn) - step_size.margin(course, is_changed)
    worth = step_size.worth(course, odds, turn.learned)
    kalman.learn(state.filter, odds, worth, 0.0 if is_changed else worth * step_size.drift(course, turn))
    _listen(state, turn)
    return True


@subroutine
def withdraw(state: Tempering, turn: Turn) -> None:
    """A step cannot be retraced once others have followed it: going uphill runs away.

    So the weights stay, unless withdrawn labels have bent them against the counts, which are exact.
    """
    if turn.own < 0:
        return
    softmax(turn.log_masses, turn.spare)
    by_shares = turn.spare[turn.own]
    for place in range(len(turn.playing)):
        turn.spare[place] = turn.log_masses[place]
        for row in range(len(state.evidence)):
            turn.spare[place] += state.filter.starts[row] * state.evidence[row, place]
    softmax(turn.spare, turn.spare)
    share = step_size.forgetting(
        state.course[0], by_shares, turn.spare[turn.own], turn.probabilities[turn.own]
    )
    kalman.forget(state.filter, share)
