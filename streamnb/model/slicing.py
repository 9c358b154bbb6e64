"""Slices: runs of steps that are carried out together, small enough for the processor's cache."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from streamnb.config import Config
from streamnb.model.spec import column_names
from streamnb.model.steps import LEARN, SCORE, UNKNOWN_RESIDUAL, UNLEARN, Columns, Integers, SliceSteps, Steps

MAX_STEPS = 4096
MAX_LIKELIHOODS = 2**19
MAX_CHARACTERS = 2**19
_FEW_STEPS = 16  # whose numbers are quicker to convert again than to share


def most_steps(sensors: int, classes: int) -> int:
    return max(min(MAX_STEPS, MAX_LIKELIHOODS // (sensors * max(classes, 1))), 1)


def checked_steps(
    steps: Steps, row_count: int, residuals: Integers | None, classes: int, first_epoch: int
) -> SliceSteps:
    """The steps as kernels take them, checked here since kernels do not check bounds."""
    rows, actions, labels, epochs = (np.array(each, np.int64) for each in steps)
    if not len(rows) == len(actions) == len(labels) == len(epochs):
        raise ValueError("the arrays of `steps` differ in length")
    if np.count_nonzero((labels.view(np.uint64) >= classes) & (actions & (LEARN | UNLEARN) > 0)):
        raise ValueError("a step has a label that is not one of the model's classes")
    if residuals is None:
        residuals = np.full(row_count, UNKNOWN_RESIDUAL)
    if np.count_nonzero(rows.view(np.uint64) >= len(residuals)):
        raise ValueError("a step has a row that is not one of the batch's")
    if first_epoch:
        actions[epochs < first_epoch] &= SCORE
    return SliceSteps(actions, labels, epochs, rows, np.zeros(len(rows), np.int64), residuals)


class Slicer:
    """Cuts steps into slices of bounded size, and gathers each slice's values."""

    def __init__(self, config: Config) -> None:
        self._fields = column_names(config)
        parts = {
            part: each for name, field in config.fields.items() for part, each in field.parts(name).items()
        }
        self.fields_with_words = [name for name, field in parts.items() if field.HAS_WORDS]
        self._numbers = [name for name, field in config.fields.items() if field.type == "number"]
        self._with_parts = {name: field for name, field in config.fields.items() if name not in parts}

    def slices(
        self, columns: Columns, rows: Integers, most: int, shorten: Callable[[int, int], int], cost: int = 1
    ) -> Iterator[tuple[slice, Columns]]:
        """Runs of steps with their values. `shorten` takes a run's start and end, and gives its end.

        `cost` is the memory that a character takes, as a multiple of the usual.
        """
        start, length, characters = 0, most, MAX_CHARACTERS // cost
        while start < len(rows):
            end = shorten(start, min(start + length, len(rows)))
            values = _take(columns, self._fields, rows[start:end])
            for name, field in self._with_parts.items():
                values = {**values, **field.split(name, values[name])}
            size = self._characters(values) if end > start + 1 else 0
            length = max(min((end - start) * characters // (2 * size + 1), most), 1)
            if size <= characters:
                yield slice(start, end), values
                start = end

    def with_number_arrays(self, values: Columns, steps: int) -> Columns:
        """A slice's values, with its numbers converted once for the three families that read them."""
        if not self._numbers or steps <= _FEW_STEPS:
            return values
        numbers = chain.from_iterable(values[name] for name in self._numbers)
        arrays: Any = np.fromiter(numbers, np.float64, len(self._numbers) * steps).reshape(-1, steps)
        return {**values, **dict(zip(self._numbers, arrays, strict=True))}

    def _characters(self, values: Columns) -> int:
        return sum(sum(map(len, filter(None, values[name]))) for name in self.fields_with_words)


def _take(columns: Columns, fields: Iterable[str], rows: Integers) -> Columns:
    first, last = int(rows[0]), int(rows[-1])
    is_run = len(rows) == 1 or (last - first == len(rows) - 1 and (np.diff(rows) == 1).all())
    take = itemgetter(slice(first, last + 1)) if is_run else itemgetter(*rows.tolist())
    return {name: take(columns[name]) for name in fields}
