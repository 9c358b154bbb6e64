"""A message's MIME structure, within bounds on its depth and its parts.

The standard library decodes parameters, encoded words and transfer encodings. Its parser of whole messages
has no such bounds, and tries every line against every open boundary, so headers and parts are cut apart here.
"""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from functools import lru_cache
from typing import NamedTuple

import webencodings

MAX_DEPTH = 20
MAX_PARTS = 200
MAX_HEADER_CHARACTERS = 2000  # of one value; the library's decoding of it is quadratic

_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_HEADER = re.compile(r"^([!-9;-~]{1,80}+)[ \t]*+:[ \t]*+(.*+(?:\n[ \t].*+)*+)", re.MULTILINE)
_NOT_A_HEADER = re.compile(rb"\n(?![!-9;-~]{1,80}+[ \t]*+:|[ \t])(.+)")
_MEDIA_TYPE = re.compile(r"\s*([\w.+-]+/[\w.+-]+)")
_LIKELY_BOUNDARY = re.compile(rb"^--(\S{1,200}+)[ \t\r]*+\ncontent-", re.MULTILINE | re.IGNORECASE)
_NOT_BASE64 = re.compile(rb"[^A-Za-z0-9+/]+")
_ENCODING = re.compile(r"[a-z0-9-]+")
_CONTENT_HEADERS = ("content-type", "content-disposition", "content-transfer-encoding")


class MimePart(NamedTuple):
    """A message or a part of one. Its body is still encoded."""

    headers: list[tuple[str, str]]  # with names in lower case, and values as `header_text` takes them
    media_type: str
    charset: str
    encoding: str
    boundary: str
    filename: str
    is_attachment: bool
    body: bytes

    def text(self) -> str:
        body = self.body
        if self.encoding == "quoted-printable":
            body = binascii.a2b_qp(body)
        elif self.encoding == "base64":
            # A list's footer may follow it, and padding may be missing or come in the middle.
            pieces = re.split(rb"=+", re.split(rb"\n[-_]{2}", body, maxsplit=1)[0])
            letters = (_NOT_BASE64.sub(b"", piece) for piece in pieces)
            body = b"".join(
                binascii.a2b_base64(each[: len(each) - (len(each) % 4 == 1)] + b"==") for each in letters
            )
        return decode_text(body, self.charset)


class Structure:
    """Walks a message, and notes what is wrong with it."""

    def __init__(self, raw: bytes) -> None:
        self.defects: list[str] = []
        self._parts_left = MAX_PARTS
        raw = raw.removeprefix(b"\xef\xbb\xbf").lstrip()
        if b"\n" not in raw:
            raw = raw.replace(b"\r", b"\n")
        if raw.startswith((b"From ", b">From ")):  # a mailbox wrote this line
            raw = raw.partition(b"\n")[2]
        self.root = root = self._part(raw)
        if root.media_type.startswith("text/") and not _is_marked_attachment(root):
            self.root = root._replace(is_attachment=False)  # a name alone does not keep it from being shown

    def walk(self, part: MimePart, depth: int = 0, is_shown: bool = True) -> Iterator[tuple[MimePart, bool]]:
        """The part and all inside it, each with whether it is text that a mail reader would show."""
        is_container = part.media_type.startswith("multipart/") or (
            part.media_type == "message/rfc822" and not part.is_attachment
        )
        if not is_container:
            yield part, is_shown and part.media_type.startswith("text/") and not part.is_attachment
        elif depth == MAX_DEPTH:
            self.defects.append("too-deep")
        elif (children := self._children(part)) is None:
            self.defects.append("no-parts")
            yield part._replace(media_type="text/plain"), is_shown and not part.is_attachment
        else:
            yield part, False
            chosen = _preferred(children) if part.media_type == "multipart/alternative" else None
            for child in children:
                is_chosen = chosen is None or child is chosen
                yield from self.walk(child, depth + 1, is_shown and is_chosen and not part.is_attachment)

    def _children(self, part: MimePart) -> list[MimePart] | None:
        if part.media_type == "message/rfc822":
            bodies = [part.body]
        elif not (bodies := _split(part.body, part.boundary.encode(errors="replace"))):
            likely = _LIKELY_BOUNDARY.search(part.body)
            if not (likely and (bodies := _split(part.body, likely[1]))):
                return None
            self.defects.append("wrong-boundary")
        if len(bodies) > self._parts_left:
            self.defects.append("too-many-parts")
            del bodies[self._parts_left :]
        self._parts_left -= len(bodies)
        return list(map(self._part, bodies))

    def _part(self, raw: bytes) -> MimePart:
        head, body = b"", raw
        if not raw.startswith((b"\n", b"\r\n")):
            end = _END_OF_HEADERS.search(raw)
            head, body = (raw[: end.start() + 1], raw[end.end() :]) if end else (raw, b"")
        text = head.decode("ascii", "surrogateescape")
        headers = [(name.lower(), value[:MAX_HEADER_CHARACTERS]) for name, value in _HEADER.findall(text)]
        first = dict(reversed(headers))
        declared = _content_headers(*(first.get(name, "") for name in _CONTENT_HEADERS))
        if strays := _NOT_A_HEADER.findall(b"\n" + head):  # the empty line after the headers may be missing
            self.defects.append("bad-header")
            if not headers:
                body = raw
            elif not (body and "content-transfer-encoding" in first):
                body = b"\n".join([*strays, body])
        return MimePart(headers, *declared, body)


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


@lru_cache(maxsize=512)
def _content_headers(kind: str, disposition: str, encoding: str) -> tuple[str, str, str, str, str, bool]:
    """What a part declares of itself, in the order of `MimePart`."""
    content = Message()
    for name, value in zip(_CONTENT_HEADERS, (kind, disposition), strict=False):
        content[name] = value.strip() if value.isascii() else header_text(value)
    declared = _MEDIA_TYPE.match(kind)
    media_type = declared[1].lower() if declared else "text/plain"
    charset = boundary = filename = ""
    with suppress(ValueError, TypeError, LookupError):  # from parameters that RFC 2231 does not allow
        if media_type.startswith("multipart/"):
            boundary = content.get_boundary("")
        else:
            charset = content.get_content_charset("")
            filename = header_text(content.get_filename("").encode(errors="replace").decode())
    is_attachment = bool(filename) or content.get_content_disposition() == "attachment"
    named = _ENCODING.search(encoding.lower())
    return media_type, charset, named[0] if named else "", boundary, filename, is_attachment


def _is_marked_attachment(part: MimePart) -> bool:
    return any(
        name == "content-disposition" and "attachment" in value.lower() for name, value in part.headers
    )


def _split(body: bytes, boundary: bytes) -> list[bytes]:
    """The parts between the lines of this boundary. The last need not be closed."""
    parts: list[list[bytes]] = []
    delimiter = b"\n--" + boundary
    for piece in (b"\n" + body).split(delimiter)[1:] if boundary else ():
        line, _, rest = piece.partition(b"\n")
        if line.strip() == b"--" or len(parts) > MAX_PARTS:
            break
        if not line.strip():
            parts.append([rest])
        elif parts:  # a longer boundary that begins alike
            parts[-1].append(piece)
    return list(map(delimiter.join, parts))


def _preferred(alternatives: list[MimePart]) -> MimePart | None:
    """The last that a mail reader can show. The others may say anything, since nobody sees them."""
    for part in reversed(alternatives):
        can_show = part.media_type in ("text/html", "text/plain") or part.media_type.startswith("multipart/")
        if can_show and not part.is_attachment and part.body.strip():
            return part
    return None
