"""The messages to send for an outcome, each with the key and headers of its input record."""

from streamnb.engine import encode_dead_letter
from streamnb.engine.records import Batch, Outcome
from streamnb.transport.protocol import Messages


def predictions(batch: Batch, outcome: Outcome) -> Messages:
    """The outcome's predictions as messages."""
    keys, headers = batch.keys, batch.headers
    return Messages(
        outcome.predictions,
        None if keys is None else list(map(keys.__getitem__, outcome.rows)),
        None if headers is None else list(map(headers.__getitem__, outcome.rows)),
    )


def dead_letters(batch: Batch, outcome: Outcome, max_bytes: int | None) -> Messages:
    """The outcome's dead letters as messages, truncated to fit `max_bytes`."""
    rows = [letter.row for letter in outcome.dead_letters]
    keys, headers = batch.keys, batch.headers
    return Messages(
        [encode_dead_letter(letter, max_bytes) for letter in outcome.dead_letters],
        None if keys is None else [None if row is None else keys[row] for row in rows],
        None if headers is None else [() if row is None else headers[row] for row in rows],
    )
