"""The label join of one shard, over a sub-batch of a batch. A late label finds its event in `_take_label`."""

import math
from typing import NamedTuple

from streamnb.engine.join.effects import (
    CLASS_REFUSED,
    EARLY,
    OTHER_PARTITION,
    SUPERSEDED,
    WITH_FIELDS,
    Join,
    JoinRules,
    begin_call,
)
from streamnb.engine.join.index import NOT_FOUND, find, insert, slot_of
from streamnb.engine.join.record import (
    EVALUATED,
    LABELLED,
    NO_LABEL,
    OPEN,
    REFUSED,
    STANDS_IN,
    WAITING,
    WITHDRAWAL,
    JoinRecord,
    ShardArrays,
)
from streamnb.engine.join.upsert import move_label, note_latest, set_label, was_sent_before, withdraw
from streamnb.engine.join.window import advance, cancel, do_due_work, is_older, output_bytes
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.records import RecordArray
from streamnb.model.steps import COUNTS_ONLY, PROMPT, Floats, Integers

SKIPPED = -1  # in place of an arrival's shard


class SubBatch(NamedTuple):
    """Consecutive arrivals, of any shards, as kernels take them."""

    arrivals: RecordArray[JoinRecord]
    shards: Integers
    times: Floats  # the stream time at each
    numbers: Integers  # filled in: the record that an arrival's id has, and later the one that it made


@kernel
def survey(
    shard: ShardArrays, join_rules: RecordArray[JoinRules], own: int, sub_batch: SubBatch, budget_bytes: float
) -> tuple[int, int, int, bool]:
    """Look up the shard's arrivals, and change nothing.

    Returns the position at which the budget would run out, the shard's arrivals and a bound on the records
    that fall due before it, and whether an event may meet a label that came before the sub-batch.
    """
    rules, cursors = join_rules[0], shard.cursors[0]
    floor, assumed_to, spent_bytes, time = cursors.floor, cursors.assumed_to, 0, -math.inf
    end, arrivals, finds_waiting, assumes = len(sub_batch.shards), 0, False, rules.assumes
    began = -math.inf
    for position in range(len(sub_batch.shards)):
        if cursors.time == -math.inf < time and cursors.floor < cursors.end:
            end = position  # the shard's first time dates its records, and only then can their ages be told
            break
        if position == 0 or sub_batch.times[position] > time:
            time = max(sub_batch.times[position], cursors.time)
            began = began if began > -math.inf else time
            if rules.assumes_predicted and time - began >= rules.assume_after_seconds:
                end = position  # an event must have been scored before its prediction can be assumed
                break
            while (
                assumes
                and spent_bytes <= budget_bytes
                and is_older(shard, assumed_to, time, rules.assume_after_seconds)
            ):
                spent_bytes += output_bytes(shard.records[slot_of(shard, assumed_to)], True)
                assumed_to += 1
            while spent_bytes <= budget_bytes and is_older(shard, floor, time, rules.window_seconds):
                record = shard.records[slot_of(shard, floor)]
                spent_bytes += output_bytes(record, assumes and floor >= assumed_to)
                floor += 1
        if spent_bytes > budget_bytes:
            end = position
            break
        if sub_batch.shards[position] == own:
            arrival, arrivals = sub_batch.arrivals[position], arrivals + 1
            sub_batch.numbers[position] = number = find(shard, arrival)
            if number != NOT_FOUND:
                record = shard.records[slot_of(shard, number)]
                finds_waiting |= record.state == WAITING and arrival.state != WAITING
                spent_bytes += record.size_bytes * (arrival.label != NO_LABEL or _replaces(arrival, record))
    return end, arrivals, floor - cursors.floor + assumed_to - cursors.assumed_to, finds_waiting


@kernel
def find_events(arrivals: RecordArray[JoinRecord], shards: Integers, positions: Integers) -> tuple[int, int]:
    """Fill in the positions of a sub-batch's events. Return their number, and the last one's `check`."""
    count = 0
    for position in range(len(shards)):
        if arrivals[position].state == OPEN and shards[position] != SKIPPED:
            positions[count] = position
            count += 1
    return count, arrivals[positions[count - 1] if count else 0].check


@kernel
def catch_up(join: Join, own: int, time: float, budget_bytes: float, only_cap: bool) -> None:
    """Do part of the work that is due at a time, or at the shard's own if that is later."""
    begin_call(join, own)
    advance(join.shard, time)
    do_due_work(join, -math.inf if only_cap else join.shard.cursors[0].time, budget_bytes)


