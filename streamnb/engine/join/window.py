"""The work that falls due with time or at the cap: assuming labels, and forgetting records."""

import math

from streamnb.engine.join.effects import (
    BY_CAP,
    BY_WINDOW,
    EVICTED,
    EXPIRED,
    INPUT_ENDED,
    Join,
    add_effect,
    begin_call,
)
from streamnb.engine.join.index import remove, slot_of
from streamnb.engine.join.record import CANCELLED, NO_LABEL, OPEN, WAITING, JoinRecord, ShardArrays
from streamnb.engine.join.upsert import age_seconds, assume
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.steps import COUNTS_ONLY, UNLEARN

# A record that is dated ahead would hold up all those behind it. So it is due as well once this many of the
# next few from the same reader are. Another reader may be days behind, and says nothing of it.
_DUE_FOLLOWERS = 3
_FOLLOWERS = 16
MAX_LOOKAHEAD_RECORDS = 256

PASSING_BYTES = 8  # what passing a record counts against the budget, so that time is bounded too


@subroutine
def is_older(shard: ShardArrays, number: int, time: float, seconds: float) -> bool:
    """Whether there is a record of this number, and it is at least `seconds` old."""
    cursors = shard.cursors[0]
    if number >= cursors.end:
        return False
    record = shard.records[slot_of(shard, number)]
    if age_seconds(cursors, record, time) >= seconds:
        return True
    followers = due = 0
    for later in range(number + 1, min(number + MAX_LOOKAHEAD_RECORDS, cursors.end)):
        follower = shard.records[slot_of(shard, later)]
        if follower.reader == record.reader:
            followers += 1
            due += age_seconds(cursors, follower, time) >= seconds
            if due == _DUE_FOLLOWERS or followers == _FOLLOWERS:
                break
    return due == _DUE_FOLLOWERS


@inlined
def output_bytes(record: JoinRecord, assumes: bool) -> int:
    """The most that a record adds to a transaction as it falls due."""
    has_output = record.state == WAITING or (assumes and record.state == OPEN)
    return PASSING_BYTES + record.size_bytes * has_output


@kernel
def end_of_due(shard: ShardArrays, time: float, seconds: float, budget_bytes: float) -> int:
    """The number below which `do_due_work` may assume labels, by this time and within this budget."""
    cursors = shard.cursors[0]
    number, spent_bytes = cursors.assumed_to, 0
    while spent_bytes < budget_bytes and (
        number < cursors.evict_to or is_older(shard, number, max(time, cursors.time), seconds)
    ):
        record = shard.records[slot_of(shard, number)]
        spent_bytes += PASSING_BYTES + record.size_bytes * (record.state == OPEN)
        number += 1
    return number


@subroutine
def do_due_work(join: Join, time: float, budget_bytes: float) -> None:
    """Assume labels and forget records, in order, until nothing is due or the budget is spent."""
    shard, rules, work = join.shard, join.rules[0], join.work.cursors[0]
    cursors = shard.cursors[0]
    while rules.assumes and is_older(shard, cursors.assumed_to, time, rules.assume_after_seconds):
        if work.spent_bytes >= budget_bytes:
            return
        _pass_deadline(join)
    while work.spent_bytes < budget_bytes:
        if cursors.floor < cursors.evict_to:
            _forget(join, EVICTED)
        elif is_older(shard, cursors.floor, time, rules.window_seconds):
            _forget(join, EXPIRED)
        else:
            return


@subroutine
def cancel(join: Join, number: int, rejection: int) -> None:
    """End a label's wait, or unlearn a stand-in. The record stays, out of the index, until it expires."""
    record, cursors = join.shard.records[slot_of(join.shard, number)], join.shard.cursors[0]
    remove(join.shard.entries, record, number)
    action = UNLEARN | COUNTS_ONLY if record.state != WAITING and record.label >= 0 else 0
    cursors.waiting -= record.state == WAITING
    cursors.cancelled += 1
    record.label = record.label if action else NO_LABEL
    join.work.effects[add_effect(join.work, record, number, action)].rejection = rejection
    record.state, record.label = CANCELLED, NO_LABEL
    join.work.cursors[0].rejections += rejection != 0


@kernel
def reject_waiting(join: Join, own: int, first: int, end: int) -> None:
    """Turn the waiting labels among these records into dead letters."""
    begin_call(join, own)
    for number in range(first, end):
        if join.shard.records[slot_of(join.shard, number)].state == WAITING:
            cancel(join, number, INPUT_ENDED)


@inlined
def advance(shard: ShardArrays, time: float) -> None:
    cursors = shard.cursors[0]
    if cursors.time == -math.inf:
        cursors.first_time = time
    cursors.time = max(cursors.time, time)


@subroutine
def _pass_deadline(join: Join) -> None:
    cursors, rules, work = join.shard.cursors[0], join.rules[0], join.work.cursors[0]
    record, place = (
        join.shard.records[slot_of(join.shard, cursors.assumed_to)],
        cursors.assumed_to - work.first_due,
    )
    if record.state == OPEN and rules.assumes:
        label = rules.assumed
        if rules.assumes_predicted:
            label = join.assumed[place] if place < len(join.assumed) else NO_LABEL
        if label == NO_LABEL:
            work.spent_bytes += record.size_bytes  # its row was read all the same
        else:
            assume(join, cursors.assumed_to, label)
    cursors.assumed_to += 1
    work.spent_bytes += PASSING_BYTES


@subroutine
def _forget(join: Join, cause: int) -> None:
    cursors = join.shard.cursors[0]
    record = join.shard.records[slot_of(join.shard, cursors.floor)]
    # Assume early rather than never, or under a tight cap the model would learn only reported events.
    if cursors.assumed_to == cursors.floor:
        _pass_deadline(join)
    if record.state == WAITING:
        cancel(join, cursors.floor, cause)
    if record.state == CANCELLED:
        cursors.cancelled -= 1
    else:
        remove(join.shard.entries, record, cursors.floor)
        join.work.counts[BY_CAP if cause == EVICTED else BY_WINDOW] += 1
    cursors.floor += 1
    join.work.cursors[0].spent_bytes += PASSING_BYTES
