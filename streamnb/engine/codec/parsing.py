"""Parsing of JSON messages into a column of raw values for each wanted key."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, filterfalse
from numbers import Real
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET

from streamnb.engine.records import Unreadable
from streamnb.errors import BadMessageError
from streamnb.fields.values import wrong_type

# The decoder's own limit is whatever is left of the stack, which would differ from caller to caller.
MAX_NESTING = 200
_CHUNK_MESSAGES = 32  # of a batch with a bad message, only the chunk around it is parsed one by one

Errors = dict[int, BadMessageError]

_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)
_NEEDS_ESCAPING = re.compile(r'["\\\x00-\x1f]')


class Parser:
    """Picks dotted paths out of JSON objects. A literal key such as "a.b" wins over the nested one."""

    def __init__(self, paths: Sequence[str], max_bytes: int) -> None:
        self._paths = paths
        self._max_bytes = max_bytes
        keys = dict.fromkeys([*paths, *(path.partition(".")[0] for path in paths)])
        self._attributes = {key: f"key{number}" for number, key in enumerate(keys)}
        # A struct skips the keys that it does not want, but cannot be given every name.
        self._as_struct = not any(map(_NEEDS_ESCAPING.search, keys))
        shape: Any = dict
        if self._as_struct:
            shape = msgspec.defstruct(
                "Message",
                [(attribute, Any, UNSET) for attribute in self._attributes.values()],
                rename={attribute: key for key, attribute in self._attributes.items()},
                gc=False,
            )
        self._decode = msgspec.json.Decoder(shape).decode
        self._blank = shape()

    def parse(
        self, values: Sequence[Any], unread: Mapping[str, Sequence[bool]] = {}
    ) -> tuple[dict[str, list[Any]], Errors]:
        """The columns, with UNSET where a message lacks the key, and the errors by row.

        `unread` has, for some paths, whether each message may have something else in the place of that path.
        """
        errors: Errors = {}
        messages = self._parse_all_valid(values)
        if messages is None:
            messages = []
            for start in range(0, len(values), _CHUNK_MESSAGES):
                chunk = values[start : start + _CHUNK_MESSAGES]
                messages += self._parse_all_valid(chunk) or self._parse_each(chunk, start, errors)
        return {
            path: self._column(messages, path, errors, unread.get(path, ())) for path in self._paths
        }, errors

    def _parse_all_valid(self, values: Sequence[Any]) -> list[Any] | None:
        """Parse with no Python work for each message. Return None if any message is bad."""
        with suppress(TypeError, ValueError, RecursionError, msgspec.DecodeError):
            longest = max(map(len, values), default=0)
            shallow_bytes = 2 * MAX_NESTING  # valid JSON closes each bracket
            long = (
                [value for value in values if len(value) > shallow_bytes] if longest > shallow_bytes else []
            )
            if longest <= self._max_bytes and not any(map(_is_too_deep, long)):
                # The decoder does not check the UTF-8 of keys that it skips.
                not_ascii = filterfalse(bytes.isascii, values)
                b"\n".join(not_ascii).decode()
                return list(map(self._decode, values))
        return None

    def _parse_each(self, values: Sequence[Any], first_row: int, errors: Errors) -> list[Any]:
        messages = [self._blank] * len(values)
        for row, value in enumerate(values):
            try:
                messages[row] = self._parse_one(value)
            except BadMessageError as error:
                errors[first_row + row] = error
        return messages

    def _parse_one(self, value: bytes | Unreadable | None) -> Any:
        if value is None:
            raise BadMessageError("tombstone", "the record has no value")
        if isinstance(value, Unreadable):
            raise BadMessageError(value.reason, value.detail)
        if len(value) > self._max_bytes:
            detail = f"the message has {len(value)} bytes, over limits.message_bytes ({self._max_bytes})"
            raise BadMessageError("too_large", detail)
        if _is_too_deep(value):
            raise BadMessageError("too_deep", f"the message is nested more than {MAX_NESTING} deep")
        try:
            value.decode()
            return self._decode(value)
        except UnicodeDecodeError as error:
            raise BadMessageError("not_utf8", f"the message is not UTF-8 (byte {error.start})") from None
        except msgspec.DecodeError as error:
            raise _decode_error(value, error) from None

    def _column(self, messages: list[Any], path: str, errors: Errors, unread: Sequence[bool]) -> list[Any]:
        column = self._top_level(messages, path)
        if "." in path:
            root, *rest = path.split(".")
            for row, parent in enumerate(self._top_level(messages, root)):
                if column[row] is UNSET:
                    try:
                        column[row] = descend(parent, rest, path)
                    except BadMessageError as error:
                        if not (unread and unread[row]):
                            errors.setdefault(row, error)
        return column

    def _top_level(self, messages: list[Any], key: str) -> list[Any]:
        if self._as_struct:
            return list(map(attrgetter(self._attributes[key]), messages))
        return [message.get(key, UNSET) for message in messages]


def descend(value: Any, keys: Sequence[str], path: str) -> Any:
    """Follow `keys` into nested objects, and return the value or UNSET. `path` is for the error message."""
    for key in keys:
        if value is None or value is UNSET:
            return UNSET
        if type(value) is not dict and not isinstance(value, Mapping):
            if isinstance(value, Real) and value != value:  # how a data frame spells a missing object
                return UNSET
            error = wrong_type(value, "an object")
            raise BadMessageError(error.reason, f"what holds `{path}` {error.detail}")
        value = value.get(key, UNSET)
    return value


def _is_too_deep(value: bytes) -> bool:
    if value.count(b"[") + value.count(b"{") <= MAX_NESTING:
        return False
    changes = (1 if bracket in b"[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub(b"", value))
    return any(depth > MAX_NESTING for depth in accumulate(changes))


def _decode_error(value: bytes, error: msgspec.DecodeError) -> BadMessageError:
    try:
        msgspec.json.decode(value, type=msgspec.Raw)
    except msgspec.DecodeError as malformed:
        detail = str(malformed).removeprefix("JSON is malformed: ")
        if re.search(rb"[:,\[]\s*(NaN|-?Infinity)\b", value):
            detail += "; JSON has no NaN or Infinity, so send null"
        elif re.search(rb"\\u[dD][89a-fA-F]", value) and "surrogate" not in detail:
            detail += "; it may hold half of a surrogate pair"
        return BadMessageError("invalid_json", f"the message is not valid JSON: {detail}")
    if not value.lstrip().startswith(b"{"):
        return BadMessageError("not_an_object", "the message is JSON, but not an object")
    return BadMessageError("bad_value", str(error))
