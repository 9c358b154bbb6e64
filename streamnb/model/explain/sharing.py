"""The kernel that shares the contribution of a field's sensors out among the tokens that they counted.

A sensor's evidence is a sum over tokens, soft-clipped as a whole. The tokens for the verdict and those
against it are two sides, and each side gets its Shapley value: the mean of what it adds alone and what it
adds to the other. So no side weighs more than the sensor can, however much the two cancel.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.explain.contest import Contest
from streamnb.model.fusion.stacking import soft_clipped
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.records import RecordArray
from streamnb.model.sensors.base import LogLikelihoods
from streamnb.model.sensors.counts import estimates, meta_features, residuals
from streamnb.model.sensors.counts.state import BERNOULLI, LENGTH, PEAK, ClassTotals, CountSensor
from streamnb.model.sensors.counts.trace import CountTrace
from streamnb.model.sensors.table import COUNTS, DOCUMENTS
from streamnb.model.steps import Floats, Integers


class Scored(NamedTuple):
    """All that is known of how a slice's events were scored."""

    steps: Integers  # each event's place in the slice
    contest: Contest
    likelihoods: LogLikelihoods
    trace: CountTrace
    sensors: RecordArray[CountSensor]
    clip_scales: Floats  # by column; infinite under plain fusion


class Credits(NamedTuple):
    """What one field's sensors contribute, taken apart. Each has a margin over each rival."""

    tokens: Floats  # rivals × the trace's rows
    absent: Floats  # events × rivals: the words that the event lacks
    length: Floats  # events × rivals
    shortness: Floats  # for each event: positive if it is short for its verdict and its first rival
    scratch: Floats  # the trace's rows


@subroutine
def _gains(
    pro: float, contra: float, whole: float, weight: float, scale: float, clip_scale: float
) -> tuple[float, float]:
    """What the margins of each side are multiplied by, so that all of them sum to `whole`."""
    alone, against, both = pro, contra, pro + contra
    if clip_scale < math.inf:
        scale /= 2 * clip_scale  # each class lies half the margin from the centre
        alone, against = (
            2 * soft_clipped(pro * scale, clip_scale),
            2 * soft_clipped(contra * scale, clip_scale),
        )
        both = 2 * soft_clipped(both * scale, clip_scale)
    # Other classes move the centre, and there are floors and caps. What those change is spread evenly.
    spread = (whole - weight * both) / max(pro - contra, 1e-9)
    return (
        weight * (both + alone - against) / max(2 * pro, 1e-9) + spread,
        weight * (both + against - alone) / min(2 * contra, -1e-9) - spread,
    )


@inlined
def _sides(margins: Floats) -> tuple[float, float]:
    pro = contra = 0.0
    for row in range(len(margins)):
        size = abs(margins[row])
        pro, contra = pro + (margins[row] + size), contra + (margins[row] - size)
    return pro / 2, contra / 2


@inlined
def _gained(margin: float, gains: tuple[float, float]) -> float:
    return margin * (gains[0] if margin > 0 else gains[1])


@subroutine
def _add_gained(margins: Floats, gains: tuple[float, float], credits: Floats) -> None:
    for row in range(len(margins)):
        credits[row] += _gained(margins[row], gains)


@subroutine
def _token_margins(scored: Scored, step: int, number: int, pair: tuple[int, int], margins: Floats) -> None:
    """Write the log-likelihood ratio of each known token between two classes, times its amount."""
    sensor, bag, totals = (
        scored.sensors[number],
        scored.trace.bags[step][number],
        scored.trace.totals[step][number],
    )
    rows, amounts = scored.trace.rows[bag.start : bag.end], scored.trace.amounts[bag.start : bag.end]
    is_bernoulli, (one, other), documents = sensor.model == BERNOULLI, pair, 0.0
    rate, values = estimates.balanced_rate(sensor, totals), 2.0 if is_bernoulli else float(bag.vocabulary)
    size = totals[one].documents if is_bernoulli else totals[one].tokens
    other_size = totals[other].documents if is_bernoulli else totals[other].tokens
    added, if_none, in_all = estimates.smoothing(sensor, size, values, rate)
    other_added, other_if_none, other_in_all = estimates.smoothing(sensor, other_size, values, rate)
    sizes = math.log((other_size + other_in_all) / (size + in_all))
    for total in totals:
        documents += total.documents
    for row in range(len(rows)):
        count, other_count = rows[row, np.uint64(COUNTS + one)], rows[row, np.uint64(COUNTS + other)]
        margins[row] = estimates.smoothed(count, added, if_none) / estimates.smoothed(
            other_count, other_added, other_if_none
        )
    for row in range(len(rows)):  # apart, so that the loop above has no call
        margins[row] = (math.log(margins[row]) + sizes) * (1.0 if is_bernoulli else amounts[row])
    for row in range(len(rows) if sensor.tfidf and not is_bernoulli else 0):
        margins[row] *= estimates.rarity(rows[row, DOCUMENTS], documents)


