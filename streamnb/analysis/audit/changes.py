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

MAX_REMOVALS = 6


class Change(NamedTuple):
    """One change to a config."""

    title: str
    table: str
    lines: list[str]  # of that table, as they should be afterwards
    removed: list[str]  # the fields whose lines go
    apply: Callable[[Config], Config]


def possible_changes(config: Config, pairs: Iterable[Pair]) -> Iterator[Change]:
    """The other fusion, the default sensors, and leaving out each field of the most dependent pairs."""
    fusion: Literal["tempered", "plain"] = "plain" if config.model.fusion == "tempered" else "tempered"
    yield Change(
        f"{fusion} fusion",
        "model",
        [f'fusion = "{fusion}"'],
        [],
        lambda old: replace(old, model=replace(old.model, fusion=fusion)),
    )
    defaults: dict[str, FieldType] = {
        name: replace(field, models=None)
        for name, field in config.fields.items()
        if isinstance(field, CountedField) and field.models
    }
    if defaults:
        lines = [toml_line(name, field) for name, field in defaults.items()]
        yield Change("the default sensors", "fields", lines, [], partial(_with_fields, defaults))
    for name in _dependent_fields(pairs)[:MAX_REMOVALS]:
        yield Change(f"without {name}", "fields", [], [name], partial(_without_field, name))


def _dependent_fields(pairs: Iterable[Pair]) -> list[str]:
    """The fields of redundant pairs, and then of the others that depend on each other, the worst first."""
    dependent = (pair for pair in pairs if pair.redundant or pair.dependence != "none")
    fields = (
        list(map(field_of, pair.sensors)) for pair in sorted(dependent, key=lambda each: not each.redundant)
    )
    return list(
        dict.fromkeys(name for first, second in fields if first != second for name in (second, first))
    )


def _with_fields(fields: dict[str, FieldType], config: Config) -> Config:
    return replace(config, fields={name: fields.get(name, field) for name, field in config.fields.items()})


def _without_field(removed: str, config: Config) -> Config:
    return replace(config, fields={name: field for name, field in config.fields.items() if name != removed})
