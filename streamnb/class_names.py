"""Labels as class names: how one is published, and when two spellings are the same class."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from streamnb.unicode import nfkc, turkish_lower

Label = str | int | bool

_Value = TypeVar("_Value")

_TRUTH_VALUES = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_SHORT_NUMBER = re.compile(r"[+-]?\d{1,15}(\.\d*)?")
_SEPARATOR_OF_LETTERS = re.compile(r"(?<=[^\W\d_])[ _-]+(?=[^\W\d_])")


def label_text(label: Label) -> str:
    """A label as it is published, spelt as in JSON.

    >>> label_text(" Spam "), label_text(1), label_text(True)
    ('Spam', '1', 'true')
    """
    if isinstance(label, bool):
        return "true" if label else "false"
    return str(label).strip()


def class_key(label: Label) -> str:
    """The normal form of a label, which is equal for two spellings of one class."""
    return nfkc(label_text(label)).casefold()


def turkish_key(label: Label) -> str:
    """A second normal form, under Turkish case. It decides only where `class_key` matches no class.

    >>> turkish_key("TARAFSIZ") == turkish_key("tarafsız"), turkish_key("sık") == turkish_key("sik")
    (True, False)
    """
    return turkish_lower(label_text(label)).casefold()


def by_class(named: Mapping[str, _Value], label: Label) -> _Value | None:
    """The value under any spelling of a label, in a table of the config."""
    for key in (class_key, turkish_key):
        wanted = key(label)
        for name, value in named.items():
            if key(name) == wanted:
                return value
    return None


def lookalikes(names: Iterable[str]) -> list[tuple[str, str]]:
    """The classes that look like another spelling of an earlier one, each with that one.

    >>> lookalikes(["1", "not spam", "1.0", "true", "not_spam", "C", "C++", "1-2", "12"])
    [('1.0', '1'), ('true', '1'), ('not_spam', 'not spam')]
    """
    firsts: dict[str | float, str] = {}
    pairs = [(name, firsts.setdefault(_meaning(name), name)) for name in names]
    return [(name, first) for name, first in pairs if name != first]


def _meaning(name: str) -> str | float:
    key = class_key(name).strip("\"'").rstrip(".,;")
    if _SHORT_NUMBER.fullmatch(key):
        return float(key)
    return _TRUTH_VALUES.get(key, _SEPARATOR_OF_LETTERS.sub("", key) or name)
