"""The standard library's parser of mail, held within bounds.

It has none of its own on depth, parts or a header's length, and tries each line against every open boundary.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from email.feedparser import FeedParser
from email.message import Message
from email.policy import Compat32
from functools import lru_cache
from itertools import chain, count, repeat
from typing import Any, NamedTuple

from streamnb.mail.decoding import header_text

MAX_DEPTH = 20
MAX_PARTS = 200
MAX_LINES = 50_000  # of a body that has parts
MAX_HEAD_CHARACTERS = 2**18  # of all the mail's own headers
MAX_HEADER_CHARACTERS = 2000  # of one value; the library's decoding of it is quadratic
_MAX_PARAMETER_CHARACTERS = 1000  # and so is its splitting of parameters, which each part has

_EMPTY_LINE = re.compile(r"\n\r?\n")
_HEADER = re.compile(r"^([!-9;-~]{1,80}+)[ \t]*+:[ \t]*+(.*+(?:\n[ \t].*+)*+)", re.MULTILINE)
_STRAY_LINE = re.compile(r"\n(?![!-9;-~]{1,80}+[ \t]*+:|[ \t]).+")
# Between two lines of base64, or before two empty lines.
_NEEDLESS_BREAK = re.compile(r"\n(?:(?<=[A-Za-z0-9+/]{60}\n)(?=[A-Za-z0-9+/]{60})|(?=\n\n))")
_LIKELY_BOUNDARY = re.compile(r"^--(\S{1,200}+)[ \t\r]*+\ncontent-", re.MULTILINE | re.IGNORECASE)
_MEDIA_TYPE = re.compile(r"\s*([\w.+-]+/[\w.+-]+)", re.ASCII)
_ENCODING = re.compile(r"[a-z0-9-]+")
_CONTENT_HEADERS = ("content-type", "content-disposition", "content-transfer-encoding")
_OPAQUE = "application/octet-stream"


class Content(NamedTuple):
    """What a part declares of itself."""

    media_type: str
    charset: str
    boundary: str
    filename: str
    is_marked_attachment: bool
    encoding: str


class ParsedMail(NamedTuple):
    """A mail's own headers, its tree of parts, and the defects of the whole."""

    headers: list[tuple[str, str]]  # with names in lower case, and values as `header_text` takes them
    root: "MimePart"
    defects: list[str]


class _Policy(Compat32):
    """Headers as they came, but with names in lower case and values cut short."""

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, _, value = "".join(sourcelines).partition(":")
        return name.lower(), _usable(name.lower(), value[:MAX_HEADER_CHARACTERS])

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value


_POLICY = _Policy()


class _TooManyPartsError(Exception):
    """Stops the parser."""


class MimePart(Message):
    """A message or a part of one. The parser opens no attached message, and no part that lies too deep."""

    def __init__(self, numbers: Iterator[int], boundary: str = "") -> None:
        super().__init__(_POLICY)
        self._numbers = numbers  # shared by the parts of a mail
        self._boundary = boundary  # in place of the declared one
        self._content: Content | None = None
        self.depth = 0
        self.children: list[MimePart] = []

    @property
    def content(self) -> Content:
        if self._content is None:
            first = dict(reversed(list(self.raw_items())))
            kind = first.get("content-type", self.get_default_type())
            encoding = first.get("content-transfer-encoding", "")
            self._content = _content(kind, first.get("content-disposition", ""), encoding)
        return self._content

    @property
    def is_too_deep(self) -> bool:
        return self.depth == MAX_DEPTH and self.content.media_type.startswith(("multipart/", "message/"))

    @property
    def encoded_body(self) -> str:
        """The body of a part that has no children. `get_payload` would decode it by the sender's charset."""
        return self._payload or ""  # type: ignore[attr-defined]

    def get_content_type(self) -> str:
        kind, _, _, filename, is_marked_attachment, _ = self.content
        if kind.startswith("message/") and (kind != "message/rfc822" or filename or is_marked_attachment):
            return _OPAQUE
        return _OPAQUE if self.is_too_deep else kind

    def get_boundary(self, failobj: Any = None) -> Any:
        return self._boundary or self.content.boundary or failobj

    def attach(self, payload: Any) -> None:
        if next(self._numbers) == MAX_PARTS:
            raise _TooManyPartsError
        payload.depth = self.depth + 1
        self.children.append(payload)
        super().attach(payload)


