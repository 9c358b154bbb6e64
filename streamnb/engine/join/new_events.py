"""The join's fast path, for a batch that holds only new events.

A backlog consists mostly of such batches. Their records do not affect one another, so they are joined a
column at a time. The result is exactly that of `JoinPlanner` record by record, at a quarter of the cost.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import compress, repeat
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import UNSET

from streamnb.engine.classes import ClassIndex
from streamnb.engine.codec.decoding import Decoded
from streamnb.engine.join.plan import Plan
from streamnb.engine.join.store import LABELLED, OPEN, JoinRecord, JoinStore, fixed_record_bytes
from streamnb.engine.join.window import Window
from streamnb.engine.records import Batch
from streamnb.model.steps import LEARN, PROMPT, SCORE, Floats, Integers, Steps

# In a smaller batch, numpy's overhead for each call outweighs the gain.
MIN_RECORDS = 32


class NewEventsPlanner:
    """Plans a batch of new events with array operations."""

    def __init__(
        self, store: JoinStore, window: Window, classes: ClassIndex, epoch: int, learns_inline: bool
    ) -> None:
        self._store = store
        self._window = window
        self._classes = classes
        self._epoch = epoch
        self._learns_inline = learns_inline

    def plan(self, batch: Batch, decoded: Decoded) -> Plan | None:
        """Plan the batch, or return None and change nothing if it needs the record-by-record path."""
        if len(batch.values) < MIN_RECORDS or not self._only_events(batch, decoded):
            return None
        indexes: dict[object, int] = {None: -1, UNSET: -1}
        if self._learns_inline:
            indexes.update(self._classes.usable.items())
        try:
            labels = np.fromiter(map(indexes.__getitem__, decoded.labels), np.int64, len(decoded.labels))
        except KeyError:  # a new class, another spelling, or a label not to be learned
            return None
        stream_times = self._window.stream_times(
            batch.times if decoded.times is None else decoded.times, batch.now
        )
        is_labelled = labels >= 0
        sizes = self._sizes_bytes(batch, decoded)
        records = self._records(batch, decoded, stream_times, labels, sizes)
        if decoded.ids[0] is None:
            decoded.given_ids[:] = batch.offsets
        elif not self._store.add_if_all_new(decoded.ids, records, int(sizes.sum())):
            return None
        self._store.next_number += len(records)
        plan = Plan(batch.values)
        rows, actions = np.arange(len(labels)), np.where(is_labelled, SCORE | LEARN | PROMPT, SCORE)
        plan.array_steps = Steps(rows, actions, labels, is_labelled * self._epoch)
        plan.scored += records
        plan.evaluated += compress(records, is_labelled.tolist())
        plan.evaluated_labels += labels[is_labelled].tolist()
        plan.evaluated_after += (rows[is_labelled] + 1).tolist()
        plan.evaluated_delays_seconds += repeat(0.0, len(plan.evaluated))
        plan.tally.labels += Counter(applied=len(plan.evaluated))
        self._window.advance(plan, float(stream_times[-1]))
        self._window.enforce_cap(plan)
        return plan

    def _only_events(self, batch: Batch, decoded: Decoded) -> bool:
        store = self._store
        # Assumed and unmatched labels fall due between one record and the next.
        if self._window.assumes or store.waiting_labels or store.stream_time == -math.inf:
            return False
        if decoded.errors or not all(decoded.has_fields) or any(map(attrgetter("is_labels"), batch.origins)):
            return False
        if all(decoded.ids):
            return True
        # A file without ids leaves nothing to remember.
        return not any(decoded.ids) and all(origin.partition is None for origin in batch.origins)

    def _sizes_bytes(self, batch: Batch, decoded: Decoded) -> Integers:
        messages: Sequence[Any] = batch.values
        ids: list[Any] = decoded.ids
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        if ids[0] is not None:
            sizes += np.fromiter(map(len, ids), np.int64, len(ids))
        return sizes + fixed_record_bytes(len(self._classes.names))

    def _records(
        self, batch: Batch, decoded: Decoded, stream_times: Floats, labels: Integers, sizes: Integers
    ) -> list[JoinRecord]:
        names, first, is_labelled = self._classes.names, self._store.next_number, labels >= 0
        columns = (  # in the order of JoinRecord's attributes
            decoded.ids,
            [origin.partition or 0 for origin in batch.origins],
            range(first, first + len(labels)),
            repeat(float(stream_times[0])) if stream_times[0] == stream_times[-1] else stream_times.tolist(),
            batch.values,
            sizes.tolist(),
            np.where(is_labelled, LABELLED, OPEN).tolist(),
            np.array([*names, None], object)[labels].tolist(),
            (is_labelled * self._epoch).tolist(),
            is_labelled.tolist(),
        )
        return list(map(JoinRecord, *columns))
