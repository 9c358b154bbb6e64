"""Moments as users write them."""

import math
from datetime import UTC, datetime

from streamnb.errors import BadMessageError

# In the year 5138. A larger number is nearly always milliseconds.
MAX_EPOCH_SECONDS = 1e11


def read_time(value: str | float) -> float:
    """Epoch seconds from a number or from ISO 8601, which is UTC unless it says otherwise.

    >>> read_time("1970-01-01T01:00:00+01:00"), read_time("1970-01-02"), read_time("60")
    (0.0, 86400.0, 60.0)
    """
    if isinstance(value, str) and ":" in value:  # no number, and failing as one would double the cost
        return _read_iso_time(value)
    try:
        seconds = float(value)
    except OverflowError:
        seconds = math.inf
    except ValueError:
        return _read_iso_time(str(value))
    if not abs(seconds) <= MAX_EPOCH_SECONDS:
        raise BadMessageError("bad_value", "is out of range for epoch seconds; is it in milliseconds?")
    return seconds


def _read_iso_time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise BadMessageError("bad_value", "is neither ISO 8601 nor epoch seconds") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
