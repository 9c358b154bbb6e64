"""What the join's kernels are told, and what they report."""

from typing import NamedTuple

from streamnb.engine.join.record import MARK_FLAGS_SHIFT, JoinRecord, ShardArrays
from streamnb.model.jit import inlined, subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.steps import MARK_SHIFT, Integers

# The places in `Work.counts`.
COUNTED = (
    *("applied", "early", "repeated", "changed", "withdrawn", "superseded", "assumed", "frozen"),
    *("other_partition", "with_fields", "window", "cap"),
)
APPLIED, EARLY, REPEATED, CORRECTED, WITHDRAWN, SUPERSEDED, WAS_ASSUMED, FROZEN = range(8)
OTHER_PARTITION, WITH_FIELDS, BY_WINDOW, BY_CAP = range(8, 12)

# Why a waiting label becomes a dead letter.
EXPIRED, EVICTED, INPUT_ENDED, CLASS_REFUSED = range(1, 5)

NOT_IN_SUB_BATCH = -1


class JoinRules(KernelRecord):
    """The settings of the join."""

    window_seconds: float
    assume_after_seconds: float
    assumed: int  # the code of `labels.assume`, or NO_LABEL
    epoch: int
    assumes: bool  # `labels.assume`, or the predicted class
    assumes_predicted: bool
    learns: bool
    keeps_all: bool  # even events that no label can name


class Effect(KernelRecord):
    """A change to one record, with the model step, evaluation or dead letter that follows from it."""

    order: int  # twice the position in the sub-batch, plus 1 if it comes after that arrival is scored
    shard: int
    number: int
    row: int  # of the record's content in the sub-batch's table, or NOT_IN_SUB_BATCH
    action: int  # 0 for no step
    label: int
    epoch: int
    version: int
    residual: int  # with its mark
    rejection: int  # 0 for no dead letter
    delay_seconds: float
    is_evaluated: bool
    is_assumed: bool
    confirms: bool  # the first real label equals the assumed one, which has been evaluated


class WorkCursors(KernelRecord):
    """The variables of the kernels' calls for one sub-batch."""

    effects: int
    added: int  # records, by the latest call
    spent_bytes: float  # what the effects on earlier records will add to a transaction
    earlier: int  # the latest call's effects on earlier records
    rejections: int
    order: int
    shard: int
    first_added: int  # the number of the first record that this call adds
    first_due: int  # the number of the record that `Join.assumed` begins with


class Work(NamedTuple):
    """The arrays that the kernels fill."""

    cursors: RecordArray[WorkCursors]
    effects: RecordArray[Effect]
    added: Integers  # the position of each arrival that became a record
    counts: Integers


class Join(NamedTuple):
    """All that the join's subroutines work on."""

    shard: ShardArrays
    rules: RecordArray[JoinRules]
    work: Work
    assumed: Integers  # under `assume_predicted`: a code or NO_LABEL for each record that may fall due


@inlined
def begin_call(join: Join, own: int) -> None:
    cursors = join.work.cursors[0]
    cursors.added = cursors.earlier = cursors.order = 0
    cursors.shard, cursors.first_added = own, join.shard.cursors[0].end
    cursors.first_due = join.shard.cursors[0].assumed_to


@subroutine
def add_effect(work: Work, record: JoinRecord, number: int, action: int) -> int:
    """Report a change to a record, with its present label, and return the effect's place."""
    cursors = work.cursors[0]
    effect = work.effects[cursors.effects]
    effect.order, effect.shard, effect.number, effect.action = cursors.order, cursors.shard, number, action
    effect.row = (
        work.added[number - cursors.first_added] if number >= cursors.first_added else NOT_IN_SUB_BATCH
    )
    effect.label, effect.epoch, effect.version = record.label, record.epoch, record.version
    effect.residual = record.residual | record.flags >> MARK_FLAGS_SHIFT << MARK_SHIFT
    effect.rejection = 0
    effect.is_evaluated = effect.is_assumed = effect.confirms = False
    cursors.spent_bytes += record.size_bytes * (effect.row == NOT_IN_SUB_BATCH)
    cursors.earlier += effect.row == NOT_IN_SUB_BATCH
    cursors.effects += 1
    return cursors.effects - 1
