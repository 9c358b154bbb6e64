"""Keeping each published prediction with its event, and measuring it against the label when that comes."""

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
    entries: Sequence[JoinRecord | None], names: tuple[str, ...], probabilities: Floats
) -> None:
    if not names:
        return
    table = np.ascontiguousarray(probabilities, _STORED_FLOAT)
    rows = table.view(f"V{table.itemsize * len(names)}").ravel().tolist()
    for entry, published in zip(entries, rows, strict=True):
        if entry is not None:
            entry.classes = names
            entry.published = published


def judge(plan: Plan, classes: ClassIndex) -> LabelledPredictions:
    if not plan.judged:
        return no_labelled_predictions()
    labels = np.array(plan.judged_labels, np.int64)
    parts = []
    start = 0
    for names, entries in groupby(plan.judged, attrgetter("classes")):
        published = list(map(attrgetter("published"), entries))
        end = start + len(published)
        table = np.frombuffer(b"".join(published), _STORED_FLOAT).reshape(len(published), len(names))
        parts.append(_measure(table, np.array(classes.find(names), np.int64), labels[start:end]))
        start = end
    predictions, of_label, top, brier = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    )
    return LabelledPredictions(
        labels, predictions, of_label, top, brier, np.array(plan.judged_delays_seconds)
    )


def link(plan: Plan) -> Links:
    return Links(
        np.array([-1 if entry is None else entry.number for entry in plan.scored], np.int64),
        np.array([entry.number for entry in plan.judged], np.int64),
        np.array(plan.judged_after, np.int64),
    )


def _measure(table: Floats, columns: Integers, labels: Integers) -> tuple[Integers, Floats, Floats, Floats]:
    """For predictions over the same classes, whose indexes are `columns`."""
    if not len(columns):
        unknown = np.full(len(labels), np.nan)
        return np.full(len(labels), -1), unknown, unknown, unknown
    # numpy is slow to reduce short rows, but for argmax and einsum.
    rows, best = np.arange(len(table)), table.argmax(axis=1)
    own = (columns == labels[:, None]).argmax(axis=1)
    of_label = np.where(columns[own] == labels, table[rows, own], np.nan)
    brier = np.einsum("ij,ij->i", table, table) - 2 * of_label + 1
    return columns[best], of_label, table[rows, best], np.maximum(brier, 0)
