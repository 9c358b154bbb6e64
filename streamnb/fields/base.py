"""The interface that every field type implements."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from streamnb.errors import BadMessageError
from streamnb.fields.spec import SensorSpec
from streamnb.section import Section

# Programs may read these of any field, and get None where its type lacks one. New options do not belong here.
SHARED_OPTIONS = (
    *("models", "alpha", "prior", "smoothing", "m", "p", "tfidf", "word_ngrams", "character_ngrams"),
    *("stop_words", "stemming", "strip_html", "bins_per_octave", "bin_width", "standardise"),
)


class FieldType(Section, frozen=True, omit_defaults=True, tag_field="type"):
    """One entry of `[fields]`. A subclass is a type: its tag is the name, its attributes the options."""

    EXAMPLE: ClassVar[Any]  # a clean value, with which the kernels are compiled before the first event
    HINT: ClassVar[str]  # for the field's box on the status page
    # How a value is written in that box, and in a table's cell, where "words" are JSON too.
    WRITTEN_AS: ClassVar[Literal["prose", "string", "number", "words", "json"]]
    HAS_WORDS: ClassVar[bool] = False  # explanations show them, and a value costs in step with its `len`

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    if not TYPE_CHECKING:  # or mypy would allow any attribute

        def __getattr__(self, name):
            return None if name in SHARED_OPTIONS else object.__getattribute__(self, name)

    def named_classes(self) -> dict[str, list[str]]:
        """The classes that its options name, by option. Each must be declared, if any class is."""
        return {}

    def sensors(self, name: str) -> Iterator[SensorSpec]:
        """The sensors of a field of this name."""
        raise NotImplementedError

    def parts(self, name: str) -> dict[str, "FieldType"]:
        """The fields that the model reads in place of a field of this name. Usually, itself."""
        return {name: self}

    def split(self, name: str, values: Sequence[Any]) -> dict[str, Sequence[Any]]:
        """A column of clean values as a column for each of its `parts`."""
        return {name: values}

    def worth_showing(self, name: str, entries: list[dict[str, Any]], most: int) -> list[dict[str, Any]]:
        """An explanation's entries, heaviest first, less any of this field's that should give way."""
        return entries

    def sample_value(self) -> Any:
        """A value as a message would have it."""
        return self.EXAMPLE

    def read(self, value: object) -> Any:
        """A JSON value other than null in the form that the sensors take, or None if it says nothing.

        Raises a `BadMessageError` whose detail reads on from the field's name.
        """
        raise NotImplementedError

    def shown(self, value: Any) -> Any:
        """A clean value as JSON can hold it, for a person to read."""
        return value

    def reader(self, classes: Sequence[str]) -> Callable[[object], Any]:
        """`read`, for a model with these declared classes."""
        return self.read

    def with_aliases(self, values: list[Any], aliases: Mapping[str, str]) -> list[Any]:
        """JSON values, with any class that they name by an alias renamed. `aliases` is by `class_key`."""
        return values

    def read_all(self, values: list[Any]) -> list[Any] | None:
        """What `read` makes of a column of usual values, nulls included, or None to have each one read."""
        return None

    def read_column(
        self, name: str, values: list[Any], classes: Sequence[str] = ()
    ) -> tuple[list[Any], dict[int, BadMessageError]]:
        """The clean values, with None in place of a bad one, and the errors by row."""
        if (at_once := self.read_all(values)) is not None:
            return at_once, {}
        read = self.reader(classes)
        clean: list[Any] = [None] * len(values)
        errors = {}
        for row, value in enumerate(values):
            if value is not None:
                try:
                    clean[row] = read(value)
                except BadMessageError as error:
                    errors[row] = BadMessageError(error.reason, f"`{name}` {error.detail}")
        return clean, errors
