"""Reading JSON Lines. Lines pass unchanged: the engine decodes them, and rejects the bad ones."""

import codecs
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from streamnb.config import Config
from streamnb.engine.codec.lenient import loads
from streamnb.engine.records import Unreadable
from streamnb.errors import UsageError
from streamnb.transport.files.blocks import InputFile
from streamnb.transport.files.lines import FileRecords, Lines
from streamnb.transport.files.names import config_keys, plain_name

CHECKED_LINES = 1000  # for keys that are spelt otherwise than in the config

log = logging.getLogger(__name__)


def check_spelling(values: Iterable[str | bytes | Unreadable], config: Config, file: InputFile) -> None:
    """Refuse or warn of a key that differs from a configured one only in its spelling.

    JSON keys are exact, so `Label` for `label` would make a run that silently learns nothing.
    """
    found = {key for message in objects(islice(values, CHECKED_LINES)) for key in message}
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
                yield loads(value, dict)


def json_records(lines: Lines, max_bytes: int) -> FileRecords:
    """Turn lines into records: drop blank lines and byte-order marks, and mark overlong lines unreadable."""
    values, numbers = lines
    # The usual case, checked in C: every line begins with "{", and the one that may have been cut is short.
    if not values or (min(values) >= b"{" and max(values) < b"|" and len(values[0]) <= max_bytes):
        return FileRecords(values, numbers)
    values = [value.removeprefix(codecs.BOM_UTF8) if len(value) <= max_bytes else value for value in values]
    kept = [row for row, value in enumerate(values) if value.strip() or len(value) > max_bytes]
    return FileRecords([within_limit(values[row], max_bytes) for row in kept], [numbers[row] for row in kept])


def within_limit(value: bytes, max_bytes: int, what: str = "line") -> bytes | Unreadable:
    if len(value) <= max_bytes:
        return value
    detail = f"the {what} is longer than limits.message_bytes ({max_bytes}), and this is its start"
    return Unreadable(value[:max_bytes], "too_large", detail)
