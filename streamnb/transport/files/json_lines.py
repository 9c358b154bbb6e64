"""Reading JSON Lines. Lines pass unchanged: the engine decodes them, and rejects the bad ones."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from streamnb.config import Config
from streamnb.engine.records import Unreadable
from streamnb.errors import UsageError
from streamnb.transport.files.blocks import InputFile
from streamnb.transport.files.lines import FileRecords, Lines
from streamnb.transport.files.names import config_keys, plain_name

CHECKED_LINES = 1000  # for keys that are spelt otherwise than in the config

_PRETTY_PRINTED = re.compile(r'\s*\{[ \t]*[\r\n]\s*"[^"]*"\s*:')
_ARRAY = re.compile(r"\s*\[\s*\{")
_FIRST_LINE = re.compile(r"\s*([^\r\n]*)\s*")

log = logging.getLogger(__name__)


def refuse_other_json(text: str, file: InputFile) -> None:
    """Refuse pretty-printed JSON and JSON arrays, which line by line would give only dead letters."""
    if _PRETTY_PRINTED.match(text):
        raise UsageError(
            f"{file.name} is pretty-printed JSON, and streamnb reads one object a line: "
            "convert it with `jq -c . FILE`"
        )
    if _ARRAY.match(text) and (first := _FIRST_LINE.match(text)):
        # An array on one line, with more to come, is just a bad message.
        is_alone = file.is_regular and first.end() == len(text)
        if is_alone or not first[1].rstrip().endswith("]"):
            raise UsageError(
                f"{file.name} is a JSON array, and streamnb reads one object a line: "
                "convert it with `jq -c '.[]' FILE`"
            )


def check_spelling(text: str, config: Config, file: InputFile) -> None:
    """Refuse or warn of a key that differs from a configured one only in its spelling.

    JSON keys are exact, so `Label` for `label` would make a run that silently learns nothing.
    """
    found = {
        key for message in objects(re.split(r"[\r\n]+", text, maxsplit=CHECKED_LINES)) for key in message
    }
    roots = {key.partition(".")[0] for key in config_keys(config)}
    wanted = roots.union(config_keys(config))
    by_plain_name = {plain_name(key): key for key in sorted(wanted)}
    for key in sorted(found - wanted):
        meant = by_plain_name.get(plain_name(key))
        if meant is None or key.strip("_-") == meant:  # `_id` is a key of its own
            continue
        problem = f"{file.name} has the key {key!r} where the config reads {meant!r}, and JSON keys are exact"
        if file.is_regular and meant not in found:
            raise UsageError(f"{problem}: spell it alike in both")
        log.warning("%s: it is ignored", problem)  # one odd message must not stop a stream


def objects(values: Iterable[str | bytes | Unreadable]) -> Iterator[dict[str, Any]]:
    """Decode the values that are JSON objects, and skip the others."""
    for value in values:
        if not isinstance(value, Unreadable):
            with suppress(ValueError, msgspec.DecodeError, RecursionError):
                yield msgspec.json.decode(value, type=dict)


def json_records(lines: Lines, max_bytes: int) -> FileRecords:
    """Turn lines into records: drop blank lines and byte-order marks, and mark overlong lines unreadable."""
    values, numbers = lines
    # The usual case, checked in C: every line begins with "{", and the one that may have been cut is short.
    if not values or (min(values) >= b"{" and max(values) < b"|" and len(values[0]) <= max_bytes):
        return FileRecords(values, numbers)
    values = [value.removeprefix(codecs.BOM_UTF8) if len(value) <= max_bytes else value for value in values]
    kept = [row for row, value in enumerate(values) if value.strip() or len(value) > max_bytes]
    return FileRecords([_within(values[row], max_bytes) for row in kept], [numbers[row] for row in kept])


def _within(value: bytes, max_bytes: int) -> bytes | Unreadable:
    if len(value) <= max_bytes:
        return value
    detail = f"the line is longer than limits.message_bytes ({max_bytes}), and this is its start"
    return Unreadable(value[:max_bytes], "too_large", detail)
