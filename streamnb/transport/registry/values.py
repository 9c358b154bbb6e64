"""What the decoders share: the JSON of a decoded record, and the bound on its size."""

import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import msgspec

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# Bytes become Base64, times ISO 8601, and NaN and the infinities null.
encode_json = msgspec.json.Encoder(decimal_format="number").encode


class TooLargeError(Exception):
    """A record stands for more JSON than the limit allows."""


class _Room(threading.local):
    """The bytes of JSON that the record being decoded may still take.

    A few bytes can stand for any number of empty values, so decoders count as they go, and stop early.
    """

    left_bytes = 0


room = _Room()


def take_room(size_bytes: int) -> None:
    room.left_bytes = left_bytes = room.left_bytes - size_bytes
    if left_bytes < 0:
        raise TooLargeError


def moment(microseconds: int, epoch: datetime = EPOCH) -> datetime | None:
    """The time that long after the epoch, or None outside the years 1 to 9999, as "never" often is."""
    try:
        return epoch + timedelta(0, 0, microseconds)
    except OverflowError:
        return None


def decimal(unscaled: bytes, scale: int) -> Decimal:
    """A decimal from its digits in two's complement. Going through text refuses thousands of digits at once.

    >>> decimal(b"\\xfb\\x2e", 2)
    Decimal('-12.34')
    """
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")
