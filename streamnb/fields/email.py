"""The `email` field type."""

import binascii
import re
from collections.abc import Iterator, Sequence
from typing import Any

from streamnb.errors import BadMessageError
from streamnb.fields.base import FieldType
from streamnb.fields.spec import SensorSpec
from streamnb.fields.text import TextField
from streamnb.fields.tokens import TokensField
from streamnb.fields.values import wrong_type
from streamnb.section import Name

_TEXTS = ("subject", "body")
_TOKENS = ("sender", "route", "headers", "links", "attachments", "structure")
_PARTS: dict[str, FieldType] = dict.fromkeys(_TEXTS, TextField()) | dict.fromkeys(_TOKENS, TokensField())
# By part and token: a sender's domain, a link's host, a relay, an attachment, and hidden text.
_ACTIONABLE = [
    re.compile(pattern)
    for pattern in (
        r"\.sender from-domain:.*\.",
        r"\.links host:.*\.",
        r"\.route from:.*\.",
        r"\.attachments ",
        r"\.structure html:",
    )
]
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class EmailField(FieldType, frozen=True, tag="email"):
    """A whole RFC 5322 message, read as its parts: two texts, and several kinds of tokens.

    The parts are what is stored, so an example is subtracted as it was added, under any options.
    """

    EXAMPLE = dict.fromkeys(_TEXTS, "a") | dict.fromkeys(_TOKENS, ("a",))
    HINT = "Paste a whole mail, with its headers"
    WRITTEN_AS = "prose"

    base64: bool = False
    filter_headers: bool = False  # also read what other filters and mailboxes wrote
    ignore_headers: tuple[Name, ...] = ()

    def sensors(self, name: str) -> Iterator[SensorSpec]:
        for part, field in self.parts(name).items():
            yield from field.sensors(part)

    def parts(self, name: str) -> dict[str, FieldType]:
        return {f"{name}.{part}": field for part, field in _PARTS.items()}

    def split(self, name: str, values: Sequence[Any]) -> dict[str, Sequence[Any]]:
        return {f"{name}.{part}": [mail and mail.get(part) for mail in values] for part in _PARTS}

    def worth_showing(self, name: str, entries: list[dict[str, Any]], most: int) -> list[dict[str, Any]]:
        """What an operator can act on keeps a place, though words outweigh it. Punctuation has none."""
        parts = self.parts(name)
        named = [f"{entry['field'].removeprefix(name)} {entry['token']}" for entry in entries]
        kept = {
            next((place for place, text in enumerate(named) if each.match(text)), -1) for each in _ACTIONABLE
        }
        kept.discard(-1)
        for place, entry in enumerate(entries):
            if len(kept) < most and (entry["field"] not in parts or any(map(str.isalnum, entry["token"]))):
                kept.add(place)
        return [entries[place] for place in sorted(kept)]

    def sample_value(self) -> str:
        mail = b"Subject: a\n\na"
        return (binascii.b2a_base64(mail) if self.base64 else mail).decode()

    def read(self, value: object) -> dict[str, Any] | None:
        from streamnb.mail.reading import read_mail

        if not isinstance(value, str | bytes):
            raise wrong_type(value, "a string that holds a whole mail")
        raw = value.encode(errors="replace") if isinstance(value, str) else value
        if self.base64:
            raw = _from_base64(raw)
        if not raw or raw.isspace():
            return None
        return read_mail(raw, self.filter_headers, [pattern.lower() for pattern in self.ignore_headers])


def _from_base64(encoded: bytes) -> bytes:
    """Either alphabet, with or without padding and line breaks."""
    letters = encoded.translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
    try:
        return binascii.a2b_base64(letters + b"=" * (-len(letters) % 4), strict_mode=True)
    except binascii.Error:
        raise BadMessageError("bad_value", "is not base64, though the field has `base64 = true`") from None
