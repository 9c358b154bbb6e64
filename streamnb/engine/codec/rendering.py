"""Rendering of the model's scores as JSON predictions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.json import encode

from streamnb.class_names import by_class
from streamnb.config import Config
from streamnb.engine.codec.template import Part, Template
from streamnb.model.jit import kernel
from streamnb.model.steps import OK, STATUSES, UNSURE, Floats, Integers, Opinions, Scores

_ID, _LEARNED, _PROBABILITIES = range(3)  # the template's columns; the last is one for each class
_CLASS, _STATUS = range(2)  # and its choices


class Explanation(Struct, gc=False, omit_defaults=True):
    """The keys that an explanation adds to a prediction, in order."""

    prior: dict[str, float]
    sensors: dict[str, dict[str, float]]
    tokens: list[dict[str, Any]] | None = None


class ScoreSegment(NamedTuple):
    """Consecutive rows of `Scores` that have the same active classes."""

    rows: slice
    columns: list[int]
    names: tuple[str, ...]
    probabilities: Floats


class Rendered(NamedTuple):
    """Predictions as JSON, and the status that each was given."""

    predictions: list[bytes]
    statuses: Integers


def split_segments(scores: Scores, classes: Sequence[str]) -> Iterator[ScoreSegment]:
    """Split scores wherever the set of active classes changes. An inactive class is NaN."""
    absent = np.isnan(scores.probabilities)
    if not np.count_nonzero(absent):
        if len(absent):
            yield ScoreSegment(
                slice(0, len(absent)), list(range(len(classes))), tuple(classes), scores.probabilities
            )
        return
    changes = np.flatnonzero((absent[1:] != absent[:-1]).any(axis=1)) + 1
    for start, end in pairwise([0, *changes.tolist(), len(absent)]):
        columns = np.flatnonzero(~absent[start]).tolist()
        names = tuple(classes[column] for column in columns)
        yield ScoreSegment(slice(start, end), columns, names, scores.probabilities[start:end, columns])


class Renderer:
    """Encodes predictions as JSON, with the `unsure` thresholds applied and explanations on request."""

    def __init__(self, config: Config, sensor_names: Sequence[str]) -> None:
        self._thresholds = tuple(config.output.thresholds.items())
        self._sensor_names = sensor_names

    def render(
        self,
        ids: Sequence[Any],
        scores: Scores,
        segment: ScoreSegment,
        explain: str,
        counts: Counter[tuple[str | None, str]],
    ) -> Rendered:
        """Encode each row of the segment as a JSON object, and count it in `counts` by class and status."""
        names: Sequence[str | None] = segment.names or [None]
        choices = np.empty((2, len(segment.probabilities)), np.int64)
        cells = np.zeros(len(names) * len(STATUSES), np.int64)
        least = _least_probabilities(segment.names, self._thresholds)
        _choose(
            np.ascontiguousarray(segment.probabilities), scores.statuses[segment.rows], least, choices, cells
        )
        for cell, count in enumerate(cells.tolist()):
            if count:
                counts[names[cell // len(STATUSES)], STATUSES[cell % len(STATUSES)]] += count
        columns = (
            ids[segment.rows],
            scores.learned[segment.rows].tolist(),
            segment.probabilities.T.ravel().tolist(),
        )
        predictions = _template(segment.names).fill(columns, choices)
        if explain == "none" or scores.fused is None:
            return Rendered(predictions, choices[_STATUS])
        explanations = self._explanations(
            scores.fused, scores.tokens if explain == "tokens" else None, segment
        )
        explained = [
            b"%b,%b" % (prediction[:-1], encode(explanation)[1:])
            for prediction, explanation in zip(predictions, explanations, strict=True)
        ]
        return Rendered(explained, choices[_STATUS])

    def _explanations(
        self, opinions: Opinions, tokens: list[list[dict[str, Any]]] | None, segment: ScoreSegment
    ) -> Iterator[Explanation]:
        priors = opinions.prior[segment.rows][:, segment.columns].tolist()
        return map(
            Explanation,
            (dict(zip(segment.names, prior, strict=True)) for prior in priors),
            self._sensors(opinions, segment),
            repeat(None) if tokens is None else tokens[segment.rows],
        )

    def _sensors(self, opinions: Opinions, segment: ScoreSegment) -> Iterator[dict[str, dict[str, float]]]:
        posteriors = opinions.sensors[segment.rows][:, :, segment.columns]
        silent = np.asarray(np.isnan(posteriors).all(axis=2)).tolist()
        for row, row_silent in zip(posteriors, silent, strict=True):
            yield {
                name: dict(zip(segment.names, posterior, strict=True))
                for name, posterior, is_silent in zip(
                    self._sensor_names, row.tolist(), row_silent, strict=True
                )
                if not is_silent
            }


@lru_cache(maxsize=16)
def _least_probabilities(names: tuple[str, ...], thresholds: tuple[tuple[str, float], ...]) -> Floats:
    return np.array([by_class(dict(thresholds), name, names) or 0.0 for name in names], np.float64)


@kernel
def _choose(
    probabilities: Floats, statuses: Integers, least: Floats, choices: Integers, cells: Integers
) -> None:
    """Fill in each prediction's class, as an index into the segment's, and its status. Count each pair."""
    for row in range(len(probabilities)):
        best, status = 0, statuses[row]
        for column in range(1, len(least)):
            if probabilities[row, column] > probabilities[row, best]:
                best = column
        if status == OK and len(least) and probabilities[row, best] < least[best]:
            status = UNSURE
        choices[_CLASS, row], choices[_STATUS, row] = best, status
        cells[best * len(STATUSES) + status] += 1


@lru_cache(maxsize=16)
def _template(names: tuple[str, ...]) -> Template:
    """The JSON of a prediction among these classes."""
    keys = list(map(encode, names))
    columns = range(_PROBABILITIES, _PROBABILITIES + len(names))
    parts = [Part([b'{"id":']), Part(range(_ID, _ID + 1))]
    if names:
        parts += (
            Part([b',"prediction":%b,"probability":' % key for key in keys], _CLASS),
            Part(columns, _CLASS),
        )
    else:
        parts += [Part([b',"prediction":null,"probability":null,"probabilities":{'])]
    for number, key in enumerate(keys):
        before = b"," if number else b',"probabilities":{'
        parts += Part([b"%b%b:" % (before, key)]), Part(columns[number : number + 1])
    statuses = [b'},"status":%b,"learned":' % encode(status) for status in STATUSES]
    return Template([*parts, Part(statuses, _STATUS), Part(range(_LEARNED, _LEARNED + 1)), Part([b"}"])])
