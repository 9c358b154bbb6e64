"""The status page: one document that loads nothing else, and may run only its own script."""

import base64
import hashlib
from importlib.resources import files
from typing import NamedTuple

import jinja2

from streamnb.config import Config

MAX_FIELD_INPUTS = 12  # with more fields, an event is typed as JSON


class Page(NamedTuple):
    """The rendered status page, and the security headers to send with it."""

    html: str
    headers: dict[str, str]


def render_page(config: Config, needs_token: bool) -> Page:
    template, style, script = (
        files(__name__).joinpath(f"status.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    html = jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        style=style,
        script=script,
        fields=config.fields,
        as_json=len(config.fields) > MAX_FIELD_INPUTS,
        needs_token=needs_token,
    )
    policy = (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return Page(html, {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"})


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
