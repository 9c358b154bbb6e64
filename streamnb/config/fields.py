"""Building a field from its type's name and its options."""

from abc import ABC
from collections.abc import Mapping
from inspect import Parameter, Signature
from typing import Any

from streamnb.fields import FIELD_TYPES, FieldType
from streamnb.fields.base import SHARED_OPTIONS
from streamnb.fields.number import Standard

# Pickles of the first release name `Field` and `Standard` in this module.
__all__ = ["Field", "Standard", "given_options", "option_names"]


class Field(ABC):  # noqa: B024
    """Builds a field of the named type. Every field counts as an instance of it.

    Pickles of the first release call it with all of `SHARED_OPTIONS`, by position.

    >>> field = Field("text", stemming="english")
    >>> type(field).__name__, isinstance(field, Field)
    ('TextField', True)
    """

    __signature__ = Signature(
        [
            Parameter("type", Parameter.POSITIONAL_OR_KEYWORD),
            *(Parameter(option, Parameter.POSITIONAL_OR_KEYWORD, default=None) for option in SHARED_OPTIONS),
            Parameter("other_options", Parameter.VAR_KEYWORD),
        ]
    )

    def __new__(cls, type: str, *positional: Any, **options: Any) -> Any:
        if type not in FIELD_TYPES:
            raise ValueError(f"there is no field type {type!r}; the choices are {', '.join(FIELD_TYPES)}")
        options |= zip(SHARED_OPTIONS, positional, strict=False)
        return FIELD_TYPES[type](**given_options(type, options))


Field.register(FieldType)


def option_names() -> set[str]:
    """The options of all field types."""
    return {option for field_type in FIELD_TYPES.values() for option in field_type.__struct_fields__}


def given_options(type_name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, less the known ones that are None. Raises `ValueError` for one of another type."""
    known = option_names()
    given = {option: value for option, value in options.items() if value is not None or option not in known}
    for option in given:
        if option in known and option not in FIELD_TYPES[type_name].__struct_fields__:
            raise ValueError(f"`{option}` does not apply to a {type_name} field")
    return given
