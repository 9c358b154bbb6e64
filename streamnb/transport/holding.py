"""Labels with no time, kept back until their events are read, since an early label would expire."""

from collections import OrderedDict, deque
from collections.abc import Iterable
from typing import NamedTuple

from streamnb.engine.records import Origin, Unreadable

MAX_HELD_BYTES = 2**26
_BYTES_PER_LABEL = 500  # beside its message
_WITNESSES = 3  # so that one label far out of order does not overtake all the others


class MergeRecord(NamedTuple):
    value: bytes | Unreadable | None
    origin: Origin
    offset: int
    own_time: float | None
    id: str | None  # None too if the message is bad
    has_fields: bool


class _Held(NamedTuple):
    number: int  # in the order of the file
    labels: list[MergeRecord]


class HeldLabels:
    """It keeps its own list of the events read: what the engine has seen by now depends on the batches.

    `remembered` are the events of earlier runs, and `most_remembered` is the most that the engine can keep.
    """

    def __init__(
        self, remembered: Iterable[str], most_remembered: int, max_bytes: int = MAX_HELD_BYTES
    ) -> None:
        self._read_in_order = deque(remembered)
        self._read = set(self._read_in_order)
        self._most_remembered = most_remembered
        self._held: OrderedDict[str, _Held] = OrderedDict()
        self._free_bytes = max_bytes
        self._next_number = 0
        self._last_met: deque[int] = deque(maxlen=_WITNESSES)

    def __bool__(self) -> bool:
        return bool(self._held)

    @property
    def has_room(self) -> bool:
        return self._free_bytes > 0

    def note_read(self, event_id: str) -> None:
        if event_id not in self._read:
            self._read.add(event_id)
            self._read_in_order.append(event_id)
            if len(self._read) > self._most_remembered:
                self._read.remove(self._read_in_order.popleft())

    def hold(self, event_id: str, label: MergeRecord) -> bool:
        """False if its event has been read, so that it need not wait."""
        if event_id in self._read:
            return False
        self._next_number += 1
        self._held.setdefault(event_id, _Held(self._next_number, [])).labels.append(label)
        self._free_bytes -= _size_bytes(label)
        return True

    def meet(self, event_id: str) -> list[MergeRecord]:
        """The labels that waited for this event."""
        if event_id not in self._held:
            return []
        self._last_met.append(self._held[event_id].number)
        return self.release(event_id)

    def make_room(self) -> list[MergeRecord]:
        """Once it is full, the oldest go if later labels have met their events: theirs may never come."""
        labels = []
        while not self.has_room:
            event_id, oldest = next(iter(self._held.items()))
            if oldest.number > min(self._last_met, default=0):
                break
            labels += self.release(event_id)
        return labels

    def release_all(self) -> list[MergeRecord]:
        return [label for event_id in list(self._held) for label in self.release(event_id)]

    def release(self, event_id: str) -> list[MergeRecord]:
        labels = self._held.pop(event_id).labels if event_id in self._held else []
        self._free_bytes += sum(map(_size_bytes, labels))
        return labels


def _size_bytes(label: MergeRecord) -> int:
    return _BYTES_PER_LABEL + (len(label.value) if isinstance(label.value, bytes) else 0)
