"""Spellings that are one word to a reader, though Unicode's normal forms and case folding keep them apart."""

import regex

from streamnb.unicode import nfkc

_LETTERS = str.maketrans(
    {
        "ı": "i",  # its capital is I, which folds to i, and nothing says whether a text is Turkish
        **dict.fromkeys("کڪ", "ك"),
        **dict.fromkeys("یى", "ي"),
        **dict(zip("۰۱۲۳۴۵۶۷۸۹", "٠١٢٣٤٥٦٧٨٩", strict=True)),
    }
)
# Tatweel, Arabic's and Hebrew's optional vowel and reading marks, and the dot that folding leaves of İ.
# Hamza and madda stay, since they are part of a letter.
_OPTIONAL = regex.compile(
    r"[\u0640[\p{Mn}&&[\u0591-\u05c7\u0610-\u06ff\u0898-\u08ff]--[\u0653-\u0655]]]+|(?<=i)\u0307+", regex.V1
)
_AFFECTED = regex.compile(r"[ı\u0307\u0591-\u06ff\u0898-\u08ff]")


def fold_spellings(text: str) -> str:
    """One spelling of a text that is already case-folded and in NFKC form.

    >>> fold_spellings("İNDİRİM".casefold()), fold_spellings("کِتَـــاب") == "كتاب"
    ('indirim', True)
    """
    if text.isascii() or not _AFFECTED.search(text):
        return text
    return nfkc(_OPTIONAL.sub("", text.translate(_LETTERS)))
