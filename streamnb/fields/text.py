"""The `text` field type."""

import re
from collections.abc import Iterator
from types import NoneType
from typing import Annotated, Any, Literal, Self

from msgspec import Meta
from msgspec.structs import replace

from streamnb.fields.counted import BagOfWordsField, ModelKind
from streamnb.fields.spec import Embedding, Ngrams, Preprocessing, SensorSpec
from streamnb.fields.values import wrong_type
from streamnb.fields.vector import vector_sensor
from streamnb.section import Name

_WORD_NGRAM_KINDS = {2: "pairs", 3: "triples", 4: "quadruples", 5: "quintuples"}
_DEFAULT_WORD_NGRAMS = 2
_DEFAULT_CHARACTER_NGRAMS = 4


class TextField(BagOfWordsField, frozen=True, tag="text"):
    """Text in any script, read as words, word n-grams and character n-grams."""

    EXAMPLE = "a"
    HINT = "Type a message"
    WRITTEN_AS = "prose"

    word_ngrams: Annotated[int, Meta(ge=1, le=5)] | None = None
    character_ngrams: Annotated[int, Meta(ge=0, le=16)] | None = None
    stop_words: Literal["english"] | tuple[Name, ...] | None = None
    stemming: Name | None = None
    strip_html: bool | None = None
    embed: Name | None = None  # a folder, or a hub's name[@revision]
    embed_file: Name | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stemming is not None:
            _check_language(self.stemming)
        if self.embed_file and not self.embed:
            raise ValueError("`embed_file` needs `embed`, the model that has the file")

    def sensors(self, name: str) -> Iterator[SensorSpec]:
        preprocessing = Preprocessing(bool(self.strip_html), self.stop_words or (), self.stemming)
        for kind in self.models or self.MODELS:
            yield self.counting_sensor(kind, Ngrams(name, preprocessing))
        longest = self.word_ngrams or (1 if self.models else _DEFAULT_WORD_NGRAMS)
        for length in range(2, longest + 1):
            yield self.counting_sensor(_WORD_NGRAM_KINDS[length], Ngrams(name, preprocessing, length))
        characters = self.character_ngrams
        if characters is None and not self.models:
            characters = _DEFAULT_CHARACTER_NGRAMS
        if characters:
            sensor = self.counting_sensor("characters", Ngrams(name, preprocessing, characters, True))
            yield replace(sensor, counted_options=sensor.counted_options | {"character_ngrams": characters})
        yield from self.residual_sensors(name)
        if self.embed:
            options = self.options_as_json("embed_file", "strip_html")
            options["embed"] = split_revision(self.embed)[0]  # the stored model has the revision itself
            yield vector_sensor("embedding", Embedding(name), options)

    def with_only_model(self, kind: ModelKind) -> Self:
        return super().with_only_model(kind).without_embedding()

    def without_embedding(self) -> Self:
        return replace(self, embed=None, embed_file=None)

    def counted_options(self) -> dict[str, Any]:
        return self.options_as_json("stop_words", "stemming", "strip_html")

    def read(self, value: object) -> str:
        if not isinstance(value, str):
            raise wrong_type(value, "a string")
        return value

    def read_all(self, values: list[Any]) -> list[Any] | None:
        return values if set(map(type, values)) <= {str, NoneType} else None


def split_revision(embed: str) -> tuple[str, str | None]:
    """A sentence model's name and the revision that is asked for, if any.

    >>> split_revision("maker/model@v2"), split_revision("maker/model"), split_revision("node_modules/@a/b")
    (('maker/model', 'v2'), ('maker/model', None), ('node_modules/@a/b', None))
    """
    match = re.fullmatch(r"((?:[\w.-]+/)?[\w.-]+)@(.+)", embed)
    return (match[1], match[2]) if match else (embed, None)


def _check_language(language: str) -> None:
    import Stemmer

    if language not in Stemmer.algorithms():
        raise ValueError(f"`stemming` cannot be {language!r}; try {', '.join(Stemmer.algorithms())}")
