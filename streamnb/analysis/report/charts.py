"""The geometry of line charts and heat maps. The templates draw them, so all text is escaped in one place."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.steps import Floats

# The style sheet has a light and a dark value for each.
COLOURS = ("blue", "orange", "green", "purple", "red", "olive")
GREY = "grey"

MAP_SIDE = 200
# Over this, a narrow chart shows every second label of its horizontal axis.
_MAX_AXIS_CHARACTERS = 42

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
    is_reference: bool = False
    dots: Sequence[float] = ()  # a radius for each point


class _PlacedLine(NamedTuple):
    """A series with its points in percent of the plot."""

    line: Line
    points: list[tuple[float, float]]


class LineChart:
    """A line chart with its ticks and points laid out, ready for the template."""

    def __init__(self, title: str, x: Axis, y: Axis, lines: Sequence[Line]) -> None:
        self.title, self.x, self.y = title, x, y
        self.x_ticks = [(round(100 * x.share(tick), 2), x.format_tick(tick)) for tick in x.ticks]
        self.y_ticks = [(round(100 * (1 - y.share(tick)), 2), y.format_tick(tick)) for tick in y.ticks]
        longest = max(len(label) for _, label in self.x_ticks)
        self.is_crowded = len(self.x_ticks) * (longest + 1) > _MAX_AXIS_CHARACTERS
        self.lines = [_PlacedLine(line, self._place(line)) for line in lines]

    def _place(self, line: Line) -> list[tuple[float, float]]:
        return [
            (round(100 * self.x.share(x), 2), round(100 * (1 - self.y.share(y)), 2))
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


class Shade(NamedTuple):
    """A colour of the style sheet, and how much of it is mixed into the background."""

    colour: str
    percent: int


class Cell(NamedTuple):
    """One rectangle of a heat map."""

    x: float
    y: float
    width: float
    height: float
    shade: Shade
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


def shade(factor: float) -> Shade:
    """
    >>> [tuple(shade(factor)) for factor in (0, 1, 2, math.inf)]
    [('blue', 100), ('blue', 0), ('orange', 50), ('orange', 100)]
    """
    if math.isnan(factor):
        return Shade("no-data", 100)
    strength = math.log(min(max(factor, 1 / STRONGEST_FACTOR), STRONGEST_FACTOR), STRONGEST_FACTOR)
    return Shade("orange" if strength > 0 else "blue", round(100 * abs(strength)))
