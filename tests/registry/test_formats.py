"""What each format's records become as JSON."""

import base64
import json
import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from streamnb.config import parse_config
from streamnb.engine import REJECT_REASONS
from streamnb.engine.records import Unreadable
from streamnb.transport.registry.framing import prefix
from tests.kafka.cluster import Record
from tests.registry.writers import (
    avro,
    json_schema,
    proto_classes,
    proto_fields,
    protobuf,
    record_schema,
    sms_writers,
    to_json,
)

NOON = datetime(2025, 1, 1, 12, 0, 0, 250000, UTC)
NOON_TEXT = "2025-01-01T12:00:00.250000Z"
SMS = {"id": "e1", "text": "win £5", "label": "spam"}


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr("streamnb.transport.registry.transcoding.SECOND_ASKING_SECONDS", 0)


def decoded(registry, *records, **limits):
    config = parse_config({"registry": {"url": registry.url}, "limits": limits})
    values = to_json(config, [each.value for each in records], [each.headers or () for each in records])
    for value, record in zip(values, records, strict=True):
        assert getattr(value, "original", value) == record.value
    return [value if isinstance(value, Unreadable | None) else json.loads(value) for value in values]


def framed(registry, schema, payload):
    """A payload that no serialiser would write."""
    return Record(prefix(registry.client().register_schema("s", Schema(json.dumps(schema)))) + payload)


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


@pytest.mark.parametrize("in_header", [False, True])
def test_one_topic_may_mix_every_format(registry, in_header):
    fields = proto_fields(**dict.fromkeys(SMS, "string"))
    file = f'name: "a.proto" syntax: "proto3" message_type {{ name: "A" {fields} }}'
    records = [
        avro(registry, record_schema("A", **dict.fromkeys(SMS, "string")), in_header=in_header)(SMS),
        protobuf(registry, proto_classes(file)("A"), in_header)(SMS),
        json_schema(registry, {"title": "A", "type": "object"}, in_header)(SMS),
        Record.encoded(SMS),
    ]
    assert [bool(each.headers) for each in records[:3]] == [in_header] * 3
    assert decoded(registry, *records, Record(None, headers=records[0].headers)) == [SMS] * 4 + [None]


AVRO_VALUES = [
    ("long", 2**63 - 1, 2**63 - 1),
    ("double", float("nan"), None),
    ("bytes", b"\xff\0", "/wA="),
    (["null", "long", "string"], "a", "a"),
    (["null", record_schema("In", a="int")], {"a": 1}, {"a": 1}),
    ({"type": "enum", "name": "E", "symbols": ["HAM", "SPAM"]}, "HAM", "HAM"),
    ({"type": "map", "values": "double"}, {"spam": 0.25}, {"spam": 0.25}),
    ({"type": "array", "items": "null"}, [None], [None]),
    (logical("long", "timestamp-millis"), NOON, NOON_TEXT),
    (["null", logical("long", "timestamp-micros")], NOON, NOON_TEXT),
    (logical("long", "timestamp-nanos"), 1735732800_250000_999, NOON_TEXT),
    (logical("long", "local-timestamp-millis"), 1735732800_250, NOON_TEXT[:-1]),
    (logical("long", "timestamp-millis"), 2**63 - 1, None),
    (logical("int", "date"), date(2025, 1, 1), "2025-01-01"),
    (logical("int", "time-millis"), time(0, 0), "00:00:00"),
    (logical("bytes", "decimal", precision=6, scale=2), Decimal("-12.50"), -12.5),
    (logical("fixed", "decimal", name="D", size=8, precision=18), Decimal(10**17 + 1), 10**17 + 1),
    (logical("string", "uuid"), uuid.UUID(int=5), str(uuid.UUID(int=5))),
    (logical("fixed", "uuid", name="U", size=16), uuid.UUID(int=5).bytes, str(uuid.UUID(int=5))),
    (logical("long", "made-up"), 5, 5),
]


def test_avro_types(registry):
    kinds, written, expected = (
        {f"f{n}": each for n, each in enumerate(column)} for column in zip(*AVRO_VALUES, strict=True)
    )
    assert decoded(registry, avro(registry, record_schema("All", **kinds))(written)) == [expected]


def test_avro_references_in_a_diamond_under_a_union(registry):
    def register(name, references, /, **fields):
        schema = record_schema(name, **fields) | {"namespace": "shop"}
        registry.client().register_schema(f"shop/{name}", Schema(json.dumps(schema), "AVRO", references))
        return SchemaReference(f"shop.{name}", f"shop/{name}", 1)

    user = register("User", [], name="string", since=logical("long", "timestamp-millis"))
    kinds = [
        register("Post", [user], by="User", text="string"),
        register("Report", [user], by="User", n="int"),
    ]
    write = avro(registry, ["shop.Post", "shop.Report"], kinds)
    records = [write({"by": {"name": "a", "since": NOON}, **more}) for more in ({"text": "hi"}, {"n": 1})]
    by = {"name": "a", "since": NOON_TEXT}
    assert decoded(registry, *records) == [{"by": by, "text": "hi"}, {"by": by, "n": 1}]
    del registry.subjects["shop/User"]
    assert [each.reason for each in decoded(registry, *records)] == ["unknown_schema"] * 2


