"""The mathematics of the sensors that count tokens: from counts to log-likelihoods."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamnb.model.features.bags import Hashes
from streamnb.model.jit import inlined
from streamnb.model.sensors.base import Records
from streamnb.model.sensors.counts import absent
from streamnb.model.sensors.counts.table import COUNTS, DOCUMENTS
from streamnb.model.steps import Floats

MULTINOMIAL, BERNOULLI, TREE = range(3)
LIDSTONE, M_ESTIMATE, HALF_INSTANCE, BALANCED = range(4)

COUNTER = np.dtype(
    [
        ("column", np.int64),  # among all the model's sensors
        ("feature", np.int64),
        ("model", np.int64),
        ("smoothing", np.int64),
        ("alpha", np.float64),  # or m, where 0 stands for the number of values
        ("p", np.float64),  # 0 stands for uniform
        ("tfidf", np.int64),
        ("cue", np.int64),
        ("cue_column", np.int64),
        ("ladder", np.int64),
        ("since", np.int64),
        ("vocabulary", np.int64),
    ]
)

# Of one sensor and one class.
TOTAL = np.dtype(
    [
        ("documents", np.float64),
        ("tokens", np.float64),
        ("ladder_sum", np.float64),  # kept until the class learns or its smoothing changes
        ("ladder_added", np.float64),  # the smoothing that it was taken with, or STALE
    ]
)
STALE = -1.0

SMALLEST_PSEUDO_COUNT = 1e-100


class Known(NamedTuple):
    """The tokens of an event that a sensor has counts for."""

    cells: Floats  # the whole table
    slots: Hashes
    amounts: Floats


@inlined
def balanced_rate(counter: Any, totals: Records) -> float:
    """The pseudo-count for each token or document of a class.

    Smoothing in proportion to a class's size keeps rare words from speaking for small classes.
    """
    size, classes = 0.0, 0
    for total in totals:
        size += total.tokens if counter.model == MULTINOMIAL else total.documents
        classes += total.documents > 0
    # Four bits of it are kept, so that it seldom changes and the ladders' sums stay valid.
    bits = np.float64(counter.alpha * max(classes, 1) / max(size, 1.0)).view(np.uint64)
    return float(np.uint64(bits >> np.uint64(48) << np.uint64(48)).view(np.float64))


@inlined
def smoothing(counter: Any, size: float, values: float, rate: float) -> tuple[float, float, float]:
    """What is added to a count, what a count of 0 is taken as, and what is added to their total `size`."""
    if counter.smoothing == HALF_INSTANCE:
        return 0.0, 0.5, 0.0 if size > 0 else 0.5 * values
    if counter.smoothing == M_ESTIMATE:
        m = counter.alpha or values
        added = max(m * (counter.p or 1 / values), SMALLEST_PSEUDO_COUNT)
        return added, added, max(m, 1.0001 * SMALLEST_PSEUDO_COUNT)
    added = counter.alpha if counter.smoothing == LIDSTONE else rate * max(size, 1.0)
    return added, added, added * values


@inlined
def _smoothed(count: float, added: float, if_none: float) -> float:
    return count + added if count > 0 else if_none


@inlined
def weigh_by_rarity(totals: Records, known: Known) -> None:
    """TF-IDF. It acts only when scoring, so that what is counted does not depend on the model."""
    documents = 0.0
    for total in totals:
        documents += total.documents
    for token in range(len(known.slots)):
        having = min(known.cells[known.slots[token], DOCUMENTS], documents)
        known.amounts[token] *= 1 + math.log((1 + documents) / (1 + having))


@inlined
def multinomial(counter: Any, totals: Records, known: Known, likelihoods: Floats) -> float:
    """Returns how many tokens spoke. Factors are multiplied up, since a log costs twenty products."""
    rate = balanced_rate(counter, totals)
    length = 0.0
    for amount in known.amounts:
        length += amount
    for label in range(len(totals)):
        size, column = totals[label].tokens, np.uint64(COUNTS + label)
        added, if_none, added_in_all = smoothing(counter, size, float(counter.vocabulary), rate)
        total, product = 0.0, 1.0
        for token in range(len(known.slots)):
            factor = max(_smoothed(known.cells[known.slots[token], column], added, if_none), 1e-100)
            amount = known.amounts[token]
            if amount == 1:
                product *= factor
            elif amount == 2:
                product *= factor * factor
            else:
                total += amount * math.log(factor)
            if not 1e-100 < product < 1e100:
                total, product = total + math.log(product), 1.0
        likelihoods[label] = total + math.log(product) - length * math.log(size + added_in_all)
    return length


@inlined
def bernoulli(counter: Any, totals: Records, ladders: Floats, known: Known, likelihoods: Floats) -> float:
    """As if every word were absent, and then put right for those that are present."""
    rate = balanced_rate(counter, totals)
    for label in range(len(totals)):
        sums, column = totals[label], np.uint64(COUNTS + label)
        documents = sums.documents
        added, if_none, added_in_all = smoothing(counter, documents, 2.0, rate)
        added_lacking = 0.0 if counter.smoothing == HALF_INSTANCE else added_in_all - added
        if_none_lacking = added_lacking or if_none
        if sums.ladder_added != added_lacking:
            sums.ladder_sum = absent.ladder_sum(ladders[label], documents, added_lacking, if_none_lacking)
            sums.ladder_added = added_lacking
        whole = documents + added_in_all
        unseen = (added if documents > 0 else whole - if_none_lacking) / whole
        total, product = sums.ladder_sum + counter.vocabulary * math.log1p(-min(unseen, 1 - 1e-16)), 1.0
        for slot in known.slots:
            having = known.cells[slot, column]
            lacking = _smoothed(documents - having, added_lacking, if_none_lacking)
            product *= _smoothed(having, added, if_none) / lacking
            if not 1e-100 < product < 1e100:
                total, product = total + math.log(product), 1.0
        likelihoods[label] = total + math.log(product)
    return float(len(known.slots))


@inlined
def tree(counter: Any, totals: Records, known: Known, likelihoods: Floats) -> float:
    """Nested bins, coarsest first: the class shares in each bin are shrunk towards those of its parent."""
    documents = 0.0
    for total in totals:
        documents += total.documents
    for label in range(len(totals)):
        overall = share = max(totals[label].documents, 0.5) / max(documents, 1.0)
        for slot in known.slots:
            count, in_bin = known.cells[slot, COUNTS + label], known.cells[slot, DOCUMENTS]
            share = (count + counter.alpha * share) / (in_bin + counter.alpha)
        likelihoods[label] = math.log(share / overall)
    return 1.0
