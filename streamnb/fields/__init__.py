"""The field types. Each is one module, with its options, how its values are read, and its sensors."""

from streamnb.fields.base import FieldType
from streamnb.fields.category import CategoryField
from streamnb.fields.email import EmailField
from streamnb.fields.number import NumberField
from streamnb.fields.posterior import PosteriorField
from streamnb.fields.text import TextField
from streamnb.fields.tokens import TokensField
from streamnb.fields.vector import VectorField

__all__ = ["FIELD_TYPES", "FieldType"]

_REGISTERED: tuple[type[FieldType], ...] = (
    TextField,
    TokensField,
    CategoryField,
    NumberField,
    EmailField,
    PosteriorField,
    VectorField,
)

FIELD_TYPES = {field_type().type: field_type for field_type in _REGISTERED}
