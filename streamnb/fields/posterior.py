"""The `posterior` field type."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from streamnb.class_names import class_key, rekeyed
from streamnb.errors import BadMessageError
from streamnb.fields.base import FieldType
from streamnb.fields.spec import Feature, SensorSpec, WeightPrior
from streamnb.fields.values import finite_number, some_names, wrong_type
from streamnb.section import Probability

_WEIGHT = WeightPrior(1.0, 0.2, soft_clip_scale=8.0)  # it may well be calibrated already


class PosteriorField(FieldType, frozen=True, tag="posterior"):
    """Another classifier's probabilities, read as a dictionary by `class_key` that sums to 1 or less."""

    EXAMPLE = {"a": 1.0}  # noqa: RUF012
    HINT = '{"class": 0.9, "other": 0.1}'
    WRITTEN_AS = "json"

    prior: dict[str, Probability] | None = None

    def __post_init__(self) -> None:
        if self.prior is not None and not (len(self.prior) > 1 and all(self.prior.values())):
            raise ValueError("`prior` needs a share above 0 for each of two or more classes")

    def named_classes(self) -> dict[str, list[str]]:
        return {"prior": list(self.prior or ())}

    def sensors(self, name: str) -> Iterator[SensorSpec]:
        yield SensorSpec(
            "posterior",
            "posterior",
            Feature(name),
            weight_prior=_WEIGHT,
            includes_prior=not self.prior,
            training_prior=self.prior,
        )

    def with_aliases(self, values: list[Any], aliases: Mapping[str, str]) -> list[Any]:
        return [_renamed(value, aliases) for value in values]

    def read(self, value: object) -> dict[str, float] | None:
        shares: dict[str, float] = {}
        for label, score in _scores(value):
            if not 0 <= (share := finite_number(score)) <= 1:
                raise BadMessageError("bad_value", "has a probability outside 0 to 1")
            key = class_key(label)
            shares[key] = shares.get(key, 0.0) + share
        total = max(sum(shares.values()), 1.0)
        return {key: share / total for key, share in shares.items()} or None

    def reader(self, classes: Sequence[str]) -> Callable[[object], Any]:
        return partial(self._read_for, {class_key(name): name for name in classes}) if classes else self.read

    def _read_for(self, classes: Mapping[str, str], value: Any) -> dict[str, float] | None:
        """Refuses a value that says nothing of the declared classes."""
        shares = self.read(value)
        if shares is None:
            return None
        shares = dict(rekeyed(shares, classes))
        if shares.keys().isdisjoint(classes):
            theirs, ours = (
                some_names([str(name) for name, _ in _scores(value)]),
                some_names(list(classes.values())),
            )
            raise BadMessageError(
                "bad_value", f"names {theirs}, and none of model.classes {ours}; see labels.aliases"
            )
        if shares.keys() >= classes.keys() and not any(shares.values()):
            raise BadMessageError("bad_value", "has only probabilities of 0")
        return shares


def _scores(value: object) -> list[tuple[Any, Any]]:
    """Each class with its score, from an object or from what a Hugging Face pipeline gives. Null is none.

    >>> _scores({"a": 0.9, "b": None}), _scores([[{"label": "a", "score": 0.9}]])
    ([('a', 0.9)], [('a', 0.9)])
    """
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        value = value[0]  # a batch of one
    if isinstance(value, Mapping) and not _is_scored_label(value):
        return [pair for pair in value.items() if pair[1] is not None]
    items = [value] if isinstance(value, Mapping) else value
    if not isinstance(items, list):
        raise wrong_type(value, "an object of class probabilities")
    if not all(map(_is_scored_label, items)):
        raise BadMessageError("wrong_type", 'must be a list of {"label": ..., "score": ...}, or an object')
    return [(item["label"], item["score"]) for item in items if item["score"] is not None]


def _is_scored_label(item: object) -> bool:
    return isinstance(item, Mapping) and "score" in item and isinstance(item.get("label"), str | int)


def _renamed(value: object, aliases: Mapping[str, str]) -> object:
    """The value as a list, in which two aliases may name one class. A bad one is left for `read`."""
    try:
        return [
            {"label": aliases.get(_alias_key(name, aliases), name), "score": score}
            for name, score in _scores(value)
        ]
    except BadMessageError:
        return value


def _alias_key(name: Any, aliases: Mapping[str, str]) -> str:
    return next(iter(rekeyed({class_key(name): 0.0}, aliases)))
