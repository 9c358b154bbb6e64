"""Framed records as JSON, which is all that the engine reads."""

import math
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from cachetools import LRUCache

from streamnb.config import Config
from streamnb.engine.records import Transcoded, Unreadable
from streamnb.transport.registry.avro import avro_decoder, is_bare_bytes
from streamnb.transport.registry.client import RegistryError, WrittenSchema, check_settings, connected
from streamnb.transport.registry.framing import Frames, SchemaId, read_id
from streamnb.transport.registry.protobuf import protobuf_decoder
from streamnb.transport.registry.values import TooLargeError, encode_json, room

MOST_SCHEMAS = 1000  # that are kept parsed
# The JSON of its keys and empty values that a record may stand for, so that a tiny one cannot take long.
FREE_BYTES, MOST_EXPANSION = 2**16, 256
SECOND_ASKING_SECONDS = 1.0  # a registry's follower may not yet have a schema that was just registered

# From a payload to its JSON, by schema. None for a schema that the registry does not have.
Decoders = Mapping[SchemaId, Callable[[bytes], bytes] | None]


class Transcoder:
    """Looks schemas up in the registry, keeps them, and decodes records with them."""

    def __init__(self, config: Config) -> None:
        check_settings(config.registry)
        self.settings = config.registry
        self._max_bytes = config.limits.message_bytes
        self._decoders: dict[SchemaId, Callable[[bytes], bytes]] = {}
        self._were_unknown: LRUCache[SchemaId, None] = LRUCache(MOST_SCHEMAS)

    def known(self, ids: Collection[SchemaId]) -> Decoders | None:
        """The decoders of these schemas, if the registry need not be asked."""
        decoders = {each: self._decoders.get(each) for each in ids}
        return decoders if all(decoders.values()) else None

    def look_up(self, ids: Collection[SchemaId], sleep: Callable[[float], None] = time.sleep) -> Decoders:
        """The decoders of these schemas. It blocks, and raises `RegistryError` unless it has every answer.

        That a schema is unknown holds only for records that were read before: it may be registered next.
        """
        decoders = {each: self._decoders.get(each) for each in ids}
        decoders |= self._ask([each for each, decode in decoders.items() if decode is None])
        if new := [
            each for each, decode in decoders.items() if not decode and each not in self._were_unknown
        ]:
            sleep(SECOND_ASKING_SECONDS)
            decoders |= self._ask(new)
            self._were_unknown.update(dict.fromkeys(new))
        return decoders

    def decode(
        self, column: Sequence[bytes | None], frames: Frames, decoders: Decoders, most_bytes: float = math.inf
    ) -> Iterator[bytes | Unreadable | None]:
        """Decode values or keys, and stop early once they have come to `most_bytes` of JSON."""
        max_bytes = self._max_bytes
        for original, schema_id, payload in zip(column, *frames, strict=True):
            if schema_id is None or original is None:
                yield original
                continue
            if (decode := decoders[schema_id]) is None:
                yield _unknown(original, schema_id)
                continue
            room.left_bytes = room_bytes = min(max_bytes, FREE_BYTES + MOST_EXPANSION * len(original))
            try:
                if len(original) > max_bytes or len(as_json := decode(payload)) > max_bytes:
                    raise TooLargeError
            except Exception as error:  # on corrupt bytes the libraries raise errors of many kinds
                most_bytes -= room_bytes if isinstance(error, TooLargeError) else 0
                yield self._undecodable(original, schema_id, error)
            else:
                most_bytes -= len(as_json)
                yield Transcoded(as_json, original)
            if most_bytes < 0:
                return

    def _ask(self, ids: Sequence[SchemaId]) -> Decoders:
        decoders: dict[SchemaId, Callable[[bytes], bytes] | None] = dict.fromkeys(ids)
        if named := {each: name for each in ids if (name := read_id(each)) is not None}:
            with connected(self.settings) as registry:
                for each, name in named.items():
                    if (schema := registry.schema(name)) is not None:
                        if len(self._decoders) >= MOST_SCHEMAS:
                            self._decoders = {}
                        decoders[each] = self._decoders[each] = _decoder_of(name, schema)
        return decoders

    def _undecodable(self, original: bytes, schema_id: SchemaId, error: Exception) -> Unreadable:
        if isinstance(error, TooLargeError):
            detail = (
                f"the record or its JSON is over limits.message_bytes ({self._max_bytes}), "
                f"or its JSON is over {MOST_EXPANSION} times its size"
            )
            return Unreadable(original, "too_large", detail)
        if isinstance(error, RecursionError):
            return Unreadable(original, "too_deep", "the record is nested too deep to decode")
        cause = "it ends too soon" if isinstance(error, EOFError) else str(error)[:200]
        detail = f"the record does not fit its schema, {read_id(schema_id)}: {cause}"
        return Unreadable(original, "bad_record", detail)


def _decoder_of(name: int | uuid.UUID, schema: WrittenSchema) -> Callable[[bytes], bytes]:
    if schema.kind == "JSON":
        return bytes  # the payload is JSON already, and its producer has validated it
    makers = {"AVRO": avro_decoder, "PROTOBUF": protobuf_decoder}
    try:
        if schema.kind == "AVRO" and is_bare_bytes(schema.text):
            return bytes
        decode: Callable[[bytes], Any] = makers[schema.kind](schema.text, schema.references)
    except Exception as error:
        # A registry stores only valid schemas, so the fault is not the records'.
        advice = "; it must support `format=serialized`" if schema.kind == "PROTOBUF" else ""
        raise RegistryError(f"its schema {name} cannot be parsed ({type(error).__name__}){advice}") from None
    return lambda payload: encode_json(decode(payload))


def _unknown(original: bytes, schema_id: SchemaId) -> Unreadable:
    if (name := read_id(schema_id)) is None:
        return Unreadable(original, "bad_record", "the record's header for a schema id holds none")
    return Unreadable(
        original, "unknown_schema", f"the registry lacks the schema {name}, or one that it refers to"
    )
