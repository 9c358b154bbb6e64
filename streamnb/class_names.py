"""Labels as class names: how one is published, and when two spellings are the same class."""

import re
from collections.abc import Collection, Iterable, Mapping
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


def key_among(label: Label, classes: Collection[str]) -> str:
    """The `class_key` of the one of these classes that a label spells, or else its own."""
    key = class_key(label)
    if key in map(class_key, classes):
        return key
    return next((class_key(name) for name in classes if turkish_key(name) == turkish_key(label)), key)


def by_class(named: Mapping[str, _Value], label: Label, classes: Collection[str] = ()) -> _Value | None:
    """The value under any spelling of a label, in a table of the config. `classes` are kept distinct."""
    spelt = key_among(label, [*classes, *named])
    keys = {key_among(name, classes): value for name, value in named.items()}
    return (keys | {class_key(name): value for name, value in named.items()}).get(spelt)


def rekeyed(shares: Mapping[str, float], keys: Collection[str]) -> Mapping[str, float]:
    """Shares by `class_key`, with an unknown key's moved to the class that differs only in Turkish case.

    >>> rekeyed({class_key("TARAFSIZ"): 0.6, "iyi": 0.4}, ["tarafsız", class_key("İYİ")]) == {
    ...     "tarafsız": 0.6, class_key("İYİ"): 0.4}
    True
    """
    if all(key in keys for key in shares):
        return shares
    free = {_undotted(key): key for key in keys if key not in shares}
    return {key if key in keys else free.pop(_undotted(key), key): share for key, share in shares.items()}


def _undotted(key: str) -> str:
    """A `class_key` no longer shows whether its i was a capital, so every kind of i is one here."""
    return key.replace("ı", "i").replace("i\u0307", "i")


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
