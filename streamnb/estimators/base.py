"""River's interface, for every classifier. A subclass says how an example becomes the model's fields."""

import abc
import reprlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from river.base import MiniBatchClassifier
from river.utils import dataframe

from streamnb.estimators.learner import Learner, Row
from streamnb.fields import FieldType
from streamnb.model.steps import Floats

Example = Mapping[Any, Any]


def frame_examples(X: Any) -> list[Example]:
    """The rows of a data frame, with None for each missing value."""
    frame = dataframe.into_frame(X)
    examples: list[dict[Any, Any]] = [{} for _ in range(len(frame))]
    for name, column in zip(frame.columns, frame.iter_columns(), strict=True):
        for example, value, is_null in zip(examples, column.to_list(), column.is_null(), strict=True):
            example[name] = None if is_null else value
    return list(examples)


def checked(name: object, field: FieldType, value: Any, classes: Sequence[str] = ()) -> Any:
    """Read a value as the daemon reads this field. Raises a `ValueError` that names the feature."""
    (clean,), errors = field.read_column(str(name), [value], classes)
    if errors:
        errors[0].add_note(f"The value is {reprlib.repr(value)}.")  # to find it among a table's rows
        raise errors[0]
    return clean


class Classifier(MiniBatchClassifier):
    """The base of streamnb's river classifiers: learning, unlearning and predicting through a `Learner`."""

    _learner: Learner

    @abc.abstractmethod
    def _rows(self, examples: Sequence[Example], to_learn: bool = False) -> list[Row]:
        """Convert examples to the model's rows. Raises, having changed nothing, if any is bad."""

    def _examples(self, X: Any) -> list[Example]:
        return frame_examples(X)

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def class_counts(self) -> dict[Hashable, float]:
        """The examples of each class, less what has been unlearned or forgotten."""
        with self._learner.lock:
            return dict(zip(self._learner.labels, self._learner.model.class_counts().values(), strict=True))

    @property
    def classes_(self) -> list[Hashable]:
        """The labels that have a probability."""
        return list(self.predict_proba_one({}))

    def learn_one(self, x: Example, y: Hashable) -> None:
        self.learn_examples([x], [y])

    def learn_many(self, X: Any, y: Any) -> None:
        """As `learn_one` on each row in turn, except that one bad row refuses them all."""
        examples, series = self._examples(X), dataframe.into_series(y)
        if len(examples) != len(series):
            raise ValueError(f"X has {len(examples)} rows, and y has {len(series)}")
        if series.null_count():
            raise ValueError("y has a missing label: leave an unlabelled example out")
        self.learn_examples(examples, series.to_list())

    def unlearn_one(self, x: Example, y: Hashable) -> None:
        """Take back an example, given exactly as it was learned."""
        with self._learner.lock:
            self._learner.unlearn(self._checked_rows([x])[0], y)

    def predict_proba_one(self, x: Example, **kwargs: Any) -> dict[Any, float]:
        with self._learner.lock:
            return self._by_label(self._learner.score(self._checked_rows([x])).probabilities[0].tolist())

    def predict_proba_many(self, X: Any) -> Any:
        labels, probabilities = self.score_examples(self._examples(X))
        return dataframe.to_native_frame(probabilities, columns=labels, like=dataframe.into_frame(X))

    def predict_many(self, X: Any) -> Any:
        labels, probabilities = self.score_examples(self._examples(X))
        best = [labels[row.argmax()] if labels else None for row in probabilities]
        return dataframe.to_native_series(best, name=None, like=dataframe.into_frame(X))

    def learn_examples(self, examples: Sequence[Example], labels: Sequence[Hashable]) -> None:
        """As `learn_many`, on a list of dictionaries."""
        with self._learner.lock:
            self._learner.learn(self._checked_rows(examples, to_learn=True), labels)

    def score_examples(self, examples: Sequence[Example]) -> tuple[list[Hashable], Floats]:
        """The labels that have a probability, and those probabilities, as examples × labels."""
        with self._learner.lock:
            probabilities = self._learner.score(self._checked_rows(examples)).probabilities
            active = np.flatnonzero(~np.isnan(probabilities).any(axis=0))
            return [self._learner.labels[index] for index in active], probabilities[:, active]

    def _checked_rows(self, examples: Sequence[Example], to_learn: bool = False) -> list[Row]:
        for example in examples:
            if not isinstance(example, Mapping):
                raise TypeError(f"{self} takes a dictionary of features, not {type(example).__name__}")
        return self._rows(examples, to_learn)

    def _by_label(self, shares: Iterable[float]) -> dict[Any, float]:
        """Key the shares by label. A class whose examples have all been unlearned is NaN, and is left out."""
        return {
            label: share for label, share in zip(self._learner.labels, shares, strict=True) if share == share
        }
