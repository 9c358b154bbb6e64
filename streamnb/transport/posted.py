"""What all transports do alike with messages that were posted over HTTP."""

from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from streamnb.config import Config
from streamnb.config.keys import HEADER, KEY, is_record_path
from streamnb.engine.records import LABEL_ACCEPTED, Answer, Batch, Headers, Outcome
from streamnb.errors import BadMessageError


class _PlainLabel(Struct, forbid_unknown_fields=True):
    """A label in the default shape, with nothing else."""

    id: Any
    label: Any


class LabelRecord(NamedTuple):
    """A label as a Kafka record."""

    value: bytes | None
    key: bytes | None
    headers: Headers


class LabelShape:
    """Puts a plain `{"id": …, "label": …}` under the keys that the config reads. Other labels stay as sent.

    So a page or a script can correct an event without knowing the config.
    """

    def __init__(self, config: Config) -> None:
        self._id, self._label = config.label_keys.id, config.label_keys.label
        self._is_plain = (self._id, self._label) == ("id", "label")

    def as_message(self, message: bytes) -> bytes:
        if self._is_plain or (plain := _decoded(message, _PlainLabel)) is None:
            return message
        return msgspec.json.encode(_nested({self._id: plain.id, self._label: plain.label}))

    def as_record(self, message: bytes) -> LabelRecord:
        """The label with what it spells as `"$key"` and `"$header.NAME"` in the record's key and headers."""
        message = self.as_message(message)
        paths = list(filter(is_record_path, (self._id, self._label)))
        if not paths or (body := _decoded(message, dict[str, Any])) is None:
            return LabelRecord(message, None, ())
        moved = {path: body.pop(path) for path in paths if path in body}
        of_key = {path.removeprefix(f"{KEY}."): v for path, v in moved.items() if path.startswith(f"{KEY}.")}
        key = _as_text(_nested(of_key) if of_key else moved.get(KEY))
        headers = [
            (path.removeprefix(f"{HEADER}."), _as_text(value))
            for path, value in moved.items()
            if path.startswith(HEADER) and value is not None
        ]
        is_tombstone = len(moved) == 2 and moved[self._label] is None  # no header can be null
        return LabelRecord(None if is_tombstone else msgspec.json.encode(body), key, headers)


def answers_of(batch: Batch, outcome: Outcome) -> list[Answer]:
    """For each of a batch's messages: its prediction, its refusal, or else that its label was accepted."""
    answers: list[Answer] = [LABEL_ACCEPTED] * len(batch.values)
    for letter in outcome.dead_letters:
        if letter.row is not None:
            answers[letter.row] = BadMessageError(letter.reason, letter.detail)
    for row, prediction in zip(outcome.rows, outcome.predictions, strict=True):
        answers[row] = prediction
    return answers


def with_inline_labels(config: Config) -> Config:
    """The config for an engine whose events may bring their labels, though labels are posted apart too."""
    return replace(config, labels=replace(config.labels, inline=True))


def _decoded(message: bytes, shape: Any) -> Any:
    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        return msgspec.json.decode(message, type=shape)
    return None


def _nested(values: dict[str, Any]) -> dict[str, Any]:
    """An object with each value at its dotted path.

    >>> _nested({"data.id": 7, "data.verdict": "spam", "$header.kind": "report"})
    {'data': {'id': 7, 'verdict': 'spam'}, '$header.kind': 'report'}
    """
    nested: dict[str, Any] = {}
    for path, value in values.items():
        is_literal = is_record_path(path) or any(path.startswith(f"{other}.") for other in values)
        *parents, name = [path] if is_literal else path.split(".")
        place = nested
        for parent in parents:
            place = place.setdefault(parent, {})
        place[name] = value
    return nested


def _as_text(value: object) -> bytes | None:
    if value is None:
        return None
    return value.encode() if isinstance(value, str) else msgspec.json.encode(value)
