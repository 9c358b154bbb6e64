"""The kernel that fuses the sensors' log-likelihoods by Γ_opt, with stacking or without, step by step."""

import math
from typing import NamedTuple

from streamnb.model.fusion import moderation, recency, stacking, step_size, trace, upstream
from streamnb.model.fusion.buffers import ClassCounts, StepBuffers, begin_step, count_example, status
from streamnb.model.fusion.gamma import SMALLEST_PROBABILITY
from streamnb.model.fusion.logits import log_total, softmax
from streamnb.model.fusion.moderation import LabelCorrelation
from streamnb.model.fusion.recency import Recency
from streamnb.model.fusion.stacking import StackedSensor, Stacking
from streamnb.model.fusion.trace import NO_TRACE, FusionTrace
from streamnb.model.fusion.upstream import Upstream
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.records import RecordArray
from streamnb.model.sensors.base import SILENT, LogLikelihoods
from streamnb.model.steps import (
    CHANGED,
    COUNTS_ONLY,
    LEARN,
    PROMPT,
    SCORE,
    UNLEARN,
    Floats,
    Integers,
    SliceSteps,
)

_LOG_FLOOR = math.log(SMALLEST_PROBABILITY)
_MAX_LOSS = -math.log(1e-15)


class FusionState(NamedTuple):
    """All that the kernel reads and changes."""

    is_stacked: bool
    follows_recent_labels: bool
    classes: RecordArray[ClassCounts]
    stacking: Stacking
    recency: Recency
    correlation: RecordArray[LabelCorrelation]  # one
    upstream: Upstream
    buffers: StepBuffers
    sensor_logits: Floats  # working memory: one sensor's answer on its own


class Answers(NamedTuple):
    """What the kernel writes, which becomes `Scores`."""

    probabilities: Floats
    statuses: Integers
    learned: Integers
    sensor_loss_sums: Floats
    sensor_loss_counts: Floats
    # Scored × (the prior, then the sensors) × classes, or empty if they are not wanted.
    fused_opinion_logits: Floats
    raw_opinion_logits: Floats
    trace: FusionTrace = NO_TRACE


@inlined
def _sensor_logits(likelihoods: Floats, includes_prior: bool, step: StepBuffers, logits: Floats) -> None:
    """Write the logits of one sensor on its own, with no probability under Γ_opt's floor."""
    top, likeliest, lowest = -math.inf, -math.inf, 0.0
    for number in step.active:
        top = max(top, likelihoods[number])
    for index in range(len(logits)):
        # `top` goes first, or a huge likelihood would swallow the prior.
        logits[index] = (
            likelihoods[step.active[index]] - top + (0.0 if includes_prior else step.log_masses[index])
        )
        likeliest = max(likeliest, logits[index])
    for index in range(len(logits)):
        logits[index] -= likeliest
        lowest = min(lowest, logits[index])
    if lowest < _LOG_FLOOR / 2:
        floor = _LOG_FLOOR + log_total(logits)
        for index in range(len(logits)):
            logits[index] = max(logits[index], floor)


@inlined
def _contribute_plainly(
    sensors: RecordArray[StackedSensor],
    likelihoods: LogLikelihoods,
    step: StepBuffers,
    logits: Floats,
    answers: Answers,
    is_evaluated: bool,
) -> None:
    """Set the contributions as plain fusion has them. If `is_evaluated`, add up each sensor's own loss."""
    for sensor in range(len(sensors)):
        is_silent = likelihoods.evidence_scales[sensor] <= SILENT
        if not is_silent:
            _sensor_logits(likelihoods.values[sensor], sensors[sensor].includes_prior, step, logits)
        for index in range(len(logits)):
            step.contributions[sensor, index] = 0.0 if is_silent else logits[index] - step.log_masses[index]
        if is_evaluated and not is_silent:
            answers.sensor_loss_sums[sensor] += min(log_total(logits) - logits[step.label_index], _MAX_LOSS)
            answers.sensor_loss_counts[sensor] += 1


@inlined
def _fuse(step: StepBuffers) -> None:
    """Γ_opt in its log form: the prior, and what each sensor adds to it."""
    for index in range(len(step.active)):
        logit = step.prior[index]
        for sensor in range(len(step.contributions)):
            logit += step.contributions[sensor, index]
        step.logits[index] = logit
    softmax(step.logits, step.probabilities)


