"""The joining of one sub-batch of a batch, or of the work that is due, across a replica's shards."""

import math
from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter

import numpy as np

from streamnb.engine.join.arrivals import Arrivals
from streamnb.engine.join.assumed import assumed_codes
from streamnb.engine.join.codes import UNKNOWN
from streamnb.engine.join.effects import JoinRules
from streamnb.engine.join.index import NOT_FOUND
from streamnb.engine.join.kernel import SKIPPED, SubBatch, catch_up, find_events, join_sub_batch, survey
from streamnb.engine.join.kernel_calls import NO_CODES, KernelCalls
from streamnb.engine.join.label_coding import LabelCoder
from streamnb.engine.join.plan import Plan, order_steps
from streamnb.engine.join.record import LEAST_ROW_BYTES, NO_LABEL, REFUSED, WAITING
from streamnb.engine.join.shard import Shard
from streamnb.engine.join.store import JoinStore
from streamnb.engine.join.window import MAX_LOOKAHEAD_RECORDS, end_of_due, reject_waiting
from streamnb.engine.records import DeadLetter, Outcome
from streamnb.engine.table import LABEL, RowTable
from streamnb.errors import BadMessageError
from streamnb.model.records import RecordArray
from streamnb.model.steps import Floats, Integers

_MOST_SUB_BATCH_BYTES = 2**23  # of earlier rows, which are all in memory at once
_REJECTED_AT_ONCE = 2**14
_NOT_DEAD_LETTERS = ("tombstone", "ignored_label")
_NO_ROWS = np.empty(0, np.int64)


