"""The join window: eviction by stream time and by size, and the assumption of labels that never come."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from streamnb.config import Config, label_text
from streamnb.engine.join.plan import Plan
from streamnb.engine.join.store import OPEN, WAITING, JoinRecord, JoinStore
from streamnb.engine.join.upsert import LabelUpserter
from streamnb.engine.records import DeadLetter
from streamnb.model.steps import Floats

# A record dated further ahead than this does not move stream time: one bad date would expire everything.
MAX_CLOCK_SKEW_SECONDS = 3600.0

_UNMATCHED_DETAILS = {
    "window": "no event with this id came within labels.window_seconds",
    "cap": "no event with this id came before limits.remembered_bytes pushed the label out",
    "end": "no event with this id came before the input ended",
}


class Window:
    """Advances stream time, and evicts from the store what is too old or over the cap in bytes.

    Assumed labels, and dead letters for labels that were never matched, are added to the given plan.
    """

    def __init__(self, config: Config, store: JoinStore, upserter: LabelUpserter) -> None:
        self._store = store
        self._upserter = upserter
        self._window_seconds = config.labels.window_seconds
        self._cap_bytes = config.limits.remembered_bytes
        self._assumed = None if config.labels.assume is None else label_text(config.labels.assume)
        self._assume_after_seconds = config.labels.assume_delay_seconds
        self._not_yet_due: deque[JoinRecord] = deque()  # in the order of the store's queue
        self._is_limited_by_cap = False

    @property
    def assumes(self) -> bool:
        """Whether `labels.assume` is set."""
        return self._assumed is not None

    @property
    def effective_seconds(self) -> float:
        """The configured window or, while the cap evicts records sooner, the oldest record's age."""
        if not self._is_limited_by_cap:
            return self._window_seconds
        queue = self._store.queue
        return min(self._window_seconds, self._store.age_seconds(queue[0]) if queue else 0.0)

    def is_due(self, record: JoinRecord) -> bool:
        """Whether it is time to assume the record's label."""
        return self.assumes and self._store.age_seconds(record) >= self._assume_after_seconds

    def resume(self) -> None:
        """Rebuild the queue of events whose label may yet be assumed, after the store was loaded."""
        if self.assumes:
            queue = self._store.queue
            self._not_yet_due.extend(
                record for record in queue if record.state == OPEN or not self.is_due(record)
            )

    def remember(self, record: JoinRecord) -> None:
        """Add a record to the store, and schedule the assumption of its label."""
        self._store.add(record)
        if self._assumed is not None:
            self._not_yet_due.append(record)

    def stream_times(self, times: Sequence[float | None], now: float) -> Floats:
        """What the stream time would be after each of these record times."""
        moments = np.array(times, np.float64)  # None becomes NaN
        plausible = np.where(moments <= now + MAX_CLOCK_SKEW_SECONDS, moments, -math.inf)
        return np.maximum.accumulate(np.maximum(plausible, self._store.stream_time))

    def advance(self, plan: Plan, time: float) -> None:
        """Move stream time forward, assume the labels that fall due, and evict what has expired."""
        store = self._store
        if store.stream_time == -math.inf:
            store.backfill_times(time)
        store.stream_time = time
        while self._not_yet_due and self.is_due(self._not_yet_due[0]):
            self._assume_next(plan)
        if store.queue and store.queue[0].time < (start := time - self._window_seconds):
            self._evict(plan, store.pop_oldest(start, math.inf), "window")

    def enforce_cap(self, plan: Plan) -> None:
        """Evict the oldest records until the store fits in `limits.remembered_bytes`."""
        if self._store.size_bytes > self._cap_bytes:
            self._evict(plan, self._store.pop_oldest(-math.inf, self._cap_bytes), "cap")

    def reject_waiting_labels(self, plan: Plan) -> None:
        """Turn every waiting label into a dead letter, at the end of the input."""
        for record in self._store.queue:
            if record.state == WAITING:
                _dead_letter(plan, record, "end")
                self._store.cancel(record)

    def _assume_next(self, plan: Plan) -> None:
        record = self._not_yet_due.popleft()
        if record.state == OPEN and self._assumed is not None:
            self._upserter.assume(plan, record, self._assumed)

    def _evict(self, plan: Plan, records: list[JoinRecord], cause: str) -> None:
        self._is_limited_by_cap = cause == "cap"
        # Assume early rather than never, or under a tight cap the model would learn only reported events.
        for record in records if self._not_yet_due else ():
            if self._not_yet_due and self._not_yet_due[0] is record:
                self._assume_next(plan)
        labels = [record for record in records if record.state >= WAITING]
        for label in labels:
            if label.state == WAITING:
                _dead_letter(plan, label, cause)
        plan.tally.forgotten[cause] += len(records) - len(labels)


def _dead_letter(plan: Plan, waiting: JoinRecord, cause: str) -> None:
    plan.tally.labels["unmatched"] += 1
    plan.reject(
        DeadLetter("unmatched_label", _UNMATCHED_DETAILS[cause], waiting.position, waiting.message, None)
    )
