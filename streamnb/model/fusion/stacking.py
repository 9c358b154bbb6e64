"""Tempered fusion, which is online stacking: a logistic regression on the sensors' soft-clipped evidence.

The weights are, in order, those of the sensors, of their meta-features, of the class shares, and each
class's bias. docs/fusion.md has the formulas.
"""

import math
from typing import NamedTuple

from streamnb.model.fusion import kalman, missing, step_size, young_classes
from streamnb.model.fusion.buffers import ClassCounts, StepBuffers
from streamnb.model.fusion.kalman import KalmanFilter
from streamnb.model.fusion.logits import clipped, log_odds, probability_of
from streamnb.model.fusion.missing import Imputation
from streamnb.model.fusion.step_size import StepSizeControl
from streamnb.model.jit import inlined, subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.sensors.base import LogLikelihoods
from streamnb.model.steps import Floats

_MAX_SCALES = 100.0  # of the soft clip: evidence is cut off there, so that its variance cannot overflow
_MAX_CONTRIBUTION = 50.0  # so that no published probability underflows, and Γ_opt can be recomputed from them
_YOUNG_PULL = 3.0  # in nats, on the centre: a class of one long message is thousands of nats from the others

_MEAN_CONTRIBUTION_LABELS = 500  # the memory of a sensor's mean contribution
_LEAST_MEAN_CONTRIBUTION = 1e-4


class StackedSensor(KernelRecord):
    """What stacking knows of one sensor."""

    soft_clip_scale: float
    meta_column: int  # negative if it has no meta-feature
    includes_prior: bool
    mean_contribution: float  # over recent labels, of its largest contribution to a logit


class Scaling(KernelRecord):
    """What the missing fields of one step's event do to its logits."""

    bias_input: float  # the share of the sensors' usual contribution that is present or imputed
    sharpness: float


class Stacking(NamedTuple):
    """The state of stacking, and its working memory for one step."""

    sensors: RecordArray[StackedSensor]
    control: RecordArray[StepSizeControl]  # one
    filter: KalmanFilter
    imputation: Imputation
    scaling: RecordArray[Scaling]  # one
    evidence: Floats  # (sensors, meta-features, the class shares) × active classes: the regression's inputs
    maturities: Floats  # of the active classes
    logit_gradient: Floats  # of the label's log-odds
    untrained_logits: Floats  # under the weights' prior means


@inlined
def _centre(evidence: Floats, maturities: Floats, least_maturity: float) -> float:
    """The mean of the three likeliest classes: the decision lies among those, however many there are."""
    top = second = third = -math.inf
    for index, value in enumerate(evidence):
        if maturities[index] >= least_maturity:
            top, second, third = max(top, value), max(second, min(top, value)), max(third, min(second, value))
    if third == -math.inf:
        return top if second == -math.inf else (top + second) / 2
    return (top + second + third) / 3


@subroutine
def _centre_with_young(evidence: Floats, maturities: Floats) -> float:
    """The centre of the mature classes, moved towards that of all as far as any young one has come."""
    furthest = 0.0
    for maturity in maturities[: len(evidence)]:
        furthest = max(furthest, maturity if maturity < 1 else 0.0)
    mature = _centre(evidence, maturities, 1.0)
    return mature + furthest * clipped(
        _centre(evidence, maturities, 0.0) - mature, _YOUNG_PULL / (1 - furthest)
    )


@inlined
def soft_clipped(scales: float, clip_scale: float) -> float:
    """What is left of evidence that is so many times `clip_scale`."""
    scales = clipped(scales, _MAX_SCALES)
    size = math.sqrt(1 + scales * scales)
    return clip_scale * scales * math.sqrt(math.sqrt(size)) / size


