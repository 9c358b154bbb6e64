"""Recognising a column of vectors."""

from collections import Counter
from typing import Any

from streamnb.fields.vector import MAX_LENGTH, SHORTENED, is_shortened, spelt_numbers

_LEAST_LENGTH = 3  # a pair is usually a place, of which a direction says little
_LEAST_WHOLE_LENGTH = 16  # a few whole numbers are usually ids or codes
_LEAST_BARE_LENGTH = 16  # with no brackets, a few may be one number with separators


def guess_vector(values: list[Any], usual_share: float) -> tuple[str | None, str] | None:
    """A type and a reason, if the values are mostly lists of numbers of one length."""
    if sum(isinstance(value, str) and is_shortened(value) for value in values) >= usual_share * len(values):
        return None, f"lists that were {SHORTENED}"
    read = (_spelt(value) if isinstance(value, str) else value for value in values)
    lists = [each for each in read if isinstance(each, list) and set(map(type, each)) <= {int, float}]
    for length, count in Counter(map(len, lists)).most_common(1):
        has_fractions = any(number % 1 for numbers in lists for number in numbers)
        least = _LEAST_LENGTH if has_fractions else _LEAST_WHOLE_LENGTH
        if count >= usual_share * len(values) and length >= least:
            if length > MAX_LENGTH:
                return None, f"lists of {length:,} numbers, and a vector has at most {MAX_LENGTH:,}"
            return "vector", f"lists of {length:,} numbers"
    return None


def _spelt(text: str) -> list[float] | None:
    """The numbers in a text. Bare ones count only if they are many, and not all whole."""
    numbers = spelt_numbers(text)
    if numbers and not text.rstrip().endswith(("]", "}", ")")):
        return numbers if len(numbers) >= _LEAST_BARE_LENGTH and any(each % 1 for each in numbers) else None
    return numbers
