"""The plan of a sub-batch: the model steps and the evaluations that follow from the join's effects."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamnb.engine.classes import ClassIndex
from streamnb.engine.join.effects import Effect
from streamnb.engine.join.label_coding import LabelCoder
from streamnb.engine.table import RowTable
from streamnb.model.jit import inlined, kernel
from streamnb.model.model import Model
from streamnb.model.records import RecordArray
from streamnb.model.steps import LEARN, SCORE, Floats, Integers, Steps


class Evaluations(NamedTuple):
    """The published predictions that have got their first label, in order."""

    rows: Integers
    labels: Integers  # class indexes
    delays_seconds: Floats
    numbers: Integers  # of their records
    orders: Integers  # as in `Effect.order`


class Plan(NamedTuple):
    """What the model is to do for a sub-batch. Steps and evaluations name rows of the table."""

    table: RowTable  # the sub-batch's arrivals, then the earlier records that it needs
    first_row: int  # of the sub-batch in its batch
    event_rows: Integers  # the rows to score
    event_numbers: Integers  # their records; -1 for a repeated id
    steps: Steps
    versions: Integers  # for each step, as in `JoinRecord.version`
    evaluations: Evaluations | None


def order_steps(
    effects: RecordArray[Effect], event_rows: Integers, coder: LabelCoder
) -> tuple[Steps, Integers, Evaluations | None]:
    """Merge the shards' effects with the scoring of the events, in the order of arrival."""
    places = np.empty(len(effects), np.int64)
    places = places[: _find_steps(effects, places)]
    labels, evaluations = places, None
    if len(places):
        orders = effects["order"][places]
        if effects["shard"][0] != effects["shard"][-1]:
            by_order = orders.argsort(kind="stable")
            places, orders = places[by_order], orders[by_order]
        labels = np.array(coder.class_indexes(effects["label"][places].tolist()))
        is_evaluated = effects["is_evaluated"][places]
        if len(chosen := places[is_evaluated]):
            rows, delays, numbers = (effects[name][chosen] for name in ("row", "delay_seconds", "number"))
            evaluations = Evaluations(rows, labels[is_evaluated], delays, numbers, orders[is_evaluated])
    table = np.empty((5, len(places) + len(event_rows)), np.int64)
    *steps, versions = table[:, : _merge(effects, places, labels, event_rows, table)]
    return Steps(*steps), versions, evaluations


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
def _find_steps(effects: RecordArray[Effect], places: Integers) -> int:
    count = 0
    for place in range(len(effects)):
        if effects[place].action or effects[place].is_evaluated:
            places[count] = place
            count += 1
    return count


@kernel
def _merge(
    effects: RecordArray[Effect], places: Integers, labels: Integers, event_rows: Integers, steps: Integers
) -> int:
    """Fill in a row, action, label, epoch and version for each step, and return their number."""
    count = scored = 0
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
        action = effect.action | SCORE * merges
        _put(steps, count - merges, (effect.row, action, label, effect.epoch, effect.version))
        count += 1 - merges
    for row in event_rows[scored:]:
        _put(steps, count, (row, SCORE, -1, 0, 0))
        count += 1
    return count


@inlined
def _put(steps: Integers, place: int, step: tuple[int, int, int, int, int]) -> None:
    steps[0, place], steps[1, place], steps[2, place], steps[3, place], steps[4, place] = step