@subroutine
def _write_opinions(
    step: StepBuffers, evidence_scales: Floats, ignored_up_to: float, opinions: Floats
) -> None:
    """Write the inputs of Γ_opt as they stand, less the sensors whose scale is at most `ignored_up_to`."""
    for index in range(len(step.active)):
        opinions[0, step.active[index]] = step.prior[index]
        for sensor in range(len(evidence_scales)):
            if evidence_scales[sensor] > ignored_up_to:
                opinions[1 + sensor, step.active[index]] = (
                    step.prior[index] + step.contributions[sensor, index]
                )


@inlined
def _write_answer(step: StepBuffers, probabilities: Floats, status: int, answers: Answers, row: int) -> None:
    answers.statuses[row], answers.learned[row] = status, step.learned
    for index in range(len(step.active)):
        answers.probabilities[row, step.active[index]] = probabilities[index]


@kernel
def run_fusion(
    state: FusionState,
    steps: SliceSteps,
    all_likelihoods: LogLikelihoods,
    answers: Answers,
    row: int,
    frozen: bool,
) -> int:
    """Carry out the steps, answering from `row` on, and return the next row."""
    is_stacked, follows_recent_labels, classes, stack, recent, alike, outside, memory, sensor_logits = state
    ignored_up_to = 0.0 if is_stacked else SILENT  # stacking leaves out a sensor that has seen one class only
    for number in range(len(steps.actions)):
        action, label = steps.actions[number], steps.labels[number]
        scales = all_likelihoods.evidence_scales[number]
        likelihoods = LogLikelihoods(all_likelihoods.values[number], scales, all_likelihoods.nearness)
        if action & UNLEARN:
            count_example(classes[label], -1, action)

        step = begin_step(classes, action, label, memory)
        is_evaluated = action & (LEARN | COUNTS_ONLY) == LEARN and step.label_index >= 0
        is_explained = action & SCORE != 0 and len(answers.raw_opinion_logits) > 0
        if is_evaluated or is_explained or not is_stacked:
            logits = sensor_logits[: len(step.active)]
            _contribute_plainly(stack.sensors, likelihoods, step, logits, answers, is_evaluated)
        if is_explained:
            _write_opinions(step, scales, SILENT, answers.raw_opinion_logits[row])
        if is_stacked:
            stacking.contribute(stack, classes, step, likelihoods)
        _fuse(step)
        trusts_upstream = upstream.is_trusted(outside, scales)
        if trusts_upstream:
            upstream.set_logits(outside, classes, likelihoods, step)

        nearness = all_likelihoods.nearness[number]
        recency.set_bounds(recent, nearness, step_size.was_in_sorted_run(stack.control[0], classes))
        if action & SCORE:
            is_shifted = recent.gate[0].is_open and not frozen
            sharpness = recency.shift_prior(recent, step) if is_shifted else 1.0
            factor = moderation.sharpness(alike[0], nearness, is_shifted)
            if factor < 1:
                moderation.moderate(recent, step, is_shifted, factor)
                is_shifted, sharpness = True, sharpness * factor
            if is_stacked and len(answers.trace.weights):
                shift = recent.shifted_logits if is_shifted else step.logits, sharpness
                lead = outside.lead[0] if trusts_upstream else -math.inf
                trace.record(answers.trace, row, stack, step, shift, lead)
            probabilities = recent.shifted_probabilities if is_shifted else step.probabilities
            if trusts_upstream:
                upstream.mix(outside, likelihoods, step)
                probabilities = outside.probabilities
            _write_answer(step, probabilities, status(classes, scales, ignored_up_to), answers, row)
            if is_explained:
                _write_opinions(step, scales, ignored_up_to, answers.fused_opinion_logits[row])
            row += 1

        if action & (LEARN | UNLEARN):
            recent.gate[0].is_open = False
        if is_stacked and action & (LEARN | UNLEARN) and not action & COUNTS_ONLY:
            is_changed = action & CHANGED != 0
            if action & LEARN:
                is_repeat = label == stack.control[0].last_label
                was_used = stacking.learn(stack, classes[label], label, step, is_changed)
                if nearness > 0 and step.label_index >= 0 and not step_size.is_first_run(classes[label]):
                    moderation.learn(alike[0], step, nearness, is_repeat)
                if was_used and trusts_upstream:
                    upstream.learn(outside, step)
                is_followed = recency.set_bounds(recent, nearness, not was_used) and step.label_index >= 0
                if is_followed and len(step.active) > 1 and follows_recent_labels and action & PROMPT:
                    recency.learn(recent, step)
            elif not is_changed:
                stacking.withdraw(stack, step)
        if action & LEARN:
            count_example(classes[label], 1, action)
    return row