def parse_mail(raw: bytes) -> ParsedMail:
    """Parse a mail. It refuses nothing."""
    defects: list[str] = []
    text = raw.removeprefix(b"\xef\xbb\xbf").lstrip().decode("ascii", "surrogateescape")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if text.startswith(("From ", ">From ")):  # a mailbox wrote this line
        text = text.partition("\n")[2]
    headers, body = _headers_and_body(text, defects)
    first = dict(reversed(headers))
    declared = {name: _usable(name, first[name]) for name in _CONTENT_HEADERS if name in first}
    root = _parse_body(declared, body, defects)
    is_unsplit = root.get_content_type().startswith("multipart/") and not root.children
    if is_unsplit and (likely := _LIKELY_BOUNDARY.search(body)):
        defects.append("wrong-boundary")
        root = _parse_body(declared, body, defects, likely[1])
    return ParsedMail(headers, root, defects)


def _parse_body(declared: dict[str, str], body: str, defects: list[str], boundary: str = "") -> MimePart:
    numbers = count()
    root = MimePart(numbers, boundary)
    for name, value in declared.items():
        root.set_raw(name, value)
    if not root.get_content_type().startswith(("multipart/", "message/")):
        root.set_payload(body)
        return root
    parts = chain([root], map(MimePart, repeat(numbers)))
    parser = FeedParser(lambda: next(parts), policy=_POLICY)
    try:
        parser.feed("\n" + _within_lines(body, defects))
        parser.close()
    except _TooManyPartsError:
        defects.append("too-many-parts")
    return root


def _headers_and_body(text: str, defects: list[str]) -> tuple[list[tuple[str, str]], str]:
    """The library would end the headers at a stray line, and so count a filter's later ones as words."""
    end = _EMPTY_LINE.search(text)
    head, body = (text[: end.start()], text[end.end() :]) if end else (text, "")
    defects += ["too-many-headers"] * (len(head) > MAX_HEAD_CHARACTERS)
    head = "\n" + head[:MAX_HEAD_CHARACTERS]
    headers = _HEADER.findall(head)
    if stray := _STRAY_LINE.search(head):
        strays = _STRAY_LINE.findall(head)
        defects.append("bad-header")
        if not end or len(strays) >= len(headers):  # it is the empty line that is missing
            headers, body = _HEADER.findall(head, 0, stray.start()), text[stray.start() :]
        elif not (body and "\ncontent-transfer-encoding:" in head.lower()):
            body = "".join(strays) + "\n" + body
    return [(name.lower(), value[:MAX_HEADER_CHARACTERS]) for name, value in headers], body


def _usable(name: str, value: str) -> str:
    """A header's value for the library, which takes no comment or quotes round a transfer encoding."""
    if name == "content-transfer-encoding":
        return named[0] if (named := _ENCODING.search(value.lower())) else ""
    return value.strip()[:_MAX_PARAMETER_CHARACTERS]


def _within_lines(text: str, defects: list[str]) -> str:
    """The text in at most `MAX_LINES` lines. A large attachment, or empty lines, push nothing out."""
    if len(text) <= MAX_LINES or text.count("\n") + text.count("\r") <= MAX_LINES:
        return text
    text = _NEEDLESS_BREAK.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
    lines = text.split("\n", MAX_LINES)
    defects += ["too-many-lines"] * (len(lines) > MAX_LINES)
    return "\n".join(lines[:MAX_LINES])


@lru_cache(maxsize=512)
def _content(kind: str, disposition: str, encoding: str) -> Content:
    part = Message()
    part["content-type"] = kind if kind.isascii() else header_text(kind)
    part["content-disposition"] = disposition if disposition.isascii() else header_text(disposition)
    declared = _MEDIA_TYPE.match(kind)  # the library would keep what follows it with no semicolon
    media_type = declared[1].lower() if declared else "text/plain"
    charset = boundary = filename = ""
    with suppress(ValueError, TypeError, LookupError):  # from parameters that RFC 2231 does not allow
        if media_type.startswith("multipart/"):
            boundary = part.get_boundary("")
        else:
            charset = part.get_content_charset("")
            filename = header_text(part.get_filename("").encode(errors="replace").decode())
    is_marked_attachment = part.get_content_disposition() == "attachment"
    return Content(media_type, charset, boundary, filename, is_marked_attachment, encoding)
