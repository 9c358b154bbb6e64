"""Predictions as Avro, under one schema that no setting changes."""

import json
from io import BytesIO
from typing import Any, TypedDict

import fastavro
import msgspec

from streamnb.config.registry import RegistrySettings
from streamnb.engine.codec.lenient import loads
from streamnb.transport.registry.client import connected
from streamnb.transport.registry.framing import prefix

_BY_CLASS = {"type": "map", "values": "double"}
_TOKEN = {
    "type": "record",
    "name": "Token",
    "fields": [
        {"name": "field", "type": "string"},
        {"name": "token", "type": "string"},
        {"name": "weight", "type": "double"},
        {"name": "favours", "type": "string"},
    ],
}
_REASON = {
    "type": "record",
    "name": "Reason",
    "fields": [
        {"name": "kind", "type": "string"},
        {"name": "field", "type": ["null", "string"]},
        {"name": "value", "type": ["null", "string"]},
        {"name": "text", "type": "string"},
        {"name": "favours", "type": "string"},
        {"name": "weight", "type": "double"},
    ],
}


def _optional(name: str, kind: object) -> dict[str, object]:
    return {"name": name, "type": ["null", kind], "default": None}


# A field may be added only with a default, or the registry will refuse the schema of an upgraded daemon.
SCHEMA: dict[str, Any] = {
    "type": "record",
    "name": "Prediction",
    "namespace": "streamnb",
    "fields": [
        {"name": "id", "type": "string"},
        _optional("prediction", "string"),
        _optional("probability", "double"),
        {"name": "probabilities", "type": _BY_CLASS},
        {"name": "status", "type": "string"},
        {"name": "learned", "type": "long"},
        _optional("prior", _BY_CLASS),
        _optional("sensors", {"type": "map", "values": _BY_CLASS}),
        _optional("tokens", {"type": "array", "items": _TOKEN}),
        _optional("event", "string"),
        {"name": "truncated", "type": "boolean", "default": False},
        _optional("reasons", {"type": "array", "items": _REASON}),
    ],
}
_PARSED = fastavro.parse_schema(SCHEMA)
# The copied keys stay the JSON that they are, so that a number keeps every digit.
_KEY_TYPES = {field["name"]: Any for field in SCHEMA["fields"]} | {"event": msgspec.Raw}
_PredictionKeys = TypedDict("_PredictionKeys", _KEY_TYPES, total=False)  # type: ignore[misc]


class AvroPredictions:
    """The encoder of one topic's predictions. It needs `register` first."""

    def __init__(self, settings: RegistrySettings, topic: str) -> None:
        self._settings = settings
        self._subject = f"{topic}-value"  # where consumers and tools look by default
        self._prefix = b""

    def register(self) -> None:
        """It blocks, and raises `RegistryError`."""
        if not self._prefix:
            with connected(self._settings) as registry:
                self._prefix = prefix(registry.register(self._subject, json.dumps(SCHEMA)))

    def encode(self, as_json: bytes) -> bytes:
        assert self._prefix, "the schema is not registered"
        prediction = loads(as_json, _PredictionKeys)
        given = prediction["id"]
        prediction["id"] = given if isinstance(given, str) else str(int(given))
        if "event" in prediction:
            prediction["event"] = bytes(prediction["event"]).decode()
        stream = BytesIO()
        fastavro.schemaless_writer(stream, _PARSED, prediction)
        return self._prefix + stream.getvalue()
