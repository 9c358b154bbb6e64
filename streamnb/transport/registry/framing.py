"""The wire format: a schema's id before the payload, or its GUID in a header."""

import uuid
from collections.abc import Sequence
from typing import NamedTuple

from streamnb.engine.records import Headers

VALUE_HEADER, KEY_HEADER = "__value_schema_id", "__key_schema_id"

# A zero and a four-byte number, or a one and a GUID. No JSON in UTF-8 begins with either byte.
SchemaId = bytes
_NUMBER, _GUID = b"\0", b"\1"
_ID_BYTES = {_NUMBER: 5, _GUID: 17}


class Frames(NamedTuple):
    """Each record's schema id, or None if it is not framed, and the bytes that follow the id."""

    ids: list[SchemaId | None]
    payloads: list[bytes]

    def schema_ids(self) -> set[SchemaId]:
        return set(filter(None, self.ids))

    def after(self, count: int) -> "Frames":
        return Frames(self.ids[count:], self.payloads[count:])


def find_frames(column: Sequence[bytes | None], headers: Sequence[Headers], header: str) -> Frames:
    """Split records' values, or their keys. A header wins over a prefix, as in the registry's own clients."""
    size = _ID_BYTES[_NUMBER]
    ids = [each[:size] if each and not each[0] and len(each) >= size else None for each in column]
    payloads = [each[size:] if found and each else b"" for each, found in zip(column, ids, strict=True)]
    for row, pairs in enumerate(headers if any(headers) else ()):
        for name, given in pairs:
            if name == header and given and (payload := column[row]) is not None:
                id_bytes = _ID_BYTES.get(given[:1], len(given))
                # Protobuf's message indexes follow the id, wherever that is.
                ids[row], payloads[row] = given[:id_bytes], given[id_bytes:] + payload
    return Frames(ids, payloads)


def read_id(schema_id: SchemaId) -> int | uuid.UUID | None:
    """The id as the registry names it, or None for the header of a corrupt record."""
    if len(schema_id) != _ID_BYTES.get(schema_id[:1]):
        return None
    return uuid.UUID(bytes=schema_id[1:]) if schema_id[:1] == _GUID else int.from_bytes(schema_id[1:])


def prefix(number: int) -> bytes:
    """What goes before a payload of this schema."""
    return _NUMBER + number.to_bytes(4)


def without_value_schema(headers: Sequence[Headers]) -> Sequence[Headers]:
    """The headers, with the value's schema id renamed: a prediction has them too, but not that schema."""
    if not any(headers):
        return headers
    renamed = f"original{VALUE_HEADER}"
    return [
        [(renamed if name == VALUE_HEADER else name, value) for name, value in pairs] for pairs in headers
    ]
