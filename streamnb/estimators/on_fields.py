"""The classifiers that give each feature a field, and so a sensor, of its own."""

import abc
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import msgspec

from streamnb.estimators.base import Classifier, Example, checked
from streamnb.estimators.learner import Row
from streamnb.estimators.textbook import as_number, plain_learner, smoothing_options
from streamnb.estimators.values import plain
from streamnb.fields.category import CategoryField
from streamnb.model.spec import MAX_SENSORS

_CATEGORY = CategoryField()


class _OnFields(Classifier):
    """The base of classifiers with a field for each feature, added when it is first learned."""

    def __init__(self, field: dict[str, Any], half_life_examples: int | None) -> None:
        self._learner = plain_learner(field, half_life_examples)
        self._features: dict[Hashable, None] = {}  # in the order of their fields

    @abc.abstractmethod
    def _value(self, name: Hashable, value: Any) -> Any:
        """Convert a value to what the field's sensor reads, or None if it is missing."""

    def _rows(self, examples: Sequence[Example], to_learn: bool = False) -> list[Row]:
        read = [{name: self._value(name, value) for name, value in example.items()} for example in examples]
        if to_learn:
            self._place([name for values in read for name in values if name not in self._features])
        spare = [None] * (len(self._learner.config.fields) - len(self._features))
        return [[*map(values.get, self._features), *spare] for values in read]

    def _place(self, new: list[Hashable]) -> None:
        names = dict.fromkeys(new)
        needed, config = len(self._features) + len(names), self._learner.config
        if needed > MAX_SENSORS:
            raise ValueError(f"{self} takes up to {MAX_SENSORS} features")
        if needed > len(config.fields):
            # Adding a field rebuilds the model, so some are added ahead of need.
            size = min(max(needed, len(config.fields) * 5 // 4), MAX_SENSORS)
            fields = dict.fromkeys(map(str, range(size)), config.fields["0"])
            self._learner.reconfigure(msgspec.structs.replace(config, fields=fields))
        self._features |= names


class CategoricalNB(_OnFields):
    """Naive Bayes on categories. A feature that is missing, or has a value never learned, is left out.

    Parameters
    ----------
    alpha, smoothing, m, p, half_life_examples
        As in `MultinomialNB`.

    Examples
    --------
    >>> model = CategoricalNB()
    >>> model.learn_one({"outlook": "sunny", "windy": False}, "play")
    >>> model.learn_one({"outlook": "rain", "windy": True}, "stay in")
    >>> round(model.predict_proba_one({"outlook": "sunny", "windy": False})["play"], 3)
    0.8
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        smoothing: str = "lidstone",
        m: float | None = None,
        p: float | None = None,
        half_life_examples: int | None = None,
    ) -> None:
        self.alpha, self.smoothing, self.m, self.p = alpha, smoothing, m, p
        self.half_life_examples = half_life_examples
        field = {"type": "category", "models": ["categorical"]}
        super().__init__(field | smoothing_options(alpha, smoothing, m, p), half_life_examples)

    def _value(self, name: Hashable, value: Any) -> Any:
        if type(value) is str:
            return value
        value = plain(value)
        is_other = isinstance(value, Hashable) and not isinstance(value, str | Real | None)
        return checked(name, _CATEGORY, repr(value) if is_other else value)


class GaussianNB(_OnFields):
    """Naive Bayes on numbers, each normal in each class. A feature that is missing or constant is left out.

    Parameters
    ----------
    half_life_examples
        As in `MultinomialNB`.

    Examples
    --------
    >>> model = GaussianNB()
    >>> for celsius, state in [(20, "ok"), (24, "ok"), (26, "hot"), (30, "hot")]:
    ...     model.learn_one({"celsius": celsius}, state)
    >>> round(model.predict_proba_one({"celsius": 26})["hot"], 3)
    0.818
    """

    def __init__(self, *, half_life_examples: int | None = None) -> None:
        self.half_life_examples = half_life_examples
        super().__init__({"type": "number", "models": ["gaussian"]}, half_life_examples)

    def _value(self, name: Hashable, value: Any) -> Any:
        return as_number(name, value)
