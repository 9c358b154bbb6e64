"""A kernel never reads an array inside a named tuple as one of another type or layout."""

from typing import NamedTuple

import numpy as np

from streamnb.model.jit import kernel


class Inner(NamedTuple):
    first: np.ndarray
    second: np.ndarray


class Swapped(NamedTuple):
    second: np.ndarray
    first: np.ndarray


class Outer(NamedTuple):
    offset: int
    inner: Inner


def test_each_type_of_a_nested_member_gets_code_of_its_own():
    read = kernel(lambda outer: outer.offset + outer.inner.first[1])
    numbers = np.arange(10, 14)
    cases = [
        (Inner(numbers, numbers), 12),
        (Inner(numbers[::2], numbers), 13),
        (Inner(numbers + 0.5, numbers), 12.5),
        (Swapped(numbers, -numbers), -10),
    ]
    for inner, wanted in cases * 2:
        assert read(Outer(1, inner)) == wanted
    assert len(read.__wrapped__.signatures) == len(cases)
