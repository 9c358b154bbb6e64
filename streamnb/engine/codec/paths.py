"""Dotted paths: into objects and lists, into JSON inside a string, and into a record's key and headers."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from numbers import Real
from typing import Any

import msgspec
from msgspec import UNSET

from streamnb.config.keys import HEADER, KEY
from streamnb.engine.codec.lenient import OPEN_STRING, loads
from streamnb.engine.records import Headers
from streamnb.errors import BadMessageError
from streamnb.fields.values import wrong_type

# The decoder's own limit is whatever is left of the stack, which would differ from caller to caller.
MAX_NESTING = 200

_ALL_BUT_BRACKETS = re.compile(rb'%s"?|[^"\[\]{}]++' % OPEN_STRING, re.DOTALL)
_INDEX = re.compile(r"-?[0-9]{1,9}")
_BASE64_OBJECT = ("ey", "ew")  # an opening brace, and then a quote or white space


def descend(value: Any, keys: Sequence[str], path: str) -> Any:
    """Follow `keys` into nested objects, and return the value or UNSET. `path` is for the error message.

    >>> descend({"data": '{"id": 7}'}, ["data", "id"], "data.id")
    7
    >>> descend({"turns": [{"text": "a"}, {"text": "b"}]}, ["turns", "-1", "text"], "turns.-1.text")
    'b'
    """
    for key in keys:
        if value is None or value is UNSET:
            return UNSET
        if type(value) is not dict and not isinstance(value, Mapping):
            if isinstance(value, Real) and value != value:  # how a data frame spells a missing object
                return UNSET
            if isinstance(value, list | tuple) and _INDEX.fullmatch(key):
                value = item_at(value, key)
                continue
            if (inner := embedded_object(value)) is None:
                error = wrong_type(value, "an object")
                raise BadMessageError(error.reason, f"what holds `{path}` {error.detail}")
            value = inner
        value = value.get(key, UNSET)
    return value


def item_at(items: Sequence[Any], key: str) -> Any:
    """The item that a key such as "0" or "-1" names, or UNSET."""
    return items[int(key)] if _INDEX.fullmatch(key) and -len(items) <= int(key) < len(items) else UNSET


def embedded_object(value: object, item_type: Any = Any) -> dict[str, Any] | None:
    """The JSON object that a string holds, as it is or in Base64, or None for any other value."""
    if isinstance(value, str) and (
        (is_base64 := value.startswith(_BASE64_OBJECT)) or value.lstrip()[:1] == "{"
    ):
        with suppress(ValueError, msgspec.DecodeError):
            text = base64.b64decode(value, validate=True).decode().encode() if is_base64 else value.encode()
            if not is_too_deep(text):
                found: dict[str, Any] = loads(text, dict[str, item_type])
                return found
    return None


def record_value(path: str, key: bytes | None, headers: Headers) -> Any:
    """What a path that begins with `$key` or `$header` finds in a Kafka record, or UNSET.

    >>> record_value("$key", b'"e1"', ()), record_value("$key.id", b'{"id": 7}', ())
    ('e1', 7)
    >>> record_value("$header.ce.id", None, [("ce.id", b"old"), ("ce.id", b"new")])
    'new'
    """
    root, _, rest = path.partition(".")
    data = key if root == KEY else dict(headers).get(rest)
    if data is None:
        return UNSET
    if b"\0" in data:  # valid UTF-8 for some numbers and not for others, and never the id that was meant
        detail = "is not text, but a serialised number, or a record that no schema from [registry] reads"
        raise BadMessageError("bad_value", f"`{path}` {detail}")
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise BadMessageError("bad_value", f"`{path}` is not UTF-8 text") from None
    if root == HEADER:
        return text
    if text.startswith('"'):  # as a JSON serialiser writes a string key
        with suppress(msgspec.DecodeError):
            text = loads(data, str)
    return descend(text, rest.split("."), path) if rest else text


def leaf_paths(message: Mapping[str, Any], levels: int = 4) -> Iterator[str]:
    """The paths of a message's values, less the schema that Kafka Connect puts beside its payload.

    >>> list(leaf_paths({"schema": {"type": "struct"}, "payload": {"id": 1, "doc": '{"a": 2}'}}))
    ['payload.id', 'payload.doc.a']
    """
    for key, value in message.items():
        inner = value if isinstance(value, dict) else embedded_object(value)
        if isinstance(value, list) and value and isinstance(value[0], dict):
            inner = {"0": value[0]}
        if key == "schema" and "payload" in message:
            continue
        if inner and levels > 1:
            yield from (f"{key}.{path}" for path in leaf_paths(inner, levels - 1))
        else:
            yield key


def is_too_deep(value: bytes) -> bool:
    if _count(value, b"[") + _count(value, b"{") <= MAX_NESTING:
        return False
    changes = (1 if bracket in b"[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub(b"", value))
    return any(depth > MAX_NESTING for depth in accumulate(changes))


def _count(value: bytes, bracket: bytes) -> int:
    """`value.count`, from the first to the last only: finding is far quicker, as over a long vector."""
    return value.count(bracket, max(value.find(bracket), 0), value.rfind(bracket) + 1)
