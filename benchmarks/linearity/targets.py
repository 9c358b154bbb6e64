"""What the search aims at: every field type and text option, the reserved keys, raw JSON, and files."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import Stemmer

from streamnb.config import Config, parse_config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Origin
from streamnb.errors import StreamnbError
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files import FileOptions, open_file_source

# Marks of several classes, some hidden in other characters; what expands, composes, vanishes or folds.
UNICODE = [
    *"a \u0301\u0316\u0345\u0344\u0f73\uff9e\u05b0\u0e38\u200b\u034f\ufdfa\u1100\u1161\u0b47\u0b3eßİ好’😀"
]
HTML = [
    *"<>&#;\"'/ a1\n",
    "<a",
    "</",
    "<b>",
    "<!--",
    "-->",
    "<script",
    "</script",
    "&#",
    "&#x",
    "&amp",
    "<![",
    "&#1",
    *("<div>", "</i>", "<table>", "<p hidden>", "<a href=//", "<p style=", "font:", "color:rgb(", "="),
]
CSS = [*"{},;:.#[]>* ap", "{display:none}", "div ", "div>", "[a]", "@media", "/*", "!important", "(", "\\"]
CSS += ["@media all{", "display:", "color:", "+", ":not(a)", "<!--"]
MAIL_HEADER = [
    *"\"'();,<>@.=*%-:[ a1é",
    "\n ",
    "=?",
    "?=",
    "=?utf-8?q?a?=",
    "; a*0=",
    "\nTo: ",
    "\nX-a: ",
    "[spam",
]
MIME = [
    *(
        "\n",
        "\r",
        "a",
        " ",
        "-",
        "=",
        ":",
        "\n--a",
        "\n--a\n",
        "\n--a--",
        "://",
        "www.",
        "AAAA",
        "\nFrom a 0:00\nA:",
    ),
    *("Content-Type: multipart/mixed; boundary=a\n\n--a\n", "Content-Type: message/rfc822\n\n"),
    "Content-Transfer-Encoding: base64\n\n",
]
LETTERS = [*"aeiyusáäëãéßñжљђεάוَـبக்ा", "qu", "ij", "ing", "ene", "lar", "'s"]
NUMBERS = [*"019.,-+eE _'$(:TZ٣\u0301\u0316", "000", ",000", "2026-01-31", "Wed, ", " Oct "]
JSON = [
    *'[]{}",:\\ 1-e.',
    '{"a":',
    '"text":',
    '\\"',
    "\\ud83d",
    "\\u0301",
    "NaN",
    "-Infinity",
    "null,",
    '"a",',
]
TABLE = [*',;\t"\n\r a1|#\ufeff\u0301\u0316', '""', '","', "text", "1,0", "[", "{", "sep=", '"\n']

_ALL_TYPES = {"text": "text", "tokens": "tokens", "kind": "category", "size": "number", "other": "posterior"}


class Target(NamedTuple):
    """Code to feed, and the pieces that its inputs are made of."""

    name: str
    pieces: list[str]
    run: Callable[[str], None]


class UnexpectedFailureError(Exception):
    """An input that the engine could only reject as an `internal_error`."""


def _config(fields: dict[str, Any], **tables: Any) -> Config:
    return parse_config({"fields": fields, "limits": {"message_bytes": 2**26}, **tables})


def _process(engine: Engine, batch: Batch) -> None:
    for letter in engine.process(batch).dead_letters:
        if letter.reason == "internal_error":
            raise UnexpectedFailureError(letter.detail)


def _message(config: Config, make: Callable[[str], Any], text: str) -> None:
    """Learn a message and score it, with a new engine, so that no trial pays for an earlier one."""
    made = make(text)
    value = made.encode() if isinstance(made, str) else msgspec.json.encode({"label": "a", **made})
    _process(Engine(config), Batch([value, value], [Origin("")] * 2, [1, 2], [1.0, 1.0], 1.0))


def _file(config: Config, name: str, start: str, text: str) -> None:
    with tempfile.TemporaryDirectory() as folder, suppress(StreamnbError):
        path = Path(folder, name)
        path.write_text(start + text, newline="")
        engine = Engine(config)
        with closing(open_file_source(FileAddress(str(path)), config, FileOptions())) as source:
            while (batch := source.read(1.0)) is not None:
                _process(engine, batch)


def _under(key: str, text: str) -> dict[str, Any]:
    return {"text": "a", key: text}


def _mail(start: str, text: str) -> dict[str, Any]:
    return {"raw": start + text}


def _styled_page(sheet: str) -> dict[str, Any]:
    """A page that grows with its style sheet."""
    return {"text": f"<style>{sheet}</style>" + "<div a><p>a</p>" * (len(sheet) // 15)}


def targets() -> Iterator[Target]:
    def text_with(name: str, pieces: list[str], explain: str = "none", **options: Any) -> Target:
        config = _config({"text": {"type": "text", **options}}, output={"explain": explain})
        return Target(name, pieces, partial(_message, config, partial(_under, "text")))

    yield text_with("text", UNICODE)
    yield text_with("text/ngrams", UNICODE, word_ngrams=5, character_ngrams=16, tfidf=True)
    yield text_with("text/textbook", UNICODE, models=["multinomial", "bernoulli"])
    yield text_with("text/explained", UNICODE, "tokens", stop_words="english")
    yield text_with("html", HTML, strip_html=True)
    html = _config({"text": {"type": "text", "strip_html": True}})
    yield Target("html/sheet", CSS, partial(_message, html, _styled_page))
    mail = _config({"raw": "email"})
    for name, pieces, start in (
        ("mail/mime", MIME, ""),
        ("mail/parts", MIME, "Content-Type: multipart/mixed; boundary=a\n\n"),
        ("mail/html", HTML, "Content-Type: text/html\n\n"),
        *(
            (f"mail/{name}", MAIL_HEADER, f"{name}: ")
            for name in ("subject", "from", "received", "content-type")
        ),
    ):
        yield Target(name, pieces, partial(_message, mail, partial(_mail, start)))
    yield Target("mail/mbox", MIME, partial(_file, mail, "in.mbox", "From a 0:00\nA: b\n"))
    for language in Stemmer.algorithms():
        yield text_with(f"stemming/{language}", LETTERS, stemming=language)

    config = _config(_ALL_TYPES, input={"time": "at"})
    shapes: dict[str, tuple[list[str], Callable[[str], Any]]] = {
        "category": (UNICODE, partial(_under, "kind")),
        "number": (NUMBERS, partial(_under, "size")),
        "time": (NUMBERS, partial(_under, "at")),
        "id": (UNICODE, partial(_under, "id")),
        "label": (UNICODE, partial(_under, "label")),
        "tokens/one": (UNICODE, lambda text: {"tokens": [text]}),
        "tokens/many": (UNICODE, lambda text: {"tokens": [f"{each}{n}" for n, each in enumerate(text)]}),
        "posterior/one": (UNICODE, lambda text: {"other": {text: 0.5}}),
        "posterior/many": (
            UNICODE,
            lambda text: {"other": {f"{each}{n}": 0.5 for n, each in enumerate(text)}},
        ),
        "key": (UNICODE, lambda text: msgspec.json.encode({text: 1}).decode()),
        "json": (JSON, str),
        "json/value": (JSON, lambda text: f'{{"text":"a","size":{text}}}'),
        "json/string": (JSON, lambda text: f'{{"text":"{text}"}}'),
    }
    for name, (pieces, make) in shapes.items():
        yield Target(name, pieces, partial(_message, config, make))

    nested = _config({"body.text": "text"})
    yield Target(
        "json/embedded", JSON, partial(_message, nested, lambda text: {"body": f'{{"text":{text}}}'})
    )

    header = "text,tokens,kind,size,at,label\na,,b,1,1,a\n"
    for name, pieces, file, start in (
        ("table", TABLE, "in.csv", ""),
        ("table/rows", TABLE, "in.csv", header),
        ("table/json", JSON, "in.csv", f"{header}a,"),
        ("table/number", NUMBERS, "in.tsv", "text\tsize\na\t"),
        ("lines", [*JSON, "\n", "\r"], "in.jsonl", ""),
        ("array", JSON, "in.json", '[{"text":"a"},{'),
        ("unnamed", TABLE + JSON, "in", ""),
    ):
        yield Target(name, pieces, partial(_file, config, file, start))