class SubBatchJoiner:
    """Joins sub-batches into an outcome, within a budget for the bytes of earlier records."""

    def __init__(
        self,
        store: JoinStore,
        rules: RecordArray[JoinRules],
        coder: LabelCoder,
        assumed: str | None,
    ) -> None:
        self._store = store
        self._rules = rules
        self._coder = coder
        self._assumed = assumed
        self._assumes_predicted = bool(rules["assumes_predicted"][0])

    def begin(self, outcome: Outcome, work_bytes: float, execute: Callable[[Plan], None]) -> None:
        self._outcome = outcome
        self._execute = execute
        self._left_bytes = work_bytes / 2  # the last sub-batch may take as much again
        self._sub_batch_bytes = float(min(self._left_bytes, _MOST_SUB_BATCH_BYTES))

    def evict(self) -> bool:
        """Forget the records that the cap wants gone, and say whether any of the budget is left."""
        if any(shard.evict_to > shard.records.floor for shard in self._store.shards.values()):
            self.catch_up(-math.inf, only_cap=True)
        return self._left_bytes > 0

    def evict_whole(self, shard: Shard) -> None:
        """Forget all the records of a shard that is not in the store."""
        shard.records.cursors.evict_to = shard.records.end
        self.catch_up(-math.inf, [shard], only_cap=True)

    def catch_up(self, time: float, shards: list[Shard] | None = None, only_cap: bool = False) -> None:
        """Do the work that is due at a time, or only what the cap demands, as far as the budget goes."""
        while self._left_bytes > 0:
            self._begin_sub_batch()
            most_effects = int(self._sub_batch_bytes // LEAST_ROW_BYTES) + 4
            work = KernelCalls(self._rules, self._coder, RowTable(), most_effects)
            for shard in shards or self._store.shards.values():
                if work.spent_bytes < self._sub_batch_bytes:
                    assumed = self._assumed_codes(shard, time, self._sub_batch_bytes - work.spent_bytes)
                    work.run(shard, catch_up, time, self._sub_batch_bytes, only_cap, assumed=assumed)
            self._finish(work, 0, _NO_ROWS, _NO_ROWS, [])
            if work.spent_bytes < self._sub_batch_bytes:
                return
        self._outcome.has_work_left = True

    def reject_waiting(self) -> None:
        self._begin_sub_batch()
        for shard in self._store.shards.values():
            for first in range(shard.records.floor, shard.records.end, _REJECTED_AT_ONCE):
                work = KernelCalls(self._rules, self._coder, RowTable(), _REJECTED_AT_ONCE)
                work.run(shard, reject_waiting, first, min(first + _REJECTED_AT_ONCE, shard.records.end))
                self._finish(work, 0, _NO_ROWS, _NO_ROWS, [])

    def join(self, arrivals: Arrivals, times: Floats, start: int, end: int) -> int:
        """Join the arrivals from `start` on, at most to `end`, and return where the next sub-batch starts."""
        self._begin_sub_batch()
        numbers = np.empty(end - start, np.int64)
        numbers.fill(NOT_FOUND)
        sub_batch = SubBatch(
            arrivals.records[start:end], arrivals.shards[start:end].copy(), times[start:end], numbers
        )
        rows, due_records, with_waiting = self._survey(sub_batch)
        if not rows:
            self.catch_up(float(times[start]))
            return start
        unknown = (sub_batch.arrivals["label"][:rows] == UNKNOWN).nonzero()[0]
        errors = self._code_new_labels(arrivals, sub_batch, start, unknown.tolist()) if len(unknown) else {}
        waiting = [(shard, self._code_waiting_labels(shard, sub_batch, rows)) for shard in with_waiting]
        if (rows := min(rows, self._coder.end)) < end - start:
            sub_batch = SubBatch(*(column[:rows] for column in sub_batch))  # type: ignore[arg-type]
        work = self._run(arrivals, sub_batch, start, due_records)
        for shard, numbers in waiting:
            shard.records.set_labels(numbers, NO_LABEL)
        event_rows = _NO_ROWS if arrivals.batch is None else self._find_events(sub_batch)
        letters = self._reject(arrivals, start, start + rows, errors)
        self._finish(work, start, event_rows, sub_batch.numbers[event_rows], letters)
        if len(self._store.shards) < self._store.shard_count:
            self._pass_on(arrivals, sub_batch, start, work.table)
        if self._coder.freed is not None:
            later = arrivals.records["label"][start + rows :]
            later[later == self._coder.freed] = UNKNOWN
        if len(unknown):  # those past the sub-batch's end may be classes by the next
            arrivals.records["label"][start + unknown] = UNKNOWN
        return start + rows

    def _find_events(self, sub_batch: SubBatch) -> Integers:
        rows = np.empty(len(sub_batch.shards), np.int64)
        count, latest_event = find_events(sub_batch.arrivals, sub_batch.shards, rows)
        if count:
            self._store.latest_event = latest_event
        return rows[:count]

    def _begin_sub_batch(self) -> None:
        self._coder.begin_sub_batch()
        if self._assumed is not None:
            self._rules["assumed"] = self._coder.code(self._assumed)

    def _assumed_codes(
        self, shard: Shard, time: float, budget_bytes: float, arriving: Integers = _NO_ROWS
    ) -> Integers:
        if not self._assumes_predicted:
            return NO_CODES
        seconds, fallback = self._rules[["assume_after_seconds", "assumed"]].item()
        end = end_of_due(shard.records.arrays, time, seconds, budget_bytes)
        return assumed_codes(shard, end, arriving, self._coder, fallback)

    def _survey(self, sub_batch: SubBatch) -> tuple[int, int, list[Shard]]:
        """Make room for the rows that fit in the budget.

        Returns their number, the records due by then, and the shards where labels wait.
        """
        shards, rows, due_records, with_waiting = self._store.shards, len(sub_batch.shards), 0, []
        for number, shard in shards.items():
            end, own_rows, due, finds_waiting = survey(
                shard.records.arrays, self._rules, number, sub_batch, self._sub_batch_bytes / len(shards)
            )
            shard.records.reserve(own_rows)
            rows, due_records = min(rows, end), due_records + due + 2 * MAX_LOOKAHEAD_RECORDS
            with_waiting += [shard] * finds_waiting
        return rows, due_records, with_waiting

    def _code_new_labels(
        self, arrivals: Arrivals, sub_batch: SubBatch, start: int, positions: list[int]
    ) -> dict[int, BadMessageError]:
        """Give codes to the labels that have none yet, and return the errors of those that cannot be used."""
        errors, codes = {}, sub_batch.arrivals["label"]
        first_change = cache(partial(self._first_change, sub_batch))
        for position in positions:
            label = arrivals.labels[start + position]
            if position < self._coder.end:
                self._coder.make_room(label, position, first_change)
            if position >= self._coder.end:
                break
            try:
                if arrivals.batch is not None:
                    self._coder.check(label)
                codes[position] = self._coder.code(label, position)
            except BadMessageError as error:
                errors[start + position], sub_batch.shards[position] = error, SKIPPED
        return errors

    def _first_change(self, sub_batch: SubBatch) -> int:
        """The first position whose id is that of an event that has been learned."""
        first = len(sub_batch.shards)
        for number, shard in self._store.shards.items():
            positions = np.flatnonzero((sub_batch.shards == number) & (sub_batch.numbers != NOT_FOUND))
            is_learned = shard.records.get(sub_batch.numbers[positions])["label"] >= 0
            first = int(positions[is_learned].min(initial=first))
        return first

    def _code_waiting_labels(self, shard: Shard, sub_batch: SubBatch, rows: int) -> Integers:
        """Give codes, for this sub-batch only, to the waiting labels that its events may meet."""
        is_own = (sub_batch.shards == shard.number) & (sub_batch.arrivals["state"] != WAITING)
        positions = np.flatnonzero((is_own & (sub_batch.numbers != NOT_FOUND))[:rows])
        positions = positions[shard.records.get(sub_batch.numbers[positions])["state"] == WAITING]
        numbers: Integers
        numbers, firsts = np.unique(sub_batch.numbers[positions], return_index=True)
        arriving = sub_batch.arrivals["label"]  # an event's own label wins, and needs the room itself
        labels, codes = shard.pages.take(numbers.tolist()).column(LABEL), []
        for label, position in zip(labels, positions[firsts].tolist(), strict=True):
            if label is not None and position < self._coder.end and arriving[position] == NO_LABEL:
                self._coder.make_room(label, position, partial(self._first_change, sub_batch))
            try:
                is_needed = label is not None and position < self._coder.end
                if is_needed:
                    self._coder.check(label)  # classes may have filled up while it waited
                codes.append(self._coder.code(label, position) if is_needed else NO_LABEL)
            except BadMessageError:
                codes.append(REFUSED)
        shard.records.set_labels(numbers, np.array(codes, np.int64))
        return numbers

    def _run(self, arrivals: Arrivals, sub_batch: SubBatch, start: int, due_records: int) -> KernelCalls:
        store, rows = self._store, len(sub_batch.shards)
        work = KernelCalls(
            self._rules, self._coder, arrivals.table.slice(start, start + rows), 3 * rows + due_records
        )
        latest_event = np.uint64(0 if arrivals.batch is None else store.latest_event)
        for shard in store.shards.values():
            assumed = self._assumed_codes(shard, sub_batch.times[-1], math.inf, sub_batch.numbers)
            work.run(shard, join_sub_batch, sub_batch, latest_event, assumed=assumed)
            if work.has_early_labels:
                added = work.shards[-1].added
                early = (sub_batch.arrivals["state"][added] == WAITING).nonzero()[0]
                shard.records.set_labels(shard.records.end + early, NO_LABEL)  # the row has the label's name
                arrivals.keep_messages(work.table, start, added[early].tolist())
        return work

    def _reject(
        self, arrivals: Arrivals, start: int, end: int, class_errors: dict[int, BadMessageError]
    ) -> list[tuple[int, DeadLetter]]:
        """Count the messages that cannot be used, and return their dead letters with their order."""
        batch, tally, letters = arrivals.batch, self._outcome.tally, []
        if ignored := arrivals.ignored and int(np.diff(np.searchsorted(arrivals.ignored, [start, end]))[0]):
            tally.labels["ignored"] += ignored
        for row, error in (*arrivals.errors.items(), *class_errors.items()):
            if batch is None or not start <= row < end:
                continue
            if error.reason in _NOT_DEAD_LETTERS:
                tally.rejected[error.reason] += 1
            else:
                letter = DeadLetter(error.reason, error.detail, batch.position(row), batch.original(row), row)
                letters.append((2 * (row - start) + 1, letter))
        return letters

    def _finish(
        self,
        work: KernelCalls,
        start: int,
        event_rows: Integers,
        event_numbers: Integers,
        letters: list[tuple[int, DeadLetter]],
    ) -> None:
        outcome = self._outcome
        for _, letter in sorted(letters + work.dead_letters(), key=itemgetter(0)):
            outcome.dead_letters.append(letter)
            outcome.tally.rejected[letter.reason] += 1
            if letter.reason == "unmatched_label":
                outcome.tally.labels["unmatched"] += 1
        work.count(outcome.tally)
        if len(event_rows) or len(work.effects):
            steps = order_steps(work.effects, event_rows, self._coder)
            residuals = work.row_residuals()
            self._execute(
                Plan(work.table, work.arrivals, start, event_rows, event_numbers, *steps, residuals)
            )
            work.keep_residuals(residuals)
        work.store()
        self._left_bytes -= work.spent_bytes

    def _pass_on(self, arrivals: Arrivals, sub_batch: SubBatch, start: int, table: RowTable) -> None:
        """Put the arrivals of other replicas' shards in the outbox, with the predictions made for them."""
        is_label = sub_batch.arrivals["state"] == WAITING
        for number in set(sub_batch.shards.tolist()) - self._store.shards.keys() - {SKIPPED}:
            rows = (sub_batch.shards == number).nonzero()[0]
            arrivals.keep_messages(table, start, rows[is_label[rows]].tolist())
            arrivals.add_to(self._store.outbox[number], table, start, rows)
