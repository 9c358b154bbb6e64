"""The classifiers whose features are the tokens of one field."""

from collections.abc import Hashable, Sequence
from typing import Any

from river.base import tags

from streamnb.estimators.base import Classifier, Example, checked
from streamnb.estimators.learner import Row
from streamnb.estimators.textbook import as_number, plain_learner, smoothing_options
from streamnb.estimators.values import plain
from streamnb.fields.tokens import MAX_TOKEN_COUNT, TokensField


class _OnTokens(Classifier):
    """The base of classifiers that treat an example's features as the tokens of one field."""

    def _examples(self, X: Any) -> list[Example]:
        """Convert a table to examples. A sparse one, as from `BagOfWords`, is read without its zeros."""
        if not hasattr(getattr(X, "sparse", None), "to_coo") or X.empty:  # "sparse" may name a column
            return super()._examples(X)
        if any(plain(dtype.fill_value) is None for dtype in X.dtypes):
            X = X.fillna(0)
        names, cells = list(X.columns), X.sparse.to_coo()
        examples: list[dict[Hashable, Any]] = [{} for _ in range(len(X))]
        for row, column, count in zip(
            cells.row.tolist(), cells.col.tolist(), cells.data.tolist(), strict=True
        ):
            examples[row][names[column]] = count
        return list(examples)


class MultinomialNB(_OnTokens):
    """Naive Bayes on counts, such as those of words. A feature that was never learned carries no evidence.

    Parameters
    ----------
    alpha
        What is added to each count: 1 is Laplace's smoothing.
    smoothing
        "lidstone" (by `alpha`), "laplace", "m-estimate" or "half-instance".
    m, p
        The m-estimate is (n + m·p) / (N + m). By default m is the number of values and p is uniform.
    tfidf
        Weigh each feature by its rarity when scoring.
    half_life_examples
        Counts halve over this many examples. By default nothing is forgotten.

    Examples
    --------
    >>> from river.feature_extraction import BagOfWords
    >>> model = BagOfWords() | MultinomialNB()
    >>> model.learn_one("win cash now", "spam")
    >>> model.learn_one("see you now", "ham")
    >>> round(model.predict_proba_one("win cash")["spam"], 3)
    0.8
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        smoothing: str = "lidstone",
        m: float | None = None,
        p: float | None = None,
        tfidf: bool = False,
        half_life_examples: int | None = None,
    ) -> None:
        self.alpha, self.smoothing, self.m, self.p = alpha, smoothing, m, p
        self.tfidf, self.half_life_examples = tfidf, half_life_examples
        field = {"type": "tokens", "models": ["multinomial"], "tfidf": tfidf}
        self._learner = plain_learner(field | smoothing_options(alpha, smoothing, m, p), half_life_examples)

    def _more_tags(self) -> set[str]:
        return {tags.POSITIVE_INPUT}

    def _rows(self, examples: Sequence[Example], to_learn: bool = False) -> list[Row]:
        return [[self._counts(example)] for example in examples]

    def _counts(self, example: Example) -> dict[str, float]:
        counts = {}
        for name, value in example.items():
            if count := as_number(name, value):
                if not 0 < count <= MAX_TOKEN_COUNT:
                    checked(name, TokensField(), {name: count})  # raises, and says which way it is wrong
                counts[str(name)] = count
        return counts


class BernoulliNB(_OnTokens):
    """Naive Bayes on what is present and what is absent, over every feature that has ever been present.

    Parameters
    ----------
    alpha, smoothing, m, p, half_life_examples
        As in `MultinomialNB`.
    true_threshold
        A feature is present where its value is above this.

    Examples
    --------
    >>> model = BernoulliNB()
    >>> model.learn_one({"link": True, "greeting": False}, "spam")
    >>> model.learn_one({"link": False, "greeting": True}, "ham")
    >>> round(model.predict_proba_one({"link": True})["spam"], 3)
    0.8
    """

    def __init__(
        self,
        alpha: float = 1.0,
        true_threshold: float = 0.0,
        *,
        smoothing: str = "lidstone",
        m: float | None = None,
        p: float | None = None,
        half_life_examples: int | None = None,
    ) -> None:
        if as_number("true_threshold", true_threshold) != true_threshold or true_threshold is None:
            raise ValueError(f"`true_threshold` must be a number, not {true_threshold!r}")
        self.alpha, self.smoothing, self.m, self.p = alpha, smoothing, m, p
        self.true_threshold, self.half_life_examples = true_threshold, half_life_examples
        field = {"type": "tokens", "models": ["bernoulli"]}
        self._learner = plain_learner(field | smoothing_options(alpha, smoothing, m, p), half_life_examples)

    def _rows(self, examples: Sequence[Example], to_learn: bool = False) -> list[Row]:
        return [[self._present(example)] for example in examples]

    def _present(self, example: Example) -> list[str]:
        numbers = ((name, as_number(name, value)) for name, value in example.items())
        return [str(name) for name, number in numbers if number is not None and number > self.true_threshold]
