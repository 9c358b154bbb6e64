"""The plan of a sub-batch: the model steps and the evaluations that follow from the join's effects."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.engine.classes import ClassIndex
from streamnb.engine.join.effects import Effect
from streamnb.engine.join.label_coding import LabelCoder
from streamnb.engine.join.record import LAST_FORMER_TOKENS_VERSION, UNBOUNDED_VERSION
from streamnb.engine.table import RowTable
from streamnb.model.jit import inlined, kernel
from streamnb.model.model import Model
from streamnb.model.records import RecordArray
from streamnb.model.steps import FORMER_TOKENS, LEARN, SCORE, UNBOUNDED, Floats, Integers, Steps

_NO_PLACES = np.empty(0, np.int64)


class Evaluations(NamedTuple):
    """The published predictions that have got their first label, in order."""

    rows: Integers
    labels: Integers  # class indexes
    delays_seconds: Floats
    is_assumed: NDArray[np.bool_]
    confirms: NDArray[np.bool_]  # as in `Effect.confirms`
    numbers: Integers  # of their records
    orders: Integers  # as in `Effect.order`


class Plan(NamedTuple):
    """What the model is to do for a sub-batch. Steps and evaluations name rows of the table."""

    table: RowTable  # the sub-batch's arrivals, then the earlier records that it needs
    arrivals: int  # the number of the former
    first_row: int  # of the sub-batch in its batch
    event_rows: Integers  # the rows to score
    event_numbers: Integers  # their records; -1 for a repeated id
    steps: Steps
    versions: Integers  # for each step, as in `JoinRecord.version`
    has_updates: bool  # some step does more than score
    evaluations: Evaluations | None
    residuals: Integers  # for each row, what it was learned with. The model keeps them up to date


def order_steps(
    effects: RecordArray[Effect], event_rows: Integers, coder: LabelCoder
) -> tuple[Steps, Integers, bool, Evaluations | None]:
    """Merge the shards' effects with the scoring of the events, in the order of arrival."""
    places = labels = _NO_PLACES
    if len(effects):
        coder.follow_dropped_classes(effects)
        places = np.empty(len(effects), np.int64)
        count, is_ordered = _find_steps(effects, places)
        places = places[:count]
        if not is_ordered:
            places = places[effects["order"][places].argsort(kind="stable")]
        labels = np.array(coder.class_indexes(effects["label"][places].tolist()), np.int64)
    table = np.empty((5, len(places) + len(event_rows)), np.int64)
    count, has_updates = _merge(effects, places, labels, event_rows, table)
    table = table[:, :count]  # and then indexed, since unpacking an array ends in an exception
    steps = Steps(table[0], table[1], table[2], table[3])
    return steps, table[4], has_updates, _evaluations(effects, places, labels) if len(places) else None


def _evaluations(effects: RecordArray[Effect], places: Integers, labels: Integers) -> Evaluations | None:
    table, delays = np.empty((6, len(places)), np.int64), np.empty(len(places))
    count = _find_evaluations(effects, places, labels, table, delays)
    table = table[:, :count]
    if not count:
        return None
    return Evaluations(table[0], table[1], delays[:count], table[4] != 0, table[5] != 0, table[2], table[3])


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


@kernel
def _find_steps(effects: RecordArray[Effect], places: Integers) -> tuple[int, bool]:
    """Fill in the places of the model's effects. Return their number, and whether they are in order."""
    count, is_ordered = 0, True
    for place in range(len(effects)):
        if effects[place].action or effects[place].is_evaluated:
            is_ordered &= count == 0 or effects[places[count - 1]].order <= effects[place].order
            places[count] = place
            count += 1
    return count, is_ordered


@kernel
def _find_evaluations(
    effects: RecordArray[Effect], places: Integers, labels: Integers, table: Integers, delays: Floats
) -> int:
    """Fill in each evaluation's row, label, number, order, two flags and delay. Return the count."""
    count = 0
    for place, label in zip(places, labels):  # noqa: B905
        effect = effects[place]
        if effect.is_evaluated:
            table[0, count], table[1, count], table[4, count] = effect.row, label, effect.is_assumed
            table[2, count], table[3, count], delays[count] = (
                effect.number,
                effect.order,
                effect.delay_seconds,
            )
            table[5, count] = effect.confirms
            count += 1
    return count


@kernel
def _merge(
    effects: RecordArray[Effect], places: Integers, labels: Integers, event_rows: Integers, steps: Integers
) -> tuple[int, bool]:
    """Fill in a row, action, label, epoch and version for each step. Return the count and `has_updates`."""
    count, scored, has_updates = 0, 0, False
    for place, label in zip(places, labels):  # noqa: B905 (numba's zip has no `strict`)
        effect = effects[place]
        while scored < len(event_rows) and 2 * event_rows[scored] < effect.order:
            _put(steps, count, (event_rows[scored], SCORE, -1, 0, 0))
            count, scored = count + 1, scored + 1
        if not effect.action:
            continue
        # As one step, scoring and learning read the row once.
        follows = count > 0 and steps[0, count - 1] == effect.row and steps[1, count - 1] == SCORE
        merges = int(follows and effect.action & LEARN != 0)
        action = effect.action | SCORE * merges | UNBOUNDED * (effect.version == UNBOUNDED_VERSION)
        action |= FORMER_TOKENS * (effect.version <= LAST_FORMER_TOKENS_VERSION)
        _put(steps, count - merges, (effect.row, action, label, effect.epoch, effect.version))
        count, has_updates = count + 1 - merges, True
    for row in event_rows[scored:]:
        _put(steps, count, (row, SCORE, -1, 0, 0))
        count += 1
    return count, has_updates


@inlined
def _put(steps: Integers, place: int, step: tuple[int, int, int, int, int]) -> None:
    steps[0, place], steps[1, place], steps[2, place], steps[3, place], steps[4, place] = step
