"""Settings spelt as TOML, with nothing in them that could steer a terminal."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from streamnb.config.settings import Config
from streamnb.fields import FieldType


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml_value(name)


def toml_value(value: Any) -> str:
    """A value on one line. A field with no options is its type's name.

    >>> print(toml_value({"type": "number", "standardise": {"mean": 1.5}, "models": ("gaussian",)}))
    { type = "number", standardise = { mean = 1.5 }, models = ["gaussian"] }
    """
    if isinstance(value, FieldType):
        return toml_value(_field_entry(value))
    if isinstance(value, Mapping):
        return f"{{ {', '.join(toml_line(key, each) for key, each in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        letters = (letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in escaped)
        return f'"{"".join(letters)}"'
    return json.dumps(value)


def toml_line(key: str, value: Any) -> str:
    return f"{toml_key(key)} = {toml_value(value)}"


def changed_settings(config: Config) -> dict[str, dict[str, Any]]:
    """The fields, and by table whatever else is not at its default, as `parse_config` takes them."""
    tables, defaults = msgspec.to_builtins(config), msgspec.to_builtins(Config())
    changed = {
        name: {key: value for key, value in table.items() if value != defaults[name].get(key)}
        for name, table in tables.items()
    }
    changed["fields"] = {name: _field_entry(field) for name, field in config.fields.items()}
    return {name: table for name, table in changed.items() if table}


def document_text(tables: Mapping[str, Mapping[str, Any]]) -> str:
    return "\n".join(
        f"[{name}]\n" + "".join(f"{toml_line(key, value)}\n" for key, value in table.items())
        for name, table in tables.items()
    )


def _field_entry(field: FieldType) -> Any:
    options = msgspec.to_builtins(field)
    return options if len(options) > 1 else field.type
