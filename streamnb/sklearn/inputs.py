"""The shapes of `X` that scikit-learn passes on, as events, and the fields that suit each."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from streamnb.analysis.init.inference import TypeGuess, columns_of, guess_type
from streamnb.analysis.init.sample import MAX_SAMPLE_ROWS
from streamnb.config import Config
from streamnb.estimators.base import Example, frame_examples
from streamnb.estimators.values import plain
from streamnb.fields.values import some_names

SPARSE_FIELDS = {"tokens": "tokens"}
_JSON_TYPES = (str, int, float, list, dict)
_ID_AND_LABEL = (Config().input.id, Config().input.label)


class Samples(NamedTuple):
    """`X`, checked. Only a frame, a matrix and an array have a number of columns."""

    shape: Literal["frame", "sparse", "array", "events", "column"]
    values: Any
    name: str = "text"  # of a column

    @property
    def is_table(self) -> bool:
        return self.shape in ("frame", "sparse", "array")

    def stored_as(self, shape: str) -> "Samples":
        """The same numbers, sparse or dense as `shape` is, since the two make different fields."""
        if (self.shape, shape) == ("sparse", "array"):
            return Samples("array", self.values.toarray())
        if (self.shape, shape) == ("array", "sparse") and self.values.dtype.kind in "biuf":
            return Samples("sparse", sparse.csr_array(self.values))
        return self

    def names(self, fields: Mapping[str, Any] | None) -> list[str]:
        """The keys that its columns get in an event. Those without names take the fields', if they match."""
        if self.shape == "frame":
            return list(self.values.columns)
        if self.shape == "events":
            return list(dict.fromkeys(key for event in self.values for key in event))
        width = self.values.shape[1] if self.shape == "array" else 1
        numbered = [f"x{column}" for column in range(width)]
        if fields and not set(fields) <= set(numbered) and len(fields) in (1, width):
            return list(fields)
        return {"array": numbered, "sparse": ["tokens"], "column": [self.name]}[self.shape]

    def events(self, names: Sequence[str]) -> list[Example]:
        """An event for each row. `names` are for columns that have none; one name takes a whole row."""
        if self.shape == "frame":
            return _frame_events(self.values)
        if self.shape == "events":
            return list(self.values)
        rows = _sparse_rows(self.values) if self.shape == "sparse" else self.values.tolist()
        if self.shape == "array" and self.values.shape[1] == len(names):
            return [dict(zip(names, row, strict=True)) for row in rows]
        if len(names) != 1:
            raise ValueError(
                f"X must have the columns {some_names(names)}. Reshape your data, or pass a data frame"
            )
        return [{names[0]: row} for row in rows]

    def infer_fields(self, events: Sequence[Example], tenant: str | None) -> dict[str, Any]:
        """A field for each column that suits one, other than the tenant's."""
        if self.shape == "column" and not any(isinstance(plain(each), list | tuple) for each in self.values):
            return {self.name: "text"}
        if self.shape == "sparse":
            return dict(SPARSE_FIELDS)
        if self.shape == "array" and self.values.dtype.kind in "iuf":
            return {name: "number" for name in self.names(None) if name != tenant}
        return _as_init_would(events, _categoricals(self.values) if self.shape == "frame" else set(), tenant)


def read_samples(X: Any) -> Samples:
    if sparse.issparse(X):
        return Samples("sparse", check_array(X, accept_sparse="csr", ensure_all_finite="allow-nan"))
    if isinstance(X, str | bytes | Mapping):
        raise ValueError(f"X must have a row for each example: put one {type(X).__name__} in a list")
    table = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(table, nw.DataFrame) and all(isinstance(name, str) for name in table.columns):
        return Samples("frame", table)
    # As objects, since NumPy would pad every text to the longest, and spell a NaN among them.
    array = np.asarray(X, object if isinstance(X, list | tuple) else None)
    if array.ndim == 1 and len(array):
        present = [value for value in array if plain(value) is not None]
        if len(present) == len(array) and all(isinstance(value, Mapping) for value in present):
            return Samples("events", array)
        if not (present and all(isinstance(plain(value), int | float) for value in present)):
            name = table.name if isinstance(table, nw.Series) else None
            return Samples("column", array, name if name and isinstance(name, str) else "text")
    array = check_array(array, dtype=None, ensure_all_finite=False)
    if array.dtype == object and all(type(plain(value)) in (int, float, type(None)) for value in array.flat):
        array = np.array([plain(value) for value in array.flat], float).reshape(array.shape)
    return Samples("array", array)


def _categoricals(frame: Any) -> set[str]:
    return {name for name, dtype in frame.schema.items() if dtype in (nw.Categorical, nw.Enum)}


def _frame_events(frame: Any) -> list[Example]:
    """A category that JSON has no type for, such as an interval of `pandas.cut`, goes by its name."""
    events = frame_examples(frame)
    for name in _categoricals(frame):
        events = [
            event
            if isinstance(plain(event[name]), str | int | float | None)
            else {**event, name: str(event[name])}
            for event in events
        ]
    return events


def _sparse_rows(matrix: Any) -> list[dict[str, float]]:
    """A token for each column, and another for its negative values, since no count is below 0."""
    matrix = matrix.astype(float)
    matrix.sum_duplicates()
    tokens = np.char.add(np.where(matrix.data < 0, "-", ""), matrix.indices.astype(str)).tolist()
    counts, ends = abs(matrix.data).tolist(), matrix.indptr.tolist()
    return [dict(zip(tokens[row], counts[row], strict=True)) for row in map(slice, ends, ends[1:])]


def _as_init_would(events: Sequence[Example], categories: set[str], tenant: str | None) -> dict[str, Any]:
    sample = events[:: len(events) // MAX_SAMPLE_ROWS + 1]
    guesses = {
        name: _guess(name, column, name in categories)
        for name, column in columns_of(enumerate(map(_deeply_plain, sample))).items()
        if name != tenant
    }
    left_out = ", ".join(f"{name!r} ({guess.reason})" for name, guess in guesses.items() if not guess.type)
    if not any(guess.type for guess in guesses.values()):
        raise ValueError(f"X has no column to learn from: {left_out or 'it has none'}. Declare `fields`")
    if left_out:
        warnings.warn(f"left out of the model: {left_out}. Declare `fields` to choose", stacklevel=5)
    return {
        name: {"type": guess.type, "base64": True} if guess.is_base64 else guess.type
        for name, guess in guesses.items()
        if guess.type
    }


def _guess(name: str, column: dict[int, Any], is_category: bool) -> TypeGuess:
    if name in _ID_AND_LABEL:
        return TypeGuess(None, f"the daemon's key for the {name}")
    for value in column.values():
        if not isinstance(value, _JSON_TYPES):
            return TypeGuess(None, f"no field type reads a {type(value).__name__}")
    guess = guess_type(name, column)
    return TypeGuess("category", "") if is_category and guess.type != "text" else guess


def _deeply_plain(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, Mapping):
        return {str(key): _deeply_plain(each) for key, each in value.items()}
    return list(map(plain, value)) if isinstance(value, list | tuple) else value
