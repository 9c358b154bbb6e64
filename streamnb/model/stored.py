"""A model's arrays as they are stored: plain numbers under names, checked when they are read."""

from typing import Any, TypeVar

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured
from numpy.typing import NDArray

from streamnb.errors import StateError
from streamnb.model.steps import Floats, Integers

Arrays = dict[str, NDArray[Any]]
Name = TypeVar("Name", str, int)


def stored_array(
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


def records_to_floats(records: Any) -> Floats:
    """A copy with one more dimension, along which the members lie in their declared order."""
    floats: Floats = structured_to_unstructured(records, np.dtype(np.float64), copy=True)
    return floats


def floats_to_records(floats: Floats, dtype: np.dtype[Any]) -> NDArray[Any]:
    records: NDArray[Any] = unstructured_to_structured(floats, dtype, copy=True)
    return records


def match_names(names: list[Name], stored_names: list[Name]) -> tuple[Integers, Integers]:
    """The positions, in each list, of the names that are in both."""
    before = {name: position for position, name in enumerate(stored_names)}
    pairs = [(position, before[name]) for position, name in enumerate(names) if name in before]
    now, then = np.array(pairs, np.int64).reshape(-1, 2).T
    return now, then


def rounded_bytes(values: Floats) -> bytes:
    """Values for a digest: without the last digits, which depend on the order in which they were summed."""
    mantissas, exponents = np.frexp(values)
    canonical: Floats = np.ldexp(np.round(mantissas * 2.0**30), exponents - 30) + 0.0
    return canonical.tobytes()
