"""The contest behind each answer: the verdict, its rivals, and the margins by which it beats them.

The verdict's log-odds are its logit less the log of the others' summed exponentials. That is its margin over
each rival, weighted by the rival's share q of their probability, plus a term that is 0 with two classes.
Margins are sums over the sensors, so the log-odds can be taken apart.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.fusion.gamma import SMALLEST_PROBABILITY
from streamnb.model.fusion.logits import log_total
from streamnb.model.fusion.trace import FusionTrace
from streamnb.model.jit import inlined, kernel
from streamnb.model.steps import Floats, Integers

MAX_RIVALS = 4
# A younger class is held to its share whatever the event says, so nothing in the event accounts for it.
LEAST_RIVAL_MATURITY = 0.5

# The parts of the log-odds that are no sensor's contribution.
MISSING_FIELDS, RECENT_LABELS, SHARES, RIVALS = range(PRIOR_PARTS := 4)


class AnswerRows(NamedTuple):
    """A slice's rows of `Answers`, with a row for each scored event."""

    probabilities: Floats
    opinions: Floats
    raw_opinions: Floats
    trace: FusionTrace
    owners: Integers  # for each column of evidence, its sensor


class Contest(NamedTuple):
    """A row for each scored event. Every margin has one element for each rival, already weighted by its q."""

    classes: Integers  # the verdict and then its rivals; the verdict again where there are too few
    log_odds: Floats
    prior: Floats  # events × PRIOR_PARTS × rivals
    is_commoner: NDArray[np.bool_]  # whether the class that SHARES favours has the more examples
    sensors: Floats  # events × sensors × rivals: each one's contribution, with its meta-feature's
    speaks: NDArray[np.bool_]  # events × sensors
    weights: Floats  # events × columns × rivals: what a margin of soft-clipped evidence is multiplied by
    terms: Floats  # events × columns × rivals: the margins of weight times evidence

    @property
    def is_open(self) -> NDArray[np.bool_]:
        """Whether there is any rival."""
        return np.not_equal(self.classes[:, 0], self.classes[:, 1])


def contest_of(published: AnswerRows) -> Contest:
    """There must be two classes or more, active or not."""
    (events, opinions, classes), columns = published.opinions.shape, len(published.owners)
    rivals = min(MAX_RIVALS, classes - 1)
    contest = Contest(
        np.zeros((events, 1 + rivals), np.int64),
        np.zeros(events),
        np.zeros((events, PRIOR_PARTS, rivals)),
        np.zeros(events, np.bool_),
        np.zeros((events, opinions - 1, rivals)),
        np.zeros((events, opinions - 1), np.bool_),
        np.zeros((events, columns, rivals)),
        np.zeros((events, columns, rivals)),
    )
    _fill_contest(published, contest, np.empty((2, classes)))
    return contest


@inlined
def _set_logits(opinions: Floats, logits: Floats) -> None:
    for label in range(len(logits)):
        logit = prior = opinions[0, label]
        for sensor in range(1, len(opinions)):
            logit += 0.0 if math.isnan(opinions[sensor, label]) else opinions[sensor, label] - prior
        logits[label] = -math.inf if math.isnan(prior) else logit


@inlined
def _choose_classes(
    probabilities: Floats, logits: Floats, maturities: Floats, others: Floats, classes: Integers
) -> float:
    """Write the verdict and its rivals, and return the verdict's log-odds. `others` is working memory."""
    verdict, best, rest = 0, -1.0, 0.0
    for label in range(len(logits)):
        if probabilities[label] > best:
            verdict, best = label, probabilities[label]
    for label in range(len(logits)):
        others[label] = -math.inf if label == verdict else logits[label]
        rest += probabilities[label] if others[label] > -math.inf else 0.0
    # By the published probabilities, unless the others' have underflowed.
    odds = math.log(best / rest) if rest > SMALLEST_PROBABILITY else logits[verdict] - log_total(others)
    classes[0] = verdict
    for place in range(1, len(classes)):
        rival, best = verdict, -math.inf
        for label in range(len(logits)):
            if others[label] > best and maturities[label] >= LEAST_RIVAL_MATURITY:
                rival, best = label, others[label]
        classes[place], others[rival] = rival, -math.inf
    return float(odds)


@inlined
def _set_margins(published: AnswerRows, contest: Contest, event: int, rival: int, q: float) -> float:
    """Write the margins over one rival but that of the shares, and return their sum."""
    one, other = contest.classes[event, 0], contest.classes[event, 1 + rival]
    opinions, trace, total, missing = published.opinions[event], published.trace, 0.0, 0.0
    # A young class's contributions were scaled down, and a margin counts only as far as both classes' do.
    own, theirs = max(trace.maturities[event, one], SMALLEST_PROBABILITY), trace.maturities[event, other]
    held = q * min(own, theirs)
    for sensor in range(len(opinions) - 1):
        contest.speaks[event, sensor] = not math.isnan(opinions[1 + sensor, one])
        if contest.speaks[event, sensor]:
            margin = (opinions[1 + sensor, one] - opinions[0, one]) * (held / own)
            margin -= (opinions[1 + sensor, other] - opinions[0, other]) * (held / theirs)
            contest.sensors[event, sensor, rival], total = margin, total + margin
    for column in range(len(published.owners)):
        term = held * (trace.terms[event, column, one] - trace.terms[event, column, other])
        contest.weights[event, column, rival] = held * trace.weights[event, column]
        contest.terms[event, column, rival] = term
        missing += 0.0 if contest.speaks[event, published.owners[column]] else term
    recent = q * (trace.shifts[event, one] - trace.shifts[event, other])
    contest.prior[event, MISSING_FIELDS, rival], contest.prior[event, RECENT_LABELS, rival] = missing, recent
    return float(total + missing + recent)


@inlined
def _set_rivals(
    published: AnswerRows, contest: Contest, event: int, logits: Floats, rivals: Integers
) -> float:
    """Write the margins over all the rivals, and return their sum."""
    verdict, log_masses, total = contest.classes[event, 0], published.raw_opinions[event][0], 0.0
    for other in rivals:
        total += math.exp(logits[other] - logits[rivals[0]])
    whole, shares, masses, least, least_masses = 0.0, 0.0, 0.0, math.inf, 0.0
    for rival in range(len(rivals)):
        other = rivals[rival]
        q = math.exp(logits[other] - logits[rivals[0]]) / total
        margin, lead = q * (logits[verdict] - logits[other]), log_masses[verdict] - log_masses[other]
        share = margin - _set_margins(published, contest, event, rival, q)
        contest.prior[event, SHARES, rival] = share
        whole, shares, masses = whole + margin, shares + share, masses + q * lead
        if share < least:
            least, least_masses = share, lead
    contest.is_commoner[event] = masses > 0 if shares > 0 else least_masses < 0
    return whole


@kernel
def _fill_contest(published: AnswerRows, contest: Contest, memory: Floats) -> None:
    logits = memory[0]
    for event in range(len(contest.classes)):
        classes, maturities, rivals = contest.classes[event], published.trace.maturities[event], 0
        _set_logits(published.opinions[event], logits)
        odds = _choose_classes(published.probabilities[event], logits, maturities, memory[1], classes)
        for other in classes:
            rivals += other != classes[0]
        if rivals:
            whole = _set_rivals(published, contest, event, logits, classes[1 : 1 + rivals])
            contest.log_odds[event], contest.prior[event, RIVALS, 0] = odds, odds - whole
