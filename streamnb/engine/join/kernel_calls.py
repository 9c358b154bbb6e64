"""The work on one sub-batch: the kernels' calls on each shard, and all that follows from their effects."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamnb.engine.join.codes import PROVISIONAL
from streamnb.engine.join.effects import (
    CLASS_REFUSED,
    COUNTED,
    EARLY,
    EVICTED,
    EXPIRED,
    INPUT_ENDED,
    NOT_IN_SUB_BATCH,
    Effect,
    Join,
    JoinRules,
    Work,
    WorkCursors,
)
from streamnb.engine.join.index import slot_of
from streamnb.engine.join.label_coding import LabelCoder
from streamnb.engine.join.record import MARK_FLAGS_SHIFT, ShardArrays
from streamnb.engine.join.shard import Shard
from streamnb.engine.records import DeadLetter, Tally
from streamnb.engine.table import ID, LABEL, MESSAGE, POSITION, RowTable
from streamnb.errors import BadMessageError
from streamnb.model.jit import kernel
from streamnb.model.records import RecordArray
from streamnb.model.steps import MARK_SHIFT, RESIDUAL_PARTS, Integers

NO_CODES: Integers = np.empty(0, np.int64)

_SHOWN_ID_CHARACTERS = 64
_UNMATCHED_DETAILS = {
    EXPIRED: "no event with this id came within labels.window_seconds",
    EVICTED: "no event with this id came before the cap on remembered events pushed the label out",
    INPUT_ENDED: "no event with this id came before the input ended",
}


class ShardWork(NamedTuple):
    """What a kernel did to one shard."""

    shard: Shard
    added: Integers  # the positions of the arrivals that became its records
    changed: list[int]  # the earlier records that it changed


class KernelCalls:
    """Runs kernels on shards, and fetches into `table` the earlier rows that their effects name."""

    def __init__(
        self, rules: RecordArray[JoinRules], coder: LabelCoder, table: RowTable, most_effects: int
    ) -> None:
        self.table = table
        self.arrivals = table.rows
        self.shards: list[ShardWork] = []
        self._rules = rules
        self._coder = coder
        effects: RecordArray[Effect] = np.empty(most_effects, Effect.dtype)  # type: ignore[assignment]
        self._work = Work(
            WorkCursors.zeros(1),
            effects,
            np.empty(table.rows + 1, np.int64),
            np.zeros(len(COUNTED), np.int64),
        )
        self._count = self._rejections = 0
        self.effects = effects[:0]
        self.spent_bytes = 0.0

    @property
    def has_early_labels(self) -> bool:
        return bool(self._work.counts[EARLY])

    def run(
        self, shard: Shard, kernel: Callable[..., None], *arguments: object, assumed: Integers = NO_CODES
    ) -> None:
        """Call a kernel, which takes a `Join` and the shard's number before these arguments."""
        kernel(Join(shard.records.arrays, self._rules, self._work, assumed), shard.number, *arguments)
        first = self._count
        cursors = self._work.cursors.item()  # type: ignore[attr-defined]
        self._count, added, self.spent_bytes, earlier, self._rejections = cursors[:5]
        self.effects = self._work.effects[: self._count]
        changed = self._fetch_earlier(shard, self.effects[first:]) if earlier else []
        if self._coder.has_provisional:
            self._replace_provisional(shard, self.effects[first:])
        self.shards.append(ShardWork(shard, self._work.added[:added].copy(), changed))

    def dead_letters(self) -> list[tuple[int, DeadLetter]]:
        """The waiting labels that were rejected, each after its `Effect.order`."""
        if not self._rejections:
            return []
        effects, columns, letters = self.effects, self.table.columns, []
        ids, places = self.table.column(ID), effects["rejection"].nonzero()[0]
        for order, row, rejection in effects[["order", "row", "rejection"]][places].tolist():
            reason, detail = "unmatched_label", _UNMATCHED_DETAILS.get(rejection, "")
            if (given := ids[row]) is not None:
                detail += f"; the id is {given[:_SHOWN_ID_CHARACTERS]!r}, and labels.id names its key"
            if rejection == CLASS_REFUSED:
                try:
                    self._coder.check(columns[LABEL][row])
                except BadMessageError as error:
                    reason, detail = error.reason, error.detail
            letters.append(
                (order, DeadLetter(reason, detail, columns[POSITION][row], columns[MESSAGE][row], None))
            )
        return letters

    def count(self, tally: Tally) -> None:
        for name, count in zip(COUNTED, self._work.counts.tolist(), strict=True):
            if count:
                (tally.forgotten if name in ("window", "cap") else tally.labels)[name] += count

    def row_residuals(self) -> Integers:
        """For each row of the table, the residual that its record had before the sub-batch."""
        residuals = np.zeros(self.table.rows, np.int64)
        if len(self.effects):
            _read_residuals(self.effects, residuals)
        return residuals

    def keep_residuals(self, residuals: Integers) -> None:
        """Give each record that was learned its row's residual, for when its label is withdrawn."""
        for shard, _, _ in self.shards if len(self.effects) else ():
            _write_residuals(shard.records.arrays, shard.number, self.effects, residuals)

    def store(self) -> None:
        """Give the shards their new rows, which by now have their predictions."""
        for shard, added, changed in self.shards:
            is_whole = len(added) == self.table.rows
            shard.record_work(self.table if is_whole else self.table.take_ascending(added.tolist()), changed)

    def _fetch_earlier(self, shard: Shard, effects: RecordArray[Effect]) -> list[int]:
        earlier = (effects["row"] == NOT_IN_SUB_BATCH).nonzero()[0]
        needed = earlier[(effects["action"] | effects["rejection"] | effects["is_evaluated"])[earlier] != 0]
        numbers = effects["number"][needed]
        distinct = sorted(set(numbers.tolist()))
        effects["row"][needed] = self.table.rows + np.searchsorted(distinct, numbers)
        self.table.extend(shard.pages.take(distinct))
        changed: list[int] = effects["number"][earlier].tolist()
        return changed

    def _replace_provisional(self, shard: Shard, effects: RecordArray[Effect]) -> None:
        numbers = effects["number"][(effects["label"] >= PROVISIONAL) & (effects["action"] != 0)]
        codes = shard.records.get(numbers)["label"].tolist()
        shard.records.set_labels(numbers, np.array(list(map(self._coder.lasting_code, codes)), np.int64))


@kernel
def _read_residuals(effects: RecordArray[Effect], residuals: Integers) -> None:
    for effect in effects:
        if effect.action:
            residuals[effect.row] = effect.residual


@kernel
def _write_residuals(shard: ShardArrays, own: int, effects: RecordArray[Effect], residuals: Integers) -> None:
    cursors = shard.cursors[0]
    for effect in effects:
        if effect.action and effect.shard == own and cursors.floor <= effect.number < cursors.end:
            record = shard.records[slot_of(shard, effect.number)]
            marked = residuals[effect.row] if record.label >= 0 else 0
            record.residual = marked & RESIDUAL_PARTS
            record.flags = record.flags % 2**MARK_FLAGS_SHIFT | marked >> MARK_SHIFT << MARK_FLAGS_SHIFT
