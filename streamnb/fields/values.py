"""Checks and error messages that the readers of JSON values share."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Real
from types import NoneType
from typing import Any

from msgspec import UnsetType

from streamnb.errors import BadMessageError

_JSON_NAMES = {str: "a string", bool: "a boolean", list: "a list", dict: "an object", NoneType: "null"}


def wrong_type(value: object, wanted: str) -> BadMessageError:
    found = _JSON_NAMES.get(type(value), "a number" if isinstance(value, Real) else type(value).__name__)
    return BadMessageError("wrong_type", f"must be {wanted}, not {found}")


def some_names(names: Sequence[str], most: int = 8, longest: int = 40) -> str:
    """A list of names for an error message, cut short if need be."""
    shown = [repr(name[:longest]) for name in names[:most]]
    return f"[{', '.join(shown + ['...'] * (len(names) > most))}]"


def finite_number(value: object) -> float:
    """A number, or a string that spells one, as a float. Raises `BadMessageError`."""
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise wrong_type(value, "a number")
    try:
        number = float(value)
    except ValueError:
        raise BadMessageError("wrong_type", "must be a number, and this string is not one") from None
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise BadMessageError("bad_value", "must be a finite number")
    return number


def finite_numbers(values: list[Any]) -> list[float | None] | None:
    """A column of finite numbers and nulls, with the numbers as floats. None if it may hold anything else."""
    types = set(map(type, values))
    with suppress(OverflowError):
        if types <= {float, int, NoneType} and math.isfinite(sum(filter(None, values), 0.0)):
            return [value if value is None else float(value) for value in values] if int in types else values
    return None


def read_distinct(values: list[Any], types: set[type], read: Callable[[object], Any]) -> list[Any] | None:
    """Read a column of these types with one call for each distinct value other than null.

    None unless they are strings with either integers or booleans: as a key, 1 is the same as True.
    """
    if not types - {str, NoneType, UnsetType} < {int, bool}:
        return None
    results = {value: None if value is None else read(value) for value in set(values)}
    return list(map(results.__getitem__, values))
