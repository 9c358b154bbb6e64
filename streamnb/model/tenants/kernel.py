"""The kernel that corrects the shared model's answers and teaches the layers, step by step."""

import math

from streamnb.model.features.bags import Bags
from streamnb.model.fusion.kernel import Answers
from streamnb.model.jit import inlined, kernel, prefetch, subroutine
from streamnb.model.steps import COUNTS_ONLY, LEARN, REPLAYED, SCORE, UNLEARN, Floats
from streamnb.model.tenants import correction, evidence, pull
from streamnb.model.tenants.correction import Buffers, log_of
from streamnb.model.tenants.evidence import Event
from streamnb.model.tenants.marks import LEVELS, UNKNOWN_LEVEL, WITH_NGRAMS
from streamnb.model.tenants.state import NO_TENANT, Layers, Tenant, TenantSteps

_LAYER_BITS = LEVELS | WITH_NGRAMS | UNKNOWN_LEVEL

# A tenant stores only the examples that were got wrong, until its layer has proved its worth. Then it stores
# all, and if it has many labels their n-grams too.
_LEAST_LEVEL = 5
_PROVEN_LEAD = 2.0
_NGRAM_LABELS = 50

_PREFETCH_STEPS, _CACHE_LINE_WORDS = 2, 16
_MAX_LOSS = -math.log(1e-15)


@inlined
def _new_mark(tenant: Tenant, labels: int, probability: float) -> int:
    level = int(LEVELS * math.sqrt(max(1 - probability, 0.0)) + 0.5)
    if tenant.lead > _PROVEN_LEAD:
        return max(level, 1) | WITH_NGRAMS * (labels >= _NGRAM_LABELS and correction.fairness_of(tenant) == 1)
    return level if level >= _LEAST_LEVEL else 0


@subroutine
def _unlearn(layers: Layers, event: Event, steps: TenantSteps, number: int) -> None:
    mark, label = steps.row_marks[steps.rows[number]], steps.labels[number]
    if mark & UNKNOWN_LEVEL:
        mark = evidence.estimate_mark(layers, event, label)
    evidence.count(layers, event, label, mark, steps.epochs[number], -1)
    correction.withdraw(layers.tenants[event.tenant], steps.plans[number].labels_before)
    steps.marks[number] |= mark & _LAYER_BITS


@inlined
def _learn(layers: Layers, event: Event, steps: TenantSteps, number: int, step: Buffers, index: int) -> None:
    """`index` is the label's among the active classes, or -1 if nothing could have foreseen it."""
    action, label, row, plan = (
        steps.actions[number],
        steps.labels[number],
        steps.rows[number],
        steps.plans[number],
    )
    tenant, mark = layers.tenants[event.tenant if plan.teaches else NO_TENANT], 0
    if index >= 0:
        pull.observe(tenant, layers.totals[0], plan, step.active, step.shared, index)
    tenant.last_seen = plan.clock
    evidence.count_background(layers, event, steps.epochs[number], 1)
    if plan.teaches:
        if index >= 0 and plan.labels_before:
            correction.learn(tenant, step, index, not action & COUNTS_ONLY)
        if action & REPLAYED:
            mark = steps.row_marks[row] & (LEVELS | WITH_NGRAMS)
        elif index >= 0:
            mark = _new_mark(tenant, plan.labels_before, step.answer[index])
        if mark:
            evidence.count(layers, event, label, mark, steps.epochs[number], 1)
        if plan.is_review:
            pull.review(tenant, layers.totals[0], plan, len(step.active))
    steps.marks[number] |= mark
    steps.row_marks[row] = steps.row_marks[row] & ~_LAYER_BITS | mark


@subroutine
def _write_opinions(step: Buffers, has_layer: bool, shared: Floats, opinions: Floats) -> None:
    """Copy the shared model's opinions, and add the layer's: the prior, and what it did to the answer."""
    for index, label in enumerate(step.active):
        for sensor in range(len(shared)):
            opinions[sensor, label] = shared[sensor, label]
        if has_layer:
            opinions[len(shared), label] = (
                shared[0, label] + log_of(step.answer[index]) - log_of(step.shared[index])
            )


@inlined
def _write_answer(
    step: Buffers, has_layer: bool, shared: Answers, number: int, answers: Answers, row: int
) -> None:
    answers.statuses[row], answers.learned[row] = shared.statuses[number], shared.learned[number]
    for index, label in enumerate(step.active):
        answers.probabilities[row, label] = step.answer[index]
    if len(answers.raw_opinion_logits):
        _write_opinions(
            step, has_layer, shared.fused_opinion_logits[number], answers.fused_opinion_logits[row]
        )
        raw = answers.raw_opinion_logits[row]
        _write_opinions(step, False, shared.raw_opinion_logits[number], raw)
        for index in range(len(step.active) if has_layer else 0):
            raw[len(raw) - 1, step.active[index]] = log_of(step.answer[index])


@inlined
def _prefetch_tenant(layers: Layers, tenant: int) -> None:
    for word in range(0, layers.tenant_words.shape[1], _CACHE_LINE_WORDS):
        prefetch(layers.tenant_words, max(tenant, NO_TENANT), word)


@kernel
def run_layers(
    layers: Layers,
    bags: Bags,
    steps: TenantSteps,
    shared: Answers,
    answers: Answers,
    row: int,
    memory: Buffers,
) -> int:
    """Carry out planned steps, which `shared` has all scored. Answer from `row` on; return the next row."""
    own = len(shared.sensor_loss_sums)
    for sensor in range(own):
        answers.sensor_loss_sums[sensor] += shared.sensor_loss_sums[sensor]
        answers.sensor_loss_counts[sensor] += shared.sensor_loss_counts[sensor]
    for number in range(len(steps.actions)):
        action, plan = steps.actions[number], steps.plans[number]
        _prefetch_tenant(layers, steps.plans[min(number + _PREFETCH_STEPS, len(steps.actions) - 1)].tenant)
        event = Event(plan.tenant, bags.spans[number], bags.hashes)
        if action & UNLEARN:
            evidence.count_background(layers, event, steps.epochs[number], -1)
            if plan.teaches:
                _unlearn(layers, event, steps, number)
        if not action & (SCORE | LEARN):
            continue
        step = correction.begin_step(shared.probabilities[number], memory)
        has_layer = (
            plan.tenant > NO_TENANT and layers.tenants[plan.tenant].last_seen > 0 and len(step.active) > 1
        )
        if has_layer:
            fairness = correction.fairness_of(layers.tenants[plan.tenant])
            evidence.read(layers, event, step.active, fairness, step.sums, step.inputs)
            correction.correct(layers.tenants[plan.tenant], step)
        if action & SCORE:
            _write_answer(step, has_layer, shared, number, answers, row)
            row += 1
        if action & LEARN:
            index = -1
            for place in range(len(step.active) if len(step.active) > 1 else 0):
                index = place if step.active[place] == steps.labels[number] else index
            if has_layer and index >= 0 and not action & COUNTS_ONLY:
                answers.sensor_loss_sums[own] += min(-log_of(step.answer[index]), _MAX_LOSS)
                answers.sensor_loss_counts[own] += 1
            _learn(layers, event, steps, number, step, index)
    return row
