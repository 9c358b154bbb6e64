"""The `category` field type."""

from collections.abc import Iterator
from numbers import Real
from types import NoneType
from typing import Any

from streamnb.class_names import label_text
from streamnb.fields.counted import CountedField
from streamnb.fields.spec import Category, SensorSpec
from streamnb.fields.values import finite_number, read_distinct, wrong_type
from streamnb.unicode import nfkc


class CategoryField(CountedField, frozen=True, tag="category"):
    r"""One value out of a set, read as a string.

    >>> CategoryField().read_column("town", ["Zu\u0308rich", 2.0]) == (["Z\u00fcrich", "2"], {})
    True
    """

    EXAMPLE = "a"
    HINT = "a category"
    WRITTEN_AS = "string"
    MODELS = ("categorical", "multinomial", "bernoulli")

    def sensors(self, name: str) -> Iterator[SensorSpec]:
        for kind in self.models or ("categorical",):
            yield self.counting_sensor(kind, Category(name))

    def read(self, value: object) -> str:
        if isinstance(value, str):
            return nfkc(value)
        if isinstance(value, int):
            return label_text(value)
        if isinstance(value, Real):
            number = finite_number(value)
            return str(int(number)) if number.is_integer() else repr(number)
        raise wrong_type(value, "a string, a number or a boolean")

    def read_all(self, values: list[Any]) -> list[Any] | None:
        types = set(map(type, values))
        if types <= {str, NoneType} and "".join(filter(None, values)).isascii():
            return values
        return read_distinct(values, types, self.read)