def test_an_avro_default_that_does_not_fit_its_type_is_no_obstacle(registry):
    schema = {"type": "record", "name": "A", "fields": [{"name": "text", "type": "string", "default": None}]}
    assert decoded(registry, framed(registry, schema, b"\2a")) == [{"text": "a"}]


COMMON = f"""name: "shop/common.proto" package: "shop" syntax: "proto3"
    message_type {{ name: "User" {proto_fields(name="string", friend=".shop.User")} }}
    enum_type {{ name: "Verdict" value {{ name: "HAM" number: 0 }} value {{ name: "SPAM" number: 1 }} }}
    enum_type {{ name: "Kind"
        value {{ name: "KIND_UNSPECIFIED" number: 0 }} value {{ name: "SMS" number: 1 }} }}"""
POST_FIELDS = proto_fields(
    id="int64",
    text="string",
    score="double",
    label=".shop.Verdict",
    kind=".shop.Kind",
    by=".shop.User",
    tags="repeated string",
    p="repeated .shop.Post.PEntry",
    at=".google.protobuf.Timestamp",
    age=".google.protobuf.Int64Value",
    extra=".google.protobuf.Struct",
    price=".confluent.type.Decimal",
    chosen="oneof int32",
)
POSTS = f"""name: "shop/posts.proto" package: "shop" syntax: "proto3"
    dependency: ["shop/common.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto",
        "google/protobuf/struct.proto", "confluent/type/decimal.proto"]
    message_type {{ name: "First" {proto_fields(users="repeated .shop.User")} }}
    message_type {{ name: "Post" {POST_FIELDS} oneof_decl {{ name: "choice" }}
        nested_type {{ name: "PEntry" options {{ map_entry: true }}
            {proto_fields(key="string", value="double")} }}
        nested_type {{ name: "Reply" {proto_fields(text="string")} }} }}"""


@pytest.mark.parametrize("in_header", [False, True])
def test_protobuf_types_defaults_and_message_indexes(registry, in_header):
    classes = proto_classes(COMMON, POSTS)
    first, post, reply = (
        protobuf(registry, classes(f"shop.{name}"), in_header) for name in ("First", "Post", "Post.Reply")
    )
    plain = {
        "id": 2**63 - 1,
        "text": "hi",
        "score": 0.5,
        "label": "SPAM",
        "kind": 7,
        "tags": ["a"],
        "chosen": 0,
    }
    plain |= {"by": {"name": "a", "friend": {"name": "b"}}, "p": {"spam": 0.25}, "extra": {"a": [True]}}
    special = {"at": NOON, "age": {"value": 0}, "price": {"value": b"\x04\xe2", "scale": 2}}
    records = post(plain | special), post({}), reply({"text": "re"}), first({"users": [{"name": "a"}]})
    assert decoded(registry, *records) == [
        plain | {"at": NOON_TEXT, "age": 0, "price": 12.5},
        {"id": 0, "text": None, "score": 0.0, "label": "HAM", "kind": None, "tags": None, "p": None},
        {"text": "re"},
        {"users": [{"name": "a"}]},
    ]


LONGEST = b"\xfe" + b"\xff" * 8 + b"\1"  # 2**63 - 1
CHAIN = record_schema("Chain", next=["null", "Chain"])
HOSTILE_AVRO = {
    "endless nulls": ({"type": "array", "items": "null"}, LONGEST, "too_large"),
    "endless records": ({"type": "array", "items": record_schema("Empty")}, LONGEST, "too_large"),
    "endless fixed": (
        {"type": "array", "items": {"type": "fixed", "name": "F", "size": 0}},
        LONGEST,
        "too_large",
    ),
    "endless numbers": ({"type": "array", "items": "int"}, LONGEST, "bad_record"),
    "endless string": ("string", LONGEST, "bad_record"),
    "deep": (CHAIN, b"\2" * 900_000 + b"\0", "too_deep"),
    "deep in a map": (record_schema("M", m={"type": "map", "values": "M"}), b"\2\0" * 400_000, "too_deep"),
    "huge decimal": (logical("bytes", "decimal", precision=9), b"\x80\x80\x40" + b"\7" * 2**19, "bad_record"),
    "over the limit": ("string", bytes(2**20), "too_large"),
    "left over": ("int", b"\2\2", "bad_record"),
    "not UTF-8": ("string", b"\2\xff", "bad_record"),
}


