"""The `vector` field type, and the form in which vectors are counted and stored."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import starmap
from numbers import Real
from types import NoneType
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from streamnb.errors import BadMessageError
from streamnb.fields.base import FieldType
from streamnb.fields.spec import SensorSpec, Vector, WeightPrior
from streamnb.fields.values import wrong_type

MAX_LENGTH = 1536

# A vector is scaled to this length and rounded. Sums of whole numbers are exact in any order.
UNIT = 2**15 - 1
COMPONENT = np.dtype("<i2")

SHORTENED = 'shortened with "...", as NumPy prints an array of over 1,000 numbers: save its tolist()'

_WEIGHT = WeightPrior(0.6, 0.1, soft_clip_scale=4.0)
_ARRAY = re.compile(r"(?:array|tensor)\((\[[^]]*\])[^]]*\)")  # with its dtype, perhaps
_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")


class VectorField(FieldType, frozen=True, tag="vector"):
    """A list of numbers of one length, such as an embedding. Only its direction counts.

    >>> np.frombuffer(VectorField().read([3, -4.0]), COMPONENT).tolist()
    [19660, -26214]
    """

    EXAMPLE = None  # no one length suits every config, and there is no kernel to compile
    HINT = "[0.12, -0.5, 0.03]"
    WRITTEN_AS = "json"

    length: Annotated[int, Meta(ge=1, le=MAX_LENGTH)] | None = None

    def sensors(self, name: str) -> Iterator[SensorSpec]:
        yield vector_sensor("discriminant", Vector(name, self.length))

    def read(self, value: object) -> bytes | None:
        if isinstance(value, str):
            if not value.strip():
                return None
            if is_shortened(value):
                raise BadMessageError("bad_value", f"is a list that was {SHORTENED}")
            value = spelt_numbers(value) or value
        if not isinstance(value, list | tuple):
            raise wrong_type(value, "a list of numbers")
        if self.length and len(value) != self.length:
            raise BadMessageError("bad_value", wrong_length(len(value), self.length))
        if not 0 < len(value) <= MAX_LENGTH:
            raise BadMessageError("bad_value", wrong_length(len(value), f"from 1 to {MAX_LENGTH}"))
        if NoneType in (kinds := set(map(type, value))):  # the parser reads NaN and Infinity as null
            raise BadMessageError("bad_value", "must have finite numbers only, and no null")
        for kind in kinds - {float, int}:
            if kind is bool or not issubclass(kind, Real):
                odd = next(item for item in value if type(item) is kind)
                raise BadMessageError("wrong_type", f"has an item that {wrong_type(odd, 'a number').detail}")
        try:
            return packed_direction(np.fromiter(value, np.float64, len(value)))
        except (OverflowError, FloatingPointError):
            raise BadMessageError("bad_value", "must have finite numbers only") from None

    def shown(self, value: bytes) -> list[float]:
        direction: list[float] = (np.frombuffer(value, COMPONENT) / UNIT).round(5).tolist()
        return direction

    def read_all(self, values: list[Any]) -> list[Any] | None:
        if not set(map(type, values)) <= {list, NoneType}:
            return None
        with suppress(msgspec.ValidationError, struct.error, FloatingPointError):
            lists = msgspec.convert([value for value in values if value is not None], list[list[float]])
            length = self.length or max(map(len, lists), default=0)
            if lists and 0 < length <= MAX_LENGTH:
                numbers = np.frombuffer(b"".join(starmap(struct.Struct(f"{length}d").pack, lists)))
                packed = iter(_packed_directions(numbers.reshape(-1, length)))
                return [None if value is None else next(packed) for value in values]
        return None


def vector_sensor(kind: str, feature: Vector, counted_options: dict[str, Any] | None = None) -> SensorSpec:
    return SensorSpec(kind, "vector_discriminant", feature, counted_options or {}, weight_prior=_WEIGHT)


def packed_direction(numbers: NDArray[np.float64]) -> bytes:
    """The numbers, scaled to the length `UNIT`. Raises `FloatingPointError` unless all are finite."""
    return _packed_directions(numbers[None])[0]


def _packed_directions(rows: NDArray[np.float64]) -> list[bytes]:
    largest = np.abs(rows).max(axis=1, keepdims=True)
    if not largest.max() < np.inf:
        raise FloatingPointError("a number of the vector is not finite")
    rows = rows / np.where(largest > 0, largest, 1.0)  # or the squares might overflow
    rows *= UNIT / np.sqrt(np.maximum(np.square(rows).sum(axis=1, keepdims=True), 1.0))
    return [row.tobytes() for row in np.rint(rows, out=rows).astype(COMPONENT)]


def spelt_numbers(text: str) -> list[float] | None:
    """The numbers of a list that is written as text, as NumPy, Python or PostgreSQL writes one, or bare.

    >>> spelt_numbers("[ 1.  -2.5e-01]"), spelt_numbers("{1,2}"), spelt_numbers("[np.float32(0.5)]")
    ([1.0, -0.25], [1.0, 2.0], [0.5])
    >>> spelt_numbers("1 2"), spelt_numbers("1"), spelt_numbers("[1 ... 2]")
    ([1.0, 2.0], None, None)
    """
    text = array[1] if (array := _ARRAY.fullmatch(text.strip())) else text.strip()
    has_brackets = text[:1] + text[-1:] in ("[]", "{}", "()")
    items = _SCALAR.sub(r"\1", text[1:-1]) if has_brackets else text
    with suppress(ValueError):
        numbers = list(map(float, items.split("," if "," in items else None)))
        return numbers if has_brackets or len(numbers) > 1 else None
    return None


def is_shortened(text: str) -> bool:
    """Whether the text is a list of numbers with a gap, as in "[0.1 0.2 ... 0.9]"."""
    return "..." in text and "[" in text and spelt_numbers(text.replace("...", "0", 1)) is not None


def length_of(packed: bytes | None) -> int:
    return len(packed) // COMPONENT.itemsize if packed else 0


def wrong_length(found: int, wanted: int | str) -> str:
    return f"has a length of {found}, and must have a length {'of ' * isinstance(wanted, int)}{wanted}"
