"""Formatting of figures, names and tables, shared by the terminal and the reports."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from streamnb.monitor.logs import printable

HOW_TO_SHUFFLE = "Shuffle its rows, as with `shuf`, keeping any header first, and run again"


class TextTable(NamedTuple):
    """A table of plain text. The first `text_columns` are aligned left, and the others are figures."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    text_columns: int = 1
    legend: Sequence[str] = ()


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def shorten(text: str, longest: int = 40) -> str:
    text = one_line(text)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def shorten_sensor(name: str, longest: int = 48) -> str:
    """Shorten a sensor's field and not its kind, which tells it from the field's other sensors.

    >>> shorten_sensor("a_long_name.pairs", 12), shorten_sensor("forest")
    ('a_lon….pairs', 'forest')
    """
    field, dot, kind = name.rpartition(".")
    return shorten(field, longest - len(dot + kind)) + dot + kind


def some(names: Sequence[str], most: int = 8) -> str:
    """
    >>> some(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    shown = ", ".join(repr(name[:60]) for name in names[:most]) or "nothing"
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def percent(share: float | None, decimals: int = 2) -> str:
    return "-" if share is None or math.isnan(share) else f"{share:.{decimals}%}"


def small_percent(share: float) -> str:
    """A share with three significant digits, however small it is.

    >>> small_percent(0), small_percent(1 / 3_000_000), small_percent(0.12345)
    ('0%', '0.0000333%', '12.3%')
    """
    return "-" if math.isnan(share) else f"{Decimal(f'{100 * share:.3g}'):f}%"


def figure(value: float | None, decimals: int = 3) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.{decimals}f}"


def count(number: int, noun: str, plural: str = "") -> str:
    """
    >>> count(1, "row"), count(1200, "class", "classes")
    ('1 row', '1,200 classes')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def field_of(sensor: str) -> str:
    return sensor.rpartition(".")[0]
