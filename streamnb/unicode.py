"""Unicode's compatibility form, NFKC, in time that is linear in the text's length, and Turkish case."""

import unicodedata
from itertools import groupby

import regex

MAX_UNSORTED_MARKS = 32

# Every character that decomposes to combining marks alone is one of these. The last two go with kana.
_MANY_MARKS = regex.compile(rf"[\p{{M}}\uff9e\uff9f]{{{MAX_UNSORTED_MARKS + 1},}}")


def nfkc(text: str) -> str:
    """What `unicodedata.normalize("NFKC", text)` gives.

    That orders combining marks by insertion, which is quadratic, so long runs of them are sorted first.
    """
    if len(text) > 4 * MAX_UNSORTED_MARKS and not text.isascii():
        text = _MANY_MARKS.sub(_in_canonical_order, text)
    return unicodedata.normalize("NFKC", text)


def turkish_lower(text: str) -> str:
    """Lower case by the rule of Turkish and Azerbaijani.

    >>> turkish_lower("İNDİRİMLİ FIRSAT")
    'indirimli fırsat'
    """
    return nfkc(text).replace("I", "ı").lower().replace("i\u0307", "i")


def _in_canonical_order(marks: regex.Match[str]) -> str:
    decomposed = "".join([unicodedata.normalize("NFKD", mark) for mark in marks[0]])
    runs = groupby(decomposed, lambda mark: unicodedata.combining(mark) > 0)  # none passes one of class 0
    return "".join(["".join(sorted(run, key=unicodedata.combining)) for _, run in runs])
