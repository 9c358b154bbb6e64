"""Protobuf payloads as plain values, read with the descriptors that the registry gives."""

import base64
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401  # it loads the files that no registry holds
from confluent_kafka.schema_registry.common.serde import SchemaId
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from streamnb.transport.registry.framing import prefix
from streamnb.transport.registry.values import decimal, moment, take_room

Convert = Callable[[Any], Any]

_MOST_INDEX_BYTES = 128
_WELL_KNOWN: dict[str, Convert] = {
    "google.protobuf.Timestamp": lambda time: moment(time.seconds * 10**6 + time.nanos // 1000),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "confluent.type.Decimal": lambda number: decimal(number.value, number.scale),
    # `json_format` would refuse the whole record for a NaN.
    "google.protobuf.Struct": lambda struct: {
        key: _value(struct.fields[key]) for key in sorted(struct.fields)
    },
    "google.protobuf.ListValue": lambda items: list(map(_value, items.values)),
    "google.protobuf.Value": lambda value: _value(value),
}


def protobuf_decoder(schema: str, references: Sequence[tuple[str, str]]) -> Callable[[bytes], Any]:
    """The decoder of a file's messages. `references` are the files that it imports, each after its own."""
    pool = descriptor_pool.DescriptorPool()
    for name, referenced in (*references, ("streamnb/root.proto", schema)):
        file = FileDescriptorProto.FromString(base64.b64decode(referenced, validate=True))
        file.name = name
        _add_file(pool, file)
    converters = _Converters()
    readers: dict[tuple[int, ...], tuple[Callable[[bytes], Any], Convert]] = {}

    def reader_at(indexes: tuple[int, ...]) -> tuple[Callable[[bytes], Any], Convert]:
        names, messages = [file.package], file.message_type
        for index in indexes:
            if not 0 <= index < len(messages):
                raise ValueError("its message index names no message of the schema")
            names.append(messages[index].name)
            messages = messages[index].nested_type
        descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
        readers[indexes] = message_factory.GetMessageClass(descriptor).FromString, converters.of(descriptor)
        return readers[indexes]

    parse_first, convert_first = reader_at((0,)) if file.message_type else (None, None)

    def decode(payload: bytes) -> Any:
        if parse_first and convert_first and payload[:1] == b"\0":  # the short form of the indexes [0]
            return convert_first(parse_first(payload[1:]))
        indexes, start = _read_indexes(payload)
        parse, convert = readers.get(indexes) or reader_at(indexes)
        return convert(parse(payload[start:]))

    return decode


def _value(value: Any) -> Any:
    """What a `google.protobuf.Value` holds."""
    if (kind := value.WhichOneof("kind")) in (None, "null_value"):
        return None
    held = getattr(value, kind)
    return _WELL_KNOWN[held.DESCRIPTOR.full_name](held) if kind in ("struct_value", "list_value") else held


def _read_indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """The path to the record's message in its file, and where the message's bytes begin."""
    before = prefix(0)
    stream, found = BytesIO(before + payload[:_MOST_INDEX_BYTES]), SchemaId("PROTOBUF")
    found.from_bytes(stream)
    return tuple(found.message_indexes or ()), stream.tell() - len(before)


def _add_file(pool: Any, file: FileDescriptorProto) -> None:
    """Add a file, after the standard ones that it imports."""
    for name in file.dependency:
        try:
            pool.FindFileByName(name)
        except KeyError:
            standard = descriptor_pool.Default().FindFileByName(name)
            _add_file(pool, FileDescriptorProto.FromString(standard.serialized_pb))
    pool.Add(file)


class _Converters:
    """Makes a function for each type of message that turns one into a dict.

    `json_format` is slow, and writes 64-bit numbers as strings.
    """

    def __init__(self) -> None:
        self._made = dict(_WELL_KNOWN)

    def of(self, descriptor: Any) -> Convert:
        if (made := self._made.get(descriptor.full_name)) is not None:
            return made
        if descriptor.file.name == "google/protobuf/wrappers.proto":
            return lambda wrapper: wrapper.value
        # A field that may be unset is left out then. Any other is always there, if only as its default.
        always: list[tuple[str, Convert | None]] = []
        optional: list[tuple[str, Convert | None]] = []
        least_bytes = 2

        def convert(message: Any) -> dict[str, Any]:
            take_room(least_bytes)
            values = {}
            for name, read in always:
                value = getattr(message, name)
                values[name] = value if read is None else read(value)
            for name, read in optional:
                if message.HasField(name):
                    value = getattr(message, name)
                    values[name] = value if read is None else read(value)
            return values

        self._made[descriptor.full_name] = convert  # first, since a message may hold its own type
        for field in descriptor.fields:
            if field.has_presence and not field.has_default_value:
                optional.append((field.name, self._of_value(field)))
            else:
                always.append((field.name, self._of_field(field)))
                least_bytes += len(field.name) + 4
        return convert

    def _of_field(self, field: Any) -> Convert | None:
        """An empty string, list or map is null: on the wire it is the same as one that was never set."""
        if field.message_type is not None and field.message_type.GetOptions().map_entry:
            read = self._of_value(field.message_type.fields_by_name["value"]) or _same
            return lambda entries: {str(key): read(entries[key]) for key in sorted(entries)} or None
        if field.is_repeated:
            read_item = self._of_value(field)
            return lambda items: list(items if read_item is None else map(read_item, items)) or None
        if field.type in (field.TYPE_STRING, field.TYPE_BYTES):
            return lambda text: text or None
        return self._of_value(field)

    def _of_value(self, field: Any) -> Convert | None:
        if field.message_type is not None:
            return self.of(field.message_type)
        if field.enum_type is None:
            return None
        names = {value.number: value.name for value in reversed(field.enum_type.values)}  # the first alias
        if names.get(0, "").upper().endswith("UNSPECIFIED"):  # the style guide's name for "not set"
            names[0] = None
        return lambda number: names.get(number, number)


def _same(value: Any) -> Any:
    return value
