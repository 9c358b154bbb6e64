"""Test, then train: streamnb's answers on a stream, and the figures that any learner's answers earn."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy.streams import Stream
from streamnb.config import Config, parse_config
from streamnb.fields import FIELD_TYPES
from streamnb.fields.counted import BagOfWordsField
from streamnb.model import spec
from streamnb.model.model import Model
from streamnb.model.steps import LEARN, PROMPT, SCORE, Columns, Floats, Integers, Steps

CALIBRATION_BINS = 10
SMALLEST_PROBABILITY = 1e-15


class Figures(NamedTuple):
    """A learner's accuracy, log-loss and calibration error on one stream."""

    accuracy: float
    log_loss: float
    calibration_error: float


def figures(probabilities: Floats, labels: list[int]) -> Figures:
    top, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.minimum((top * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    given = np.maximum(probabilities[np.arange(len(labels)), labels], SMALLEST_PROBABILITY)
    gaps = np.abs(np.bincount(bins, top - right))
    return Figures(float(right.mean()), float(-np.log(given).mean()), float(gaps.sum() / len(labels)))


def config_for(stream: Stream, **settings: Any) -> Config:
    return parse_config({"fields": stream.fields, "model": {"classes": stream.classes, **settings}})


def model_for(stream: Stream, **settings: Any) -> Model:
    return Model(config_for(stream, **settings))


@contextmanager
def naive_bayes_alone() -> Iterator[None]:
    """Models that are built meanwhile have neither residual counts nor a forest, as in version 0.1.0."""
    with (
        patch.object(BagOfWordsField, "residual_sensors", return_value=()),
        patch.object(spec, "_forest", return_value=[]),
    ):
        yield


def columns_of(stream: Stream) -> Columns:
    return {
        name: FIELD_TYPES[kind]().read_column(name, [row.get(name) for row in stream.rows])[0]
        for name, kind in stream.fields.items()
    }


def steps_of(stream: Stream, label_delay: int = 0) -> Steps:
    """Each row is scored, and learned once `label_delay` more rows have been."""
    labels = np.array(stream.labels)
    rows: Integers = np.arange(len(labels))
    actions = np.full(len(rows), SCORE if label_delay else SCORE | LEARN | PROMPT)
    if label_delay:
        late = rows[:-label_delay]
        order = np.argsort(np.concatenate([rows, late + label_delay]), kind="stable")
        rows = np.concatenate([rows, late])[order]
        actions = np.concatenate([actions, np.full(len(late), LEARN)])[order]
    return Steps(rows, actions, labels[rows], np.zeros_like(rows))


def streamnb(stream: Stream, label_delay: int = 0, **settings: Any) -> Floats:
    return model_for(stream, **settings).run(columns_of(stream), steps_of(stream, label_delay)).probabilities
