"""The forest's scale: where each field's values lie, and how much each says of the class.

The trees follow from it alone, so replicas that share it have the same trees.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.steps import Floats, Integers

QUANTILES = 240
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
        is_present = ~np.isnan(column)
        ordered = np.sort(column[is_present])
        if not len(ordered) or ordered[0] == ordered[-1]:
            continue
        scale.quantiles[field] = ordered[np.linspace(0, len(ordered) - 1, QUANTILES).round().astype(np.int64)]
        bins = ordered.searchsorted(column[is_present])
        if not is_category[field]:
            ranks = (bins + ordered.searchsorted(column[is_present], "right")) // 2
            bins = ranks * _NUMBER_BINS // len(ordered)
        nats = _information(bins, labels[is_present]) + _ADDED_NATS
        scale.weights[field] = np.sqrt(nats) * is_present.mean() ** 2
    return scale


def _evenly_spread(counts: Floats) -> tuple[Integers, Integers]:
    """The rows and classes of some of each class's examples. The rows are in the order of their hashes."""
    sizes = counts.sum(axis=0)
    quota = max(_MEASURED_EXAMPLES // max(np.count_nonzero(sizes), 1), _LEAST_OF_CLASS)
    taken = np.minimum(sizes, quota).astype(np.int64)
    rows = [
        own.cumsum().searchsorted(np.linspace(0, size, number, endpoint=False), "right")
        for own, size, number in zip(counts.T, sizes, taken, strict=True)
    ]
    return np.concatenate(rows), np.repeat(np.arange(len(sizes)), taken)


def _information(bins: Integers, labels: Integers) -> float:
    """The mutual information of bins and classes over all the examples, less what chance would give."""
    rows, columns = (np.unique(each, return_inverse=True)[1] for each in (bins, labels))
    joint = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(joint, (rows, columns), 1)
    expected = np.outer(joint.sum(axis=1), joint.sum(axis=0)) / len(bins)
    nats = np.sort(
        joint * np.log(np.maximum(joint, 1) / expected), axis=None
    ).sum()  # in any order of classes
    return max(float(nats) - (joint.shape[0] - 1) * (joint.shape[1] - 1) / 2, 0.0)
