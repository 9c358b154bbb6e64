"""Reading a config from its file and the environment, with errors that name the key."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from streamnb.config.fields import given_options, option_names
from streamnb.config.settings import Config
from streamnb.errors import UsageError
from streamnb.fields import FIELD_TYPES, FieldType
from streamnb.fields.base import SHARED_OPTIONS

_TABLES: dict[str, type] = {
    table.name: table.type for table in msgspec.structs.fields(Config) if table.name != "fields"
}


class _Typed(msgspec.Struct):
    """An entry of `[fields]`, of which only the type is known so far."""

    type: str


def load_config(path: str | Path | None, environ: Mapping[str, str] = os.environ) -> Config:
    """The file's settings, overridden by `STREAMNB_<TABLE>_<KEY>` variables."""
    document = {} if path is None else read_document(Path(path))
    for table, table_type in _TABLES.items():
        for setting in msgspec.structs.fields(table_type):
            variable = f"STREAMNB_{table}_{setting.name}".upper()
            if environ.get(variable) and isinstance(document.setdefault(table, {}), dict):
                document[table][setting.name] = _read_variable(environ[variable], setting.type)
    return parse_config(document)


def read_document(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read the config {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"the config {path} is not UTF-8, which TOML requires") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"the config {path} is not valid TOML: {error}") from None


def parse_config(document: Mapping[str, Any]) -> Config:
    """Check a config given as nested dictionaries.

    >>> parse_config({"model": {"fuson": "plain"}})
    Traceback (most recent call last):
    streamnb.errors.UsageError: config: unknown key `model.fuson`; did you mean `fusion`?
    """
    tables = dict(document)
    if "fields" in tables:
        tables["fields"] = _parse_fields(_convert_values(tables["fields"], dict, "fields"), "")
    for table, table_type in _TABLES.items():
        if table in tables:
            tables[table] = _convert(tables[table], table_type, table)
    _check_names(tables, Config, "")
    try:
        return Config(**tables)
    except ValueError as error:
        raise UsageError(f"config: {error}") from None


def _parse_fields(entries: Mapping[str, Any], prefix: str) -> dict[str, FieldType]:
    fields: dict[str, FieldType] = {}
    for key, entry in entries.items():
        name = f"{prefix}{key}"
        if _is_nested(entry):
            fields |= _parse_fields(entry, f"{name}.")
        elif not name:
            raise UsageError("config: `fields` has an empty name")
        elif isinstance(entry, FieldType):
            fields[name] = entry
        else:
            fields[name] = _parse_field(
                {"type": entry} if isinstance(entry, str) else entry, f"fields.{name}"
            )
    return fields


def _parse_field(entry: Any, where: str) -> FieldType:
    if isinstance(entry, Mapping) and "type" not in entry:
        _check_keys(entry, {"type", *option_names()}, where)  # one may be a misspelt `type`
    type_name = _convert_values(entry, _Typed, where).type
    if type_name not in FIELD_TYPES:
        raise UsageError(
            f"config: `{where}.type` cannot be {type_name!r}; {_nearest(type_name, FIELD_TYPES)}"
        )
    try:
        options = given_options(type_name, {key: value for key, value in entry.items() if key != "type"})
    except ValueError as error:
        raise UsageError(f"config: `{where}`: {error}") from None
    field: FieldType = _convert(options, FIELD_TYPES[type_name], where)
    return field


def _is_nested(entry: object) -> bool:
    """Whether it holds further fields: TOML reads an unquoted `user.bio = "text"` as a table in a table.

    Only the shared options mark a table as one field, so a new type's options take no names from fields.
    """
    return (
        isinstance(entry, Mapping)
        and bool(entry)
        and not isinstance(entry.get("type"), str)
        and entry.keys().isdisjoint(SHARED_OPTIONS)
    )


def _convert(value: object, target: type, where: str) -> Any:
    if isinstance(value, Mapping):
        _check_names(value, target, where)
    return _convert_values(value, target, where)


def _convert_values(value: object, target: Any, where: str) -> Any:
    try:
        return msgspec.convert(value, target)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        key = re.sub(r"\[\.\.\.\]|`", "", where + path).strip(".")
        if key == "output.routes":  # the validator does not say which of its keys is at fault
            problem += '; a route is class.NAME = "ADDRESS" or status.NAME = "ADDRESS", its key unquoted'
        raise UsageError(f"config: `{key}`: {problem}") from None


def _check_names(table: Mapping[str, Any], target: type, where: str) -> None:
    """Refuse a misspelt key or choice, naming the nearest right one."""
    info = inspect.type_info(target)
    assert isinstance(info, inspect.StructType)
    settings = {setting.name: setting.type for setting in info.fields}
    _check_keys(table, settings, where)
    for name, value in table.items():
        key = f"{where}.{name}".strip(".")
        is_list = isinstance(value, list | tuple)
        choices = _choices(settings[name], is_list)
        for word in value if is_list else [value]:
            if choices and isinstance(word, str) and word not in choices:
                raise UsageError(f"config: `{key}` cannot be {word!r}; {_nearest(word, choices)}")


def _check_keys(names: Iterable[str], known: Collection[str], where: str) -> None:
    for name in names:
        if name not in known:
            key = f"{where}.{name}".strip(".")
            raise UsageError(f"config: unknown key `{key}`; {_nearest_key(str(name), known)}")


def _choices(info: inspect.Type, of_items: bool) -> list[str]:
    if isinstance(info, inspect.LiteralType) and not of_items:
        return [str(value) for value in info.values]
    if isinstance(info, inspect.UnionType):
        return [choice for member in info.types for choice in _choices(member, of_items)]
    if isinstance(info, inspect.CollectionType):
        return _choices(info.item_type, False)
    return []


def _nearest_key(name: str, known: Iterable[str]) -> str:
    for table, table_type in _TABLES.items():
        if any(setting.name == name for setting in msgspec.structs.fields(table_type)):
            return f"it belongs under [{table}]"
    return _nearest(name, known)


def _nearest(word: str, known: Iterable[str]) -> str:
    names = sorted(known)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    return f"did you mean `{close[0]}`?" if close else f"the choices are {', '.join(names)}"


def _read_variable(text: str, target: Any) -> Any:
    """A plain value as it stands; a list or a table in TOML's spelling."""
    try:
        return msgspec.convert(text, target, strict=False)
    except msgspec.ValidationError:
        pass
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text  # parse_config then says what is wrong with it
