"""Settings spelt as TOML, with nothing in them that could steer a terminal."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from streamnb.fields import FieldType


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml_value(name)


def toml_value(value: Any) -> str:
    """A value on one line. A field with no options is its type's name.

    >>> print(toml_value({"type": "number", "standardise": {"mean": 1.5}, "models": ("gaussian",)}))
    { type = "number", standardise = { mean = 1.5 }, models = ["gaussian"] }
    """
    if isinstance(value, FieldType):
        options = msgspec.to_builtins(value)
        return toml_value(options if len(options) > 1 else value.type)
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