@inlined
def _mean_length(totals: ClassTotals) -> float:
    return totals.tokens / max(totals.documents, 1e-9)


@subroutine
def _share_sensor(scored: Scored, event: int, number: int, rival: int, credits: Credits) -> None:
    """Credit a Naive Bayes sensor's margin, and its meta-feature's."""
    contest, step, sensor = scored.contest, scored.steps[event], scored.sensors[number]
    bag, totals, column = scored.trace.bags[step][number], scored.trace.totals[step][number], sensor.column
    one, other = contest.classes[event, 0], contest.classes[event, 1 + rival]
    values, clip_scale = scored.likelihoods.values[step], scored.clip_scales[column]
    margins, tokens = credits.scratch[bag.start : bag.end], credits.tokens[rival][bag.start : bag.end]
    meta = contest.terms[event, sensor.meta_column, rival] if sensor.meta_column >= 0 else 0.0

    _token_margins(scored, step, number, (one, other), margins)
    pro, contra = _sides(margins)
    absent = values[column, one] - values[column, other] - pro - contra if sensor.model == BERNOULLI else 0.0
    gains = _gains(
        pro + max(absent, 0.0),
        contra + min(absent, 0.0),
        contest.sensors[event, column, rival] - meta,
        contest.weights[event, column, rival],
        scored.likelihoods.evidence_scales[step, column],
        clip_scale,
    )
    _add_gained(margins, gains, tokens)
    credits.absent[event, rival] += _gained(absent, gains)

    if sensor.meta_feature == LENGTH:
        credits.length[event, rival] = meta
        if rival == 0:
            fit = values[sensor.meta_column, one] - values[sensor.meta_column, other]
            credits.shortness[event] = fit * (_mean_length(totals[other]) - _mean_length(totals[one]))
    if sensor.meta_feature == PEAK:
        own, theirs = values[sensor.meta_column, one], -values[sensor.meta_column, other]
        pro, contra = max(own, 0.0) + max(theirs, 0.0), min(own, 0.0) + min(theirs, 0.0)
        gains = _gains(pro, contra, meta, contest.weights[event, sensor.meta_column, rival], 1.0, clip_scale)
        rows = scored.trace.rows[bag.start : bag.end]
        tokens[meta_features.peak_row(totals, rows, one)] += _gained(own, gains)
        tokens[meta_features.peak_row(totals, rows, other)] += _gained(theirs, gains)


@subroutine
def _share_residuals(scored: Scored, event: int, numbers: Integers, rival: int, credits: Credits) -> None:
    """Credit the residual sensor's margin, which is one sum over several bags."""
    contest, trace, step = scored.contest, scored.trace, scored.steps[event]
    pair = contest.classes[event, 0], contest.classes[event, 1 + rival]
    column, pro, contra = -1, 0.0, 0.0
    for number in numbers:
        bag = trace.bags[step][number]
        if scored.sensors[number].residual_column >= 0 and bag.end > bag.start:
            column, margins = scored.sensors[number].residual_column, credits.scratch[bag.start : bag.end]
            rows = trace.rows[bag.start : bag.end]
            residuals.token_margins(trace.totals[step][number], rows, bag.size, pair, margins)
            more_pro, more_contra = _sides(margins)
            pro, contra = pro + more_pro, contra + more_contra
    if column < 0 or not contest.speaks[event, column]:
        return
    whole, weight = contest.sensors[event, column, rival], contest.weights[event, column, rival]
    gains = _gains(pro, contra, whole, weight, 1.0, scored.clip_scales[column])
    for number in numbers:
        bag = trace.bags[step][number]
        if scored.sensors[number].residual_column >= 0:
            _add_gained(
                credits.scratch[bag.start : bag.end], gains, credits.tokens[rival][bag.start : bag.end]
            )


@kernel
def share_out(scored: Scored, numbers: Integers, credits: Credits) -> None:
    """Fill in the credits, which start at 0, of the counting sensors with these numbers."""
    classes = scored.contest.classes
    for event in range(len(scored.steps)):
        for rival in range(classes.shape[1] - 1):
            if classes[event, 1 + rival] != classes[event, 0]:
                for number in numbers:
                    if scored.contest.speaks[event, scored.sensors[number].column]:
                        _share_sensor(scored, event, number, rival, credits)
                _share_residuals(scored, event, numbers, rival, credits)
