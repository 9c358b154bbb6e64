"""What other filters and mailboxes wrote into a message. In an archive, it gives the label away."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from streamnb.mail.parsing import parse_mail

# By a word anywhere in the name, since each filter names its headers in its own way.
_WORDS = """
    spam junk virus phish malware scan filter milter quarantine verdict score classif categor status label
    bayes bogosity crm114 razor pyzor dcc rbl dnsbl amavis sophos clamav kaspersky cloudmark chkmail purgate
    greylist blacklist whitelist blocklist allowlist barracuda proofpoint mimecast ironport forefront
    brightmail mimedefang sanitizer policyd procmail flag threat reputation
"""
# By the start of a name, after its "x-": mailboxes and mail readers, then providers, then filters.
_STARTS = """
    keywords uid imap mozilla- evolution kmail- tuid folder filename mailbox account-key sieve apple-mail-
    claws- sylpheed- gnus- vm- from-line delivered-to original-to envelope-to apparently-to resolved-to
    gm- gmail- ms-exchange- microsoft- ms-office365- message-delivery message-info sid- ymail me- ui- pm-
    cmae- cnfs- tm-as- tmase- sa- vr- pmx- asg- ham- assp- canit declude ctch- klms- kse- eset feas- fe-
    mdav- smartermail- drweb scl bcl cm- nai- ppe- learn train
"""
_WHOLE_NAMES = "delivered-to delivery-date envelope-to content-length lines xref x-origin replied forwarded"
_ADDED_LATER = re.compile(
    f"{'|'.join(_WORDS.split())}|^x-(?:{'|'.join(_STARTS.split())})|^(?:{'|'.join(_WHOLE_NAMES.split())})$"
)
_WRAPPED = "x-spam-type=original"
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


def without_report(raw: bytes) -> bytes:
    """The mail as it was sent, if SpamAssassin has attached it to a report, as it does to spam by default.

    This is only for an archive: a sender could attach a harmless mail to spam in the same way.
    """
    if _WRAPPED.encode() in raw:
        # The parser leaves a part of another type whole.
        headers, root, _ = parse_mail(raw.replace(b"message/rfc822; x-spam-", b"message/whole; x-spam-", 1))
        for part in root.children if "x-spam-flag" in dict(headers) else ():
            if _WRAPPED in part.get("content-type", "") and not part.children:
                return part.encoded_body.encode("ascii", "surrogateescape")
    return raw


@lru_cache(maxsize=4096)
def _is_added_later(name: str) -> bool:
    return bool(_ADDED_LATER.search(name))
