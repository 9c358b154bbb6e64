"""Colours of text and backgrounds, and whether a person can tell two apart."""

import re
from contextlib import suppress
from functools import lru_cache

from tinycss2 import parse_component_value_list
from tinycss2.color4 import Color, parse_color

Colour = tuple[float, float, float]  # red, green and blue, from 0 to 1

BLACK: Colour = (0.0, 0.0, 0.0)
WHITE: Colour = (1.0, 1.0, 1.0)
# These two lie far from every colour.
TRANSPARENT: Colour = (-1.0, -1.0, -1.0)
_UNKNOWN: Colour = (2.0, 2.0, 2.0)

FAINTEST_OPACITY = 0.05
_LEAST_DIFFERENCE = 0.05  # in any one channel
_MAX_CHARACTERS = 100
_BARE_HEX = re.compile(r"[\da-f]{6}")


def read_colour(value: str) -> Colour | None:
    """The colour in a value of `color` or `background`, if it sets one.

    >>> {read_colour(each) for each in ("#fff", "white none", "hsl(0 0% 100%)", "ffffff")}
    {(1.0, 1.0, 1.0)}
    """
    return _read_colour(value[:_MAX_CHARACTERS])


@lru_cache(maxsize=1024)
def _read_colour(value: str) -> Colour | None:
    if "url(" in value or "gradient(" in value or "var(" in value:
        return _UNKNOWN
    for token in parse_component_value_list(f"#{value}" if _BARE_HEX.fullmatch(value) else value):
        with suppress(NotImplementedError, ArithmeticError, ValueError):  # such as a space that is not sRGB
            if isinstance(colour := parse_color(token), Color):
                if colour.alpha < FAINTEST_OPACITY:
                    return TRANSPARENT
                red, green, blue = (min(max(each or 0.0, 0.0), 1.0) for each in colour.to("srgb").coordinates)
                return red, green, blue
            continue
        return _UNKNOWN
    return None


def are_alike(one: Colour, other: Colour) -> bool:
    return (
        abs(one[0] - other[0]) < _LEAST_DIFFERENCE
        and abs(one[1] - other[1]) < _LEAST_DIFFERENCE
        and abs(one[2] - other[2]) < _LEAST_DIFFERENCE
        and one != _UNKNOWN
    )
