"""The records inside a Kafka record batch (message format 2), encoded and decoded many at a time.

A record is its length, one unused byte, its timestamp and offset less the batch's, its key, its value, a
count of headers, and each header's name and value. Numbers are zigzag varints. Bytes follow their length,
which is -1 for null.
"""

from collections.abc import Iterable
from functools import lru_cache

from kafka.record.util import decode_varint, encode_varint

from streamnb.engine.records import Headers

OutgoingRecord = tuple[bytes | None, bytes | None, Headers]  # value, key, headers
FetchedRecord = tuple[int, int, bytes | None, bytes | None, Headers]  # as the columns of `Records`

_NULL = b"\x01"
_NO_HEADERS = b"\x00"


def encode_records(
    records: Iterable[OutgoingRecord], first_offset_delta: int, timestamp_delta_ms: int, most_bytes: int
) -> list[bytes]:
    """Encode the records up to the first that would pass `most_bytes` in all."""
    encoded, start = [], b"\x00" + _varint(timestamp_delta_ms)
    for offset_delta, (value, key, headers) in enumerate(records, first_offset_delta):
        body = b"".join(
            (
                start,
                _varint(offset_delta),
                _NULL if key is None else _varint(len(key)) + key,
                _NULL if value is None else _varint(len(value)) + value,
                _encode_headers(headers) if headers else _NO_HEADERS,
            )
        )
        record = _varint(len(body)) + body
        most_bytes -= len(record)
        if most_bytes < 0:
            break
        encoded.append(record)
    return encoded


def decode_records(data: bytes, count: int, base_offset: int, base_timestamp_ms: int) -> list[FetchedRecord]:
    """Decode exactly `count` records. Malformed data is a ValueError or an IndexError."""
    records: list[FetchedRecord] = []
    at = 0
    for _ in range(count):
        length, at = decode_varint(data, at)
        end = at + length
        timestamp_delta_ms, at = decode_varint(data, at + 1)
        offset_delta, at = decode_varint(data, at)
        key = value = None
        length, at = decode_varint(data, at)
        if length >= 0:
            key, at = data[at : at + length], at + length
        length, at = decode_varint(data, at)
        if length >= 0:
            value, at = data[at : at + length], at + length
        headers, at = _decode_headers(data, at) if data[at] else ((), at + 1)
        if at != end:
            raise ValueError("a record's parts do not add up to its length")
        records.append(
            (base_offset + offset_delta, base_timestamp_ms + timestamp_delta_ms, key, value, headers)
        )
    if at != len(data):
        raise ValueError("the records do not add up to the batch's length")
    return records


def without_nulls(headers: Headers) -> list[tuple[str, bytes]]:
    """Make null header values empty: the library reads them but cannot write them."""
    return [(name, value or b"") for name, value in headers]


def _encode_headers(headers: Headers) -> bytes:
    parts = [_varint(len(headers))]
    for name, value in without_nulls(headers):
        encoded_name = name.encode()
        parts += (_varint(len(encoded_name)), encoded_name, _varint(len(value)), value)
    return b"".join(parts)


def _decode_headers(data: bytes, at: int) -> tuple[Headers, int]:
    headers = []
    count, at = decode_varint(data, at)
    if count < 0:
        raise ValueError("a negative count of headers")
    for _ in range(count):
        length, at = decode_varint(data, at)
        if length < 0:
            raise ValueError("a header without a name")
        name, value = data[at : at + length].decode(), None
        length, at = decode_varint(data, at + length)
        if length >= 0:
            value, at = data[at : at + length], at + length
        headers.append((name, value))
    return headers, at


@lru_cache(maxsize=2**14)
def _varint(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)
