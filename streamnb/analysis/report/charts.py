"""The geometry of line charts and heat maps. The templates draw them, so all text is escaped in one place."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.steps import Floats

COLOURS = ("#1d5fb8", "#d1641a", "#2a8a62", "#9a48b0", "#b3294e", "#7a6a1f")
GREY = "#7d8794"

# The plotting area of a line chart, in the units of its view box.
WIDTH, HEIGHT = 400, 220
MAP_SIDE = 200

_COOL, _NEUTRAL, _WARM = np.array([[29, 95, 184], [247, 247, 245], [200, 78, 16]])
_NO_DATA = "#dfe2e6"
# A heat map's colour is at its strongest at this factor above or below 1.
STRONGEST_FACTOR = 4


class Axis(NamedTuple):
    """A linear axis of a line chart."""

    title: str
    ticks: Sequence[float]  # the first and the last are the axis's ends
    format_tick: Callable[[float], str]

    def share(self, value: float) -> float:
        return min(max((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0.0), 1.0)


class Line(NamedTuple):
    """One series of a line chart, in the data's units."""

    name: str
    xs: Iterable[float]
    ys: Iterable[float]
    colour: str
    dashed: bool = False
    dots: Sequence[float] = ()  # a radius for each point


class _PlacedLine(NamedTuple):
    """A series with its points in the view box's units."""

    line: Line
    points: list[tuple[float, float]]


class LineChart:
    """A line chart with its ticks and points laid out, ready for the template."""

    width, height = WIDTH, HEIGHT

    def __init__(self, title: str, x: Axis, y: Axis, lines: Sequence[Line]) -> None:
        self.title, self.x, self.y = title, x, y
        self.x_ticks = [(round(WIDTH * x.share(tick), 1), x.format_tick(tick)) for tick in x.ticks]
        self.y_ticks = [(round(HEIGHT * (1 - y.share(tick)), 1), y.format_tick(tick)) for tick in y.ticks]
        self.lines = [_PlacedLine(line, self._place(line)) for line in lines]

    def _place(self, line: Line) -> list[tuple[float, float]]:
        return [
            (round(WIDTH * self.x.share(x), 1), round(HEIGHT * (1 - self.y.share(y)), 1))
            for x, y in zip(line.xs, line.ys, strict=True)
            if not math.isnan(y)
        ]


def round_ticks(low: float, high: float, least_step: float) -> list[float]:
    """About five round numbers that enclose the range.

    >>> round_ticks(0, 5574, 1)
    [0, 1000, 2000, 3000, 4000, 5000, 6000]
    """
    wanted = max((high - low) / 6, least_step)
    step = next(
        step for digit in (1, 2, 5, 10) if (step := digit * 10 ** math.floor(math.log10(wanted))) >= wanted
    )
    last = math.ceil(high / step - 1e-9)
    first = math.floor(low / step + 1e-9)
    if first == last:
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    return [number * step for number in range(first, last + 1)]


class Cell(NamedTuple):
    """One rectangle of a heat map."""

    x: float
    y: float
    width: float
    height: float
    colour: str
    hint: str
    marked: bool


class HeatMap(NamedTuple):
    """A square heat map with its cells laid out, ready for the template."""

    title: str
    cells: list[Cell]
    side: int = MAP_SIDE


def heat_map(
    title: str, factors: Floats, widths: Floats, heights: Floats, marked: NDArray[np.bool_] | None = None
) -> HeatMap:
    """Lay out a heat map. `factors` are across × up, with 1 neutral; widths and heights each sum to 1."""
    lefts, tops = np.cumsum(widths) - widths, 1 - np.cumsum(heights)
    cells = []
    for (across, up), factor in np.ndenumerate(factors):
        box = (
            round(MAP_SIDE * float(share), 2)
            for share in (lefts[across], tops[up], widths[across], heights[up])
        )
        hint = "too few events" if math.isnan(factor) else f"{factor:.2f}"
        if widths[across] and heights[up]:
            x, y, width, height = box
            cells.append(
                Cell(
                    x, y, width, height, shade(factor), hint, marked is not None and bool(marked[across, up])
                )
            )
    return HeatMap(title, cells)


def shade(factor: float) -> str:
    """
    >>> shade(0), shade(1), shade(math.inf)
    ('#1d5fb8', '#f7f7f5', '#c84e10')
    """
    if math.isnan(factor):
        return _NO_DATA
    strength = math.log(min(max(factor, 1 / STRONGEST_FACTOR), STRONGEST_FACTOR), STRONGEST_FACTOR)
    colour = _NEUTRAL + abs(strength) * ((_WARM if strength > 0 else _COOL) - _NEUTRAL)
    return "#" + "".join(f"{round(part):02x}" for part in colour)
