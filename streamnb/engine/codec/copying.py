"""`output.copy`: keys of an event, repeated under "event" in its prediction.

Values are moved as raw JSON, so that a number keeps every digit that it was sent with.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import UNSET, Raw
from msgspec.json import encode

from streamnb.config.keys import WHOLE_EVENT, is_record_path
from streamnb.engine.codec.lenient import OPEN_STRING, loads
from streamnb.engine.codec.parsing import unquoted
from streamnb.engine.codec.paths import embedded_object, item_at, record_value
from streamnb.engine.codec.whole_value import as_event, is_bare_mail
from streamnb.engine.records import Batch
from streamnb.errors import BadMessageError

RawObject = dict[str, Raw]

_STRING = re.compile(OPEN_STRING + b'"')
_LEAST_STRING_BYTES = 64  # shorter ones, such as ids and keys, are of no use when cut


class EventCopier:
    """Adds the copied keys to predictions, nested as the event has them."""

    def __init__(self, paths: Sequence[str], reads_mails: bool = False) -> None:
        self._reads_mails = reads_mails  # the config has the field `$`
        self._copies_all = WHOLE_EVENT in paths
        self._paths = [
            path
            for path in paths
            if (is_record_path(path) if self._copies_all else not _is_inside(path, paths))
        ]

    def add_events(
        self, predictions: Sequence[bytes], batch: Batch, rows: Sequence[int], absent: Counter[str]
    ) -> list[bytes]:
        """`absent` is given, for each path, the number of events that lack it."""
        # Outside its strings, JSON may have line breaks, which would split a line of a file.
        events = (encode(self._event(batch, row, absent)).translate(None, b"\r\n") for row in rows)
        return [
            b'%b,"event":%b}' % (each[:-1], event) for each, event in zip(predictions, events, strict=True)
        ]

    def _event(self, batch: Batch, row: int, absent: Counter[str]) -> dict[str, Any]:
        value = batch.values[row]
        assert isinstance(value, bytes)
        if self._reads_mails and is_bare_mail(value):
            value = as_event(value)
        message: RawObject = loads(unquoted(value), RawObject)
        event: dict[str, Any] = dict(message) if self._copies_all else {}
        for path in self._paths:
            if is_record_path(path) and batch.origins and batch.origins[row].partition is not None:
                event.pop(path, None)
                with suppress(BadMessageError):
                    if (found := record_value(path, *batch.key_and_headers(row))) is not UNSET:
                        event[path] = found
                absent[path] += path not in event
            elif (raw := raw_value(message, path)) is None:
                absent[path] += 1
            elif path in message or is_record_path(path):
                event[path] = raw
            else:
                *parents, name = path.split(".")
                place = event
                for parent in parents:
                    place = place.setdefault(parent, {})
                place[name] = raw
        return event


def raw_value(message: Mapping[str, Raw], path: str) -> Raw | None:
    """The JSON at a path, or None if there is none."""
    if path in message:
        return message[path]
    root, *keys = path.split(".")
    found = message.get(root)
    for key in keys:
        text = b"" if found is None else bytes(found)
        if text.startswith(b"{"):
            found = loads(text, RawObject).get(key)
        elif text.startswith(b"["):
            found = item_at(loads(text, list[Raw]), key) or None
        else:
            found = ((text.startswith(b'"') and embedded_object(loads(text), Raw)) or {}).get(key)
    return found


def with_shorter_event(prediction: bytes, most_bytes: int) -> bytes:
    """The prediction with the longest strings of its event cut, or else with an empty event, to fit.

    It may still be too large. One without an event is returned as it is.
    """
    body: dict[str, Any] = loads(prediction, RawObject)
    if "event" not in body:
        return prediction
    event = bytes(body["event"])
    longest = max(map(len, _STRING.findall(event)), default=0)
    excess = len(prediction) + len(b',"truncated":true') - most_bytes
    limit = longest - excess if longest - excess >= _LEAST_STRING_BYTES else min(longest, most_bytes) // 2
    while limit >= _LEAST_STRING_BYTES:
        cut = encode(body | {"event": Raw(_with_strings_cut(event, limit)), "truncated": True})
        if len(cut) <= most_bytes:
            return cut
        limit //= 2
    return encode(body | {"event": {}, "truncated": True})


def _with_strings_cut(text: bytes, limit_bytes: int) -> bytes:
    def cut(match: re.Match[bytes]) -> bytes:
        if len(match[0]) <= limit_bytes:
            return match[0]
        string = loads(match[0])
        return encode(string[: len(string) * (limit_bytes - 2) // (len(match[0]) - 2)])

    return _STRING.sub(cut, text)


def _is_inside(path: str, others: Sequence[str]) -> bool:
    return not is_record_path(path) and any(path.startswith(f"{other}.") for other in others)
