"""A mail's tokens in an operator's words."""

_WORDING = {
    "sender": {
        "from": "the sender {}",
        "from-domain": "the sender's domain {}",
        "name": "“{}” in the sender's name",
        "reply-to-domain": "replies go to {}",
        "return-path-domain": "bounces go to {}",
    },
    "route": {"from": "it was relayed from {}", "by": "it was relayed by {}"},
    "links": {"host": "a link to {}", "image": "an image from {}", "mailto": "a link that mails {}"},
    "attachments": {
        "name": "the attachment “{}”",
        "extension": "an attachment whose name ends in {}",
        "type": "an attachment of the type {}",
    },
    "structure": {"html": "it has hidden text", "defect": "it is malformed ({})"},
}
_ROUTE_SIGNS = {
    f"from:{sign}": f"a relay wrote “{sign}” of the host before it" for sign in ("unknown", "forged", "helo")
}


def describe(part: str, token: str) -> str | None:
    """What a token of a mail's part says, if an operator could act on it.

    >>> describe("sender", "from-domain:a.example"), describe("structure", "tag:p")
    ("the sender's domain a.example", None)
    >>> describe("route", "from:forged")
    'a relay wrote “forged” of the host before it'
    """
    if part == "route" and token in _ROUTE_SIGNS:
        return _ROUTE_SIGNS[token]
    kind, _, value = token.partition(":")
    wording = _WORDING.get(part, {}).get(kind)
    return wording.format(value) if wording and value.strip("@") else None
