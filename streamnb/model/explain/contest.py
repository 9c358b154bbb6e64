"""The contest behind each answer: the verdict, its rivals, and the margins by which it beats them.

The verdict's log-odds are its logit less the log of the others' summed exponentials. That is its margin over
each rival, weighted by the rival's share q of their probability, plus a term that is 0 with two classes.
Margins are sums over the sensors, so the log-odds can be taken apart.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.fusion.gamma import SMALLEST_PROBABILITY
from streamnb.model.fusion.trace import FusionTrace
from streamnb.model.steps import Floats, Integers

MAX_RIVALS = 4
# A younger class is held to its share whatever the event says, so nothing in the event accounts for it.
LEAST_RIVAL_MATURITY = 0.5


class Contest(NamedTuple):
    """A row for each scored event. Every margin has one element for each rival, already weighted by its q."""

    classes: Integers  # the verdict and then its rivals; the verdict again where there are too few
    log_odds: Floats
    is_open: NDArray[np.bool_]  # whether there is any rival
    whole: Floats  # events × rivals: the margins of the logits
    sensors: Floats  # events × sensors × rivals: of each sensor's contribution, with its meta-feature's
    speaks: NDArray[np.bool_]  # events × sensors
    weights: Floats  # events × columns × rivals: what a margin of soft-clipped evidence is multiplied by
    terms: Floats  # events × columns × rivals: the margins of weight times evidence
    shifts: Floats  # events × rivals: of the shift by recent labels
    shares: Floats  # events × rivals: of the logs of the classes' shares of the examples


def contest_of(probabilities: Floats, opinions: Floats, log_masses: Floats, trace: FusionTrace) -> Contest:
    """`opinions` are logits, as in `Answers`. There must be two classes or more, active or not."""
    events, active = np.arange(len(probabilities))[:, None], ~np.isnan(probabilities)
    contributions = opinions[:, 1:] - opinions[:, :1]
    silent = np.isnan(contributions)
    contributions[silent] = 0
    logits = np.where(active, opinions[:, 0], 0) + contributions.sum(axis=1)

    verdicts = np.where(active, probabilities, -1).argmax(axis=1)[:, None]
    active[events, verdicts] = False
    others = np.where(active, logits, -np.inf)
    eligible = np.where(trace.maturities >= LEAST_RIVAL_MATURITY, others, -np.inf)
    rivals = np.argsort(-eligible, axis=1, kind="stable")[:, : min(MAX_RIVALS, active.shape[1] - 1)]
    is_rival = eligible[events, rivals] > -np.inf
    classes = np.hstack([verdicts, np.where(is_rival, rivals, verdicts)])
    chosen = logits[events, classes]
    q = np.exp(chosen[:, 1:] - chosen[:, 1:2], out=np.zeros(rivals.shape), where=is_rival)
    q /= np.maximum(q.sum(axis=1, keepdims=True), 1)

    def margins(values: Floats, by: Floats = q, divisors: Floats | None = None) -> Floats:
        """From events × columns × classes."""
        taken = values[events, :, classes]
        if divisors is not None:
            taken /= divisors[:, :, None]
        return np.ascontiguousarray(((taken[:, :1] - taken[:, 1:]) * by[:, :, None]).transpose(0, 2, 1))

    # A young class's contributions were scaled down, and a margin counts only as far as both classes' do.
    maturities = np.maximum(trace.maturities[events, classes], SMALLEST_PROBABILITY)
    held = q * np.minimum(maturities[:, :1], maturities[:, 1:])
    return Contest(
        classes,
        _log_odds(probabilities[events, verdicts][:, 0], probabilities, chosen[:, 0], others),
        is_rival[:, 0],
        margins(logits[:, None])[:, 0],
        margins(contributions, held, maturities),
        ~silent[events[:, 0], :, verdicts[:, 0]],
        trace.weights[:, :, None] * held[:, None],
        margins(trace.terms, held),
        margins(trace.shifts[:, None])[:, 0],
        margins(np.nan_to_num(log_masses)[:, None])[:, 0],
    )


def _log_odds(own: Floats, probabilities: Floats, logit: Floats, others: Floats) -> Floats:
    """By the published probabilities, or by the logits where the others' have underflowed."""
    rest = probabilities.sum(axis=1, where=others > -np.inf)
    by_logits = logit - np.logaddexp.reduce(others, axis=1)
    odds = np.divide(own, rest, out=np.ones(len(own)), where=rest > SMALLEST_PROBABILITY)
    return np.where(rest > SMALLEST_PROBABILITY, np.log(odds), np.where(np.isfinite(by_logits), by_logits, 0))
