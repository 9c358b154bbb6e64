"""`FusedClassifier` behind scikit-learn's interface."""

from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from streamnb.config import class_key
from streamnb.estimators import FusedClassifier
from streamnb.estimators.base import Example
from streamnb.estimators.values import json_label, require_label
from streamnb.fields.values import some_names
from streamnb.model.steps import Floats
from streamnb.sklearn.inputs import SPARSE_FIELDS, Samples, read_samples

_MODEL_PARAMETERS = ("fusion", "half_life_examples", "recent_labels", "limits", "tenant")
_FITTED = ("model_", "classes_", "n_features_in_", "feature_names_in_")


class StreamNBClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The daemon's whole model, on texts, a data frame, events, an array of numbers or sparse counts.

    Parameters
    ----------
    fields
        As `[fields]` in a config. By default they are inferred from the first `X`.
    fusion, half_life_examples, limits, tenant
        As in `FusedClassifier`.
    recent_labels
        As in `FusedClassifier`, but off: here learning ends before predicting begins.
    shuffle, random_state
        Learn each call's rows in a random order. Fusion learns little from rows that are sorted by class.

    Attributes
    ----------
    classes_
        The labels, sorted.
    fields_
        The fields, as declared or inferred.
    model_
        The `FusedClassifier`.

    Examples
    --------
    >>> model = StreamNBClassifier().fit(["win cash now", "see you at six"] * 10, ["spam", "ham"] * 10)
    >>> model.predict(["win a prize"]).tolist()
    ['spam']
    """

    def __init__(
        self,
        fields: Mapping[str, Any] | None = None,
        *,
        fusion: str = "tempered",
        half_life_examples: int | None = None,
        recent_labels: bool = False,
        limits: Mapping[str, int] | None = None,
        tenant: str | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.fields, self.fusion, self.half_life_examples = fields, fusion, half_life_examples
        self.recent_labels, self.limits, self.tenant = recent_labels, limits, tenant
        self.shuffle, self.random_state = shuffle, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh, and learn each row once."""
        for name in _FITTED:
            self.__dict__.pop(name, None)
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Iterable[Hashable] | None = None) -> Self:
        """Learn more rows. If the first call gives `classes`, no other is taken. If not, new ones are."""
        samples, labels = read_samples(X), _read_labels(y)
        declared = None if classes is None else unique_labels(_read_labels(list(classes)))
        if hasattr(self, "model_"):
            if declared is not None and not np.array_equal(declared, self.classes_):
                raise ValueError(f"`classes={declared}` is not the same as before, {self.classes_}")
            model, events, known = self.model_, self._events(samples), self.classes_
        else:
            model, events = self._start(samples, declared)
            known = labels if declared is None else declared
        check_consistent_length(events, labels)
        known = unique_labels(known, labels)
        _check_distinct(known.tolist())
        rows = len(events)
        order = check_random_state(self.random_state).permutation(rows) if self.shuffle else np.arange(rows)
        model.learn_examples([events[row] for row in order], labels[order].tolist())
        self.model_: FusedClassifier = model
        self.classes_: NDArray[Any] = known
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probabilities, with a column for each of `classes_`."""
        check_is_fitted(self)
        events = self._events(read_samples(X))
        labels, scored = self.model_.score_examples(events)
        columns = {label: column for column, label in enumerate(self.classes_.tolist())}
        probabilities = np.zeros((len(events), len(columns)))
        probabilities[:, [columns[label] for label in labels]] = scored
        return probabilities

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    @property
    def fields_(self) -> Mapping[str, Any]:
        check_is_fitted(self)
        return self.model_.fields or {}

    def save(self, path: str | PathLike[str], config: str | PathLike[str] | None = None) -> None:
        """As `FusedClassifier.save`. The steps before this one in a pipeline are not saved."""
        check_is_fitted(self)
        self.model_.save(path, config)

    @classmethod
    def load(cls, path: str | PathLike[str], labels: Iterable[Hashable] = ()) -> Self:
        """As `FusedClassifier.load`."""
        model = FusedClassifier.load(path, labels)
        if not model.class_counts:
            raise NotFittedError(f"the model in {path} has no classes yet")
        loaded = cls(model.fields, **{name: getattr(model, name) for name in _MODEL_PARAMETERS})
        loaded.model_, loaded.classes_ = model, unique_labels(list(model.class_counts))
        loaded._names = list(loaded.fields_)
        loaded._shape = "sparse" if loaded.fields_ == SPARSE_FIELDS else "array"
        return loaded

    def _start(
        self, samples: Samples, declared: NDArray[Any] | None
    ) -> tuple[FusedClassifier, list[Example]]:
        if samples.is_table:
            validate_data(self, _native(samples), skip_check_array=True)
        self._names, self._shape = samples.names(self.fields), samples.shape
        events = samples.events(self._names)
        model = FusedClassifier(
            samples.infer_fields(events, self.tenant) if self.fields is None else self.fields,
            classes=None if declared is None else declared.tolist(),
            **{name: getattr(self, name) for name in _MODEL_PARAMETERS},
        )
        if samples.shape != "events":
            _check_columns("fields", model.config.fields, self._names)
        _check_columns("tenant", filter(None, [self.tenant]), self._names)
        return model, events

    def _events(self, samples: Samples) -> list[Example]:
        if samples.is_table and hasattr(self, "n_features_in_"):
            validate_data(self, _native(samples), skip_check_array=True, reset=False)
        elif samples.shape == "frame":
            _check_columns("fields", self.model_.config.fields, samples.names(None))
        samples = samples.stored_as(self._shape)
        # A loaded model knows its fields, but not the tenant's place in an array, nor what was left out.
        is_numbered = samples.shape == "array" and set(self._names) < set(samples.names(None))
        return samples.events(samples.names(None) if is_numbered else self._names)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def _native(samples: Samples) -> Any:
    return samples.values.to_native() if samples.shape == "frame" else samples.values


def _read_labels(y: Any) -> NDArray[Any]:
    if y is None:
        raise ValueError("StreamNBClassifier requires y to be passed, but the target y is None")
    given = column_or_1d(np.asarray(y, object), warn=True).tolist()
    for label in given:
        require_label(label)
    if not given:
        raise ValueError("y has no labels")
    if len({isinstance(label, str) for label in given}) > 1:
        raise ValueError("y mixes strings with other labels")
    labels = np.array(given)
    check_classification_targets(labels)
    return labels


def _check_distinct(labels: list[Hashable]) -> None:
    firsts: dict[str, Hashable] = {}
    for label in labels:
        if (first := firsts.setdefault(class_key(json_label(label)), label)) != label:
            raise ValueError(
                f"the labels {first!r} and {label!r} are one class, since case and surrounding spaces do not "
                "count: spell them alike"
            )


def _check_columns(role: str, paths: Iterable[str], names: list[str]) -> None:
    given = set(names)
    if absent := [path for path in paths if given.isdisjoint((path, path.partition(".")[0]))]:
        raise ValueError(f"X has no column for the {role} {some_names(absent)}; it has {some_names(names)}")
