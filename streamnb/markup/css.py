"""CSS rewritten for the parser, which keeps escapes and invalid values, and passes over `@media`."""

import re

SCREEN_PIXELS = 1024

# In a string or an address, "/*" opens no comment, though the parser would take it for one.
_LITERAL_OR_COMMENT = re.compile(
    r"""("[^"\n]*+"|'[^'\n]*+'|url\([^()"']*+\))|/\*.*?(?:\*/|\Z)|<!--|-->""", re.DOTALL | re.IGNORECASE
)
_ESCAPED_LETTER = re.compile(r"\\(?:0{0,4}([46][1-9a-f]|[57][0-9a])(?![\da-f])\s?|([g-z]))", re.IGNORECASE)
# A browser passes over such a declaration, and so keeps the one before it.
_INVALID = re.compile(
    r"""(?<![\w-])(?:
        display\s*+:(?!\s*+(?:none|(?:block|inline)(?:[ -](?:block|flex|grid|table|flow|flow-root))?
                             |flex|grid|table[\w-]*+|-webkit-(?:inline-)?(?:box|flex)
                             |list-item|contents|flow-root|initial|inherit|unset|revert)\s*+(?:[;}!]|\Z))
        |(?:font-size|opacity)\s*+:(?!\s*+(?:[\w-]++\(|(?:(?:\+?[\d.]++|-[0.]++)(?:e[+-]?\d)?[a-z%]{0,5}+
                             |(?:x++-)?(?:small|large)|smaller|larger|medium
                             |initial|inherit|unset|revert)\s*+(?:[;}!]|\Z)))
        |visibility\s*+:(?!\s*+(?:hidden|collapse|visible|initial|inherit|unset|revert)\s*+(?:[;}!]|\Z))
    )[^;{}:]*+(?=[;}]|\Z)""",
    re.IGNORECASE | re.VERBOSE,
)
_CONDITIONAL = re.compile(
    r"@(media|supports|layer)\b([^{};@]{0,200}+)\{((?:[^{}@]*+\{[^{}]*+\})*+)\s*+(?:\}|\Z)", re.IGNORECASE
)
_WIDTH = re.compile(r"\(\s*+(min|max)-(?:device-)?width\s*+:\s*+(\d{1,9})(px|r?em)?\s*+\)")


def plain_declarations(css: str) -> str:
    """Without comments, escaped letters, or an invalid `display`, `visibility`, `font-size` or `opacity`."""
    css = _LITERAL_OR_COMMENT.sub(lambda found: (found[1] or " ").replace("/*", "/ "), css)
    css = _ESCAPED_LETTER.sub(lambda found: found[2] or chr(int(found[1], 16)), css)
    return _INVALID.sub("", css)


def plain_sheet(css: str) -> str:
    """The same, and with the conditional rules that hold on a desktop's screen as ordinary ones."""
    return _CONDITIONAL.sub(
        lambda rule: rule[3] if _applies(rule[1].lower(), rule[2].lower()) else "", plain_declarations(css)
    )


def _applies(at_rule: str, condition: str) -> bool:
    """Whatever `@supports` asks about is taken to be supported."""
    return is_for_screen(condition) if at_rule == "media" else not re.match(r"\s*+not[\s(]", condition)


def is_for_screen(media: str) -> bool:
    """Whether a list of media queries is sure to hold on a desktop's screen.

    >>> [is_for_screen(each) for each in ("", "print, screen and (min-width: 1px)", "(max-width: 600px)")]
    [True, True, False]
    """
    return any(all(map(_holds, query.split(" and "))) for query in " ".join(media.lower().split()).split(","))


def _holds(condition: str) -> bool:
    condition = condition.strip().removeprefix("only ")
    if not (width := _WIDTH.fullmatch(condition)):
        return condition in ("", "all", "screen", "not print")
    pixels = int(width[2]) * (1 if width[3] == "px" else 16)
    return pixels <= SCREEN_PIXELS if width[1] == "min" else pixels >= SCREEN_PIXELS
