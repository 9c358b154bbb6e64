"""Mails in records: the field `$`, whose value is a mail with no JSON round it, and mails in labels."""

import re
from contextlib import suppress
from typing import TypeGuard

import msgspec

from streamnb.config.keys import VALUE
from streamnb.engine.codec.lenient import OPEN_STRING
from streamnb.engine.records import Batch, RawMail

_MAX_KEPT_STRING_BYTES = 256
_JSON_STRING = re.compile(OPEN_STRING + b'"?', re.DOTALL)


def with_mails_wrapped(batch: Batch, max_bytes: int) -> Batch:
    """The batch with each mail as an event. JSON objects and the records of a source of labels stay so."""
    is_label = [origin.is_labels for origin in batch.origins] or [False] * len(batch.values)
    values = [
        RawMail(b'{"$":""}', value) if not skip and is_bare_mail(value) and len(value) <= max_bytes else value
        for value, skip in zip(batch.values, is_label, strict=True)
    ]
    return msgspec.structs.replace(batch, values=values)


def is_bare_mail(value: object) -> TypeGuard[bytes]:
    if not isinstance(value, bytes):
        return False
    if value.lstrip().startswith(b"{"):
        with suppress(msgspec.DecodeError, RecursionError):
            msgspec.json.decode(value, type=msgspec.Raw)
            return False
    return True


def as_event(mail: bytes) -> bytes:
    """A mail as JSON, for `output.copy`. Bytes that are not UTF-8 are replaced."""
    return msgspec.json.encode({VALUE: mail.decode(errors="replace")})


def without_mail(batch: Batch, row: int) -> bytes:
    """A label as it is kept while it waits: without its long strings, since any may hold attachments."""
    value = batch.values[row]
    assert isinstance(value, bytes)
    short = _JSON_STRING.sub(
        lambda found: found[0] if len(found[0]) <= _MAX_KEPT_STRING_BYTES else b'""', value
    )
    return short if isinstance(value, RawMail) or len(short) < len(value) else batch.original(row)
