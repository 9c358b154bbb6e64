"""Numbers as spreadsheets show them: decimal commas, thousands separators, currency signs."""

import math
import re
from collections.abc import Iterable

from streamnb.transport.files.options import DecimalMark
from streamnb.unicode import nfkc

_MARKS: tuple[DecimalMark, ...] = (".", ",")
_CURRENCY = re.compile(r"^([-+]?)[$€£¥₹] ?| ?[$€£¥₹]$")
_NEGATIVE = re.compile(r"\(([^-+]+)\)|([^-+]+)-")  # as accountants write it


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    return re.compile(rf"([-+]?)(?=[{mark}]?\d)({grouped}|\d*)(?:[{mark}](\d*))?([eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def values_by_mark(cell: str) -> dict[DecimalMark, float]:
    """The cell's value under each decimal mark that makes it a number.

    >>> values_by_mark("1.234,5"), values_by_mark("1,234"), values_by_mark("12 kg")
    ({',': 1234.5}, {'.': 1234.0, ',': 1.234}, {})
    """
    if cell.isascii() and cell.isdigit():
        return dict.fromkeys(_MARKS, float(cell))
    text = nfkc(cell).replace("−", "-").strip()
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    text = _CURRENCY.sub(r"\1", text)
    values = {}
    for mark in _MARKS:
        if match := _PATTERNS[mark].fullmatch(text):
            sign, whole, fraction, exponent = match.groups("")
            digits = whole if whole.isdigit() else re.sub(r"\D", "", whole)
            values[mark] = float(f"{sign}0{digits}.{fraction}{exponent}")
    return values


def read_number(cell: str) -> float | None:
    """The cell as a finite number, if it is one under either decimal mark. The point comes first.

    >>> read_number("-3,5"), read_number("1 200"), read_number("three")
    (-3.5, 1200.0, None)
    """
    return next(filter(math.isfinite, values_by_mark(cell).values()), None)


def unambiguous_marks(cells: Iterable[str]) -> set[DecimalMark]:
    """The decimal marks of the cells that can be read in only one way."""
    return {mark for values in map(values_by_mark, set(cells)) if len(values) == 1 for mark in values}
