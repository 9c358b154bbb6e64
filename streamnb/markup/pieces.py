"""A long page as several documents.

The HTML standard's parser looks through the open elements at many tags, which is quadratic in a deep page.
"""

import re
from html import escape

from turbohtml import Document, Element, Node

from streamnb.markup.brackets import parse_html

MAX_PIECE_TAGS = 4000
_MAX_REOPENED_CHARACTERS = 20_000

_PIECE = re.compile(rf"[^<]*+(?:<[^<]*+){{1,{MAX_PIECE_TAGS}}}+")


def parse_in_pieces(html: str) -> list[Document]:
    """Each document begins by opening the elements that the one before it left open."""
    if html.count("<") <= MAX_PIECE_TAGS:
        return [parse_html(html)]
    documents: list[Document] = []
    for piece in _PIECE.findall(html):
        opening = _left_open(documents[-1]) if documents else ""
        documents.append(parse_html(f"{opening}{piece}<!---->"))  # the comment lands in the innermost
    return documents


def _left_open(document: Document) -> str:
    """The start tags of the elements round a document's last node, outermost first."""
    tags, node = "", _last_child(document)
    while isinstance(node, Element):
        attributes = "".join(f' {name}="{escape(node.attr(name) or "")}"' for name in node.attrs)
        if len(tags) + len(attributes) < _MAX_REOPENED_CHARACTERS:
            tags += f"<{node.tag}{attributes}>"
        node = _last_child(node)
    return tags


def _last_child(node: Node) -> Node | None:
    return next(reversed(list(node)), None)