@pytest.mark.parametrize("case", HOSTILE_AVRO)
def test_a_hostile_avro_record_is_refused(registry, case):
    schema, payload, reason = HOSTILE_AVRO[case]
    bad, good = decoded(registry, framed(registry, schema, payload), framed(registry, CHAIN, b"\2\0"))
    assert (bad.reason, good) == (reason, {"next": {"next": None}})
    assert reason in REJECT_REASONS


def test_a_hostile_protobuf_record_is_refused(registry):
    start = protobuf(registry, proto_classes(COMMON, POSTS)("shop.First"))({}).value[:5]
    payloads = [b"\0" + b"\n\0" * 40_000, b"\2\x10", b"\2\1", b"\xff" * 90_000, b"", b"\0\n\x7f"]
    found = decoded(registry, *(Record(start + each) for each in payloads), message_bytes=100_000)
    assert [each.reason for each in found] == ["too_large"] + ["bad_record"] * 5


@pytest.mark.parametrize("kind", ["avro", "protobuf"])
def test_damaged_records_are_json_or_refused(registry, kind):
    good, chance, records = sms_writers(registry, kind)[1](SMS).value, random.Random(0), []
    for _ in range(2000):
        damaged = bytearray(good[: chance.randint(6, len(good) + 9)])
        damaged[chance.randrange(5, len(damaged))] = chance.randrange(256)
        records.append(Record(bytes(damaged)))
    kinds = {
        each.reason if isinstance(each, Unreadable) else type(each) for each in decoded(registry, *records)
    }
    assert kinds == {dict, "bad_record"}


@pytest.mark.parametrize("has_guids", [True, False])
def test_ids_that_the_registry_does_not_know(registry, has_guids):
    registry.has_guids = has_guids
    headers = [[("__value_schema_id", given)] for given in (b"\1" + bytes(16), b"\1\2", b"junk")]
    records = [Record(prefix(7)), Record(prefix(2**32 - 1)), *(Record(b"", headers=each) for each in headers)]
    found = decoded(registry, *records)
    assert [each.reason for each in found] == ["unknown_schema"] * 3 + ["bad_record"] * 2
    assert "schema 7" in found[0].detail


def test_an_avro_reference_with_no_namespace(registry):
    registry.client().register_schema("user", Schema(json.dumps(record_schema("User", id="string"))))
    write = avro(registry, record_schema("Message", sender="User"), [SchemaReference("User", "user", 1)])
    assert decoded(registry, write({"sender": {"id": "u7"}})) == [{"sender": {"id": "u7"}}]


def test_avro_bytes_alone_are_the_message(registry):
    assert decoded(registry, avro(registry, {"type": "bytes"})(json.dumps(SMS).encode())) == [SMS]


def test_a_protobuf_file_that_is_imported_in_two_versions(registry):
    def register(name, fields, **imports):
        names = [f"{each}.proto" for each in imports]
        text = f'syntax: "proto3" message_type {{ name: "{name}" {proto_fields(**fields)} }}'
        file = text_format.Parse(text, FileDescriptorProto(dependency=names))
        references = [SchemaReference(f"{each}.proto", each, version) for each, version in imports.items()]
        schema = Schema(base64.b64encode(file.SerializeToString()).decode(), "PROTOBUF", references)
        return registry.client().register_schema(name, schema)

    register("User", {"id": "string"})
    register("User", {"id": "string", "age": "int32"})
    register("Thread", {"owner": ".User"}, User=1)
    number = register("Message", {"sender": ".User", "thread": ".Thread"}, User=2, Thread=1)
    record = Record(prefix(number) + b"\0" + b"\x0a\x05" + b"\x0a\x01u\x10\x07")
    assert decoded(registry, record) == [{"sender": {"id": "u", "age": 7}}]


def test_avro_schemas_that_only_java_writes(registry):
    verdict = {"type": "enum", "name": "Verdict", "symbols": ["gut", "müll"]}
    schema = record_schema("A", label=verdict, others={"type": "array", "items": {"type": "Verdict"}})
    record = framed(registry, schema, b"\2" + b"\4\0\2\0")
    assert decoded(registry, record) == [{"label": "müll", "others": ["gut", "müll"]}]


def test_a_nan_in_a_protobuf_struct_is_missing(registry):
    fields = proto_fields(more=".google.protobuf.Struct")
    imports = 'dependency: "google/protobuf/struct.proto"'
    file = f'name: "a.proto" syntax: "proto3" {imports} message_type {{ name: "A" {fields} }}'
    record = protobuf(registry, proto_classes(file)("A"))(
        {"more": {"x": [float("nan"), {"y": "a"}, None, True]}}
    )
    assert decoded(registry, record) == [{"more": {"x": [None, {"y": "a"}, None, True]}}]