@inlined
def _soft_clip(
    evidence: Floats, maturities: Floats, any_young: bool, evidence_scale: float, clip_scale: float
) -> None:
    """Centre and scale the evidence. It is then linear up to `clip_scale`, and a fourth root beyond."""
    scale = evidence_scale / clip_scale
    if len(evidence) == 2:  # neither is young, and they are opposites once centred
        evidence[0] = soft_clipped((evidence[0] - evidence[1]) / 2 * scale, clip_scale)
        evidence[1] = -evidence[0]
        return
    centre = _centre_with_young(evidence, maturities) if any_young else _centre(evidence, maturities, 0.0)
    for index in range(len(evidence)):
        evidence[index] = soft_clipped((evidence[index] - centre) * scale, clip_scale)


@inlined
def _present_share(sensors: RecordArray[StackedSensor], evidence_scales: Floats) -> tuple[float, float]:
    """The share of the sensors' usual contribution that this event has, and that usual contribution.

    The share is 1 with every field, and 0 with none.
    """
    present = total = 0.0
    for sensor in range(len(sensors)):
        usual = sensors[sensor].mean_contribution + _LEAST_MEAN_CONTRIBUTION
        present, total = present + (usual if evidence_scales[sensor] > 0 else 0.0), total + usual
    return present / total, total


@subroutine
def _plan_imputation(
    state: Stacking, evidence_scales: Floats, present_share: float, usual_total: float
) -> float:
    """Set how much of each column is imputed, and return the share of the usual contribution that makes."""
    shares, imputed = state.imputation.shares, 0.0
    for number, sensor in enumerate(state.sensors):
        share = missing.reach(present_share) if missing.is_missing(evidence_scales[number]) else 0.0
        shares[number] = shares[max(sensor.meta_column, number)] = share
        imputed += share * (sensor.mean_contribution + _LEAST_MEAN_CONTRIBUTION) / usual_total
    return imputed


@subroutine
def _add_imputed(state: Stacking, step: StepBuffers) -> None:
    """Add the missing fields' imputed contribution to the prior, and sharpen the answer."""
    scaling, shares = state.scaling[0], state.imputation.shares
    missing.impute(state.imputation, state.filter, state.evidence, scaling.bias_input, step)
    for index in range(len(step.active)):
        imputed = 0.0
        for column in range(len(shares)):
            imputed += state.filter.weights[column] * state.evidence[column, index] * (shares[column] > 0)
        step.prior[index] = scaling.sharpness * (step.prior[index] + clipped(imputed, _MAX_CONTRIBUTION))
        for number in range(len(step.contributions)):
            step.contributions[number, index] *= scaling.sharpness


@inlined
def _update_mean_contributions(state: Stacking, step: StepBuffers) -> None:
    for number, sensor in enumerate(state.sensors):
        largest = 0.0
        for index in range(len(step.active)):
            largest = max(largest, abs(state.filter.weights[number] * state.evidence[number, index]))
        sensor.mean_contribution += (largest - sensor.mean_contribution) / _MEAN_CONTRIBUTION_LABELS


@inlined
def _adjust_prior(weights: Floats, evidence: Floats, present_share: float, step: StepBuffers) -> None:
    """Add the weighted class shares and the biases to the prior. `weights` are theirs, in that order.

    They mostly cancel the sensors' own bias, so they shrink with the share of the sensors that is present.
    """
    middle = 0.0
    for log_mass in step.log_masses:
        middle += log_mass / len(step.active)
    for index in range(len(step.active)):
        evidence[index] = present_share * (step.log_masses[index] - middle)
        bias = present_share * weights[1 + step.active[index]]
        step.prior[index] += clipped(weights[0] * evidence[index] + bias, _MAX_CONTRIBUTION)


