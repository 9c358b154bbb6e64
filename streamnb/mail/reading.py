"""A raw message, reduced to what its sensors read. Only this is remembered of it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from streamnb.mail.decoding import body_text, header_text
from streamnb.mail.headers import header_tokens, route_tokens, sender_tokens
from streamnb.mail.hosts import link_tokens, links_in
from streamnb.mail.mime import Placed, walk
from streamnb.mail.parsing import MimePart, parse_mail
from streamnb.mail.verdicts import senders_headers, without_tag
from streamnb.markup import read_page

MAX_BODY_CHARACTERS = 20_000
MAX_TAGS = 100_000
MAX_TOKENS = 1000  # of each kind
_MAX_TOKEN_CHARACTERS = 300

# Lines of base64 or uuencode in a text: a file that was pasted in, or whose part is malformed.
_ENCODED_LINES = re.compile(r"\n(?:[A-Za-z0-9+/]{60,}+={0,2}|M[ -`]{60})\r?(?=\n|$)")


def read_mail(raw: bytes, filter_headers: bool = False, ignored: Sequence[str] = ()) -> dict[str, Any]:
    """The subject and the body as texts, and the rest as lists of tokens. It refuses nothing.

    `filter_headers` keeps what other filters wrote. `ignored` has patterns of header names, in lower case.
    """
    given, root, defects = parse_mail(raw)
    parts = list(walk(root))
    charset = next(filter(None, (each.part.content.charset for each in parts)), "")
    headers: dict[str, list[str]] = {}
    for name, value in given if filter_headers else senders_headers(given):
        if not (ignored and any(fnmatchcase(name, pattern) for pattern in ignored)):
            headers.setdefault(name, []).append(value)
    subject = " ".join(header_text(headers.get("subject", [""])[0], charset).split())
    structure = [f"defect:{defect}" for defect in defects]
    structure += [token for each in parts for token in _mime_tokens(each)]
    body, links, markup = _read_body(each.part for each in parts if each.is_shown)
    return {
        "subject": subject if filter_headers else without_tag(subject).strip(),
        "body": body,
        "sender": _distinct(sender_tokens(headers, charset)),
        "route": _distinct(route_tokens(headers)),
        "headers": _distinct(header_tokens(headers, charset)),
        "links": _distinct(link_tokens(links)),
        "attachments": _distinct(token for each in parts for token in _attachment_tokens(each)),
        "structure": _distinct(structure + markup),
    }


def _read_body(parts: Iterable[MimePart]) -> tuple[str, list[tuple[str, str]], list[str]]:
    """The visible text, its links, and tokens of its markup."""
    texts, links, markup = [], [], []
    tags_left = MAX_TAGS
    for part in parts:
        text = body_text(part, part.content.charset)
        if part.content.media_type == "text/html":
            if (tags := text.count("<")) > tags_left:
                text = "<".join(text.split("<", tags_left + 1)[:-1])
                markup.append("defect:too-many-tags")
            tags_left = max(tags_left - tags, 0)
            page = read_page(text)
            text = page.text
            links += page.links
            markup += ["html:hidden-text"] * page.has_hidden_text + [f"tag:{tag}" for tag in page.tags]
        texts.append(_ENCODED_LINES.sub("", "\n" + text))
    text = "".join(texts).strip()
    if len(text) > MAX_BODY_CHARACTERS:  # so that spaces cannot push the words out
        text = " ".join(text.split())
    return text[:MAX_BODY_CHARACTERS], links + links_in(text), markup


def _mime_tokens(placed: Placed) -> Iterator[str]:
    content = placed.part.content
    yield from (f"defect:{defect}" for defect in placed.defects)
    yield f"type:{content.media_type}"
    if content.media_type.startswith("text/"):
        yield f"charset:{content.charset}"
        yield f"encoding:{content.media_type} {content.encoding}".strip()


def _attachment_tokens(placed: Placed) -> Iterator[str]:
    content = placed.part.content
    if placed.is_attachment:
        yield f"type:{content.media_type}"
    if name := " ".join(content.filename.lower().split()):
        yield f"name:{name}"
        extensions = name.split(".")[1:]
        yield from (f"extension:.{'.'.join(extensions[-count:])}" for count in (1, 2) if extensions)


def _distinct(tokens: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(tokens))[:MAX_TOKENS]
    if max(map(len, distinct), default=0) <= _MAX_TOKEN_CHARACTERS:
        return distinct
    return [token[:_MAX_TOKEN_CHARACTERS] for token in distinct]
