"""Every link leads to a file and a heading, and the index leads to every page."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support import ROOT

INDEX = ROOT / "docs/README.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCES = ("streamnb", "benchmarks", "deploy", "examples", "tests")
# A released error message and a released manifest name these. The runbook's entries are in test_alerts.py.
RELEASED = ("docs/security.md", "docs/deploy.md")


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them, but that it numbers a repeated heading."""
    tokens = tokens_of(page)
    headings = [tokens[place + 1] for place, token in enumerate(tokens) if token.type == "heading_open"]
    texts = ("".join(child.content for child in heading.children) for heading in headings)
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}


def links_of(page):
    inline = (child for token in tokens_of(page) for child in token.children or ())
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    return [unquote(target) for target in targets if target and not urlsplit(target).scheme]


def target_of(link, page):
    name = link.partition("#")[0]
    return (page.parent / name).resolve() if name else page


def is_broken(link, page):
    target, anchor = target_of(link, page), link.partition("#")[2]
    return not target.exists() or (bool(anchor) and anchor not in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_lead_somewhere(page):
    assert [link for link in set(links_of(page)) if is_broken(link, page)] == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b.c`'s\n\n| [1](#a-bcs) | [2](#a) |\n|---|---|\n\n![3](gone.png) `[4](code)`\n")
    assert [link for link in links_of(page) if is_broken(link, page)] == ["#a", "gone.png"]


def test_the_index_has_every_page():
    assert set(PAGES[1:]) - {target_of(link, INDEX) for link in links_of(INDEX)} == {INDEX}


def test_the_pages_that_code_and_alerts_name_exist():
    files = (path for folder in SOURCES for path in (ROOT / folder).rglob("*"))
    text_suffixes = {".py", ".toml", ".yml", ".yaml", ".json", ".html", ".js"}
    texts = (path.read_text(encoding="utf-8") for path in files if path.suffix in text_suffixes)
    named = {link for text in texts for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", text)}
    assert len(named) > 20
    assert [link for link in {*named, *RELEASED} if is_broken(link, ROOT / "README.md")] == []
