"""A decoded batch as bytes, from which its work can be done again.

It holds what the join would remember, so neither a key that the config does not name nor a mail's attachment
is written anywhere. And a replay parses no message, so one that made the decoder fail cannot do so again.
"""

from typing import Any

from msgspec import UNSET, Struct

from streamnb.engine.codec.decoding import Decoded
from streamnb.engine.codec.whole_value import without_mail
from streamnb.engine.join.admission import rows_with_values
from streamnb.engine.packing import pack, unpack
from streamnb.engine.records import Batch
from streamnb.errors import BadMessageError


class _Stored(Struct):
    """The stored form of `Decoded`."""

    ids: list[str | None]
    labels: list[Any]  # False where there is no such key
    times: list[float | None] | None
    has_fields: list[bool]
    columns: dict[str, list[Any]]
    rejected: list[int]
    messages: dict[int, bytes]  # of the labels that may have to wait, for their dead letters


def pack_decoded(batch: Batch, decoded: Decoded, may_hold_mail: bool) -> bytes:
    keep, has_values = without_mail if may_hold_mail else Batch.original, rows_with_values(decoded)
    messages = {
        row: keep(batch, row).ljust(len(batch.original(row)))  # its length counts towards the join's cap
        for row, label in enumerate(decoded.labels)
        if label is not UNSET and row not in decoded.errors and not has_values[row]
    }
    labels = [False if label is UNSET else label for label in decoded.labels]
    rejected = list(decoded.errors)
    return pack(
        _Stored(decoded.ids, labels, decoded.times, decoded.has_fields, decoded.columns, rejected, messages)
    )


def unpack_decoded(data: bytes) -> tuple[list[bytes], Decoded]:
    """Stand-ins for the batch's values, and what they decoded to."""
    stored = unpack(_Stored, data, "a batch")
    labels = [UNSET if label is False else label for label in stored.labels]
    errors = dict.fromkeys(stored.rejected, BadMessageError("bad_value", "it was rejected when it came"))
    decoded = Decoded(
        list(stored.ids), stored.ids, labels, stored.times, stored.has_fields, stored.columns, errors
    )
    return [stored.messages.get(row, b"{}") for row in range(len(labels))], decoded
