"""The shape of the trees, which follows from the scale and from fixed random draws.

A field's distinct quantiles are its bins. All the nodes at one level of a tree split on the same field, each
cutting in two the part of that field's range that leads to it. So an example's side at a level depends only
on its bin, and is looked up.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.jit import kernel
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


Bits = NDArray[np.uint16]  # a bit for each level, with the root's split highest


class Trees(NamedTuple):
    """Each field's bins, and each tree's splits."""

    is_category: NDArray[np.bool_]
    bin_counts: Integers
    bin_values: Floats  # fields × BINS, ascending, and infinite past the field's count
    depth: int  # less than was asked for, if the fields have no more to split
    fields: Integers  # those that are split on
    levels: Bits  # those fields × trees: where each is split on
    sides: Bits  # those fields × BINS × trees: where a bin goes to the second child


def grow(scale: Scale, is_category: NDArray[np.bool_], most_depth: int) -> Trees:
    bin_counts = 1 + np.count_nonzero(scale.quantiles[:, 1:] != scale.quantiles[:, :-1], axis=1)
    most_visits = np.ceil(np.log2(bin_counts)) * (scale.weights > 0)
    depth = min(most_depth, int(most_visits.sum()))
    chosen = _choose_fields(scale.weights, most_visits, depth)
    fields, bin_values = np.unique(chosen), np.full((len(bin_counts), BINS), np.inf)
    levels = ((chosen == fields[:, None, None]) @ (1 << np.arange(depth))[::-1]).astype(np.uint16)
    sides = np.zeros((len(fields), BINS, TREES), np.uint16)
    cuts = _LEAST_CUT + (1 - 2 * _LEAST_CUT) * _draws(_CUT, 0, depth)
    for place, field in enumerate(fields.tolist()):
        values, repeats = np.unique(scale.quantiles[field], return_counts=True)
        bin_values[field, : len(values)] = values
        places = (
            _place_categories(field, repeats)
            if is_category[field]
            else _place_numbers(field, values, repeats)
        )
        _cut(places, levels[place], cuts, sides[place])
    return Trees(is_category, bin_counts, bin_values, depth, fields, levels, sides)


@kernel
def _cut(places: Floats, levels: Bits, cuts: Floats, sides: Bits) -> None:
    """Set one field's sides. At each of its levels, each bin's place is taken within the part that has it."""
    depth = cuts.shape[1]
    for tree in range(TREES):
        own = places[tree]
        for level in range(depth):
            bit, cut = 1 << (depth - 1 - level), cuts[tree, level]
            if levels[tree] & bit:
                for number in range(len(own)):
                    sides[number, tree] |= bit * (own[number] >= cut)
                for number in range(len(own)):
                    is_above = own[number] >= cut
                    own[number] = (own[number] - cut * is_above) / (1 - cut if is_above else cut)


def _draws(purpose: int, field: int, count: int) -> Floats:
    """Trees × count numbers from 0 to 1, the same on every machine."""
    numbers = np.arange(TREES)[:, np.newaxis] * BINS + np.arange(count) + field * TREES * BINS
    return draws_of(numbers.astype(np.uint64), purpose)


def _choose_fields(weights: Floats, most_visits: Floats, depth: int) -> Integers:
    """Each tree's field at each level, among those that have bins left to tell apart."""
    fields, visits = np.empty((TREES, depth), np.int64), np.zeros((TREES, len(weights)))
    chances, trees = np.tile(weights, (TREES, 1)), np.arange(TREES)
    for level, draws in enumerate(_draws(_FIELD, 0, depth).T):
        totals = (chances * (visits < most_visits)).cumsum(axis=1)
        fields[:, level] = chosen = (totals > (draws * totals[:, -1])[:, np.newaxis]).argmax(axis=1)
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
