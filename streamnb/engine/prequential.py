"""Prequential evaluation: each published prediction is stored, and scored when its label arrives."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec
import numpy as np

from streamnb.engine.classes import ClassIndex
from streamnb.engine.join.plan import Evaluations, Plan
from streamnb.engine.records import LabelledPredictions, Links
from streamnb.engine.table import PUBLISHED, STATUS, RowTable, published_column
from streamnb.model.steps import Floats, Integers

_STORED_FLOAT = np.dtype("<f8")


def keep_published(
    table: RowTable, rows: Sequence[int], names: tuple[str, ...], probabilities: Floats, statuses: Integers
) -> None:
    """Store predictions in their rows, as a little-endian float64 for each class."""
    table.put(STATUS, rows, statuses.tolist())
    if names:
        stored = np.ascontiguousarray(probabilities, _STORED_FLOAT)
        table.put(
            published_column(names), rows, stored.view(f"V{stored.itemsize * len(names)}").ravel().tolist()
        )


def evaluate_predictions(
    table: RowTable, evaluations: Evaluations, classes: ClassIndex
) -> LabelledPredictions:
    """Score the predictions that are stored in these rows."""
    rows, labels = evaluations.rows.tolist(), evaluations.labels
    scores = [np.full(len(rows), -1), *np.full((3, len(rows)), np.nan)]  # as for a null prediction
    for name, column in table.columns.items():
        if not name.startswith(PUBLISHED):
            continue
        published = list(map(column.__getitem__, rows))
        places = slice(None) if all(published) else np.flatnonzero(list(map(bool, published)))
        columns = np.array(classes.find(_class_names(name)), np.int64)
        stored = np.frombuffer(b"".join(filter(None, published)), _STORED_FLOAT).reshape(-1, len(columns))
        for whole, part in zip(scores, _score_table(stored, columns, labels[places]), strict=True):
            whole[places] = part
    return LabelledPredictions(labels, scores[0], scores[1], scores[2], scores[3], evaluations.delays_seconds)


def prediction_links(plan: Plan, scored_before: int) -> Links:
    """The event numbers of the plan's predictions and of its labelled predictions."""
    if plan.evaluations is None:
        return Links(plan.event_numbers, np.empty(0, np.int64), np.empty(0, np.int64))
    after = scored_before + (2 * plan.event_rows).searchsorted(plan.evaluations.orders)
    return Links(plan.event_numbers, plan.evaluations.numbers, after)


@lru_cache(maxsize=256)
def _class_names(column: str) -> list[str]:
    return msgspec.json.decode(column.removeprefix(PUBLISHED), type=list[str])


def _score_table(
    table: Floats, columns: Integers, labels: Integers
) -> tuple[Integers, Floats, Floats, Floats]:
    """The predicted classes, the labels' probabilities, the top probabilities and the Brier scores.

    `table` has a row for each prediction, and `columns` gives the class index of each of its columns.
    """
    # numpy reduces short rows slowly, except with argmax and einsum.
    rows, best = np.arange(len(table)), table.argmax(axis=1)
    label_columns = (columns == labels[:, None]).argmax(axis=1)
    of_label = np.where(columns[label_columns] == labels, table[rows, label_columns], np.nan)
    brier = np.einsum("ij,ij->i", table, table) - 2 * of_label + 1
    return columns[best], of_label, table[rows, best], np.maximum(brier, 0)
