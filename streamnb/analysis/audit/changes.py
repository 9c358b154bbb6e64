"""The changes to a config that an audit tries, each with the lines that make it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Literal, NamedTuple

from msgspec.structs import replace

from streamnb.analysis.audit.pairs import Pair
from streamnb.analysis.wording import field_of
from streamnb.config import Config
from streamnb.config.writing import toml_line
from streamnb.fields import FieldType
from streamnb.fields.counted import CountedField
from streamnb.fields.text import TextField

MAX_REMOVALS = 6
# They choose sensors, or act only when scoring, so a stored model can go on without them.
_SENSOR_OPTIONS = ("models", "word_ngrams", "tfidf", "smoothing", "alpha", "m", "p")


class Change(NamedTuple):
    """One change to a config."""

    title: str
    table: str
    lines: list[str]  # of that table, as they should be afterwards
    removed: list[str]  # the keys whose lines go
    apply: Callable[[Config], Config]
    is_default: bool = False  # it restores a default

    @property
    def removed_fields(self) -> list[str]:
        return self.removed if self.table == "fields" else []


def possible_changes(config: Config, pairs: Iterable[Pair]) -> Iterator[Change]:
    """The other fusion, no forgetting, the default sensors, and leaving out each most dependent field."""
    fusion: Literal["tempered", "plain"] = "plain" if config.model.fusion == "tempered" else "tempered"
    yield Change(
        f"{fusion} fusion",
        "model",
        [f'fusion = "{fusion}"'],
        [],
        lambda old: replace(old, model=replace(old.model, fusion=fusion)),
        is_default=fusion == "tempered",
    )
    if config.model.half_life_examples:
        yield Change(
            "no forgetting",
            "model",
            [],
            ["half_life_examples"],
            lambda old: replace(old, model=replace(old.model, half_life_examples=None)),
            is_default=True,
        )
    defaults = {
        name: default
        for name, field in config.fields.items()
        if (default := _with_default_sensors(field)) != field
    }
    if defaults:
        lines = [toml_line(name, field) for name, field in defaults.items()]
        yield Change(
            "the default sensors", "fields", lines, [], partial(_with_fields, defaults), is_default=True
        )
    for name in _dependent_fields(config, pairs)[:MAX_REMOVALS]:
        yield Change(f"without {name}", "fields", [], [name], partial(_without_field, name))


def _with_default_sensors(field: FieldType) -> FieldType:
    if not isinstance(field, CountedField):
        return field
    options = [name for name in _SENSOR_OPTIONS if getattr(field, name) is not None]
    if isinstance(field, TextField) and field.character_ngrams == 0:  # another length has counts to keep
        options.append("character_ngrams")
    return replace(field, **dict.fromkeys(options))


def _dependent_fields(config: Config, pairs: Iterable[Pair]) -> list[str]:
    """The fields of redundant pairs, and then of the others that depend on each other, the worst first."""
    owners = {part: name for name, field in config.fields.items() for part in field.parts(name)}
    dependent = (pair for pair in pairs if pair.redundant or pair.dependence != "none")
    fields = (
        [owners[field_of(sensor)] for sensor in pair.sensors]
        for pair in sorted(dependent, key=lambda each: not each.redundant)
    )
    return list(
        dict.fromkeys(name for first, second in fields if first != second for name in (second, first))
    )


def _with_fields(fields: dict[str, FieldType], config: Config) -> Config:
    return replace(config, fields={name: fields.get(name, field) for name, field in config.fields.items()})


def _without_field(removed: str, config: Config) -> Config:
    return replace(config, fields={name: field for name, field in config.fields.items() if name != removed})
