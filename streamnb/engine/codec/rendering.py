"""Rendering of the model's scores as JSON predictions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from msgspec import Raw
from msgspec.json import encode

from streamnb.class_names import by_class
from streamnb.config import Config
from streamnb.engine.codec.template import Part, Template
from streamnb.model.jit import kernel
from streamnb.model.steps import OK, STATUSES, UNSURE, Floats, Integers, Opinions, Scores

_ID, _LEARNED, _PROBABILITIES = range(3)  # the template's columns; the last is one for each class
_CLASS, _STATUS, _OPENINGS = range(3)  # and its choices; the last is one for each sensor
_SILENT, _FIRST, _LATER = range(3)  # how a sensor's opinion opens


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
        self._sensor_names = tuple(sensor_names)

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
        for cell, number in enumerate(cells.tolist()):
            if number:
                counts[names[cell // len(STATUSES)], STATUSES[cell % len(STATUSES)]] += number
        columns = [
            ids[segment.rows],
            scores.learned[segment.rows].tolist(),
            segment.probabilities.T.ravel().tolist(),
        ]
        if explain == "none" or scores.fused is None:
            return Rendered(_template(segment.names).fill(columns, choices), choices[_STATUS])
        opinions, openings = _opinion_columns(scores.fused, segment)
        tokens, reasons = (scores.tokens, scores.reasons) if explain == "tokens" else (None, None)
        template = _template(segment.names, self._sensor_names, b"}" if tokens is None else b"")
        predictions = template.fill([*columns, *opinions], np.vstack([choices, openings]))
        if tokens is not None and reasons is not None:
            lists = (
                repeat(b',"tokens":'),
                tokens.encoded[segment.rows],
                repeat(b',"reasons":'),
                reasons.encoded[segment.rows],
            )
            predictions = list(map(b"".join, zip(predictions, *lists, repeat(b"}"))))
        return Rendered(predictions, choices[_STATUS])


def _opinion_columns(opinions: Opinions, segment: ScoreSegment) -> tuple[list[list[Any]], Integers]:
    """The template's columns for the prior and the sensors, and its choices for each sensor."""
    prior = opinions.prior[segment.rows].T[segment.columns]
    posteriors = opinions.sensors[segment.rows].transpose(1, 2, 0)[:, segment.columns]
    speaks = ~np.isnan(posteriors).all(axis=1)
    if not speaks.all():
        posteriors, nothing = posteriors.astype(object), np.empty(1, object)
        nothing[0] = Raw(b"")
        posteriors.transpose(0, 2, 1)[~speaks] = nothing
    openings = np.where(speaks, np.minimum(speaks.cumsum(axis=0), _LATER), _SILENT)
    return [prior.ravel().tolist(), posteriors.ravel().tolist()], openings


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
def _template(names: tuple[str, ...], sensors: tuple[str, ...] = (), end: bytes = b"}") -> Template:
    """The JSON of a prediction among these classes, with the opinions of any sensors."""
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
    parts += Part(statuses, _STATUS), Part(range(_LEARNED, _LEARNED + 1))
    return Template([*parts, *(_opinion_parts(keys, sensors, columns.stop) if sensors else ()), Part([end])])


def _opinion_parts(keys: list[bytes], sensors: tuple[str, ...], first_column: int) -> Iterator[Part]:
    """The prior and the sensors. Every part of a silent sensor is empty."""
    columns = (Part(range(column, column + 1)) for column in count(first_column))
    befores = [b"%b%b:" % (b"," if number else b"", key) for number, key in enumerate(keys)]
    yield Part([b',"prior":{'])
    for before in befores:
        yield from (Part([before]), next(columns))
    yield Part([b'},"sensors":{'])
    for choice, sensor in enumerate(map(encode, sensors), _OPENINGS):
        yield Part([b"", b"%b:{" % sensor, b",%b:{" % sensor], choice)
        for before in befores:
            yield from (Part([b"", before, before], choice), next(columns))
        yield Part([b"", b"}", b"}"], choice)
    yield Part([b"}"])
