"""Building a field from its type's name and its options."""

from collections.abc import Mapping
from typing import Any

from streamnb.fields import FIELD_TYPES, FieldType
from streamnb.fields.number import Standard

# Pickles of the first release name both in this module.
__all__ = ["Field", "Standard", "given_options", "option_names"]

# The order in which those pickles give the options.
_POSITIONAL_OPTIONS = (
    *("models", "alpha", "prior", "smoothing", "m", "p", "tfidf", "word_ngrams", "character_ngrams"),
    *("stop_words", "stemming", "strip_html", "bins_per_octave", "bin_width", "standardise"),
)


def Field(type: str, *positional: Any, **options: Any) -> FieldType:
    """A field of the named type.

    >>> Field("text", stemming="english").stemming
    'english'
    """
    if type not in FIELD_TYPES:
        raise ValueError(f"there is no field type {type!r}; the choices are {', '.join(FIELD_TYPES)}")
    options |= zip(_POSITIONAL_OPTIONS, positional, strict=False)
    return FIELD_TYPES[type](**given_options(type, options))


def option_names() -> set[str]:
    """The options of all field types."""
    return {option for field_type in FIELD_TYPES.values() for option in field_type.__struct_fields__}


def given_options(type_name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are not None. Raises `ValueError` for one that belongs to another type."""
    given = {option: value for option, value in options.items() if value is not None}
    for option in given:
        if option not in FIELD_TYPES[type_name].__struct_fields__ and option in option_names():
            raise ValueError(f"`{option}` does not apply to a {type_name} field")
    return given
