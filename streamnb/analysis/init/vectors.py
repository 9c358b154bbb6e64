"""Recognising a column of vectors."""

from collections import Counter
from typing import Any

from streamnb.fields.vector import MAX_LENGTH, spelt_numbers

_LEAST_LENGTH = 3  # a pair is usually a place, of which a direction says little
_LEAST_WHOLE_LENGTH = 16  # a few whole numbers are usually ids or codes


def guess_vector(values: list[Any], usual_share: float) -> tuple[str | None, str] | None:
    """A type and a reason, if the values are mostly lists of numbers of one length."""
    read = (spelt_numbers(value) if isinstance(value, str) else value for value in values)
    lists = [each for each in read if isinstance(each, list) and set(map(type, each)) <= {int, float}]
    for length, count in Counter(map(len, lists)).most_common(1):
        has_fractions = any(number % 1 for numbers in lists for number in numbers)
        least = _LEAST_LENGTH if has_fractions else _LEAST_WHOLE_LENGTH
        if count >= usual_share * len(values) and length >= least:
            if length > MAX_LENGTH:
                return None, f"lists of {length:,} numbers, and a vector has at most {MAX_LENGTH:,}"
            return "vector", f"lists of {length:,} numbers"
    return None
