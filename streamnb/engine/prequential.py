"""Prequential evaluation: each published prediction is stored, and scored when its label arrives."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamnb.engine.classes import ClassIndex
from streamnb.engine.join.plan import Evaluations, Plan
from streamnb.engine.records import LabelledPredictions, Links
from streamnb.engine.table import (
    PUBLISHED,
    PUBLISHED_FLOAT,
    STATUS,
    RowTable,
    published_classes,
    published_column,
)
from streamnb.errors import StateError
from streamnb.model.jit import kernel
from streamnb.model.steps import Floats, Integers


def keep_published(
    table: RowTable, rows: Sequence[int], names: tuple[str, ...], probabilities: Floats, statuses: Integers
) -> None:
    """Store predictions in their rows, as a little-endian float64 for each class."""
    table.put(STATUS, rows, statuses.tolist())
    if names:
        stored = np.ascontiguousarray(probabilities, PUBLISHED_FLOAT)
        table.put(
            published_column(names), rows, stored.view(f"V{stored.itemsize * len(names)}").ravel().tolist()
        )


def evaluate_predictions(
    table: RowTable, evaluations: Evaluations, classes: ClassIndex
) -> LabelledPredictions:
    """Score the predictions that are stored in these rows."""
    rows, labels = evaluations.rows.tolist(), evaluations.labels
    predictions, scores = np.empty(len(rows), np.int64), np.empty((3, len(rows)))
    predictions.fill(-1)  # as for a null prediction
    scores.fill(np.nan)
    for name, column in table.columns.items():
        if name.startswith(PUBLISHED):
            published = list(map(column.__getitem__, rows))
            is_published = np.frombuffer(bytes(map(bool, published)), np.bool_)
            columns = classes.find(published_classes(name))
            stored = np.frombuffer(b"".join(filter(None, published)), PUBLISHED_FLOAT)
            if len(stored) != np.count_nonzero(is_published) * len(columns):
                raise StateError(f"the stored predictions in `{name}` do not fit their classes")
            _score(stored, is_published, columns, labels, predictions, scores)
    return LabelledPredictions(
        labels,
        predictions,
        scores[0],
        scores[1],
        scores[2],
        evaluations.delays_seconds,
        evaluations.is_assumed,
    )


def prediction_links(plan: Plan, scored_before: int) -> Links:
    """The event numbers of the plan's predictions and of its labelled predictions."""
    if plan.evaluations is None:
        return Links(plan.event_numbers, np.empty(0, np.int64), np.empty(0, np.int64))
    is_new = ~plan.evaluations.confirms
    after = scored_before + (2 * plan.event_rows).searchsorted(plan.evaluations.orders[is_new])
    return Links(plan.event_numbers, plan.evaluations.numbers[is_new], after)


@kernel
def _score(
    stored: Floats,
    is_published: NDArray[np.bool_],
    columns: Integers,
    labels: Integers,
    predictions: Integers,
    scores: Floats,
) -> None:
    """Fill in each predicted class, and three scores: the label's probability, the top one, and Brier's.

    `stored` has the published rows end to end, and `columns` gives the class index of each place in a row.
    """
    start = 0
    for row in range(len(labels)):
        if not is_published[row]:
            continue
        best, of_label, squares = 0, math.nan, 0.0
        for place in range(len(columns)):
            probability = stored[start + place]
            squares += probability * probability
            if probability > stored[start + best]:
                best = place
            if columns[place] == labels[row]:
                of_label = probability
        brier = squares - 2 * of_label + 1
        predictions[row], scores[0, row], scores[1, row] = columns[best], of_label, stored[start + best]
        scores[2, row] = 0.0 if brier < 0 else brier
        start += len(columns)
