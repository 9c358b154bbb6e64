"""A labelled corpus of raw mail, and the orders in which it is played."""

import math
import random
from contextlib import suppress
from email.parser import BytesHeaderParser
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import NamedTuple

from streamnb.transport.files.mail.mbox import is_mail


class Mail(NamedTuple):
    """One message in a file of its own."""

    path: Path
    raw: bytes
    is_spam: bool


def read_corpus(folder: Path) -> list[Mail]:
    """The messages of `folder/*/*`. Those in a folder whose name starts with spam are spam."""
    files = [(path, path.read_bytes()) for path in sorted(folder.glob("*/*")) if path.is_file()]
    return [Mail(path, raw, path.parent.name.startswith("spam")) for path, raw in files if is_mail(raw, "")]


def shuffled(mails: list[Mail], seed: int) -> list[Mail]:
    return random.Random(seed).sample(mails, len(mails))


def by_date(mails: list[Mail]) -> list[Mail]:
    """By the latest `Received` header, which the sender does not choose, or else by `Date`."""
    return sorted(mails, key=_arrival)


def _arrival(mail: Mail) -> float:
    headers = BytesHeaderParser().parsebytes(mail.raw)
    for value in [*headers.get_all("received", []), headers.get("date", "")]:
        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(str(value).rpartition(";")[2]):
                return mktime_tz(date)
    return math.inf
