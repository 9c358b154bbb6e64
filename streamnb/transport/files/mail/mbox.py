"""Recognising a file of mail, and cutting an mbox into its messages."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

SNIFFED_BYTES = 8192
STATUS_BYTES = 512  # of a message, for `is_deleted`

_HEADER = rb"[A-Za-z][\w.-]{0,80}+:"
_SECOND_ENVELOPE = rb"(?:>From [^\n]{0,100}+\n)?"  # an export may escape the line that the mail had before
# Not every writer escapes a body's "From ". So it has a time in it, or else nothing, and a header after it.
_ENVELOPE = re.compile(
    rb"\nFrom (?=[^\n]{0,400}?\d:\d\d|-? ?\r?\n)[^\n]{0,500}+\n(?=%b>?%b)" % (_SECOND_ENVELOPE, _HEADER)
)
_LONGEST_ENVELOPE = 700
_STARTS_AS_MAIL = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:From [^\n]*+\n%b>?)?%b" % (_SECOND_ENVELOPE, _HEADER))
_USUAL_HEADER = re.compile(
    rb"[\r\n](from|to|subject|date|received|return-path|delivered-to|message-id|mime-version):", re.IGNORECASE
)
_ONLY_HEADERS = re.compile(
    rb"(?:From |Received:|Return-Path:|Delivered-To:|From:|Date:)(?:[^\n]*+\n(?!\r?\n))*+[^\n]*+",
    re.IGNORECASE,
)
# Thunderbird's own headers come first, so that a sender's cannot pass for them. The flag is 0x0008.
_DELETED = re.compile(
    rb"\s*+From [^\n]*+\n(?:X-(?:Account-Key|UIDL):[^\n]*+\n)*+X-Mozilla-Status: [\da-fA-F]{3}[89a-fA-F]"
)
_ESCAPED_FROM = re.compile(rb"\n>(>*+From )")


class Message(NamedTuple):
    """One message of a file, and where it lies there."""

    start: int
    size_bytes: int
    content: bytes  # cut short if it is over the limit


def is_mail(head: bytes, suffix: str, in_archive: bool = False) -> bool:
    """Whether a file that begins so holds mail. In an archive, a mail may have no header but its subject."""
    head = _with_line_feeds(head[:SNIFFED_BYTES])
    if not _STARTS_AS_MAIL.match(head):
        return suffix == ".eml" and bool(head.strip())
    headers = re.split(rb"\n\r?\n", head.lstrip(), maxsplit=1)[0]
    usual = set(_USUAL_HEADER.findall(b"\n" + headers.lower()))
    return len(usual) > (0 if in_archive else 1) or suffix in (".eml", ".mbox") or is_mbox(head, suffix)


def may_be_mail(head: bytes | bytearray) -> bool:
    """Whether a pipe's first lines are a mail's, and more of them are needed to be sure."""
    return bool(_ONLY_HEADERS.fullmatch(head)) and not is_mail(bytes(head), "")


def is_mbox(head: bytes, suffix: str) -> bool:
    head = _with_line_feeds(head[:SNIFFED_BYTES])
    return suffix != ".eml" and bool(_ENVELOPE.match(b"\n" + head.removeprefix(b"\xef\xbb\xbf").lstrip()))


def split_messages(blocks: Iterable[bytes], is_mbox: bool, max_bytes: int) -> Iterator[Message | None]:
    """Yield the messages, and None after each block. Little more than `max_bytes` is ever held."""
    held = bytearray()
    start = dropped = searched = 0  # `dropped` are bytes from the middle of an overlong message
    has_line_feeds = False
    for block in blocks:
        has_line_feeds |= b"\n" in block
        held += block
        if is_mbox and not has_line_feeds:  # all but the last, which may be the start of CR LF
            new = slice(max(len(held) - len(block) - 1, 0), -1)
            held[new] = held[new].replace(b"\r", b"\n")
        # From 4 on, since the first message's own envelope may follow a byte-order mark or an empty line.
        while is_mbox and (found := _ENVELOPE.search(held, max(searched, 4))):
            end = found.start() + 1
            yield Message(start, end + dropped, bytes(held[: min(end, max_bytes)]))
            del held[:end]
            start, dropped, searched = start + end + dropped, 0, 0
        if (excess := len(held) - max_bytes - 2 * _LONGEST_ENVELOPE) > 0:
            del held[max_bytes : max_bytes + excess]
            dropped += excess
        searched = max(len(held) - _LONGEST_ENVELOPE, 0)
        yield None
    if held.strip():
        yield Message(start, len(held) + dropped, bytes(held[:max_bytes]))


def is_deleted(message: Message) -> bool:
    """Whether Thunderbird has deleted or moved it. It stays in the mbox until that is compacted."""
    return bool(_DELETED.match(message.content))


def unescaped(message: bytes) -> bytes:
    """A message of an mbox as it was sent: with no envelope line, and with no ">" added to a "From "."""
    message = _with_line_feeds(message).removeprefix(b"\xef\xbb\xbf").lstrip().partition(b"\n")[2]
    if message.endswith(b"\n\r"):  # the last of a file whose lines end in CR
        message = message[:-1] + b"\n"
    if message.endswith((b"\n\n", b"\n\r\n")):  # the line that parts it from the next
        message = message[:-1].removesuffix(b"\r")
    return _ESCAPED_FROM.sub(rb"\n\1", message)


def _with_line_feeds(data: bytes) -> bytes:
    """Old Macs end a line with CR alone."""
    return data if b"\n" in data else data.replace(b"\r", b"\n")
