"""The reasons for rejecting a message, and the JSON of a dead letter."""

import base64

import msgspec

from streamnb.engine.records import DeadLetter

REJECT_REASONS = (
    "too_large",
    "not_utf8",
    "invalid_json",
    "too_deep",
    "not_an_object",
    "wrong_type",
    "bad_value",
    "bad_row",
    "bad_record",
    "unknown_schema",
    "no_fields",
    "no_label",
    "no_id",
    "unknown_class",
    "too_many_classes",
    "unmatched_label",
    "output_too_large",
    "internal_error",
    # These two are counted, but are not dead letters.
    "tombstone",
    "ignored_label",
)


def encode_dead_letter(letter: DeadLetter, max_bytes: int | None = None) -> bytes:
    """Encode a dead letter as one JSON object, with the original truncated if need be to fit `max_bytes`."""
    original = letter.original
    encoded = _encode(letter, original)
    while max_bytes is not None and len(encoded) > max_bytes and original:
        original = original[: len(original) * max_bytes // len(encoded) * 9 // 10]
        encoded = _encode(letter, original)
    return encoded


def _encode(letter: DeadLetter, original: bytes) -> bytes:
    body: dict[str, object] = {"reason": letter.reason, "detail": letter.detail, "position": letter.position}
    try:
        body["original"] = original.decode()
    except UnicodeDecodeError:
        body["original_base64"] = base64.b64encode(original).decode()
    if len(original) < len(letter.original):
        body["truncated"] = True
    return msgspec.json.encode(body)
