"""Times as they are typed on the command line, where digits alone may be a date or epoch seconds."""

import re
from datetime import UTC, datetime

from streamnb.errors import BadMessageError
from streamnb.times import read_time

_FORMATS_BY_DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# A year, a month (202601 or 2026.01), a date in another order, or an hour that is also a second of the 2030s.
_AMBIGUOUS = re.compile(r"20\d\d(\.?[01]\d)?|\d{8}|20\d\d[01]\d[0-3]\d[0-2]\d")


def read_typed_time(text: str) -> float:
    """Epoch seconds. Raises `BadMessageError`.

    >>> read_typed_time("20260131") == read_typed_time("2026-01-31") == read_typed_time("1769817600")
    True
    """
    text = text.strip()
    if text.isdecimal() and text.startswith("20") and (form := _FORMATS_BY_DIGITS.get(len(text))):
        try:
            return datetime.strptime(text, form).replace(tzinfo=UTC).timestamp()
        except ValueError:
            raise BadMessageError("bad_value", "is no date: write one as 2026-01-31T06:00Z") from None
    if _AMBIGUOUS.fullmatch(text):
        raise BadMessageError("bad_value", "may be a date or epoch seconds: write it as 2026-01-31T06:00Z")
    return read_time(text)
