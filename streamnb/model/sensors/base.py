"""The one contract that all sensors keep. Sensors of a family run together, as a bank."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamnb.errors import StateError
from streamnb.model.steps import Columns, Floats, Integers

Arrays = dict[str, NDArray[Any]]
Records = NDArray[Any]  # of a structured type

SILENT = -1.0  # the gain of a sensor with nothing to say
NO_CUE = -1  # the column of a cue that a sensor does not have


class Lessons(NamedTuple):
    """A run of steps, each with its own row of the columns."""

    actions: Integers
    labels: Integers
    epochs: Integers


class Readings(NamedTuple):
    """What the sensors make of each step's event, while that step's label is not in the counts."""

    likelihoods: Floats  # steps × (sensors, then cues) × classes, as logs, each up to a constant
    gains: Floats  # steps × sensors: what tempering multiplies the logs by, or SILENT


class Bank(Protocol):
    """`names` and `kept` are the names of a bank's sensors, now and when it was dumped."""

    names: list[str]

    def run(self, columns: Columns, lessons: Lessons, readings: Readings) -> None:
        """For each step in order: unlearn, then read, then learn, as far as its action asks."""

    def add_class(self, key: str) -> None: ...

    def decay(self, factor: float) -> None: ...

    def dump(self) -> Arrays: ...

    def load(self, arrays: Arrays, kept: list[str], since: Mapping[str, int]) -> None:
        """Take over the counts of sensors that remain. Each ignores steps from before its `since` epoch."""

    def counts(self, class_order: Integers) -> Iterator[tuple[str, bytes]]:
        """Each sensor's counts, in a form that does not depend on the order of learning."""


def matching(names: list[str], kept: list[str]) -> tuple[Integers, Integers]:
    """The positions, now and before, of the names that are in both lists."""
    before = {name: position for position, name in enumerate(kept)}
    pairs = [(position, before[name]) for position, name in enumerate(names) if name in before]
    now, then = np.array(pairs, np.int64).reshape(-1, 2).T
    return now, then


def stored(
    arrays: Arrays, name: str, shape: tuple[int | None, ...], dtype: type = np.float64
) -> NDArray[Any]:
    """A stored array, checked, since kernels trust what they are given. None in `shape` is any length."""
    array = arrays.get(name)
    if array is None or array.dtype != dtype or array.ndim != len(shape):
        raise StateError(f"the stored model lacks the array `{name}`")
    if any(wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)):
        raise StateError(f"the stored model's array `{name}` has the wrong shape")
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        raise StateError(f"the stored model's array `{name}` is not finite")
    return array


def widened(array: NDArray[Any], axis: int) -> NDArray[Any]:
    """With zeros for one more class."""
    shape = list(array.shape)
    shape[axis] = 1
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis=axis)


def rounded(values: Floats) -> bytes:
    """Without the last digits, which depend on the order in which fractions were added."""
    mantissas, exponents = np.frexp(values)
    canonical: Floats = np.ldexp(np.round(mantissas * 2.0**30), exponents - 30) + 0.0
    return canonical.tobytes()
