"""The repair of what Python and JavaScript write as JSON, and a strict parser refuses."""

import re
from typing import Any

import msgspec

# A JSON string without its closing quote. Where that may be missing, demanding it would take quadratic time.
OPEN_STRING = rb'"(?:[^"\\]++|\\.)*+'

_STRING_OR_NON_FINITE = re.compile(rb'(%s"?)|NaN|-?Infinity' % OPEN_STRING, re.DOTALL)
_ESCAPE = re.compile(
    rb"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|(\\u[dD][89a-fA-F][0-9a-fA-F]{2})|\\\\"
)
_REPLACEMENT_CHARACTER = rb"\ufffd"


def repaired(text: bytes) -> bytes:
    r"""The JSON with null for a bare NaN or Infinity, and U+FFFD for half of a surrogate pair.

    >>> print(repaired(rb'[NaN, "NaN", "\ud83d", "\ud83d\ude00", "\\ud83d"]').decode())
    [null, "NaN", "\ufffd", "\ud83d\ude00", "\\ud83d"]
    """
    if b"NaN" in text or b"Infinity" in text:
        text = _STRING_OR_NON_FINITE.sub(lambda match: match[1] or b"null", text)
    return _ESCAPE.sub(lambda match: _REPLACEMENT_CHARACTER if match[1] else match[0], text)


def loads(text: str | bytes, type: Any = Any) -> Any:
    """Decode JSON as msgspec does, after repairing it if need be."""
    try:
        return msgspec.json.decode(text, type=type)
    except msgspec.DecodeError:
        return msgspec.json.decode(repaired(text.encode() if isinstance(text, str) else text), type=type)
