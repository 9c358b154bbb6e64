"""The forest's scale: where each field's values lie, and how much each says of the class.

The trees follow from it alone, so replicas that share it have the same trees.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.steps import Floats, Integers

QUANTILES = 240
_LEVELS = np.linspace(0, 1, QUANTILES)
_MEASURED_EXAMPLES = (
    4096  # shared equally among the classes, so that the trees tell a rare one's values apart
)
_LEAST_OF_CLASS = 64
_NUMBER_BINS = 8  # over which a number's dependence on the class is measured
_ADDED_NATS = 3.0  # a field that says nothing alone may still say much in combination


class Scale(NamedTuple):
    """What is measured of each field."""

    quantiles: Floats  # fields × QUANTILES, ascending. A category's are those of its values' hashes
    weights: Floats  # in proportion to its chance of being split on; 0 if it has not varied


def blank_scale(fields: int) -> Scale:
    return Scale(np.zeros((fields, QUANTILES)), np.zeros(fields))


def measure(values: Floats, counts: Floats, is_category: NDArray[np.bool_]) -> Scale:
    """The scale of some examples: their values, NaN where missing, and their counts by class."""
    scale, (rows, labels) = blank_scale(values.shape[1]), _evenly_spread(counts)
    for field, column in enumerate(values[rows].T):
        order = column.argsort()[: np.count_nonzero(~np.isnan(column))]  # NaN sorts last
        ordered = column[order]
        if not len(order) or ordered[0] == ordered[-1]:
            continue
        scale.quantiles[field] = ordered[(_LEVELS * (len(order) - 1)).round().astype(np.int64)]
        bounds = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        bins = np.arange(len(bounds) - 1)  # one for each distinct value
        if not is_category[field]:
            bins = (bounds[:-1] + bounds[1:]) // 2 * _NUMBER_BINS // len(order)
        nats = _information(bins.repeat(bounds[1:] - bounds[:-1]), labels[order]) + _ADDED_NATS
        scale.weights[field] = np.sqrt(nats) * (len(order) / len(column)) ** 2
    return scale


def _evenly_spread(counts: Floats) -> tuple[Integers, Integers]:
    """The rows and classes of some of each class's examples. The rows are in the order of their hashes."""
    sizes = counts.sum(axis=0)
    quota = max(_MEASURED_EXAMPLES // max(int(np.count_nonzero(sizes)), 1), _LEAST_OF_CLASS)
    taken = np.minimum(sizes, quota).astype(np.int64)
    rows = [
        own.cumsum().searchsorted(np.linspace(0, size, number, endpoint=False), "right")
        for own, size, number in zip(counts.T, sizes, taken, strict=True)
    ]
    return np.concatenate(rows), np.repeat(np.arange(len(sizes)), taken)


def _information(bins: Integers, labels: Integers) -> float:
    """The mutual information of ascending bins and classes over all examples, less what chance would give."""
    classes = labels.max() + 1
    joint = np.bincount(bins * classes + labels, minlength=(bins[-1] + 1) * classes).reshape(-1, classes)
    by_bin, by_class = joint.sum(axis=1), joint.sum(axis=0)
    rows, columns = joint.nonzero()
    cells = joint[rows, columns]
    terms = cells * np.log(cells * len(bins) / (by_bin[rows] * by_class[columns]))
    by_chance = (np.count_nonzero(by_bin) - 1) * (np.count_nonzero(by_class) - 1) / 2
    return max(float(np.sort(terms).sum() - by_chance), 0.0)  # sorted, so the classes' order does not matter
