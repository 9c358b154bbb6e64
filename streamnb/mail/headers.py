"""Tokens of a message's headers: who sent it, by what route, and with what software.

Dates and ids give only their form, since their values say when an archive was collected, not what a mail is.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from streamnb.mail.decoding import header_text
from streamnb.mail.hosts import domain_tokens

MAX_HEADERS = 200
MAX_HOPS = 30
_MOST_WORDS = 12  # of one header
_MOST_FORM_CHARACTERS = 40

Headers = Mapping[str, Sequence[str]]  # the values of each name

_SENDERS = ("from", "reply-to", "return-path", "sender")
_RECIPIENTS = ("to", "cc")
_RESULTS = ("authentication-results", "arc-authentication-results")
# Their values are read elsewhere, or name other mails.
_NAME_ONLY = frozenset({"subject", "received", *_SENDERS, *_RESULTS, "references", "in-reply-to"})

_ADDRESS = re.compile(r"(?<![\w.+=%-])([\w.+=%-]++)@([\w.-]++)")
_WORD = re.compile(r"\w[\w.-]{0,39}")
_HOST = re.compile(r"(?<![\w.@-])[\w-]++(?:\.[\w-]++)++")
_PRIVATE = re.compile(r"(?:127|10|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.[\d.]+$|localhost")
_IPV6_NETWORK = re.compile(r"[\[(](?:ipv6:)?([\da-f]{4}:[\da-f]{1,4}):")
_PROTOCOL = re.compile(r" with ([a-z]{1,20})")
_RESULT = re.compile(r"\b(?:spf|dkim|dmarc)=[a-z]{1,12}")
_SIGNER = re.compile(r"\bd=([\w.-]+)")
_IS_DATE = re.compile(r":\d\d:\d")
_FORM = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", "a" * 26 + "A" * 26 + "9" * 10
)
_RUN = re.compile(r"\w+")


def sender_tokens(headers: Headers, charset: str) -> Iterator[str]:
    """The addresses that a mail claims to be from, their domains, and whether those agree."""
    own_domain = ""
    for name in _SENDERS:
        for value in headers.get(name, ())[:1]:
            # A display name can hold anything, so the address is the last one outside encoded words.
            found = _ADDRESS.findall(value.rpartition("<")[2].encode(errors="replace").decode().lower())
            user, host = found[0] if found else ("", "")
            yield f"{name}:{user}@{host}"
            yield from domain_tokens(f"{name}-domain", host)
            if name == "from":
                own_domain = host
                shown = header_text(value.rpartition("<")[0] or value.partition("(")[2], charset)
                yield from (f"name:{word}" for word in _words(shown) or [""])
                yield f"from-form:{_form(user)}"
            else:
                yield f"{name}:{'same' if _is_related(host, own_domain) else 'other'}-domain"
    for value in headers.get("message-id", ())[:1]:
        host = header_text(value).lower().partition("@")[2].strip("<> \t\r\n")
        yield f"message-id:{'same' if _is_related(host, own_domain) else 'other'}-domain"


def route_tokens(headers: Headers) -> list[str]:
    """The hosts and networks that passed a mail on, and what they found of its sender."""
    hops = headers.get("received", ())[:MAX_HOPS]
    tokens = [f"hops:{len(hops)}"] if hops else []
    for value in hops:
        hop = " " + " ".join(header_text(value).rsplit(";", 1)[0].lower().split())  # the date follows
        origin, _, receiver = hop.partition(" for ")[0].partition(" by ")
        tokens += _origin_tokens(origin)
        if "." in (host := receiver.partition(" ")[0]):
            tokens.append(f"by:{host}")
        if protocol := _PROTOCOL.search(hop):
            tokens.append(f"with:{protocol[1]}")
    for name in _RESULTS:
        if name in headers:
            tokens += _RESULT.findall(headers[name][0].lower())
    return tokens


def header_tokens(headers: Headers, charset: str) -> list[str]:
    """The name of each other header, and the words or the form of its value."""
    tokens = list(headers)[:MAX_HEADERS]
    for name in tuple(tokens):
        if name not in _NAME_ONLY and not name.startswith("content-"):
            tokens += _value_tokens(name, headers[name][0], charset)
    return tokens


# Most relays and most values, such as a mailer's name or a list's address, come again and again.
@lru_cache(maxsize=1024)
def _origin_tokens(origin: str) -> list[str]:
    tokens = [f"from:{sign}" for sign in ("unknown", "forged", "helo") if sign in origin]
    for host in _HOST.findall(origin):
        if not _PRIVATE.match(host):
            tokens += domain_tokens("from", host)
    return tokens + [f"from:{network}::/32" for network in _IPV6_NETWORK.findall(origin)]


@lru_cache(maxsize=2048)
def _value_tokens(name: str, encoded: str, charset: str) -> list[str]:
    value = header_text(encoded, charset)
    if name in _RECIPIENTS:
        addresses = _ADDRESS.findall(value.lower())
        return [
            f"{name}-count:{1 << len(addresses).bit_length() >> 1}",
            f"{name}-form:{_form(value.partition(',')[0])}",
            *(f"{name}:{user}@{host}" for user, host in addresses[:_MOST_WORDS]),
        ]
    if name.endswith("message-id"):
        pattern = value.strip().partition("@")[0][:_MOST_FORM_CHARACTERS].translate(_FORM)
        return [f"{name}-form:{pattern}", f"{name}-form:{_form(value)}"]
    if name.endswith("signature"):
        return [f"{name}:{signer.lower()}" for signer in _SIGNER.findall(value)[:1]]
    if name == "date" or _IS_DATE.search(value):
        return [f"{name}-form:{_form(value)}"]
    return [f"{name}:{word}" for word in _words(value)]


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())[:_MOST_WORDS]


def _form(text: str) -> str:
    """The text with each word as 9 if it is a number, as a if it is letters, and otherwise as x.

    >>> _form("Tue, 1 Jan 2030 10:00:00 +0100"), _form("jo77.smith")
    ('a, 9 a 9 9:9:9 +9', 'x.a')
    """
    short = " ".join(text.split())[: 2 * _MOST_FORM_CHARACTERS]
    return _shortened(short.translate(_FORM))


@lru_cache(maxsize=1024)
def _shortened(pattern: str) -> str:
    return _RUN.sub(lambda run: "9" if run[0].isdigit() else "a" if run[0].isalpha() else "x", pattern)


def _is_related(host: str, other: str) -> bool:
    return bool(host) and host.split(".")[-2:] == other.split(".")[-2:]
