"""Scores to the JSON of predictions."""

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
    id: Any
    prediction: str | None
    probability: float | None
    probabilities: Any
    status: str
    learned: int
    prior: dict[str, float] | None = None
    sensors: dict[str, dict[str, float]] | None = None
    tokens: list[dict[str, Any]] | None = None


class Stretch(NamedTuple):
    """Consecutive rows of `Scores` in which the same classes are in play."""

    rows: slice
    columns: list[int]
    names: tuple[str, ...]
    probabilities: Floats


def stretches(scores: Scores, classes: Sequence[str]) -> Iterator[Stretch]:
    absent = np.isnan(scores.probabilities)
    if not absent.any():
        if len(absent):
            yield Stretch(
                slice(0, len(absent)), list(range(len(classes))), tuple(classes), scores.probabilities
            )
        return
    changes = np.flatnonzero((absent[1:] != absent[:-1]).any(axis=1)) + 1
    for start, end in pairwise([0, *changes.tolist(), len(absent)]):
        columns = np.flatnonzero(~absent[start]).tolist()
        names = tuple(classes[column] for column in columns)
        yield Stretch(slice(start, end), columns, names, scores.probabilities[start:end, columns])


class Renderer:
    def __init__(self, config: Config, sensor_names: Sequence[str]) -> None:
        self._thresholds = {class_key(name): least for name, least in config.output.thresholds.items()}
        self._sensor_names = sensor_names
        self._encoder = msgspec.json.Encoder()

    def render(
        self,
        ids: Sequence[Any],
        scores: Scores,
        stretch: Stretch,
        explain: str,
        counts: Counter[tuple[str | None, str]],
    ) -> list[bytes]:
        """One JSON object for each row of the stretch, counted in `counts` by class and status."""
        names: Sequence[str | None] = stretch.names or [None]
        statuses = scores.statuses[stretch.rows]
        if stretch.names:
            best = stretch.probabilities.argmax(axis=1)
            top = stretch.probabilities[np.arange(len(best)), best]
            if self._thresholds:
                least = np.array([self._thresholds.get(class_key(name), 0.0) for name in stretch.names])
                statuses = np.where((statuses == OK) & (top < least[best]), UNSURE, statuses)
            tables = map(_table_type(stretch.names), *stretch.probabilities.T.tolist())
            chances: list[Iterable[Any]] = [top.tolist(), tables]
        else:
            best = np.zeros(len(statuses), np.int64)
            chances = [repeat(None), repeat({})]
        for cell, count in enumerate(np.bincount(best * len(STATUSES) + statuses).tolist()):
            if count:
                counts[names[cell // len(STATUSES)], STATUSES[cell % len(STATUSES)]] += count
        predictions = map(
            Prediction,
            ids[stretch.rows],
            map(names.__getitem__, best.tolist()),
            *chances,
            map(STATUSES.__getitem__, statuses.tolist()),
            scores.learned[stretch.rows].tolist(),
            *self._explanations(scores, stretch, explain),
        )
        return list(map(self._encoder.encode, predictions))

    def _explanations(self, scores: Scores, stretch: Stretch, explain: str) -> list[Iterable[Any]]:
        if explain == "none" or scores.fused is None:
            return []
        priors = scores.fused.prior[stretch.rows][:, stretch.columns].tolist()
        columns: list[Iterable[Any]] = [
            (dict(zip(stretch.names, prior, strict=True)) for prior in priors),
            self._sensors(scores.fused, stretch),
        ]
        if explain == "tokens" and scores.tokens is not None:
            columns.append(scores.tokens[stretch.rows])
        return columns

    def _sensors(self, opinions: Opinions, stretch: Stretch) -> Iterator[dict[str, dict[str, float]]]:
        posteriors = opinions.sensors[stretch.rows][:, :, stretch.columns]
        silent = np.asarray(np.isnan(posteriors).all(axis=2)).tolist()
        for row, row_silent in zip(posteriors, silent, strict=True):
            yield {
                name: dict(zip(stretch.names, posterior, strict=True))
                for name, posterior, is_silent in zip(
                    self._sensor_names, row.tolist(), row_silent, strict=True
                )
                if not is_silent
            }


@lru_cache(maxsize=16)
def _table_type(names: tuple[str, ...]) -> Callable[..., object]:
    """What takes each class's probability and encodes as an object. A struct is cheaper than a dict."""
    renamed = {f"class{number}": name for number, name in enumerate(names)}
    try:
        return msgspec.defstruct("Probabilities", list(renamed), rename=renamed, gc=False)
    except ValueError:  # a name that needs escaping
        return lambda *row: dict(zip(names, row, strict=True))
