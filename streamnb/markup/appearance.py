"""Whether text in a given style can be seen."""

import re
from itertools import chain
from typing import NamedTuple

from streamnb.markup.colours import (
    BLACK,
    FAINTEST_OPACITY,
    TRANSPARENT,
    UNKNOWN,
    WHITE,
    Colour,
    are_alike,
    read_colour,
)
from streamnb.markup.css import SCREEN_PIXELS

_POSITIONS = {"left": 1, "top": 1, "right": -1, "bottom": -1}  # which way each moves a box
_OFFSETS = ("text-indent", "margin-left", "margin-top")
# Each size of a box, and what keeps the box open though that size is nothing.
_SIZES = {
    **dict.fromkeys(("height", "max-height"), ("min-height", "padding", "padding-top", "padding-bottom")),
    **dict.fromkeys(("width", "max-width"), ("min-width",)),
}
_CLIPPING = re.compile(r"hidden|clip|auto|scroll")
_OVERFLOWS = ("overflow", "overflow-x", "overflow-y")
# The values with which a property shows nothing of an element.
_REMOVING = {
    "display": re.compile(r"^none$"),
    "content-visibility": re.compile(r"^hidden$"),
    "clip": re.compile(r"^rect\(\s*+(?:[01](?:px)?[\s,]*+){4}\)"),
    "clip-path": re.compile(r"^(?:inset\(\s*+(?:[5-9]\d|100)%\s*+\)|circle\(\s*+0(?:px|%)?[\s)])"),
    "filter": re.compile(r"opacity\(\s*+0%?\s*+\)"),
    "transform": re.compile(r"scale[xy]?\(\s*+0(?:\.0\d*+)?\s*+[,)]|translate[xy]?\(\s*+-\d{4,9}px"),
    "scale": re.compile(r"^0(?:\.0\d*+)?(?:\s|$)"),
}
PROPERTIES = frozenset(
    {"visibility", "opacity", "font-size", "font", "position", *_REMOVING}
    | {"color", "background", "background-color", "background-image", "text-shadow"}
    | {"background-clip", "-webkit-background-clip", "margin"}
    | {*_POSITIONS, *_OFFSETS, *_SIZES, *_OVERFLOWS, *chain.from_iterable(_SIZES.values())}
)

_USUAL_PIXELS = 16.0
_UNREADABLE_PIXELS = 2.0  # of a font or a box: anything smaller
_OFF_SCREEN_PIXELS = -999.0

_LENGTH = re.compile(r"([+-]?(?:\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})(?:e[+-]?\d)?)([a-z%]*)")
_PIXELS = {"": 1.0, "px": 1.0, "pt": 4 / 3, "pc": 16.0, "in": 96.0, "cm": 37.8, "mm": 3.78, "rem": 16.0}
_SHARES_OF_FONT = {"em": 1.0, "%": 0.01, "ex": 0.5, "ch": 0.5}
_FONT_SIZE = re.compile(r"(?:^|\s)(0|[\d.]{1,20}[a-z%]{1,4}|(?:x{1,3}-)?(?:small|large)|medium)(?:[\s/]|$)")
_NAMED_SIZE = re.compile(r"(x+-)?(small|large)|medium|initial")
_INHERITED = ("", "inherit", "unset", "currentcolor")


class Appearance(NamedTuple):
    """What an element passes on to its content."""

    is_removed: bool = False  # nothing inside it can undo this
    is_invisible: bool = False
    font_pixels: float = _USUAL_PIXELS
    colour: Colour = BLACK
    background: Colour = WHITE
    is_painted: bool = False  # by a shadow or a background in the letters' shape, whatever their colour

    @property
    def hides_text(self) -> bool:
        is_blank = self.colour == TRANSPARENT or are_alike(self.colour, self.background)
        is_blank &= not self.is_painted
        return self.is_removed or self.is_invisible or is_blank or self.font_pixels < _UNREADABLE_PIXELS

    def under(self, style: dict[str, str]) -> "Appearance":
        """The appearance of a child with this style."""
        is_removed, is_invisible, font_pixels, colour, background, is_painted = self
        for name, value in style.items():
            if value in _INHERITED:
                continue
            if name == "color":
                colour = read_colour(value) or colour
            elif name == "text-shadow":
                is_painted = _shows_as_shadow(value, background)
            elif name.endswith("background-clip"):
                is_painted |= value == "text"
            elif name.startswith("background"):
                if (own := read_colour(value, is_background=True)) and own != TRANSPARENT:
                    background = UNKNOWN if _has_image(style) else own
            elif name == "font-size":
                font_pixels = _font_pixels(value, self.font_pixels)
            elif name == "font" and (size := _FONT_SIZE.search(value)):
                font_pixels = _font_pixels(size[1], self.font_pixels)
            elif name == "visibility":
                is_invisible = value in ("hidden", "collapse")
            elif _removes(name, value, style):
                is_removed = True
        return Appearance(is_removed, is_invisible, font_pixels, colour, background, is_painted)


def _has_image(style: dict[str, str]) -> bool:
    """Whether an image lies over the background's colour."""
    return any(read_colour(style.get(name, "")) == UNKNOWN for name in ("background", "background-image"))


def _shows_as_shadow(value: str, background: Colour) -> bool:
    shadow = read_colour(value)
    return shadow is not None and shadow != TRANSPARENT and not are_alike(shadow, background)


def _removes(name: str, value: str, style: dict[str, str]) -> bool:
    if name in _REMOVING:
        return bool(_REMOVING[name].search(value))
    if name == "opacity":
        return _pixels(value, 1.0, 1.0) < FAINTEST_OPACITY
    if name in _SIZES:
        is_clipped = any(_CLIPPING.match(style.get(each, "")) for each in _OVERFLOWS)
        return (
            is_clipped
            and _is_nothing(value)
            and all(_is_nothing(style.get(each, "0")) for each in _SIZES[name])
        )
    if name == "margin":
        sides = value.split() or ["0"]
        top, left = sides[0], sides[3 if len(sides) > 3 else min(len(sides) - 1, 1)]
        return min(_pixels(top), _pixels(left)) <= _OFF_SCREEN_PIXELS
    if name in _POSITIONS:
        return (
            style.get("position", "static") != "static"
            and _pixels(value) * _POSITIONS[name] <= _OFF_SCREEN_PIXELS
        )
    return name in _OFFSETS and _pixels(value) <= _OFF_SCREEN_PIXELS


def _is_nothing(lengths: str) -> bool:
    """Whether a box's lengths leave no room to read. A percentage is of the screen."""
    return all(
        _pixels(each, SCREEN_PIXELS if each.endswith("%") else _USUAL_PIXELS) < _UNREADABLE_PIXELS
        for each in lengths.split()
    )


def _pixels(value: str, font_pixels: float = _USUAL_PIXELS, otherwise: float = _USUAL_PIXELS) -> float:
    if not (length := _LENGTH.fullmatch(value.removeprefix("calc(").rstrip(") "))):
        return otherwise
    unit = _PIXELS.get(length[2]) or _SHARES_OF_FONT.get(length[2], 1.0) * font_pixels
    return float(length[1]) * unit


def _font_pixels(value: str, inherited: float) -> float:
    pixels = _pixels(value, inherited, _USUAL_PIXELS if _NAMED_SIZE.fullmatch(value) else inherited)
    return inherited if pixels < 0 else pixels
