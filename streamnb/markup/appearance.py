"""Whether text in a given style can be seen."""

import re
from typing import NamedTuple

_OFFSETS = ("left", "top", "text-indent", "margin-left", "margin-top")
_SIZES = ("height", "max-height", "width", "max-width")
PROPERTIES = frozenset(
    {"display", "visibility", "opacity", "font-size", "font", "overflow", *_OFFSETS, *_SIZES}
    | {"color", "background", "background-color", "background-image"}
)

_USUAL_PIXELS = 16.0
_UNREADABLE_PIXELS = 2.0  # of a font or a box: anything smaller
_OFF_SCREEN_PIXELS = -999.0
_FAINTEST_OPACITY = 0.05

_LENGTH = re.compile(r"([+-]?(?:\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})(?:e[+-]?\d)?)([a-z%]*)")
_PIXELS = {"": 1.0, "px": 1.0, "pt": 4 / 3, "pc": 16.0, "in": 96.0, "cm": 37.8, "mm": 3.78, "rem": 16.0}
_SHARES_OF_FONT = {"em": 1.0, "%": 0.01, "ex": 0.5, "ch": 0.5}
_FONT_SIZE = re.compile(r"(?:^|\s)(0|[\d.]{1,20}[a-z%]{1,4})(?:[\s/]|$)")
_NAMED_SIZE = re.compile(r"(x+-)?(small|large)|medium|initial")
_RGB = re.compile(r"rgba?\(\s*+(\d{1,3})[\s,]++(\d{1,3})[\s,]++(\d{1,3})(?:[\s,/]++([\d.%]++))?\s*+\)")
_NAMED_COLOURS = {"white": "ffffff", "black": "000000"}
_TRANSPARENT = "transparent"
_INHERITED = ("", "inherit", "unset", "currentcolor")


class Appearance(NamedTuple):
    """What an element passes on to its content."""

    is_removed: bool = False  # nothing inside it can undo this
    is_invisible: bool = False
    font_pixels: float = _USUAL_PIXELS
    colour: str = "000000"
    background: str = "ffffff"

    @property
    def hides_text(self) -> bool:
        is_blank = self.colour in (self.background, _TRANSPARENT)
        return self.is_removed or self.is_invisible or is_blank or self.font_pixels < _UNREADABLE_PIXELS

    def under(self, style: dict[str, str]) -> "Appearance":
        """The appearance of a child with this style."""
        is_removed, is_invisible, font_pixels, colour, background = self
        for name, value in style.items():
            if value in _INHERITED:
                continue
            if name == "color":
                colour = _colour(value)
            elif name.startswith("background"):
                if value != "none" and (own := _colour(value)) != _TRANSPARENT:
                    background = own  # an image's is unlike any colour
            elif name == "font-size":
                font_pixels = _font_pixels(value, self.font_pixels)
            elif name == "font" and (size := _FONT_SIZE.search(value)):
                font_pixels = _font_pixels(size[1], self.font_pixels)
            elif name == "visibility":
                is_invisible = value in ("hidden", "collapse")
            elif _removes(name, value, style):
                is_removed = True
        return Appearance(is_removed, is_invisible, font_pixels, colour, background)


def _removes(name: str, value: str, style: dict[str, str]) -> bool:
    if name == "display":
        return value == "none"
    if name == "opacity":
        return _pixels(value, 1.0, 1.0) < _FAINTEST_OPACITY
    if name in _SIZES:
        return style.get("overflow") in ("hidden", "clip") and _pixels(value) < _UNREADABLE_PIXELS
    return name in _OFFSETS and _pixels(value) <= _OFF_SCREEN_PIXELS


def _pixels(value: str, font_pixels: float = _USUAL_PIXELS, otherwise: float = _USUAL_PIXELS) -> float:
    if not (length := _LENGTH.fullmatch(value)):
        return otherwise
    unit = _PIXELS.get(length[2]) or _SHARES_OF_FONT.get(length[2], 1.0) * font_pixels
    return float(length[1]) * unit


def _font_pixels(value: str, inherited: float) -> float:
    pixels = _pixels(value, inherited, _USUAL_PIXELS if _NAMED_SIZE.fullmatch(value) else inherited)
    return inherited if pixels < 0 else pixels


def _colour(value: str) -> str:
    """One spelling for each colour, as far as text is usually hidden with it.

    >>> {_colour(each) for each in ("#fff", "white", "rgb(255, 255, 255)", "ffffff")}
    {'ffffff'}
    """
    if rgb := _RGB.fullmatch(value):
        is_clear = _pixels(rgb[4] or "1", 1.0, 1.0) < _FAINTEST_OPACITY
        return _TRANSPARENT if is_clear else "".join(f"{int(part):02x}" for part in rgb.groups()[:3])
    if len(value) == 4 and value[0] == "#":
        return "".join(2 * digit for digit in value[1:])
    return _NAMED_COLOURS.get(value) or value.removeprefix("#")
