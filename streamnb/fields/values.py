"""Checks and error messages that the readers of JSON values share."""

import math
from collections.abc import Sequence
from numbers import Real
from types import NoneType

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
