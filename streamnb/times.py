"""Moments as users write them."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal

from streamnb.errors import BadMessageError

TimeUnit = Literal["seconds", "milliseconds", "microseconds"]
PER_SECOND: dict[TimeUnit, float] = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6}

# In the year 5138. A larger number is nearly always in a finer unit.
MAX_EPOCH_SECONDS = 1e11
# From 1998 to 2096. A number that is such a date in one unit is meant in that unit.
_PRESENT_SECONDS = (9e8, 4e9)
# Ten digits are left out, as they are also epoch seconds of the 2030s.
_DATE_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d){1,2})?")
# A mail's date with no zone, or with RFC 5322's "-0000", which is UTC.
_NO_ZONE = re.compile(r":\d\d(\s+-0000)?(\s+\d{4})?\s*(\(.*\))?$")


def read_time(value: str | float, unit: TimeUnit | None = None) -> float:
    """Epoch seconds from a number, from ISO 8601, or from a date as mail and Twitter write it.

    `unit` is the config's `time_unit`, where that applies. A date with no zone is UTC.

    >>> read_time("1970-01-01T01:00:00+01:00"), read_time("1970-01-02"), read_time("60")
    (0.0, 86400.0, 60.0)
    >>> read_time("Thu, 1 Jan 1970 01:01:00 +0100"), read_time(1500, "milliseconds")
    (60.0, 1.5)
    """
    if isinstance(value, str) and ":" in value:  # no number, and failing as one would double the cost
        return _read_date(value, unit)
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    except ValueError:
        return _read_date(str(value), unit)
    if not _fits(number, number, unit or "seconds"):
        raise _wrong_unit(number, unit)
    return number / PER_SECOND[unit or "seconds"]


def epoch_seconds(numbers: list[float | None], unit: TimeUnit) -> list[float | None] | None:
    """A column of numbers in seconds, or None if any may be in another unit."""
    given = list(filter(None, numbers))
    if given and not _fits(min(given), max(given), unit):
        return None
    per_second = PER_SECOND[unit]
    return numbers if unit == "seconds" else [number and number / per_second for number in numbers]


def evident_unit(number: float) -> TimeUnit | None:
    """The unit in which the number is a date of our time, if there is one."""
    first, last = _PRESENT_SECONDS
    return next((unit for unit, scale in PER_SECOND.items() if first <= number / scale <= last), None)


def spells_a_date(number: float) -> bool:
    """Whether the number's digits are a date, with or without a time of day.

    >>> spells_a_date(20260131), spells_a_date(20261331), spells_a_date(1769817600)
    (True, False, False)
    """
    return bool(_DATE_DIGITS.fullmatch(f"{number:.0f}"))


def _fits(low: float, high: float, unit: TimeUnit) -> bool:
    """Whether every number from `low` to `high` is in range, and none is a date in a coarser unit."""
    first, last = _PRESENT_SECONDS
    coarser = [scale for scale in PER_SECOND.values() if scale < PER_SECOND[unit]]
    is_in_range = max(abs(low), abs(high)) <= MAX_EPOCH_SECONDS * PER_SECOND[unit]
    return is_in_range and not any(low <= last * scale and high >= first * scale for scale in coarser)


def _wrong_unit(number: float, unit: TimeUnit | None) -> BadMessageError:
    if unit is None:
        detail = "is out of range for epoch seconds; is it in milliseconds?"
    elif meant := evident_unit(number):
        detail = f'seems to be in {meant}, not {unit}: set time_unit = "{meant}" under [input]'
    else:
        detail = f"is out of range for epoch {unit}; `input.time_unit` is one of {', '.join(PER_SECOND)}"
    return BadMessageError("bad_value", detail)


def _read_date(text: str, unit: TimeUnit | None) -> float:
    text = text.strip()
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))  # as BigQuery and Ruby write it
    except ValueError:
        moment = _read_mail_date(text, unit)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _read_mail_date(text: str, unit: TimeUnit | None) -> datetime:
    """The mail parser has its own English names, unlike `strptime`, and takes Twitter's order too."""
    problem = f"is not ISO 8601, a date as mail or Twitter writes it, or epoch {unit or 'seconds'}"
    with suppress(ValueError, OverflowError, IndexError):
        moment = parsedate_to_datetime(text)
        if moment.tzinfo or _NO_ZONE.search(text[-100:]):
            return moment
        # The parser passes over what it does not know, such as "CEST" or "PM".
        problem = "has an unknown zone after its time: write 24 hours and an offset, as in 20:19:24 +0200"
    raise BadMessageError("bad_value", problem)
