"""Held labels: labels with no time, read ahead from a file and kept back until their events are read.

Passed on at once, they would wait in the join as early labels, and could expire there.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

from streamnb.engine.records import Origin, Unreadable

MAX_HELD_BYTES = 2**26
_LATEST_IDS = 2**18  # far more than a batch has
_BYTES_PER_LABEL = 500  # overhead, besides its message
# A label is overtaken when this many matches in a row were of later labels. One could be just out of order.
_OVERTAKING_MATCHES = 3


class MergeRecord(NamedTuple):
    """A record of either file, with what the merge needs to know of its content."""

    value: bytes | Unreadable | None
    origin: Origin
    offset: int
    own_time: float | None
    id: str | None  # None too if the message is bad
    has_fields: bool


class _Held(NamedTuple):
    """The held labels of one event."""

    number: int  # in the order of the file
    labels: list[MergeRecord]


class HeldLabels:
    """A bounded buffer of labels, by event id.

    It keeps its own set of the latest ids read, because what the engine has seen so far depends on the
    batching. For older ones it asks `remembers`.
    """

    def __init__(
        self, remembers: Callable[[Sequence[str | None]], Iterable[bool]], max_bytes: int = MAX_HELD_BYTES
    ) -> None:
        self._remembers = remembers
        self._read_in_order: deque[str] = deque()
        self._read: set[str] = set()
        self._held: OrderedDict[str, _Held] = OrderedDict()
        self._free_bytes = max_bytes
        self._next_number = 0
        self._last_matched: deque[int] = deque(maxlen=_OVERTAKING_MATCHES)

    def __bool__(self) -> bool:
        return bool(self._held)

    @property
    def has_capacity(self) -> bool:
        return self._free_bytes > 0

    def mark_read(self, event_id: str) -> None:
        """Record that an event has been read, so that its labels are no longer held."""
        if event_id not in self._read:
            self._read.add(event_id)
            self._read_in_order.append(event_id)
            if len(self._read) > _LATEST_IDS:
                self._read.remove(self._read_in_order.popleft())

    def look_up(self, ids: Sequence[str | None]) -> None:
        """Mark as read those of these ids whose events the engine remembers."""
        for event_id in filter(None, compress(ids, self._remembers(ids))):
            self.mark_read(event_id)

    def hold(self, event_id: str, label: MergeRecord) -> bool:
        """Hold a label. Return False, and hold nothing, if its event has already been read."""
        if event_id in self._read:
            return False
        self._next_number += 1
        self._held.setdefault(event_id, _Held(self._next_number, [])).labels.append(label)
        self._free_bytes -= _size_bytes(label)
        return True

    def match(self, event_id: str) -> list[MergeRecord]:
        """Release the labels of an event that has just been read, and record the match."""
        if event_id not in self._held:
            return []
        self._last_matched.append(self._held[event_id].number)
        return self.release(event_id)

    def release_overtaken(self) -> list[MergeRecord]:
        """While the buffer is full, release the oldest labels that the latest matches have overtaken.

        Their events may never come, and they would block the labels behind them.
        """
        labels = []
        while not self.has_capacity:
            event_id, oldest = next(iter(self._held.items()))
            if oldest.number > min(self._last_matched, default=0):
                break
            labels += self.release(event_id)
        return labels

    def release_all(self) -> list[MergeRecord]:
        return [label for event_id in list(self._held) for label in self.release(event_id)]

    def release(self, event_id: str) -> list[MergeRecord]:
        """Remove and return an event's labels, in the order of the file."""
        labels = self._held.pop(event_id).labels if event_id in self._held else []
        self._free_bytes += sum(map(_size_bytes, labels))
        return labels


def _size_bytes(label: MergeRecord) -> int:
    return _BYTES_PER_LABEL + (len(label.value) if isinstance(label.value, bytes) else 0)