@kernel
def join_sub_batch(join: Join, own: int, sub_batch: SubBatch, latest_event: int) -> None:
    """Join the shard's arrivals, with the work that falls due between them.

    `latest_event` is the `check` of the last event before the sub-batch, in whichever shard.
    """
    begin_call(join, own)
    cursors, may_be_due = join.shard.cursors[0], True
    for position in range(len(sub_batch.shards)):
        arrival = sub_batch.arrivals[position]
        if may_be_due or sub_batch.times[position] > cursors.time:
            join.work.cursors[0].order = 2 * position
            advance(join.shard, sub_batch.times[position])
            do_due_work(join, cursors.time, math.inf)
        may_be_due = sub_batch.shards[position] == own
        if may_be_due:
            join.work.cursors[0].order = 2 * position + 1
            known = find(join.shard, arrival)
            if known == NOT_FOUND or _gives_way(join, known, arrival):
                sub_batch.numbers[position] = _take_new(join, arrival, position, known)
            else:
                sub_batch.numbers[position] = NOT_FOUND  # an event's first prediction is the one evaluated
                _take_label(join, arrival, known, arrival.state != OPEN and arrival.check == latest_event)
        if arrival.state == OPEN and sub_batch.shards[position] != SKIPPED:
            latest_event = arrival.check


@inlined
def _replaces(arrival: JoinRecord, record: JoinRecord) -> bool:
    """Whether the arrival is the event that a record stands in for."""
    return record.flags & STANDS_IN != 0 and arrival.state == OPEN and not arrival.flags & STANDS_IN


@inlined
def _gives_way(join: Join, number: int, arrival: JoinRecord) -> bool:
    record = join.shard.records[slot_of(join.shard, number)]
    return record.state == WAITING or (join.rules[0].learns and _replaces(arrival, record))


@inlined
def _report_hints(join: Join) -> int:
    """The hints for a label that names an event, and did not come with it.

    Where silence means agreement, those are the mistakes. Fusion would learn from them that the sensors are
    always wrong, as it would from the assumed labels that they are always right.
    """
    return COUNTS_ONLY * join.rules[0].assumes_predicted


@subroutine
def _take_label(join: Join, arrival: JoinRecord, number: int, is_prompt: bool) -> None:
    """Apply the label that an arrival has, if any, to a remembered event."""
    record = join.shard.records[slot_of(join.shard, number)]
    if arrival.label == NO_LABEL:
        return
    if arrival.state != OPEN:
        _count_if_other_partition(join, arrival, record)
    if was_sent_before(arrival, record):
        join.work.counts[SUPERSEDED] += 1
        return
    note_latest(record, arrival)
    hints = PROMPT * is_prompt | _report_hints(join)
    if arrival.label == WITHDRAWAL:
        withdraw(join, number, hints)
    else:
        set_label(join, number, arrival.label, arrival.time, hints)


@subroutine
def _take_new(join: Join, arrival: JoinRecord, position: int, waiting: int) -> int:
    """Make a record of an arrival, in the place of the waiting label or the stand-in with its id, if any."""
    shard, cursors = join.shard, join.shard.cursors[0]
    number = cursors.end
    record, moved = _copy(shard, arrival, number), NO_LABEL
    is_report = arrival.state == LABELLED and arrival.check != 0
    join.work.added[number - join.work.cursors[0].first_added] = position
    if waiting != NOT_FOUND:
        early, rejection = shard.records[slot_of(shard, waiting)], 0
        is_superseded = arrival.label != NO_LABEL and was_sent_before(arrival, early)
        join.work.counts[SUPERSEDED] += is_superseded
        if arrival.state == WAITING and is_superseded:
            return NOT_FOUND
        if arrival.state == OPEN:
            _count_if_other_partition(join, arrival, early)
        if arrival.label == NO_LABEL or is_superseded:
            record.label, rejection = early.label, CLASS_REFUSED * (early.label == REFUSED)
            note_latest(record, early)
            is_report = True
        record.sent_at = max(record.sent_at, early.sent_at)
        moved = NO_LABEL if early.state == WAITING else early.label
        cancel(join, waiting, rejection)
    label = record.label
    if arrival.state == WAITING:
        cursors.waiting += 1
        join.work.counts[EARLY] += 1
    else:
        record.state, record.label = OPEN, NO_LABEL
        if arrival.state == LABELLED:  # a label that brings its own fields has no prediction to evaluate
            record.flags |= EVALUATED
            join.work.counts[WITH_FIELDS] += join.rules[0].learns
        if label >= 0 and label == moved:
            move_label(join, number, label)
        elif label >= 0:
            set_label(join, number, label, record.time, PROMPT | _report_hints(join) * is_report)
    # An event that no label can name is worth keeping only until a class is assumed for it.
    if arrival.check or join.rules[0].keeps_all or (label < 0 and join.rules[0].assumes):
        insert(shard.entries, record, number)
        cursors.end += 1
        join.work.cursors[0].added += 1
    return number


@inlined
def _copy(shard: ShardArrays, arrival: JoinRecord, number: int) -> JoinRecord:
    slot = slot_of(shard, number)
    shard.records[slot] = arrival
    record = shard.records[slot]
    record.time = max(record.time, shard.cursors[0].time)
    if arrival.label == NO_LABEL:
        record.sent_at = -math.inf
    return record


@inlined
def _count_if_other_partition(join: Join, one: JoinRecord, other: JoinRecord) -> None:
    if one.source and other.source and (one.source - 1) >> 1 != (other.source - 1) >> 1:
        join.work.counts[OTHER_PARTITION] += 1
