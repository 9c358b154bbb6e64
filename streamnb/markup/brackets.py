"""Brackets and quotes that are never closed, after which an HTML parser would drop the rest of the text."""

import re

import turbohtml

# A bracket that runs into the next one, with no attribute's value on the way.
_STRAY = re.compile(r"<(?=[a-zA-Z][^<>=]*+<)")
_CUT_TAG = re.compile(r"</?[a-zA-Z][\w:-]*+(?:\s++[\w:-]++=[^\s<]*+)++")
_QUOTED_TO_END_OF_TAG = re.compile(r"""(=\s*+)(?:"([^"<>]*+)(?=>)|'([^'<>]*+)(?=>))""")


def parse_html(html: str) -> turbohtml.Document:
    """Parse by the HTML standard, except that what is left open at the end is read as text."""
    html = _with_open_end_as_text(_STRAY.sub("&lt;", html))
    document = turbohtml.parse(html, positions=False)
    if any(error.code == "eof-in-tag" for error in document.errors[-2:]):  # only a quote can cause it now
        return turbohtml.parse(_QUOTED_TO_END_OF_TAG.sub(r"\1\2\3", html), positions=False)
    return document


def _with_open_end_as_text(html: str) -> str:
    closed = max(html.rfind("-->"), html.rfind("--!>"), 2) - 2  # "<!-->" closes itself
    html = html[:closed] + re.sub(r"<!--(?!-?>)", " ", html[closed:])
    end = html.rfind(">") + 1
    return html[:end] + _CUT_TAG.sub(" ", html[end:]).replace("<", "&lt;")
