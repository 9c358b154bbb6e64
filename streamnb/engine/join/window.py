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


@subroutine
def do_due_work(join: Join, time: float, budget_bytes: float) -> None:
    """Assume labels and forget records, in order, until nothing is due or the budget is spent."""
    shard, rules, work = join.shard, join.rules[0], join.work.cursors[0]
    cursors = shard.cursors[0]
    while rules.assumed != NO_LABEL and is_older(shard, cursors.assumed_to, time, rules.assume_after_seconds):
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
    """End a label's wait. Its record stays, out of the index, until it is the oldest."""
    record, cursors = join.shard.records[slot_of(join.shard, number)], join.shard.cursors[0]
    remove(join.shard.entries, record, number)
    record.state, record.label = CANCELLED, NO_LABEL
    cursors.waiting -= 1
    cursors.cancelled += 1
    join.work.effects[add_effect(join.work, record, number, 0)].rejection = rejection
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
    cursors = join.shard.cursors[0]
    state = join.shard.records[slot_of(join.shard, cursors.assumed_to)].state
    if state == OPEN and join.rules[0].assumed != NO_LABEL:
        assume(join, cursors.assumed_to)
    cursors.assumed_to += 1
    join.work.cursors[0].spent_bytes += PASSING_BYTES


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
