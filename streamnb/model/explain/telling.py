"""The words of many texts that speak most for each class. The model itself holds only hashes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamnb.model.explain.writing import MAX_VALUE_CHARACTERS
from streamnb.model.features.extractor import hash_tokens
from streamnb.model.sensors.counts.family import CountSensors
from streamnb.model.sensors.table import COUNTS, DOCUMENTS, first_key, rows_of
from streamnb.model.steps import Floats


def word_weights(
    sensors: CountSensors, field: str, values: Iterable[Any]
) -> tuple[list[str], Floats, Floats]:
    """The known words of these values, how often each occurs, and for each class its log-likelihood ratio.

    The ratio is that class's against all others together, with one pseudo-count shared by class size.
    """
    kinds = [name for name in (f"{field}.multinomial", f"{field}.bernoulli") if name in sensors.names]
    sensor = sensors.names.index(kinds[0])
    shown, amounts = _gather(sensors, field, values)
    sizes = sensors.state.totals["tokens"][sensor]
    rows = rows_of(sensors.state.table, hash_tokens(list(shown)) + first_key(sensor), COUNTS + len(sizes))
    known = rows[:, DOCUMENTS] > 0
    counts = rows[known, COUNTS:]
    rate = 1 / max(sizes.sum(), 1.0)
    inside = counts / np.maximum(sizes, 1.0) + rate
    outside = (counts.sum(axis=1, keepdims=True) - counts) / np.maximum(sizes.sum() - sizes, 1.0) + rate
    ratios = np.where((sizes > 0) & (sizes < sizes.sum()), np.log(inside / outside), 0.0)
    words = [
        word[:MAX_VALUE_CHARACTERS] for word, is_known in zip(shown.values(), known, strict=True) if is_known
    ]
    return words, np.array([amounts[token] for token in shown], np.float64)[known], ratios


def _gather(
    sensors: CountSensors, field: str, values: Iterable[Any]
) -> tuple[dict[str, str], Mapping[str, float]]:
    """Each token as counted, with the word that first stood for it, and its amount."""
    preprocessor = sensors.features.preprocessors.get(field)
    shown: dict[str, str] = {}
    amounts: Counter[str] = Counter()
    for value in filter(None, values):
        pairs = preprocessor.words(value) if preprocessor else [(token, token) for token in value]
        amounts.update(value if isinstance(value, dict) else [token for _, token in pairs])
        for word, token in pairs:
            shown.setdefault(token, word)
    return shown, amounts


def most_telling(words: list[str], weights: Floats, most: int) -> list[tuple[str, float]]:
    order = np.argsort(-weights, kind="stable")[:most].tolist()
    return [(words[index], float(weights[index])) for index in order if weights[index] > 0]
