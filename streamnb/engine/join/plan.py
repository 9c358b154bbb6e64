"""The plan of a batch: its model steps, gathered so that they run in one call."""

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

# A message, an action, a class and an epoch. A list of these is the stored form of a journal record.
ModelUpdate = tuple[bytes, int, str, int]

_decode_updates = msgspec.msgpack.Decoder(list[ModelUpdate]).decode


class Plan:
    """What the join decided for a batch: model steps, predictions to evaluate, dead letters and counts.

    A step names its message by row. The batch's own messages come first, and `earlier_messages` follow.
    """

    def __init__(self, messages: Sequence[Any] = ()) -> None:
        self.messages = messages
        self.earlier_messages: list[bytes] = []  # from the join store or the journal
        self.steps: list[int] = []  # row, action, class, epoch of each step: flat, for numpy to read fast
        self.array_steps: Steps | None = None  # used instead of `steps` if set
        # For each scoring step, the record that keeps its prediction; None for a repeated id.
        self.scored: list[JoinRecord | None] = []
        # For each prediction to evaluate: its event, its label, how many predictions preceded it, its delay.
        self.evaluated: list[JoinRecord] = []
        self.evaluated_labels: list[int] = []
        self.evaluated_after: list[int] = []
        self.evaluated_delays_seconds: list[float] = []
        self.dead_letters: list[DeadLetter] = []
        self.tally = Tally()

    @classmethod
    def from_updates(cls, data: bytes, classes: ClassIndex) -> "Plan":
        """A plan that replays encoded model updates."""
        try:
            updates = _decode_updates(data)
        except msgspec.DecodeError as error:
            raise StateError(f"a journal entry cannot be read: {error}") from None
        plan = cls()
        for message, action, label, epoch in updates:
            plan.steps += (plan.add_message(message), action, classes.index(label), epoch)
        return plan

    def add_message(self, message: bytes) -> int:
        """Add a message that is not in the batch, and return its row."""
        self.earlier_messages.append(message)
        return len(self.messages) + len(self.earlier_messages) - 1

    def learn(self, row: int, action: int, label: int, epoch: int) -> None:
        """Add a learning step, merged with the step before it if that scores the same row."""
        steps = self.steps
        if steps and steps[-4] == row and steps[-3] == SCORE:  # as one step, the row is read once
            steps[-3:] = (SCORE | action, label, epoch)
        else:
            steps += (row, action, label, epoch)

    def reject(self, letter: DeadLetter) -> None:
        """Add a dead letter, and count it."""
        self.dead_letters.append(letter)
        self.tally.rejected[letter.reason] += 1

    def as_steps(self) -> Steps:
        if self.array_steps is not None:
            return self.array_steps
        table = np.fromiter(self.steps, np.int64, len(self.steps)).reshape(-1, 4)
        return Steps(*table.T.copy())

    def updates(self, steps: Steps, classes: ClassIndex) -> list[ModelUpdate]:
        """The steps that change the model, in the form in which the journal stores them."""
        messages = [*self.messages, *self.earlier_messages]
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

    def count_updates(self, steps: Steps, classes: ClassIndex) -> None:
        """Count the examples learned and unlearned, by class, in the tally."""
        for action, counter in ((LEARN, self.tally.learned), (UNLEARN, self.tally.unlearned)):
            counts = np.bincount(steps.labels[steps.actions & action != 0]).tolist()
            for name, count in zip(classes.names, counts, strict=False):
                if count:
                    counter[name] = count


def split_at_new_classes(steps: Steps, classes: ClassIndex, model: Model) -> Iterator[Steps]:
    """Yield runs of steps, and add each new class to the model between two runs.

    The event that brings a new class is scored before the class is added, so its label cannot leak into its
    prediction.
    """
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
    """The row of each step that scores."""
    rows: Integers = steps.rows[steps.actions & SCORE != 0]
    return rows
