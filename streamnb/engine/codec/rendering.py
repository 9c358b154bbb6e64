"""Rendering of the model's scores as JSON predictions."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from streamnb.config import Config, class_key
from streamnb.model.steps import OK, STATUSES, UNSURE, Floats, Opinions, Scores


class Prediction(Struct, gc=False, omit_defaults=True):
    """One published prediction. The attributes are its JSON keys, in order."""

    id: Any
    prediction: str | None
    probability: float | None
    probabilities: Any
    status: str
    learned: int
    prior: dict[str, float] | None = None
    sensors: dict[str, dict[str, float]] | None = None
    tokens: list[dict[str, Any]] | None = None


class ScoreSegment(NamedTuple):
    """Consecutive rows of `Scores` that have the same active classes."""

    rows: slice
    columns: list[int]
    names: tuple[str, ...]
    probabilities: Floats


def split_segments(scores: Scores, classes: Sequence[str]) -> Iterator[ScoreSegment]:
    """Split scores wherever the set of active classes changes. An inactive class is NaN."""
    absent = np.isnan(scores.probabilities)
    if not absent.any():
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
        self._thresholds = {class_key(name): least for name, least in config.output.thresholds.items()}
        self._sensor_names = sensor_names
        self._encoder = msgspec.json.Encoder()

    def render(
        self,
        ids: Sequence[Any],
        scores: Scores,
        segment: ScoreSegment,
        explain: str,
        counts: Counter[tuple[str | None, str]],
    ) -> list[bytes]:
        """Encode each row of the segment as a JSON object, and count it in `counts` by class and status."""
        names: Sequence[str | None] = segment.names or [None]
        statuses = scores.statuses[segment.rows]
        if segment.names:
            best = segment.probabilities.argmax(axis=1)
            top = segment.probabilities[np.arange(len(best)), best]
            if self._thresholds:
                least = np.array([self._thresholds.get(class_key(name), 0.0) for name in segment.names])
                statuses = np.where((statuses == OK) & (top < least[best]), UNSURE, statuses)
            tables = map(_probabilities_type(segment.names), *segment.probabilities.T.tolist())
            probability_columns: list[Iterable[Any]] = [top.tolist(), tables]
        else:
            best = np.zeros(len(statuses), np.int64)
            probability_columns = [repeat(None), repeat({})]
        for cell, count in enumerate(np.bincount(best * len(STATUSES) + statuses).tolist()):
            if count:
                counts[names[cell // len(STATUSES)], STATUSES[cell % len(STATUSES)]] += count
        predictions = map(
            Prediction,
            ids[segment.rows],
            map(names.__getitem__, best.tolist()),
            *probability_columns,
            map(STATUSES.__getitem__, statuses.tolist()),
            scores.learned[segment.rows].tolist(),
            *self._explanations(scores, segment, explain),
        )
        return list(map(self._encoder.encode, predictions))

    def _explanations(self, scores: Scores, segment: ScoreSegment, explain: str) -> list[Iterable[Any]]:
        if explain == "none" or scores.fused is None:
            return []
        priors = scores.fused.prior[segment.rows][:, segment.columns].tolist()
        columns: list[Iterable[Any]] = [
            (dict(zip(segment.names, prior, strict=True)) for prior in priors),
            self._sensors(scores.fused, segment),
        ]
        if explain == "tokens" and scores.tokens is not None:
            columns.append(scores.tokens[segment.rows])
        return columns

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
def _probabilities_type(names: tuple[str, ...]) -> Callable[..., object]:
    """A constructor for the `probabilities` object of these classes. A struct is cheaper than a dict."""
    renamed = {f"class{number}": name for number, name in enumerate(names)}
    try:
        return msgspec.defstruct("Probabilities", list(renamed), rename=renamed, gc=False)
    except ValueError:  # a name that needs escaping
        return lambda *row: dict(zip(names, row, strict=True))
