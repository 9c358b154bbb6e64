"""The messages to send for an outcome, each with the key and headers of its input record."""

from collections.abc import Sequence
from typing import Any

from streamnb.engine import encode_dead_letter
from streamnb.engine.records import Batch, Outcome, Transcoded
from streamnb.transport.protocol import Messages


def predictions(batch: Batch, outcome: Outcome) -> Messages:
    """The outcome's predictions as messages."""
    headers = batch.headers if batch.headers and any(batch.headers) else None
    return Messages(
        outcome.predictions, pick(_original_keys(batch), outcome.rows), pick(headers, outcome.rows)
    )


def dead_letters(batch: Batch, outcome: Outcome, max_bytes: int | None) -> Messages:
    """The outcome's dead letters as messages, truncated to fit `max_bytes`."""
    rows = [letter.row for letter in outcome.dead_letters]
    keys, headers = _original_keys(batch), batch.headers
    return Messages(
        [encode_dead_letter(letter, max_bytes) for letter in outcome.dead_letters],
        None if keys is None else [None if row is None else keys[row] for row in rows],
        None if headers is None else [() if row is None else headers[row] for row in rows],
    )


def _original_keys(batch: Batch) -> Sequence[bytes | None] | None:
    if batch.keys is None or Transcoded not in set(map(type, batch.keys)):
        return batch.keys
    return [key.original if isinstance(key, Transcoded) else key for key in batch.keys]


def pick_rows(messages: Messages, rows: Sequence[int]) -> Messages:
    return Messages(*(pick(column, rows) for column in messages))


def pick(column: Sequence[Any] | None, rows: Sequence[int]) -> Any:
    """These rows of a column as a list, or None if there is no column."""
    return None if column is None else [column[row] for row in rows]
