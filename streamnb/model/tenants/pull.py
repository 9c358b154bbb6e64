"""The bound on a tenant's pull: whose labels the shared model counts.

The shared model learns a run of steps at once, so what it counts is planned before. A tenant is therefore
judged only at its reviews, and a run ends where a review is still to be made. So batching changes nothing.
"""

import math

from streamnb.model.fusion.logits import clipped
from streamnb.model.jit import inlined, kernel, prefetch
from streamnb.model.steps import (
    COUNTS_ONLY,
    LEARN,
    REPLAYED,
    SCORE,
    UNLEARN,
    WITHHELD,
    Floats,
    Integers,
)
from streamnb.model.tenants.marks import IS_WITHHELD, UNKNOWN_WITHHELD
from streamnb.model.tenants.state import (
    MOSTLY,
    NO_TENANT,
    WHOLLY,
    Layers,
    PlannedStep,
    Tenant,
    TenantSteps,
    Totals,
)

# Between two reviews, a tenant sends at most these shares of all labels or of its own.
_REVIEWS_IN_ALL, _REVIEWS_IN_OWN = 256, 16
_LEAST_REVIEW_LABELS, _MOST_REVIEW_LABELS = 2, 1024
_AWAITS_REVIEW = -1

_CLASS_EXAMPLES = 10  # a class's first examples are never withheld, or the shared model could not weigh it
_OWNER_SHARE = 0.9  # of the shared model's examples: with more, it is one tenant's model
_CLEAR_MAJORITY = 0.6  # of all labels; at a half, two equal tenants would take turns

# A tenant that is right by chance or more may only have a subject that is new to the shared model. So a few
# of its labels are counted on trial: the model then learns that subject, and the disagreement ends.
_TRIAL_PERIOD, _TRIAL_SHARE, _NEAR_CHANCE = 4, 0.02, 0.8

RECENT_LABELS = 200
_DOUBT_LABELS = 4.0  # of the usual disagreement, which are added to a tenant's own
_TOLERANCE = 0.05  # more mistakes than usual, for each label

# Beyond that, in standard deviations. A busy tenant does harm sooner, so less is left to chance.
_QUIET_DEVIATIONS, _BUSY_DEVIATIONS, _BUSY_SHARE = 3.0, 1.25, 0.12
_ADDED_VARIANCE = 1.0

# The usual disagreement is a robust mean over tenants, in which a busy one counts for little more.
_USUAL_RATE, _USUAL_CLIP, _VOTE_POWER, _LONE_SHARE = 0.02, 0.15, 0.75, 0.95

# A flood of one message soon agrees with the model. So a run of foreseen labels of one class is bounded too.
_FORESEEN, _MAX_REPETITION = 0.95, 40.0

_FAIRLY_SURE = 0.7
_PREFETCH_STEPS = 8


@inlined
def _has_judges(tenant: Tenant, totals: Totals, learned: int) -> bool:
    """Not if the shared model is the tenant's own, or one other's that has sent far fewer labels."""
    own, shared = float(tenant.labels - tenant.withheld), max(learned - totals.withheld, 1)
    has_one_rival = totals.squares - own**2 > (_OWNER_SHARE * (shared - own)) ** 2
    return own <= _OWNER_SHARE * shared and not (has_one_rival and tenant.labels > _CLEAR_MAJORITY * learned)


@inlined
def _is_withheld(tenant: Tenant, action: int, mark: int, class_examples: int, shared: int) -> bool:
    if action & LEARN and not action & REPLAYED:
        is_due = tenant.is_withheld == MOSTLY and tenant.labels % _TRIAL_PERIOD == 0
        is_a_trial = is_due and tenant.labels - tenant.withheld < _TRIAL_SHARE * shared
        return tenant.is_withheld != 0 and class_examples >= _CLASS_EXAMPLES and not is_a_trial
    if mark & UNKNOWN_WITHHELD:
        return tenant.withheld > 0 and (tenant.is_withheld != 0 or tenant.withheld >= tenant.labels)
    return mark & IS_WITHHELD != 0


