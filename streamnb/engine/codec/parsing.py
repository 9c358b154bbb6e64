"""Parsing of JSON messages into a column of raw values for each wanted key."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET

from streamnb.config.keys import is_record_path
from streamnb.engine.codec.lenient import loads, repaired
from streamnb.engine.codec.paths import MAX_NESTING, descend, embedded_object, is_too_deep, record_value
from streamnb.engine.records import Batch, Unreadable
from streamnb.errors import BadMessageError

_CHUNK_MESSAGES = 32  # of a batch with a bad message, only the chunk around it is parsed one by one
_FRAME_HEADER_BYTES = 5  # of a schema registry's wire format: a zero, and the schema's id

Errors = dict[int, BadMessageError]

_NEEDS_ESCAPING = re.compile(r'["\\\x00-\x1f]')


class Parsed:
    """A parsed batch, from which paths are picked. A literal key such as "a.b" wins over the nested one."""

    def __init__(
        self, batch: Batch, top_level: Callable[[str], list[Any]], record_paths: set[str], errors: Errors
    ) -> None:
        self.batch = batch
        self.errors = errors
        self._top_level = top_level
        self._record_paths = record_paths
        self._parents: dict[str, list[Any]] = {}

    def column(self, path: str, unread: Sequence[bool] = ()) -> list[Any]:
        """The path's value in each message, or UNSET. Where `unread`, a fault on the way is no error."""
        column = self._top_level(path)
        if "." in path:
            root, *rest = path.split(".")
            for row, parent in enumerate(self._objects(root)):
                if column[row] is UNSET:
                    try:
                        column[row] = descend(parent, rest, path)
                    except BadMessageError as error:
                        self._note(row, error, unread)
        if path in self._record_paths:
            self._read_records(path, column, unread)
        return column

    def _objects(self, root: str) -> list[Any]:
        """A top-level column with the JSON in its strings parsed, once for all the paths that enter it."""
        if root not in self._parents:
            parents = self._top_level(root)
            if str in set(map(type, parents)):
                parents = [embedded_object(parent) or parent for parent in parents]
            self._parents[root] = parents
        return self._parents[root]

    def _read_records(self, path: str, column: list[Any], unread: Sequence[bool]) -> None:
        """Fill in Kafka records' keys or headers. Only other messages may spell those as JSON keys."""
        for row, origin in enumerate(self.batch.origins):
            if origin.partition is not None:
                try:
                    column[row] = record_value(path, *self.batch.key_and_headers(row))
                except BadMessageError as error:
                    column[row] = UNSET
                    self._note(row, error, unread)

    def _note(self, row: int, error: BadMessageError, unread: Sequence[bool]) -> None:
        if not (unread and unread[row]):
            self.errors.setdefault(row, error)


class Parser:
    """Parses JSON objects, and keeps only the keys at which some dotted paths begin."""

    def __init__(self, paths: Iterable[str], max_bytes: int) -> None:
        self._max_bytes = max_bytes
        keys = dict.fromkeys(key for path in paths for key in (path, path.partition(".")[0]))
        self._record_paths = set(filter(is_record_path, keys))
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

    def parse(self, batch: Batch) -> Parsed:
        """Parse a batch. A message that is no JSON object has an error, and no keys."""
        values = batch.values
        errors: Errors = {}
        messages = self._parse_all_valid(values)
        if messages is None:
            messages = []
            for start in range(0, len(values), _CHUNK_MESSAGES):
                chunk = values[start : start + _CHUNK_MESSAGES]
                messages += self._parse_all_valid(chunk) or self._parse_each(chunk, start, errors)
        return Parsed(batch, partial(self._top_level, messages), self._record_paths, errors)

    def _parse_all_valid(self, values: Sequence[Any]) -> list[Any] | None:
        """Parse with no Python work for each message. Return None if any message is bad."""
        with suppress(TypeError, ValueError, RecursionError, msgspec.DecodeError):
            longest = max(map(len, values), default=0)
            shallow_bytes = 2 * MAX_NESTING  # valid JSON closes each bracket
            long = (
                [value for value in values if len(value) > shallow_bytes] if longest > shallow_bytes else []
            )
            if longest <= self._max_bytes and not any(map(is_too_deep, long)):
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
        if value.startswith(b"\0") and len(value) >= _FRAME_HEADER_BYTES:
            detail = (
                "the message is not JSON: it begins with a zero byte, as Avro, Protobuf and JSON Schema "
                "records of a schema registry do. To read those, set `url` under [registry]"
            )
            raise BadMessageError("invalid_json", detail)
        try:
            value.decode()
        except UnicodeDecodeError as error:
            raise BadMessageError("not_utf8", f"the message is not UTF-8 (byte {error.start})") from None
        value = unquoted(value)
        if is_too_deep(value):
            raise BadMessageError("too_deep", f"the message is nested more than {MAX_NESTING} deep")
        with suppress(msgspec.DecodeError):
            return self._decode(value)
        value = repaired(value)
        try:
            return self._decode(value)
        except msgspec.DecodeError as error:
            raise _decode_error(value, error) from None

    def _top_level(self, messages: list[Any], key: str) -> list[Any]:
        if self._as_struct:
            return list(map(attrgetter(self._attributes[key]), messages))
        return [message.get(key, UNSET) for message in messages]


def unquoted(message: bytes) -> bytes:
    """The message, or the object inside it if it was serialised twice and so is one JSON string."""
    if message.lstrip().startswith(b'"'):
        with suppress(msgspec.DecodeError):
            if (inner := loads(message, str).encode()).lstrip().startswith(b"{"):
                return bytes(inner)
    return message


def _decode_error(value: bytes, error: msgspec.DecodeError) -> BadMessageError:
    try:
        msgspec.json.decode(value, type=msgspec.Raw)
    except msgspec.DecodeError as malformed:
        detail = str(malformed).removeprefix("JSON is malformed: ")
        return BadMessageError("invalid_json", f"the message is not valid JSON: {detail}")
    if not value.lstrip().startswith(b"{"):
        return BadMessageError("not_an_object", "the message is JSON, but not an object")
    return BadMessageError("bad_value", str(error))
