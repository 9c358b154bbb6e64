"""Which labels tempering learns from, how much each counts, and how freely the weights move."""

import math
from typing import Any

import numpy as np

from streamnb.model.fusion.buffers import Turn
from streamnb.model.jit import inlined

# Weights move for ever, and faster while the sensors themselves still change with each example.
_LASTING_DRIFT = 2e-6
_EARLY_DRIFT, _EARLY_EXAMPLES = 0.15, 100

# They are set loose when about the last hundred labels are four deviations from what the model expected.
_ERROR_RATE = 0.01
_ALARM_DEVIATIONS = 4.0
_ALARM_DRIFT = 5e-5  # for each squared deviation beyond that; more chases what late labels have outlived
_LEAST_VARIANCE = 1e-7  # so that a flawless stream raises no alarm over nothing
_MAX_DRIFT = 0.1

# A run of one label that chance gives once in e⁴⁰ tries comes from sorting, and would only teach a bias.
_MAX_RUN_SURPRISE = 40.0

# A burst of surprising labels is more often one mistake repeated than news. So each label's log-loss is
# paid from an allowance, which refills at a multiple of the usual loss. What lasts becomes the usual.
_MAX_ALLOWANCE = 12.0
_REFILL = 2.5
_USUAL_LABELS = 1000
_MAX_USUAL_LOSS = 4.0

# A changed label must also cancel what the old one taught, so it teaches as if its log-odds were this much
# lower. Changes that come in bulk are of labels that the weights have outlived, and get no margin.
_CHANGE_MARGIN = 6.0
_CHANGE_RATE = 0.1

_WITHDRAWAL_RATE = 0.04  # of the means over withdrawn labels
_FORGETTING = 0.2

COURSE = np.dtype(
    [
        ("last_label", np.int64),
        ("run_surprise", np.float64),
        ("error", np.float64),  # the recent mean of the label's probability as expected, less as it was
        ("squared_error", np.float64),
        ("spent", np.float64),  # of the allowance
        ("usual_loss", np.float64),
        ("changed_share", np.float64),  # of recent labels
        ("support", np.float64),  # of the counts for the labels withdrawn lately
        ("bend", np.float64),  # of the weights towards those labels
    ]
)


@inlined
def is_sorted(course: Any, counts: Any, label: int, learned: int) -> bool:
    """Follow the runs of labels. A class's first run is passed over too: no sensor could have known it."""
    if label == course.last_label:
        course.run_surprise += math.log((learned + 1) / (counts.examples + 1))
    else:
        course.last_label, course.run_surprise = label, 0.0
        counts.runs += 1
    return bool(counts.runs < 2 or course.run_surprise > _MAX_RUN_SURPRISE)


@inlined
def drift(course: Any, turn: Turn) -> float:
    """Take in the turn's label, and return the drift to learn it with."""
    error = -turn.probabilities[turn.own]
    for probability in turn.probabilities:
        error += probability * probability
    course.error += _ERROR_RATE * (error - course.error)
    course.squared_error += _ERROR_RATE * (error * error - course.squared_error)
    variance = max(course.squared_error * _ERROR_RATE / 2, _LEAST_VARIANCE)
    alarm = max(course.error * course.error / variance - _ALARM_DEVIATIONS * _ALARM_DEVIATIONS, 0.0)
    usual = _LASTING_DRIFT + _EARLY_DRIFT / (turn.learned + _EARLY_EXAMPLES)
    return float(min(usual + _ALARM_DRIFT * alarm, _MAX_DRIFT))


@inlined
def margin(course: Any, is_changed: bool) -> float:
    course.changed_share += _CHANGE_RATE * (is_changed - course.changed_share)
    return float(_CHANGE_MARGIN * min(2 * (1 - course.changed_share), 1.0)) if is_changed else 0.0


@inlined
def worth(course: Any, log_odds: float, learned: int) -> float:
    """How much a label counts, up to 1."""
    loss = math.log1p(math.exp(-abs(log_odds))) + max(-log_odds, 0.0)
    course.usual_loss += (min(loss, _MAX_USUAL_LOSS) - course.usual_loss) / min(learned + 1, _USUAL_LABELS)
    course.spent = max(course.spent - _REFILL * course.usual_loss, 0.0)
    paid = min(loss, max(_MAX_ALLOWANCE - course.spent, 0.0))
    course.spent += paid
    return float(paid / loss) if paid < loss else 1.0


@inlined
def forgetting(course: Any, by_shares: float, by_starts: float, by_weights: float) -> float:
    """How far back to their start the weights go, given three probabilities of a withdrawn label."""
    course.support += _WITHDRAWAL_RATE * (by_starts - by_shares - course.support)
    course.bend += _WITHDRAWAL_RATE * (by_weights - by_starts - course.bend)
    return float(_FORGETTING * min(course.bend, 1.0)) if course.support < 0 < course.bend else 0.0
