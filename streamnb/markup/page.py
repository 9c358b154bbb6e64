"""The text of a page that a person would see, and what else its markup shows."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from turbohtml import Element, Node, Text

from streamnb.markup.appearance import Appearance
from streamnb.markup.colours import attribute_colour
from streamnb.markup.pieces import parse_in_pieces
from streamnb.markup.sheets import Cascade

_NEVER_SHOWN = frozenset(
    {"script", "style", "title", "template", "iframe", "noembed", "noframes", "datalist"}
    | {"desc", "metadata"}  # of SVG
)
# Any other element, even an unknown one, runs on in the line: spammers put those inside words.
_APART = frozenset(
    {"address", "article", "aside", "blockquote", "body", "br", "button", "caption", "center", "dd", "div"}
    | {"details", "dialog", "dir", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1"}
    | {"h2", "h3", "h4", "h5", "h6", "header", "hr", "img", "input", "label", "legend", "li", "main", "menu"}
    | {"marquee", "nav", "ol", "option", "p", "pre", "section", "select", "summary", "table", "td", "text"}
    | {"textarea", "th", "tr", "ul", "xmp"}
)
_LINK_ATTRIBUTES = {"a": "href", "area": "href", "base": "href", "form": "action", "img": "src"}
# The attributes that old mail is styled with, and the property that each sets.
_BACKGROUND = {"bgcolor": "background-color", "background": "background-image"}
_STYLING_ATTRIBUTES = {
    "font": {"color": "color"},
    "body": {"text": "color"} | _BACKGROUND,
    **dict.fromkeys(("table", "thead", "tbody", "tfoot", "tr", "td", "th", "marquee"), _BACKGROUND),
}
_USUAL = Appearance()
_LINK_COLOUR = "#0000ee"
# These inherit neither a font nor a colour.
_CONTROLS = frozenset({"button", "select", "textarea"})
_CONTROL_STYLE = {"font-size": "medium", "color": "black", "background-color": "#efefef"}
_CLOSED = frozenset({"dialog", "audio", "video", "rp"})  # a browser does not show the text in them


class VisiblePage(NamedTuple):
    """What is read from HTML."""

    text: str
    has_hidden_text: bool
    links: list[tuple[str, str]]  # a tag, and the address in it
    tags: list[str]  # each once


def read_page(html: str) -> VisiblePage:
    """Read HTML, or a fragment of it, in time that is linear in its length. Nothing is fetched.

    >>> read_page('<p>fr<b>e</b>e <span style="font-size:0">lunch</span>').text.split()
    ['free']
    """
    documents = parse_in_pieces(html)
    cascade = Cascade(documents)
    link_colour = _LINK_COLOUR
    texts: list[str] = []
    links: list[tuple[str, str]] = []
    tags: dict[str, None] = {}
    has_hidden_text = False
    # For each open element: its children to come, their appearance, and what follows its end.
    stack: list[tuple[Iterator[Node], Appearance, str]] = [(chain.from_iterable(documents), _USUAL, "")]
    while stack:
        children, appearance, ending = stack[-1]
        hides_text = appearance is not _USUAL and appearance.hides_text
        for node in children:
            if type(node) is Text:
                text = node.data
                if not hides_text:
                    texts.append(text)
                elif any(map(str.isalnum, text)):
                    has_hidden_text = True
                elif not appearance.is_removed:
                    texts.append(" ")
            elif type(node) is Element:
                tags[tag := node.tag] = None
                if tag in _NEVER_SHOWN:
                    continue
                if tag == "body":
                    link_colour = attribute_colour(node.attr("link") or "") or link_colour
                style = _style(node, tag, cascade, link_colour)
                own = appearance.under(style) if style else appearance
                if tag in _LINK_ATTRIBUTES and not own.is_removed:
                    links.append((tag, node.attr(_LINK_ATTRIBUTES[tag]) or ""))
                texts.append(gap := " " if _is_apart(tag, style) and not own.is_removed else "")
                stack.append((iter(node), own, gap))
                break
        else:
            texts.append(ending)
            stack.pop()
    return VisiblePage("".join(texts), has_hidden_text, links, list(tags))


def _is_apart(tag: str, style: dict[str, str]) -> bool:
    return not style["display"].startswith("inline") if "display" in style else tag in _APART


def _style(element: Element, tag: str, cascade: Cascade, link_colour: str) -> dict[str, str]:
    """The element's style: what its tag and attributes imply, and over that what is declared."""
    attributes = element.attrs
    style = {"display": "none"} if tag in _CLOSED and "open" not in attributes else {}
    if tag in _CONTROLS:
        style |= _CONTROL_STYLE
    if not attributes and cascade.is_empty:
        return style
    if tag in _STYLING_ATTRIBUTES:
        for attribute, name in _STYLING_ATTRIBUTES[tag].items():
            if value := element.attr(attribute):
                style[name] = "url()" if attribute == "background" else attribute_colour(value)
        if tag == "font" and element.attr("size"):
            style["font-size"] = "medium"
    elif tag == "a" and element.attr("href"):
        style["color"] = link_colour
    if "hidden" in attributes:
        style["display"] = "none"
    if "style" in attributes or not cascade.is_empty:
        style |= cascade.style_of(element, tag)
    return style
