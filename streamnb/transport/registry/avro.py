"""Avro payloads as plain values, read by fastavro with the schema that wrote them."""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time
from graphlib import CycleError, TopologicalSorter
from io import BytesIO
from typing import Any

import fastavro
from fastavro._read_py import schemaless_reader as interpreted_reader
from fastavro.read import LOGICAL_READERS

from streamnb.transport.registry.values import EPOCH, decimal, moment, take_room

Schema = dict[str, Any]

_DAY_MICROSECONDS = 86_400_000_000
_LOCAL_EPOCH = EPOCH.replace(tzinfo=None)
_UNNAMED = ("null", "boolean", "int", "long", "float", "double", "bytes", "string", "array", "map")
_SYMBOL = re.compile(r"[A-Za-z_]\w*", re.ASCII)  # Java takes any alphabet's letters
_OWN = "streamnb-"  # before the names of our logical types, so that fastavro's own are left as they are


def _timestamp(per_second: int, epoch: datetime) -> Callable[[int, Schema, Any], datetime | None]:
    return lambda count, _writer, _reader: moment(count * 10**6 // per_second, epoch)


def _time_of_day(microseconds: int) -> time | None:
    return found.time() if (found := moment(microseconds)) else None


def _counted(value: Any, schema: Schema, _reader: Any) -> Any:
    take_room(schema["least_bytes"])
    return value


# fastavro's would raise for a time out of range, even in an unused key, and take minutes over a huge decimal.
_READERS: dict[tuple[str, str], Callable[[Any, Any, Any], Any]] = {
    **{
        ("long", f"{zone}timestamp-{unit}"): _timestamp(per_second, epoch)
        for zone, epoch in (("", EPOCH), ("local-", _LOCAL_EPOCH))
        for unit, per_second in (("millis", 10**3), ("micros", 10**6), ("nanos", 10**9))
    },
    ("int", "date"): lambda days, *_: (found := moment(days * _DAY_MICROSECONDS)) and found.date(),
    ("int", "time-millis"): lambda count, *_: _time_of_day(count * 1000),
    ("long", "time-micros"): lambda count, *_: _time_of_day(count),
    ("bytes", "decimal"): lambda digits, schema, _: decimal(digits, int(schema.get("scale", 0))),
    ("fixed", "decimal"): lambda digits, schema, _: decimal(digits, int(schema.get("scale", 0))),
    ("enum", "symbols"): lambda symbol, schema, _: schema["written"][int(symbol[1:])],
    ("fixed", "uuid"): lambda data, *_: uuid.UUID(bytes=data),
    **{(kind, "counted"): _counted for kind in ("record", "null", "fixed")},  # these may take no bytes
}
LOGICAL_READERS.update({f"{kind}-{_OWN}{name}": read for (kind, name), read in _READERS.items()})


def avro_decoder(schema: str, references: Sequence[tuple[str, str]]) -> Callable[[bytes], Any]:
    """The decoder of a schema. `references` are the names and schemas that it needs, each after its own."""
    named: dict[str, Any] = {}
    for _, referenced in references:
        fastavro.parse_schema(_load(referenced), named)
    # Only a record carries the named types with it, and a topic of several kinds has a union at the top.
    # It has no namespace, which the types inside it would inherit.
    root = {"type": "record", "name": "_StreamnbRoot", "fields": [{"name": "value", "type": _load(schema)}]}
    parsed = fastavro.parse_schema(root, named)
    # The compiled reader would overflow the stack on a deep record, and end the process.
    read: Any = interpreted_reader if _is_recursive(named) else fastavro.schemaless_reader

    def decode(payload: bytes) -> Any:
        stream = BytesIO(payload)
        value = read(stream, parsed)["value"]
        if stream.tell() != len(payload):
            raise ValueError("bytes are left over")
        return value

    return decode


def is_bare_bytes(schema: str) -> bool:
    """Whether the schema is just `bytes`, whose value the registry's serialisers write with no length."""
    parsed = json.loads(schema)
    if isinstance(parsed, dict) and "logicalType" not in parsed:
        parsed = parsed.get("type")
    return bool(parsed == "bytes")


def _load(schema: str) -> Any:
    return json.loads(schema, object_hook=_for_reading)


def _for_reading(node: Schema) -> Schema | str:
    """Rewrite one object of a schema to use our logical types, and where only Java would take it."""
    node.pop("default", None)  # a reader needs none, and registries accept some that fastavro does not
    kind, logical = node.get("type"), node.pop("logicalType", None)
    if isinstance(kind, str) and kind not in _UNNAMED and "name" not in node:
        return kind  # {"type": "User"}
    if kind == "enum" and not all(map(_SYMBOL.fullmatch, map(str, symbols := node.get("symbols", ())))):
        numbered = [f"_{number}" for number in range(len(symbols))]
        node |= {"logicalType": f"{_OWN}symbols", "symbols": numbered, "written": symbols}
    if kind == "array" and node.get("items") == "null":
        node["items"] = _for_reading({"type": "null"})
    if (kind in ("record", "error") and "fields" in node) or kind == "null" or node.get("size") == 0:
        least_bytes = 2 + sum(len(field["name"]) + 4 for field in node.get("fields", ()))
        node |= {"logicalType": f"{_OWN}counted", "least_bytes": least_bytes}
        node["type"] = "record" if kind == "error" else kind
    elif isinstance(kind, str) and isinstance(logical, str) and (kind, logical) in _READERS:
        node["logicalType"] = _OWN + logical
    return node


def _is_recursive(named: dict[str, Any]) -> bool:
    graph = {
        name: [used for field in schema.get("fields", ()) for used in _names_in(field["type"])]
        for name, schema in named.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False


def _names_in(schema: Any) -> Iterator[str]:
    """The types that a parsed schema is made of, down to those that have names."""
    if isinstance(schema, str):
        yield schema
    elif isinstance(schema, list):
        for branch in schema:
            yield from _names_in(branch)
    elif schema["type"] in ("array", "map"):
        yield from _names_in(schema["items" if schema["type"] == "array" else "values"])
    else:
        yield schema.get("name", "")