@inlined
def _count_label(tenant: Tenant, totals: Totals, plan: PlannedStep, learned: int) -> None:
    totals.tenants += tenant.labels == 0
    if tenant.until_review == 0:
        labels = max(learned // _REVIEWS_IN_ALL, tenant.labels // _REVIEWS_IN_OWN, _LEAST_REVIEW_LABELS)
        tenant.until_review = min(labels, _MOST_REVIEW_LABELS)
    tenant.labels, tenant.until_review = tenant.labels + 1, tenant.until_review - 1
    if tenant.until_review == 0:
        plan.is_review, tenant.until_review = True, _AWAITS_REVIEW


@kernel
def plan_steps(layers: Layers, steps: TenantSteps, examples: Integers, shared_actions: Integers) -> int:
    """Plan steps and count their labels, until one must wait. Return their number.

    `examples` has each class's, and is changed. The shared model is to score every step that is planned.
    """
    totals, learned, last = layers.totals[0], 0, len(steps.actions) - 1
    for count in examples:
        learned += count
    for step in range(len(steps.actions)):
        action, label, row, plan = (
            steps.actions[step],
            steps.labels[step],
            steps.rows[step],
            steps.plans[step],
        )
        prefetch(
            layers.tenant_words, max(steps.plans[min(step + _PREFETCH_STEPS, last)].tenant, NO_TENANT), 0
        )
        shared_actions[step] = action | SCORE
        if not action & (LEARN | UNLEARN):
            continue
        change = 1 if action & LEARN else -1
        is_own = plan.tenant > NO_TENANT and steps.epochs[step] >= totals.since
        tenant = layers.tenants[plan.tenant if is_own else NO_TENANT]
        is_one_too_many = (
            is_own and change > 0 and tenant.labels == 0 and totals.tenants >= totals.most_tenants
        )
        if tenant.until_review == _AWAITS_REVIEW or is_one_too_many:
            return step
        is_withheld = _is_withheld(
            tenant, action, steps.row_marks[row], examples[label], learned - totals.withheld
        )
        steps.marks[step] = IS_WITHHELD * is_withheld
        steps.row_marks[row] = steps.row_marks[row] & ~(IS_WITHHELD | UNKNOWN_WITHHELD) | steps.marks[step]
        shared_actions[step] |= WITHHELD * is_withheld | COUNTS_ONLY * (
            is_withheld or tenant.is_withheld != 0
        )
        plan.teaches, plan.labels_before = is_own and tenant.labels + change >= 0, tenant.labels
        plan.class_share, plan.usual_share = (examples[label] + 1) / (learned + 1), 0.0
        for count in examples:
            plan.usual_share += ((count + 1) / (learned + 1)) ** 2
        plan.has_judges = tenant.until_review == 1 and _has_judges(tenant, totals, learned)
        if examples[label] + change >= 0:
            examples[label], learned = examples[label] + change, learned + change
        totals.withheld = max(totals.withheld + change * is_withheld, 0)
        totals.newly_withheld += is_withheld and change > 0
        plan.clock = totals.labels = totals.labels + (change > 0)
        if plan.teaches:
            totals.squares -= float(tenant.labels - tenant.withheld) ** 2
            if change > 0:
                _count_label(tenant, totals, plan, learned)
            else:
                tenant.labels -= 1
                totals.tenants -= tenant.labels == 0
            tenant.withheld = min(max(tenant.withheld + change * is_withheld, 0), tenant.labels)
            totals.squares += float(tenant.labels - tenant.withheld) ** 2
        if plan.teaches and tenant.labels == 0:
            return step + 1
    return len(steps.actions)


@inlined
def _excess(tenant: Tenant, totals: Totals) -> float:
    """How far the tenant's disagreement with the shared model is above the usual."""
    return (tenant.disagreement - tenant.recent * totals.usual_disagreement) / (tenant.recent + _DOUBT_LABELS)


@inlined
def observe(
    tenant: Tenant, totals: Totals, plan: PlannedStep, active: Integers, shared: Floats, index: int
) -> None:
    """Compare a label with the shared model's probabilities, among which it has this index."""
    label = active[index]
    best, kept = 0, 1 - 1 / RECENT_LABELS
    for other in range(len(shared)):
        best = other if shared[other] > shared[best] else best
    likeliest, agrees, repeats = shared[best], shared[index] == shared[best], label == tenant.last_label
    tenant.recent = kept * tenant.recent + 1
    tenant.disagreement = kept * tenant.disagreement + likeliest - agrees
    tenant.variance = kept * tenant.variance + likeliest * (1 - likeliest)
    tenant.confirmations = kept * tenant.confirmations + agrees * plan.class_share / plan.usual_share
    tenant.expected_changes += max(1 - plan.usual_share, 0.0)
    tenant.changes += agrees and not repeats and tenant.last_label >= 0
    if likeliest > _FAIRLY_SURE:
        tenant.changes += tenant.last_foreseen >= 0 and active[best] != tenant.last_foreseen
        tenant.last_foreseen = active[best]
    is_foreseen = repeats and shared[index] > _FORESEEN
    tenant.repetition = tenant.repetition - math.log(plan.class_share) if is_foreseen else 0.0
    tenant.traffic = tenant.traffic * math.exp(math.log(kept) * (plan.clock - tenant.last_seen)) + 1
    tenant.last_label = label
    if tenant.traffic < _LONE_SHARE * min(RECENT_LABELS, plan.clock):
        vote = tenant.traffic**-_VOTE_POWER
        totals.usual_disagreement += _USUAL_RATE * vote * clipped(_excess(tenant, totals), _USUAL_CLIP)


@inlined
def review(tenant: Tenant, totals: Totals, plan: PlannedStep, classes: int) -> None:
    """Decide whether the tenant's next labels are withheld."""
    business = min(tenant.traffic / (_BUSY_SHARE * min(RECENT_LABELS, plan.clock)), 1.0)
    deviations = _QUIET_DEVIATIONS + business * (_BUSY_DEVIATIONS - _QUIET_DEVIATIONS)
    tolerated = tenant.recent * (totals.usual_disagreement + _TOLERANCE)
    dissents = tenant.disagreement > tolerated + deviations * math.sqrt(tenant.variance + _ADDED_VARIANCE)
    floods = tenant.repetition > _MAX_REPETITION
    opposes = tenant.confirmations * classes < _NEAR_CHANCE * tenant.recent
    tenant.is_withheld, tenant.until_review = 0, 0
    if plan.has_judges and (dissents or floods):
        tenant.is_withheld = WHOLLY if floods or opposes else MOSTLY
