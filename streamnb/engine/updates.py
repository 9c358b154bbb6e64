"""Model updates: what a replica has learned and unlearned, in the form in which the journal stores it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field

from streamnb.engine.classes import ClassIndex
from streamnb.engine.join.record import LAST_FORMER_TOKENS_VERSION, UNBOUNDED_VERSION
from streamnb.engine.packing import is_format_1, unpack
from streamnb.engine.records import Tally
from streamnb.engine.table import RowTable
from streamnb.errors import StateError
from streamnb.model.jit import kernel
from streamnb.model.steps import FORMER_TOKENS, LEARN, REPLAYED, SCORE, UNBOUNDED, UNLEARN, Integers, Steps

_WHAT = "a journal entry"
_Format1 = list[tuple[bytes, int, str, int]]  # a message, an action, a class and an epoch


class ModelUpdates(Struct):
    """Steps that change the model, with a row of the table for each. Attributes are stored by name."""

    table: RowTable = field(default_factory=RowTable)
    actions: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    epochs: list[int] = field(default_factory=list)
    versions: list[int] = field(default_factory=list)  # of the counting code
    residuals: list[int] = field(default_factory=list)  # empty in an entry of a version without them
    forest_scale: bytes = b""  # only if it is new

    def add(self, table: RowTable, steps: Steps, versions: Integers, classes: ClassIndex) -> None:
        places = (steps.actions != SCORE).nonzero()[0]
        if len(places):
            self.table.extend(table.examples().take(steps.rows[places].tolist()))
            self.actions += (steps.actions[places] & ~SCORE).tolist()
            self.labels += map(classes.names.__getitem__, steps.labels[places].tolist())
            self.epochs += steps.epochs[places].tolist()
            self.versions += versions[places].tolist()

    def add_residuals(self, steps: Steps, residuals: Integers) -> None:
        """Keep the residuals that the model gave for some steps. All the steps come to `add` as well."""
        self.residuals += residuals[steps.actions != SCORE].tolist()

    def row_residuals(self) -> Integers:
        if not self.residuals:
            return np.zeros(self.table.rows, np.int64)
        return np.array(self.residuals, np.int64)

    def steps(self, classes: ClassIndex) -> Iterator[Steps]:
        """Runs of steps. Each must be done before the next, which may reuse a class that it empties."""
        start = 0
        while start < len(self.labels):
            if classes.lacks_room(self.labels[start]) and (vacant := classes.vacant()) is not None:
                classes.reuse(vacant, self.labels[start])
            labels = [self._class_index(start, classes)]
            for place, name in enumerate(self.labels[start + 1 :], start + 1):
                if name not in classes.usable and classes.lacks_room(name):
                    break
                labels.append(self._class_index(place, classes))
            end = start + len(labels)
            columns = (range(start, end), self.actions[start:end], labels, self.epochs[start:end])
            steps = Steps(*(np.array(column, np.int64) for column in columns))
            yield steps._replace(actions=steps.actions | REPLAYED)
            start = end

    def _class_index(self, place: int, classes: ClassIndex) -> int:
        return classes.index(self.labels[place], is_distinct=bool(self.actions[place] & FORMER_TOKENS))


def count_updates(steps: Steps, classes: ClassIndex, tally: Tally) -> None:
    """Count the examples that these steps learn and unlearn, by class."""
    counts = np.zeros((len(classes.names), 2), np.int64)
    _count_updates(steps.actions, steps.labels, counts)
    for name, (learned, unlearned) in zip(classes.names, counts.tolist(), strict=True):
        if learned:
            tally.learned[name] += learned
        if unlearned:
            tally.unlearned[name] += unlearned


@kernel
def _count_updates(actions: Integers, labels: Integers, counts: Integers) -> None:
    for step in range(len(actions)):
        if actions[step] & LEARN:
            counts[labels[step], 0] += 1
        if actions[step] & UNLEARN:
            counts[labels[step], 1] += 1


def read_updates(data: bytes, decode_messages: Callable[[Sequence[Any]], RowTable]) -> ModelUpdates:
    """Decode a journal entry. In format 1, it has the messages as they came."""
    updates = (
        _read_format_1(data, decode_messages) if is_format_1(data) else unpack(ModelUpdates, data, _WHAT)
    )
    for place, version in enumerate(updates.versions):
        if version <= LAST_FORMER_TOKENS_VERSION:
            updates.actions[place] |= FORMER_TOKENS
    return updates


def _read_format_1(data: bytes, decode_messages: Callable[[Sequence[Any]], RowTable]) -> ModelUpdates:
    try:
        updates = msgspec.msgpack.decode(data, type=_Format1)
    except msgspec.DecodeError as error:
        raise StateError(f"{_WHAT} cannot be read: {error}") from None
    messages, labels, epochs = ([update[place] for update in updates] for place in (0, 2, 3))
    actions, versions = [update[1] | UNBOUNDED for update in updates], [UNBOUNDED_VERSION] * len(updates)
    return ModelUpdates(decode_messages(messages), actions, labels, epochs, versions)  # type: ignore[arg-type]
