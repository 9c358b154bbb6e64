"""The merging of an events source and a labels source into one series of batches."""

import time
from collections import deque
from collections.abc import Callable

from streamnb.engine.codec.decoding import Decoded
from streamnb.engine.records import Batch
from streamnb.transport.holding import HeldLabels, MergeRecord
from streamnb.transport.protocol import Source

LABEL_POLL_SECONDS = 0.1  # the longest that a label waits while the input is quiet

Decode = Callable[[Batch], Decoded]


class _BufferedSource:
    """A source with a buffer of decoded records, so that the merge can look at the next one."""

    def __init__(self, source: Source, decode: Decode) -> None:
        self.records: deque[MergeRecord] = deque()
        self.has_ended = False
        self._source = source
        self._decode = decode

    @property
    def needs_more(self) -> bool:
        return not self.records and not self.has_ended

    def fill(self, timeout_seconds: float) -> None:
        batch = self._source.read(timeout_seconds)
        if batch is None:
            self.has_ended = True
            return
        decoded = self._decode(batch)
        times = decoded.times or [None] * len(batch.values)
        ids = [None if row in decoded.errors else each for row, each in enumerate(decoded.ids)]
        self.records.extend(
            map(MergeRecord, batch.values, batch.origins, batch.offsets, times, ids, decoded.has_fields)
        )


class MergedFiles:
    """A merge of two regular files, in an order that does not depend on how they are cut into batches.

    A label with neither a time nor fields follows its event. Otherwise, of the next event and the next label,
    the earlier goes first, and the event in a tie; where either has no time, they alternate.
    """

    def __init__(self, events: Source, labels: Source, decode: Decode, held: HeldLabels) -> None:
        self._events = _BufferedSource(events, decode)
        self._labels = _BufferedSource(labels, decode)
        self._held = held
        self._label_goes_next = False

    def read(self, timeout_seconds: float) -> Batch | None:
        """Read the next batch, as `Source.read` does."""
        events, labels = self._events, self._labels
        for source in (events, labels):
            if source.needs_more:
                source.fill(timeout_seconds)
                if source is labels and not events.has_ended:
                    self._held.look_up([label.id for label in labels.records])
        records = self._held.release_all() if events.has_ended else []
        if events.has_ended and labels.has_ended and not records:
            return None
        while (events.records or labels.records) and not (events.needs_more or labels.needs_more):
            records += self._take_label() if self._label_is_next() else self._take_event()
            records += self._held.release_overtaken()
        now = time.time()
        values, origins, offsets, *_ = zip(*records, strict=True) if records else ((), (), ())
        return Batch(values, origins, offsets, [now] * len(records), now)

    def _label_is_next(self) -> bool:
        events, labels = self._events.records, self._labels.records
        if not (events and labels):
            return bool(labels)
        if _follows_its_event(labels[0]):
            return self._held.has_capacity
        event_time, label_time = events[0].own_time, labels[0].own_time
        if event_time is None or label_time is None:
            return self._label_goes_next
        return label_time < event_time

    def _take_event(self) -> list[MergeRecord]:
        event = self._events.records.popleft()
        self._label_goes_next = True
        if event.id is None or not event.has_fields:
            return [event]
        if not self._labels.has_ended:
            self._held.mark_read(event.id)
        return [event, *self._held.match(event.id)]

    def _take_label(self) -> list[MergeRecord]:
        label = self._labels.records.popleft()
        if label.id is None:
            self._label_goes_next = False
            return [label]
        if _follows_its_event(label):
            return [] if not self._events.has_ended and self._held.hold(label.id, label) else [label]
        self._label_goes_next = False
        if label.has_fields:  # it is remembered as an event is
            self._held.mark_read(label.id)
        return [*self._held.release(label.id), label]  # an event's labels keep their order


def _follows_its_event(label: MergeRecord) -> bool:
    return label.own_time is None and not label.has_fields


class MergedStreams:
    """A merge of two live sources in the order of arrival, so that a quiet one does not hold up the other.

    Labels that never end, as on Kafka, are read until the events have ended and they have caught up.
    """

    def __init__(self, events: Source, labels: Source, labels_end: bool) -> None:
        self._events: Source | None = events
        self._labels: Source | None = labels
        self._labels_end = labels_end
        self._has_label_backlog = True

    def read(self, timeout_seconds: float) -> Batch | None:
        """Read the next batch, as `Source.read` does."""
        if self._events is None:
            return self._read_last_labels(timeout_seconds)
        if self._labels is None:
            return self._events.read(timeout_seconds)
        events = self._events.read(
            0.0 if self._has_label_backlog else min(timeout_seconds, LABEL_POLL_SECONDS)
        )
        labels = self._labels.read(0.0)
        if events is None:
            self._events, events = None, Batch(now=time.time())
        if labels is None:
            self._labels, labels = None, Batch(idle_seconds=events.idle_seconds)
        self._has_label_backlog = bool(labels.values)
        hold_time = events.hold_time = min(events.hold_time, labels.hold_time)
        if not labels.values:
            is_news = events.values or labels.idle_seconds
            return events if is_news else Batch(now=events.now, hold_time=hold_time)
        # Labels first: one that was sent before an event is then known when that is scored.
        return Batch(
            [*labels.values, *events.values],
            [*labels.origins, *events.origins],
            [*labels.offsets, *events.offsets],
            [*labels.times, *events.times],
            labels.now,
            keys=labels.keys and [*labels.keys, *[None] * len(events.values)],
            headers=labels.headers and [*labels.headers, *[()] * len(events.values)],
            hold_time=hold_time,
        )

    def _read_last_labels(self, timeout_seconds: float) -> Batch | None:
        batch = None if self._labels is None else self._labels.read(timeout_seconds)
        has_caught_up = batch is not None and not batch.values and batch.idle_seconds > 0
        return None if has_caught_up and not self._labels_end else batch
