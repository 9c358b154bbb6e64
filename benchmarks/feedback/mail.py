"""The SpamAssassin public corpus as a stream of subjects and bodies."""

import email
import random
from email.message import Message
from pathlib import Path

from benchmarks.accuracy.streams import Row, Stream


def read_mail(folder: Path) -> Stream:
    """The messages of `folder/*/*.txt`, shuffled. Those in a folder whose name starts with spam are spam."""
    rows = [_row(path) for path in sorted(folder.glob("*/*.txt"))]
    random.Random(0).shuffle(rows)
    return Stream("mail", {"subject": "text", "text": "text"}, rows)


def _row(path: Path) -> Row:
    message = email.message_from_bytes(path.read_bytes())
    parts = [part for part in message.walk() if part.get_content_maintype() == "text"]
    return {
        "subject": str(message["subject"] or ""),
        "text": "\n".join(map(_text, parts)),
        "label": "spam" if path.parent.name.startswith("spam") else "ham",
    }


def _text(part: Message) -> str:
    content = part.get_payload(decode=True)
    assert isinstance(content, bytes)
    try:
        return content.decode(part.get_content_charset() or "latin-1", "replace")
    except LookupError:
        return content.decode("latin-1")
