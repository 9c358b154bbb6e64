"""The bytes of a mail's headers and bodies as text."""

import binascii
import re
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message

import webencodings

_FOOTER = re.compile(rb"\n[-_]{2}")
_NOT_BASE64 = re.compile(rb"[^A-Za-z0-9+/=]+")


def body_text(part: Message, charset: str) -> str:
    """A part's body, with its transfer encoding and its charset undone."""
    known_defects = len(part.defects)
    body = part.get_payload(decode=True)
    if len(part.defects) > known_defects:
        del part["content-transfer-encoding"]
        body = _broken_base64(part.get_payload(decode=True))  # type: ignore[arg-type]
    return decode_text(body, charset) if isinstance(body, bytes) else ""


def _broken_base64(encoded: bytes) -> bytes:
    """The library stops at padding in the middle, and gives up on an odd length. Mail readers do neither."""
    pieces = _NOT_BASE64.sub(b"", _FOOTER.split(encoded, maxsplit=1)[0]).split(b"=")
    return b"".join(
        binascii.a2b_base64(each[: len(each) - (len(each) % 4 == 1)] + b"==") for each in filter(None, pieces)
    )


def decode_text(data: bytes, charset: str) -> str:
    """Bytes as text. Valid UTF-8 is taken as that, since a mail inside JSON has been converted to it."""
    if not data.isascii():
        with suppress(UnicodeDecodeError):
            return data.decode()
    encoding = webencodings.lookup(charset) if charset.isascii() else None
    if encoding is None or encoding.name == "replacement":
        encoding = "windows-1252"
    text: str = webencodings.decode(data, encoding)[0]
    return text


def header_text(value: str, charset: str = "") -> str:
    """A header's value as text. `charset` is for bytes that are not in an encoded word."""
    if value.isascii() and "=?" not in value:
        return value
    raw = value.encode("utf-8", "surrogateescape")
    try:
        pieces = decode_header(raw.decode("latin-1"))
    except HeaderParseError:
        return decode_text(raw, charset)
    return "".join(
        decode_text(piece.encode("latin-1") if isinstance(piece, str) else piece, own or charset)
        for piece, own in pieces
    )
