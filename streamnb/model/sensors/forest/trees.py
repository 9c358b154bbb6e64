"""The shape of the trees, which follows from the scale and from fixed random draws.

A field's distinct quantiles are its bins. All the nodes at one level of a tree split on the same field, each
cutting in two the part of that field's range that leads to it. So an example's side at a level depends only
on its bin, and is looked up.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.sensors.forest.scale import Scale
from streamnb.model.sensors.pruning import draws_of
from streamnb.model.steps import Floats, Integers

TREES = 48
MOST_DEPTH = 13
BINS = 256  # those past a category's known values are shared by its unknown ones

_LEAST_CUT = 0.2  # of a range, on either side
_MOST_LINEARITY = (
    0.5  # cuts by rank alone would miss a thin tail, and cuts by value alone all but the outliers
)
_REPEAT_WEIGHT = 0.8  # of a field, for each time that the tree has split on it
_FIELD, _CUT, _LINEARITY, _ORDER = range(4)  # what is drawn


class Trees(NamedTuple):
    """Each field's bins, and each tree's splits."""

    is_category: NDArray[np.bool_]
    bin_counts: Integers
    bin_values: Floats  # fields × QUANTILES, ascending up to the field's count
    depths: Integers  # by tree; less than the forest's if its fields have no more to split
    fields: Integers  # trees × levels
    sides: NDArray[np.uint8]  # trees × levels × BINS


def grow(scale: Scale, is_category: NDArray[np.bool_], depth: int) -> Trees:
    bin_counts = 1 + np.count_nonzero(scale.quantiles[:, 1:] != scale.quantiles[:, :-1], axis=1)
    fields = _choose_fields(scale.weights, np.ceil(np.log2(bin_counts)), depth)
    bin_values, sides = scale.quantiles.copy(), np.zeros((TREES, depth, BINS), np.uint8)
    cuts = _LEAST_CUT + (1 - 2 * _LEAST_CUT) * _draws(_CUT, 0, depth)
    for field in np.unique(fields[fields >= 0]).tolist():
        values, repeats = np.unique(scale.quantiles[field], return_counts=True)
        bin_values[field, : len(values)] = values
        places = (
            _place_categories(field, repeats)
            if is_category[field]
            else _place_numbers(field, values, repeats)
        )
        visits = (fields == field).cumsum(axis=1) * (fields == field)
        for visit in range(1, visits.max() + 1):
            trees, levels = (visits == visit).nonzero()
            cut, before = cuts[trees, levels, np.newaxis], places[trees]
            sides[trees, levels, : places.shape[1]] = is_above = before >= cut
            places[trees] = np.where(is_above, (before - cut) / (1 - cut), before / cut)
    return Trees(is_category, bin_counts, bin_values, np.count_nonzero(fields >= 0, axis=1), fields, sides)


def _draws(purpose: int, field: int, count: int) -> Floats:
    """Trees × count numbers from 0 to 1, the same on every machine."""
    numbers = np.arange(TREES)[:, np.newaxis] * BINS + np.arange(count) + field * TREES * BINS
    return draws_of(numbers.astype(np.uint64), purpose)


def _choose_fields(weights: Floats, most_visits: Floats, depth: int) -> Integers:
    """Each tree's field at each level, or -1 once none has bins left to tell apart."""
    fields, visits = np.empty((TREES, depth), np.int64), np.zeros((TREES, len(weights)))
    chances, trees = np.tile(weights, (TREES, 1)), np.arange(TREES)
    for level, draws in enumerate(_draws(_FIELD, 0, depth).T):
        totals = (chances * (visits < most_visits)).cumsum(axis=1)
        chosen = (totals > (draws * totals[:, -1])[:, np.newaxis]).argmax(axis=1)
        fields[:, level] = np.where(totals[:, -1] > 0, chosen, -1)
        visits[trees, chosen] += 1
        chances[trees, chosen] *= _REPEAT_WEIGHT
    return fields


def _ranks(repeats: NDArray[Any]) -> Floats:
    """The middle of each bin's share of the examples, from 0 for the first bin to 1 for the last."""
    middles = repeats.cumsum(axis=-1) - repeats / 2
    ranks: Floats = (middles - middles[..., :1]) / (middles[..., -1:] - middles[..., :1])
    return ranks


def _place_numbers(field: int, values: Floats, repeats: Integers) -> Floats:
    """For each tree, each bin's place from 0 to 1: somewhere between its rank and its value."""
    bounded, ranks = values / np.abs(values).max(), _ranks(repeats)
    linear = (bounded - bounded[0]) / (bounded[-1] - bounded[0])
    places: Floats = ranks + _MOST_LINEARITY * _draws(_LINEARITY, field, 1) * (linear - ranks)
    return places


def _place_categories(field: int, repeats: Integers) -> Floats:
    """For each tree, each bin's place from 0 to 1: its rank in an order that is the tree's own."""
    places = _draws(_ORDER, field, BINS)
    order = places[:, : len(repeats)].argsort(axis=1, kind="stable")
    np.put_along_axis(places, order, _ranks(repeats[order]), axis=1)
    return places
