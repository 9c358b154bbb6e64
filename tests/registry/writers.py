"""Records as confluent-kafka's own serialisers write them."""

import json

from confluent_kafka.schema_registry import Schema, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from streamnb.transport.registry import open_transcoder
from streamnb.transport.registry.framing import VALUE_HEADER, find_frames
from tests.kafka.cluster import Record

_BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def record_schema(name, /, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": kind} for key, kind in fields.items()],
    }


def proto_classes(*files):
    """A function from a message's full name to its class. Files are descriptors, in the text format."""
    pool = descriptor_pool.DescriptorPool()
    parsed = [text_format.Parse(text, FileDescriptorProto()) for text in files]

    def add(file):
        for name in set(file.dependency) - {each.name for each in parsed}:
            add(FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb))
        pool.Add(file)

    for file in parsed:
        add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def proto_fields(**kinds):
    """Fields in the text format, numbered in order. A kind is a scalar, or a full name after its dot."""
    lines = []
    for number, (name, kind) in enumerate(kinds.items(), 1):
        label, _, kind = kind.rpartition(" ")
        typed = f'type_name: "{kind}"' if "." in kind else f"type: TYPE_{kind.upper()}"
        more = {"": "", "repeated": "label: LABEL_REPEATED", "oneof": "oneof_index: 0"}[label]
        lines.append(f'field {{ name: "{name}" number: {number} {typed} {more} }}')
    return "\n".join(lines)


class Writer:
    """Turns a message into a `Record`, and registers its schema."""

    def __init__(self, serialise, field):
        self._serialise, self._field = serialise, field

    def __call__(self, message, **more):
        context = SerializationContext("topic", self._field, [])
        return Record(self._serialise(message, context), headers=context.headers or None, **more)


def _settings(in_header):
    return _BY_TOPIC | ({"schema.id.serializer": header_schema_id_serializer} if in_header else {})


def avro(registry, schema, references=(), in_header=False, field=MessageField.VALUE):
    schema = Schema(json.dumps(schema), "AVRO", list(references))
    return Writer(AvroSerializer(registry.client(), schema, conf=_settings(in_header)), field)


def protobuf(registry, message_class, in_header=False):
    serialise = ProtobufSerializer(message_class, registry.client(), _settings(in_header))
    return Writer(lambda fields, context: serialise(message_class(**fields), context), MessageField.VALUE)


def json_schema(registry, schema, in_header=False):
    serialise = JSONSerializer(json.dumps(schema), registry.client(), conf=_settings(in_header))
    return Writer(serialise, MessageField.VALUE)


def to_json(config, values, headers=()):
    """As the daemon reads them."""
    transcoder, frames = open_transcoder(config), find_frames(values, headers, VALUE_HEADER)
    return list(transcoder.decode(values, frames, transcoder.look_up(frames.schema_ids())))


def read_avro(registry, topic, records):
    """As a consumer of the predictions would."""
    read = AvroDeserializer(registry.client(), conf=dict(_BY_TOPIC))
    return [
        read(each.value, SerializationContext(topic, MessageField.VALUE, each.headers)) for each in records
    ]


def sms_writers(registry, kind):
    """Two versions of a schema for {id, text, label}. The second adds a field and an enum."""
    if kind == "avro":
        verdict = {"type": "enum", "name": "Verdict", "symbols": ["ham", "spam"]}
        first = record_schema("Sms", id="string", text="string", label=["null", "string"])
        second = record_schema(
            "Sms", id="string", sender=["null", "string"], text="string", label=["null", verdict]
        )
        return avro(registry, first), avro(registry, second)
    verdict = 'enum_type { name: "Verdict" value { name: "ham" number: 0 } value { name: "spam" number: 1 } }'
    versions = (
        proto_fields(id="string", text="string", label="string"),
        proto_fields(id="string", text="string", sender="string", label=".Verdict"),
    )
    files = [
        f'name: "sms.proto" syntax: "proto3" {verdict} message_type {{ name: "Sms" {each} }}'
        for each in versions
    ]
    return tuple(protobuf(registry, proto_classes(file)("Sms")) for file in files)