@inlined
def contribute(
    state: Stacking, classes: RecordArray[ClassCounts], step: StepBuffers, likelihoods: LogLikelihoods
) -> None:
    """Set the step's prior and contributions from the weighted evidence."""
    weights, size, shares = state.filter.weights, len(step.active), len(state.evidence) - 1
    present_share, usual_total = _present_share(state.sensors, likelihoods.evidence_scales)
    maturities = state.maturities
    any_young = young_classes.set_maturities(classes, step, maturities)
    scaling, imputed = state.scaling[0], 0.0
    if missing.is_any_missing(likelihoods.evidence_scales):
        imputed = _plan_imputation(state, likelihoods.evidence_scales, present_share, usual_total)
    scaling.bias_input = present_share + imputed
    scaling.sharpness = missing.sharpness(present_share, imputed) if imputed else 1.0
    _adjust_prior(weights[shares:], state.evidence[shares], scaling.bias_input, step)
    for number in range(len(state.sensors)):
        sensor, scale = state.sensors[number], likelihoods.evidence_scales[number]
        for is_meta in range(1 if sensor.meta_column < 0 else 2):
            column = sensor.meta_column if is_meta else number
            evidence = state.evidence[column, :size]
            for index in range(size):
                prior = step.log_masses[index] if sensor.includes_prior else 0.0
                evidence[index] = likelihoods.values[column, step.active[index]] - prior if scale > 0 else 0.0
            _soft_clip(evidence, maturities, any_young, 1.0 if is_meta else scale, sensor.soft_clip_scale)
            for index in range(size):
                before = step.contributions[number, index] if is_meta else 0.0
                weighted = before + weights[column] * evidence[index]
                step.contributions[number, index] = clipped(weighted, _MAX_CONTRIBUTION)
    if imputed:
        _add_imputed(state, step)
    if any_young:
        young_classes.hold_to_shares(maturities, step)


@inlined
def _set_gradient(state: Stacking, step: StepBuffers) -> float:
    """Set the filter's gradient of the label's log-odds, and return those log-odds."""
    gradient, evidence, by_logit = state.filter.gradient, state.evidence, state.logit_gradient
    odds, scaling = log_odds(step.logits, step.label_index, by_logit), state.scaling[0]
    held, mature_probability = 0.0, 1e-300  # what is held to a share follows the mature classes' logits
    for index in range(len(step.active)):
        held += by_logit[index] * (1 - state.maturities[index])
        mature_probability += step.probabilities[index] * (state.maturities[index] == 1)
    for index in range(len(step.active)):
        following = (
            held * step.probabilities[index] / mature_probability if state.maturities[index] == 1 else 0.0
        )
        by_logit[index] = scaling.sharpness * (by_logit[index] * state.maturities[index] + following)
    for column in range(len(evidence)):
        slope = 0.0
        for index in range(len(step.active)):
            slope += by_logit[index] * evidence[column, index]
        gradient[column] = slope
    for bias in range(len(evidence), len(gradient)):
        gradient[bias] = 0.0
    for index in range(len(step.active)):
        gradient[len(evidence) + step.active[index]] = scaling.bias_input * by_logit[index]
    return odds


@inlined
def learn(state: Stacking, counts: ClassCounts, label: int, step: StepBuffers, is_changed: bool) -> bool:
    """Move the weights towards a label, whose class has these counts. False if the label is passed over."""
    control = state.control[0]
    is_sorted = step_size.is_in_sorted_run(control, counts, label, step.learned)
    if is_sorted or step.label_index < 0 or len(step.active) < 2:
        return False
    odds = _set_gradient(state, step)
    odds -= step_size.change_margin(control, is_changed)
    max_gain = step_size.max_gain(control)
    weight = step_size.sample_weight(control, odds, step.learned)
    noise = 0.0 if is_changed else weight * step_size.process_noise(control, step)
    kalman.learn(state.filter, odds, weight, noise, max_gain)
    _update_mean_contributions(state, step)
    return True


@subroutine
def withdraw(state: Stacking, step: StepBuffers) -> None:
    """Move the weights back towards their prior, if withdrawn labels have bent them against the counts.

    The label's own step cannot be undone once others have followed it: gradient ascent diverges.
    """
    label = step.label_index
    if label < 0:
        return
    logits = state.untrained_logits[: len(step.active)]
    for index in range(len(logits)):
        logits[index] = step.log_masses[index]
        for column in range(len(state.evidence)):
            logits[index] += state.filter.prior_means[column] * state.evidence[column, index]
    by_shares, untrained = probability_of(step.log_masses, label), probability_of(logits, label)
    share = step_size.reset_share(state.control[0], by_shares, untrained, step.probabilities[label])
    kalman.move_towards_prior(state.filter, share)
