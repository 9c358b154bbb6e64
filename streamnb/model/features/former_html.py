"""`strip_html` as counting versions 1 and 2 had it. Their counts are subtracted with it: never change it."""

import html
import re

# Each alternative also ends at the end of the text, so that broken markup is read in linear time.
_MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1\s*>|\Z)|</?([a-z!?][a-z0-9]*)[^>]*(?:>|\Z)|&#\d{9,};?",
    re.DOTALL | re.IGNORECASE,
)
# Digits that inline tags had kept apart, and that are more than Python will convert.
_ENDLESS_ENTITY = re.compile(r"&#[0-9]{4301,};?")
_INLINE_TAGS = frozenset({"b", "i", "u", "s", "em", "strong", "span", "font", "small", "big", "wbr"})


def former_strip_html(text: str) -> str:
    return html.unescape(_ENDLESS_ENTITY.sub(" ", _MARKUP.sub(_replace_markup, text)))


def _replace_markup(match: re.Match[str]) -> str:
    return "" if match[0].startswith("<!--") or (match[2] or "").lower() in _INLINE_TAGS else " "
