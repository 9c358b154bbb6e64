"""The steps that a batch asks of the model, gathered so that they run in one call."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from streamnb.engine.classes import ClassIndex
from streamnb.engine.join.store import JoinRecord
from streamnb.engine.records import DeadLetter, Tally
from streamnb.errors import StateError
from streamnb.model.model import Model
from streamnb.model.steps import LEARN, SCORE, UNLEARN, Integers, Steps

# A message, an action, a class and an epoch. A list of these is the stored form of a journal entry.
ModelUpdate = tuple[bytes, int, str, int]

_decode_lessons = msgspec.msgpack.Decoder(list[ModelUpdate]).decode


class Plan:
    def __init__(self, messages: Sequence[Any] = ()) -> None:
        self.messages = messages
        self.recalled: list[bytes] = []  # messages of earlier batches, as rows that follow this one's
        self.steps: list[int] = []  # row, action, class, epoch, and so on: flat, for numpy to take at once
        self.ready_steps: Steps | None = None  # in their place, where they were made as arrays
        self.scored: list[
            JoinRecord | None
        ] = []  # for each scoring step, the entry that keeps its prediction
        self.judged: list[JoinRecord] = []
        self.judged_labels: list[int] = []
        self.judged_after: list[int] = []
        self.judged_delays_seconds: list[float] = []
        self.dead_letters: list[DeadLetter] = []
        self.tally = Tally()

    @classmethod
    def from_lessons(cls, data: bytes, classes: ClassIndex) -> "Plan":
        try:
            updates = _decode_lessons(data)
        except msgspec.DecodeError as error:
            raise StateError(f"a journal entry cannot be read: {error}") from None
        plan = cls()
        for message, action, label, epoch in updates:
            plan.steps += (plan.recall(message), action, classes.index(label), epoch)
        return plan

    def recall(self, message: bytes) -> int:
        self.recalled.append(message)
        return len(self.messages) + len(self.recalled) - 1

    def learn(self, row: int, action: int, label: int, epoch: int) -> None:
        steps = self.steps
        if steps and steps[-4] == row and steps[-3] == SCORE:  # as one step, the row is read once
            steps[-3:] = (SCORE | action, label, epoch)
        else:
            steps += (row, action, label, epoch)

    def reject(self, letter: DeadLetter) -> None:
        self.dead_letters.append(letter)
        self.tally.rejected[letter.reason] += 1

    def as_steps(self) -> Steps:
        if self.ready_steps is not None:
            return self.ready_steps
        table = np.fromiter(self.steps, np.int64, len(self.steps)).reshape(-1, 4)
        return Steps(*table.T.copy())

    def updates(self, steps: Steps, classes: ClassIndex) -> list[ModelUpdate]:
        messages = [*self.messages, *self.recalled]
        rows, actions, labels, epochs = (column[steps.actions != SCORE] for column in steps)
        return list(
            zip(
                map(messages.__getitem__, rows.tolist()),
                (actions & ~SCORE).tolist(),
                map(classes.names.__getitem__, labels.tolist()),
                epochs.tolist(),
                strict=True,
            )
        )

    def count_lessons(self, steps: Steps, classes: ClassIndex) -> None:
        for action, counter in ((LEARN, self.tally.learned), (UNLEARN, self.tally.unlearned)):
            counts = np.bincount(steps.labels[steps.actions & action != 0]).tolist()
            for name, count in zip(classes.names, counts, strict=False):
                if count:
                    counter[name] = count


def split_at_new_classes(steps: Steps, classes: ClassIndex, model: Model) -> Iterator[Steps]:
    """Runs of steps. Between them the model is given each new class, after its event is scored."""
    while len(model.classes) < len(classes.names):
        new = np.flatnonzero(steps.labels >= len(model.classes))
        if not len(new):
            break
        first = int(new[0])
        before = first + int(steps.actions[first] & SCORE)
        if before:
            head = Steps(*(column[:before].copy() for column in steps))
            head.actions[first:], head.labels[first:] = SCORE, -1
            yield head
        steps = Steps(*(column[first:].copy() for column in steps))
        steps.actions[0] &= ~SCORE
        for name in classes.names[len(model.classes) : steps.labels[0] + 1]:
            model.add_class(name)
    if len(steps.rows):
        yield steps


def scored_rows(steps: Steps) -> Integers:
    rows: Integers = steps.rows[steps.actions & SCORE != 0]
    return rows
