"""What other filters and mailboxes wrote into a message. In an archive, it gives the label away."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

# By a word anywhere in the name, since each filter names its headers in its own way.
_OF_FILTERS = (
    *("spam", "junk", "virus", "phish", "malware", "scan", "filter", "quarantine", "verdict", "score"),
    *("classif", "bayes", "bogosity", "crm114", "razor", "pyzor", "dcc", "rbl", "dnsbl", "amavis", "sophos"),
    *("greylist", "blacklist", "whitelist", "blocklist", "allowlist", "barracuda", "proofpoint", "mimecast"),
    *("ironport", "forefront", "brightmail", "mimedefang", "sanitizer", "policyd", "status", "label", "flag"),
)
# By the start of the name.
_OF_MAILBOXES = (
    *(
        "x-keywords",
        "x-uid",
        "x-imap",
        "x-mozilla-",
        "x-evolution",
        "x-kmail-",
        "x-gm-",
        "x-gmail-",
        "x-tuid",
    ),
    *("x-folder", "x-mailbox", "x-account-key", "x-sieve", "x-apple-mail-", "x-claws-", "x-sylpheed-"),
    *("x-ms-exchange-", "x-microsoft-", "x-ms-office365-", "x-message-delivery", "x-message-info", "x-ymail"),
    *("x-cmae-", "x-cnfs-", "x-tm-as-", "x-sa-", "x-vr-", "x-ui-", "x-pmx-", "x-asg-", "x-ham-", "x-me-"),
    *("delivered-to", "delivery-date", "x-delivered-to", "x-original-to", "envelope-to", "x-envelope-to"),
    *("x-apparently-to", "content-length", "lines"),
)
_ADDED_LATER = re.compile("|".join([*_OF_FILTERS, *(f"^{start}" for start in _OF_MAILBOXES)]))
_VERDICT = r"(?:(?:possible|probable|suspected|likely|maybe) )?(?:spam|junk|phishing|virus|bulk)\b"
_SUBJECT_TAG = re.compile(
    rf"[\[{{(]\W{{0,5}}{_VERDICT}[^\]}})]{{0,20}}[\]}})]:?|[*+]{{2,9}} ?{_VERDICT}[^*+]{{0,20}}[*+]{{2,9}}"
    rf"|^\s*+{_VERDICT} ?:",
    re.IGNORECASE,
)


def senders_headers(headers: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """The headers that came with the message, as far as their names and places show."""
    listed = list(headers)
    # A header above the latest `Received` was added after the message arrived, whatever it is called.
    arrival = next((place for place, (name, _) in enumerate(listed) if name in ("received", "from")), 0)
    has_arrived = bool(listed) and listed[arrival][0] == "received"
    for place, (name, value) in enumerate(listed):
        is_local = has_arrived and place < arrival and name.startswith("x-")
        if not (is_local or _is_added_later(name)):
            yield name, value


def without_tag(subject: str) -> str:
    """The subject less a filter's tag.

    >>> [without_tag(each).strip() for each in ("*****SPAM***** Hi", "Re: [Spam 7.1] Hi", "Spam and eggs")]
    ['Hi', 'Re:  Hi', 'Spam and eggs']
    """
    return _SUBJECT_TAG.sub("", subject)


@lru_cache(maxsize=4096)
def _is_added_later(name: str) -> bool:
    return bool(_ADDED_LATER.search(name))
