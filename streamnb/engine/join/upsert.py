"""Labels as upserts: the model updates that a new, repeated, changed or withdrawn label causes."""

import math

from streamnb.engine.join.effects import (
    APPLIED,
    CORRECTED,
    FROZEN,
    REPEATED,
    WAS_ASSUMED,
    WITHDRAWN,
    Join,
    add_effect,
)
from streamnb.engine.join.index import slot_of
from streamnb.engine.join.record import (
    ASSUMED,
    CLOSED,
    COUNTING_VERSION,
    EVALUATED,
    LABELLED,
    NO_LABEL,
    OPEN,
    JoinRecord,
    ShardCursors,
)
from streamnb.model.jit import inlined, subroutine
from streamnb.model.steps import CHANGED, COUNTS_ONLY, LEARN, UNLEARN

_OFFSET_SIGN = 2**31


@inlined
def age_seconds(cursors: ShardCursors, record: JoinRecord, time: float) -> float:
    began = record.time if record.time > -math.inf else cursors.first_time
    return time - began if time > began > -math.inf else 0.0


@inlined
def was_sent_before(label: JoinRecord, latest: JoinRecord) -> bool:
    """Whether a label was sent before the latest one of a record, though it arrives after it.

    Offsets decide within a partition, unless the topic was made anew; timestamps decide between partitions.
    """
    if not (label.source and latest.source):
        return False
    if label.source == latest.source:
        return (label.offset - latest.offset) & _OFFSET_SIGN != 0 and label.sent_at <= latest.sent_at
    return -math.inf < label.sent_at < latest.sent_at


@inlined
def note_latest(record: JoinRecord, label: JoinRecord) -> None:
    record.source, record.offset = label.source, label.offset
    record.sent_at = max(record.sent_at, label.sent_at)


@subroutine
def set_label(join: Join, number: int, label: int, time: float, hints: int) -> None:
    """Set an event's label, which arrived at `time`. `hints` are PROMPT and COUNTS_ONLY, if they apply."""
    record, counts = join.shard.records[slot_of(join.shard, number)], join.work.counts
    confirms = record.label == label
    is_evaluated = not record.flags & EVALUATED and (join.rules[0].assumes or not confirms)
    record.flags |= EVALUATED
    action = 0
    if not join.rules[0].learns:
        counts[FROZEN] += 1
        if record.state == OPEN:
            record.state = CLOSED  # or it would be assumed once learning resumes, against its label
    else:
        record.state = LABELLED
        if record.label == label:
            counts[REPEATED] += 1
        elif record.label == NO_LABEL:
            counts[APPLIED] += 1
            action = LEARN | hints
        else:
            counts[CORRECTED] += 1
            add_effect(join.work, record, number, UNLEARN | CHANGED | hints & COUNTS_ONLY)
            action = LEARN | CHANGED | hints & COUNTS_ONLY
    _learn(join, number, action, label, time, is_evaluated)
    join.work.effects[join.work.cursors[0].effects - 1].confirms = confirms


@subroutine
def withdraw(join: Join, number: int, hints: int) -> None:
    """Clear an event's label, and unlearn it."""
    record, counts = join.shard.records[slot_of(join.shard, number)], join.work.counts
    if not join.rules[0].learns or record.label == NO_LABEL:
        counts[REPEATED if join.rules[0].learns else FROZEN] += 1
        add_effect(join.work, record, number, 0)
        return
    counts[WITHDRAWN] += 1
    add_effect(join.work, record, number, UNLEARN | hints & COUNTS_ONLY)
    record.label = NO_LABEL
    record.state = CLOSED if number < join.shard.cursors[0].assumed_to else OPEN


@subroutine
def assume(join: Join, number: int, label: int) -> None:
    """Apply the assumed label. The record is not marked evaluated, so a real label is evaluated too."""
    record, rules = join.shard.records[slot_of(join.shard, number)], join.rules[0]
    join.work.counts[WAS_ASSUMED if rules.learns else FROZEN] += 1
    record.state = ASSUMED if rules.learns else CLOSED
    action = LEARN | COUNTS_ONLY * rules.assumes_predicted if rules.learns else 0
    _learn(join, number, action, label, join.shard.cursors[0].time, not record.flags & EVALUATED)
    join.work.effects[join.work.cursors[0].effects - 1].is_assumed = True


@subroutine
def move_label(join: Join, number: int, label: int) -> None:
    """Learn an event under the label of the record that stood in for it, which fusion has had already."""
    record = join.shard.records[slot_of(join.shard, number)]
    record.state = LABELLED
    record.flags |= EVALUATED
    _learn(join, number, LEARN | COUNTS_ONLY, label, record.time, False)


@subroutine
def _learn(join: Join, number: int, action: int, label: int, time: float, is_evaluated: bool) -> None:
    record = join.shard.records[slot_of(join.shard, number)]
    if action:
        # In a rolling change, the replica that read the event may have fields that this one only passes on.
        record.epoch = max(record.epoch, join.rules[0].epoch)
        record.label, record.version = label, COUNTING_VERSION
    effect = join.work.effects[add_effect(join.work, record, number, action)]
    effect.label, effect.is_evaluated = label, is_evaluated
    effect.delay_seconds = age_seconds(join.shard.cursors[0], record, time)
