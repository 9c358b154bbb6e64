"""The label join of a batch: its stream times, its division into sub-batches, and the budget of its work."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from streamnb.config import Config, label_text
from streamnb.engine.classes import ClassIndex
from streamnb.engine.codec.decoding import Decoded
from streamnb.engine.join.admission import Admission
from streamnb.engine.join.arrivals import Arrivals
from streamnb.engine.join.effects import JoinRules
from streamnb.engine.join.label_coding import LabelCoder
from streamnb.engine.join.plan import Plan
from streamnb.engine.join.record import MAX_EPOCH, NO_LABEL, JoinRecord
from streamnb.engine.join.store import JoinStore
from streamnb.engine.join.sub_batches import SubBatchJoiner
from streamnb.engine.records import OUTLIER_KINDS, Batch, Outcome
from streamnb.errors import StateError
from streamnb.model.jit import kernel
from streamnb.model.records import RecordArray
from streamnb.model.steps import Floats

_ROW_OVERHEAD_BYTES = 128  # what a row adds to a period, besides its content


class SubBatchLimit(Protocol):
    """A check of arrivals that depends on what the sub-batches before them have done."""

    def limit(self, arrivals: Arrivals, start: int, end: int) -> int:
        """Where the next sub-batch ends at the latest; `start` leaves the rest to the next batch."""


class JoinPlanner:
    """Joins batches. The store changes at once, and the model when a sub-batch's `Plan` is executed."""

    def __init__(
        self,
        config: Config,
        store: JoinStore,
        classes: ClassIndex,
        *,
        epoch: int,
        learns: bool,
        separate_labels: bool,
        keeps_all: bool,
        limits: Sequence[SubBatchLimit] = (),
    ) -> None:
        if epoch > MAX_EPOCH:
            raise StateError(f"the stored model's epoch is {epoch:,}, over the limit of {MAX_EPOCH:,}")
        labels = config.labels
        rules = JoinRules.array(
            {
                "window_seconds": math.nextafter(labels.window_seconds, math.inf),  # its last moment counts
                "assume_after_seconds": labels.assume_delay_seconds,
                "assumed": NO_LABEL,
                "epoch": epoch,
                "assumes": labels.assumes,
                "assumes_predicted": labels.assume_predicted,
                "learns": learns,
                "keeps_all": keeps_all,
            }
        )
        coder = LabelCoder(classes, store.codes)
        self._store = store
        self._epoch = epoch
        self._limits = limits
        self._has_own_times = config.input.time is not None
        self.admission = Admission(config, coder, separate_labels)
        assumed = None if labels.assume is None else label_text(labels.assume)
        self._joiner = SubBatchJoiner(store, rules, coder, assumed)

    def join(self, batch: Batch, decoded: Decoded, outcome: Outcome, execute: Callable[[Plan], None]) -> None:
        """Join what other replicas have sent, and then the batch, until `batch.work_bytes` are spent."""
        store, rows = self._store, len(batch.values)
        if store.overflow is not None:
            self._joiner.begin(outcome, math.inf, execute)
            self._joiner.evict_whole(store.overflow)
            store.overflow, outcome.has_work_left = None, True
            outcome.tally.forgotten.clear()  # the load has reported them
        if not batch.work_bytes:
            outcome.rows_left = rows
            return
        self._joiner.begin(outcome, batch.work_bytes, execute)
        if store.inbox:
            store.take_received(self._join(store.inbox.arrivals(), np.full(len(store.inbox), -math.inf)))
        if store.inbox:
            outcome.rows_left, outcome.has_work_left = rows, True
            return
        store.stream_time.follow(batch.group_time)
        if rows:
            outcome.rows_left = rows - self._join_batch(batch, decoded, outcome)
            return
        self._pass_idle_time(batch)
        if self._joiner.evict():
            self._joiner.catch_up(min(store.stream_time.seconds, batch.hold_time))

    def reject_waiting_labels(self, outcome: Outcome) -> None:
        self._joiner.begin(outcome, math.inf, lambda plan: None)  # nothing is scored or learned
        self._joiner.reject_waiting()

    def _join_batch(self, batch: Batch, decoded: Decoded, outcome: Outcome) -> int:
        store = self._store
        arrivals, own_times = self.admission.read(batch, decoded, store.shard_count, store.reader)
        if batch.idle_seconds and not (own_times > 0).any():
            self._pass_idle_time(batch)
        before = store.stream_time.save()
        reading = store.stream_time.read(own_times, batch.now)
        arrivals.records["time"], arrivals.records["epoch"] = reading.starts, self._epoch
        taken = self._join(arrivals, np.minimum(reading.times, batch.hold_time))
        if taken < len(own_times):  # the rest will be read again
            store.stream_time.restore(before)
            reading = store.stream_time.read(own_times[:taken], batch.now)
        for kind, count in zip(OUTLIER_KINDS, reading.outliers.tolist(), strict=True):
            if count:
                outcome.tally.outliers[kind] += count
        return taken

    def _pass_idle_time(self, batch: Batch) -> None:
        if batch.idle_seconds and not self._has_own_times:
            self._store.stream_time.wait(batch.idle_seconds, batch.now)

    def _join(self, arrivals: Arrivals, times: Floats) -> int:
        """Join arrivals in sub-batches, none past the end of a period. Return how many were taken."""
        store, start = self._store, 0
        while self._joiner.evict() and start < len(times):
            room_bytes, last = store.full_period_bytes - store.period_bytes, len(times)
            for each in self._limits:
                if (last := each.limit(arrivals, start, last)) == start:
                    return start
            period_end, size_bytes = _fill_period(arrivals.records, start, last, float(room_bytes))
            end = self._joiner.join(arrivals, times, start, period_end)
            if end < period_end:
                _, size_bytes = _fill_period(arrivals.records, start, end, math.inf)
            store.period_bytes += size_bytes
            if end > start and store.period_bytes >= store.full_period_bytes:
                store.end_period()
            start = end
        return start


@kernel
def _fill_period(
    records: RecordArray[JoinRecord], start: int, end: int, room_bytes: float
) -> tuple[int, int]:
    """Where the arrivals from `start` to `end` fill the room, and their size up to there."""
    size_bytes = 0
    for row in range(start, end):
        size_bytes += records[row].size_bytes + _ROW_OVERHEAD_BYTES * (records[row].size_bytes > 0)
        if size_bytes >= room_bytes:
            return row + 1, size_bytes
    return end, size_bytes
