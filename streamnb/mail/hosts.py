"""Hosts in links and addresses, as tokens. They are only ever read as text."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

MAX_LINKS = 500  # of different hosts
_MAX_HOST_CHARACTERS = 253
_MOST_LABELS = 4

_PLACE = r"[^\s<>\"')/?#]{1,500}"
_IN_TEXT = (re.compile(rf"://({_PLACE})"), re.compile(rf"www\.{_PLACE}"))  # apart, each is far quicker
_AUTHORITY = re.compile(r"(?:(?:https?|ftp):[/\\]*+|//|(?=www\.))([^/\\?#]*+)")
_HOST = re.compile(r"\[[\da-f:.]*\]|[\w.-]*")
_IPV4 = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")


def domain_tokens(kind: str, host: str) -> tuple[str, ...]:
    """A host and what it lies in: its parent domains, or its networks.

    >>> domain_tokens("host", "a.b.example")
    ('host:a.b.example', 'host:b.example', 'host:example')
    >>> domain_tokens("from", "192.0.2.7")
    ('from:192.0.2.7', 'from:192.0.2.0/24', 'from:192.0.0.0/16')
    """
    return _domain_tokens(kind, host[-_MAX_HOST_CHARACTERS:].strip("."))


@lru_cache(maxsize=4096)
def _domain_tokens(kind: str, host: str) -> tuple[str, ...]:
    labels = host.split(".")
    if _IPV4.fullmatch(host):
        domains = [host, ".".join(labels[:3]) + ".0/24", ".".join(labels[:2]) + ".0.0/16"]
    else:
        starts = [0, *range(max(len(labels) - _MOST_LABELS, 1), len(labels))]
        domains = [".".join(labels[start:]) for start in starts]
    return tuple([f"{kind}:{domain}" for domain in domains if domain])


def links_in(text: str) -> list[tuple[str, str]]:
    """The links that are written out in a text, as `link_tokens` takes them."""
    text = text.lower()
    return [("a", f"//{place}") for pattern in _IN_TEXT for place in pattern.findall(text)]


def link_tokens(links: Iterable[tuple[str, str]]) -> list[str]:
    """The hosts of links, each given with its tag, and the ways in which they are disguised."""
    places: dict[tuple[str, str], None] = {}
    for tag, link in dict.fromkeys(links):
        link = "".join(link.lower().split())
        if authority := _AUTHORITY.match(link):
            places["image" if tag == "img" else "host", authority[1]] = None
        elif link.startswith("mailto:"):
            places["mailto", link[7:].partition("?")[0].rpartition("@")[2]] = None
    tokens: list[str] = []
    for kind, whole in list(places)[:MAX_LINKS]:
        user, _, place = whole.rpartition("@")
        host = _host(unquote(place).lower())
        tokens += domain_tokens(kind, host)
        disguises = {
            "link:user-name": user,
            "link:escaped-host": "%" in place,
            "link:numeric-host": host[:1] == "[" or host.rpartition(".")[2][:1].isdigit(),
            "link:port": ":" in place and place.rpartition(":")[2].isdigit(),
        }
        tokens += filter(disguises.get, disguises)
    return tokens


def _host(text: str) -> str:
    found = _HOST.match(text)
    return found[0].strip(".") if found else ""
