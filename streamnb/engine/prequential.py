"""Prequential evaluation: each published prediction is stored, and scored when its label arrives."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from streamnb.engine.classes import ClassIndex
from streamnb.engine.join.plan import Plan
from streamnb.engine.join.store import JoinRecord
from streamnb.engine.records import LabelledPredictions, Links, no_labelled_predictions
from streamnb.model.steps import Floats, Integers

_STORED_FLOAT = np.dtype("<f8")


def keep_published(
    records: Sequence[JoinRecord | None], names: tuple[str, ...], probabilities: Floats
) -> None:
    """Store each row of probabilities in its join record. None stands for a repeated id, and is skipped."""
    if not names:
        return
    table = np.ascontiguousarray(probabilities, _STORED_FLOAT)
    rows = table.view(f"V{table.itemsize * len(names)}").ravel().tolist()
    for record, published in zip(records, rows, strict=True):
        if record is not None:
            record.classes = names
            record.published = published


def evaluate_predictions(plan: Plan, classes: ClassIndex) -> LabelledPredictions:
    """Score the stored predictions of the events that the plan labelled."""
    if not plan.evaluated:
        return no_labelled_predictions()
    labels = np.array(plan.evaluated_labels, np.int64)
    parts = []
    start = 0
    for names, records in groupby(plan.evaluated, attrgetter("classes")):
        published = list(map(attrgetter("published"), records))
        end = start + len(published)
        table = np.frombuffer(b"".join(published), _STORED_FLOAT).reshape(len(published), len(names))
        parts.append(_score_table(table, np.array(classes.find(names), np.int64), labels[start:end]))
        start = end
    predictions, of_label, top, brier = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    )
    return LabelledPredictions(
        labels, predictions, of_label, top, brier, np.array(plan.evaluated_delays_seconds)
    )


def prediction_links(plan: Plan) -> Links:
    """The event numbers of the plan's predictions and of its labelled predictions."""
    return Links(
        np.array([-1 if record is None else record.number for record in plan.scored], np.int64),
        np.array([record.number for record in plan.evaluated], np.int64),
        np.array(plan.evaluated_after, np.int64),
    )


def _score_table(
    table: Floats, columns: Integers, labels: Integers
) -> tuple[Integers, Floats, Floats, Floats]:
    """The predicted classes, the labels' probabilities, the top probabilities and the Brier scores.

    `table` has a row for each prediction, and `columns` gives the class index of each of its columns.
    """
    if not len(columns):
        unknown = np.full(len(labels), np.nan)
        return np.full(len(labels), -1), unknown, unknown, unknown
    # numpy reduces short rows slowly, except with argmax and einsum.
    rows, best = np.arange(len(table)), table.argmax(axis=1)
    label_columns = (columns == labels[:, None]).argmax(axis=1)
    of_label = np.where(columns[label_columns] == labels, table[rows, label_columns], np.nan)
    brier = np.einsum("ij,ij->i", table, table) - 2 * of_label + 1
    return columns[best], of_label, table[rows, best], np.maximum(brier, 0)
