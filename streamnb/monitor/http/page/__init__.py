"""The status and review page: one document that loads nothing else, and may run only its own script."""

import base64
import hashlib
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from streamnb.config import Config

MAX_FIELD_INPUTS = 12  # with more fields, an event is typed as JSON

_STYLES = ("base", "figures", "review", "answer")
# These are joined into one script. Each uses only those before it, so the last one starts the page.
_SCRIPTS = (
    *("dom", "wording", "classes", "api", "health", "figures", "answer", "event_view", "try_box"),
    *("events", "labels", "choices", "event_list", "detail", "review", "keys", "main"),
)


class Page(NamedTuple):
    """The rendered page, and the security headers to send with it."""

    html: str
    headers: dict[str, str]


def render_page(config: Config, needs_token: bool) -> Page:
    style = "\n".join(_read(f"style/{name}.css") for name in _STYLES)
    script = "\n".join(['"use strict";', *(_read(f"script/{name}.js") for name in _SCRIPTS)])
    template = jinja2.Template(_read("page.html"), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    html = template.render(
        style=style,
        script=script,
        settings=_settings(config),
        fields=config.fields,
        as_json=len(config.fields) > MAX_FIELD_INPUTS,
        needs_token=needs_token,
        has_tenants=config.input.tenant is not None,
    )
    policy = (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return Page(html, {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"})


def _settings(config: Config) -> dict[str, Any]:
    """What the script needs of the config. The page is served without a token, so these are only names."""
    return {
        "fields": [[name, field.type] for name, field in config.fields.items()],
        "classes": config.model.class_names,
        "aliases": list(config.labels.classes_by_alias.items()),
        "tenantKey": config.input.tenant,
        "windowSeconds": config.labels.window_seconds,
        "hasThresholds": bool(config.output.thresholds),
    }


def _read(path: str) -> str:
    return files(__name__).joinpath(path).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
