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
UNKNOWN: Colour = (2.0, 2.0, 2.0)

FAINTEST_OPACITY = 0.05
_LEAST_DIFFERENCE = 0.05  # in any one channel
_MAX_CHARACTERS = 100
_BARE_HEX = re.compile(r"[\da-f]{6}")
_NAME_OR_SHORT_HEX = re.compile(r"[a-z]+|#[0-9a-f]{3}")
_USUAL_TEXT_COLOURS = ("initial", "windowtext", "canvastext")


def read_colour(value: str, is_background: bool = False) -> Colour | None:
    """The colour in a value of `color` or `background`, if it sets one.

    >>> {read_colour(each) for each in ("#fff", "white none", "hsl(0 0% 100%)", "ffffff")}
    {(1.0, 1.0, 1.0)}
    """
    return _read_colour(value[:_MAX_CHARACTERS], is_background)


@lru_cache(maxsize=1024)
def _read_colour(value: str, is_background: bool) -> Colour | None:
    if "url(" in value or "gradient(" in value or "var(" in value:
        return UNKNOWN
    if value in _USUAL_TEXT_COLOURS and not is_background:
        return BLACK
    for token in parse_component_value_list(f"#{value}" if _BARE_HEX.fullmatch(value) else value):
        with suppress(NotImplementedError, ArithmeticError, ValueError):  # such as a space that is not sRGB
            if isinstance(colour := parse_color(token), Color):
                if colour.alpha < FAINTEST_OPACITY:
                    return TRANSPARENT
                if colour.alpha < 1 - _LEAST_DIFFERENCE and is_background:  # what lies behind it shows
                    return UNKNOWN
                red, green, blue = (min(max(each or 0.0, 0.0), 1.0) for each in colour.to("srgb").coordinates)
                return red, green, blue
            continue
        return UNKNOWN
    return None


def attribute_colour(value: str) -> str:
    """An attribute such as `bgcolor` as CSS. The HTML standard makes a colour of nearly any text.

    >>> [attribute_colour(each) for each in ("Navy", "#fff", "fff", "#0000OO", "#ffff0", "chucknorris")]
    ['navy', '#fff', '#0f0f0f', '#000000', '#ffff00', '#c00000']
    """
    return _attribute_colour(value.strip()[:_MAX_CHARACTERS].lower())


@lru_cache(maxsize=1024)
def _attribute_colour(value: str) -> str:
    if value in ("", "transparent"):
        return ""
    if _NAME_OR_SHORT_HEX.fullmatch(value) and parse_color(value):
        return value
    digits = re.sub(r"[^0-9a-f]", "0", value.removeprefix("#"))
    width = max(-(-len(digits) // 3), 1)
    channels = [digits[each * width : (each + 1) * width].ljust(width, "0")[-8:] for each in range(3)]
    kept = max(2, *(len(channel.lstrip("0")) for channel in channels))
    return "#" + "".join(channel[-kept:][:2].zfill(2) for channel in channels)


def are_alike(one: Colour, other: Colour) -> bool:
    return (
        abs(one[0] - other[0]) < _LEAST_DIFFERENCE
        and abs(one[1] - other[1]) < _LEAST_DIFFERENCE
        and abs(one[2] - other[2]) < _LEAST_DIFFERENCE
        and one != UNKNOWN
    )
