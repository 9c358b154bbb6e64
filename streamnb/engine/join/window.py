"""What the passing of time and the cap in bytes do to remembered entries."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from streamnb.config import Config, label_text
from streamnb.engine.join.plan import Plan
from streamnb.engine.join.store import OPEN, WAITING, JoinRecord, JoinStore
from streamnb.engine.join.upsert import Labeller
from streamnb.engine.records import DeadLetter
from streamnb.model.steps import Floats

# A record dated further ahead than this does not move the clock: one bad date would expire everything.
MAX_CLOCK_SKEW_SECONDS = 3600.0

_WAITED_IN_VAIN = {
    "window": "no event with this id came within labels.window_seconds",
    "cap": "no event with this id came before limits.remembered_bytes pushed the label out",
    "end": "no event with this id came before the input ended",
}


class Window:
    def __init__(self, config: Config, memory: JoinStore, labeller: Labeller) -> None:
        self._memory = memory
        self._labeller = labeller
        self._window_seconds = config.labels.window_seconds
        self._cap_bytes = config.limits.remembered_bytes
        self._assumed = None if config.labels.assume is None else label_text(config.labels.assume)
        self._assume_after_seconds = config.labels.assume_delay_seconds
        self._not_yet_due: deque[JoinRecord] = deque()  # in the order of the memory's queue
        self._cap_binds = False

    @property
    def assumes(self) -> bool:
        return self._assumed is not None

    @property
    def effective_seconds(self) -> float:
        if not self._cap_binds:
            return self._window_seconds
        queue = self._memory.queue
        return min(self._window_seconds, self._memory.age_seconds(queue[0]) if queue else 0.0)

    def is_due(self, entry: JoinRecord) -> bool:
        """Whether the time to assume the entry's label has passed."""
        return self.assumes and self._memory.age_seconds(entry) >= self._assume_after_seconds

    def resume(self) -> None:
        """Pick up after the memory was loaded."""
        if self.assumes:
            queue = self._memory.queue
            self._not_yet_due.extend(
                entry for entry in queue if entry.state == OPEN or not self.is_due(entry)
            )

    def remember(self, entry: JoinRecord) -> None:
        self._memory.add(entry)
        if self._assumed is not None:
            self._not_yet_due.append(entry)

    def clocks(self, times: Sequence[float | None], now: float) -> Floats:
        """What the clock would read after each of these records."""
        moments = np.array(times, np.float64)  # None becomes NaN
        believed = np.where(moments <= now + MAX_CLOCK_SKEW_SECONDS, moments, -math.inf)
        return np.maximum.accumulate(np.maximum(believed, self._memory.stream_time))

    def advance(self, plan: Plan, time: float) -> None:
        memory = self._memory
        if memory.stream_time == -math.inf:
            memory.start_clock(time)
        memory.stream_time = time
        while self._not_yet_due and self.is_due(self._not_yet_due[0]):
            self._assume_next(plan)
        if memory.queue and memory.queue[0].time < (start := time - self._window_seconds):
            self._forget(plan, memory.pop_oldest(start, math.inf), "window")

    def enforce_cap(self, plan: Plan) -> None:
        if self._memory.size_bytes > self._cap_bytes:
            self._forget(plan, self._memory.pop_oldest(-math.inf, self._cap_bytes), "cap")

    def give_up_waiting(self, plan: Plan) -> None:
        for entry in self._memory.queue:
            if entry.state == WAITING:
                _dead_letter(plan, entry, "end")
                self._memory.cancel(entry)

    def _assume_next(self, plan: Plan) -> None:
        entry = self._not_yet_due.popleft()
        if entry.state == OPEN and self._assumed is not None:
            self._labeller.assume(plan, entry, self._assumed)

    def _forget(self, plan: Plan, entries: list[JoinRecord], cause: str) -> None:
        self._cap_binds = cause == "cap"
        # Assume before time rather than never: a tight cap would leave the model only the complaints.
        for entry in entries if self._not_yet_due else ():
            if self._not_yet_due and self._not_yet_due[0] is entry:
                self._assume_next(plan)
        labels = [entry for entry in entries if entry.state >= WAITING]
        for label in labels:
            if label.state == WAITING:
                _dead_letter(plan, label, cause)
        plan.tally.forgotten[cause] += len(entries) - len(labels)


def _dead_letter(plan: Plan, waiting: JoinRecord, cause: str) -> None:
    plan.tally.labels["unmatched"] += 1
    plan.reject(
        DeadLetter("unmatched_label", _WAITED_IN_VAIN[cause], waiting.position, waiting.message, None)
    )
