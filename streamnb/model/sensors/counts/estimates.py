"""The mathematics of the sensors that count tokens: from counts to log-likelihoods."""

import math

import numpy as np

from streamnb.model.jit import inlined
from streamnb.model.records import RecordArray
from streamnb.model.sensors.counts import absent
from streamnb.model.sensors.counts.state import (
    HALF_INSTANCE,
    LIDSTONE,
    M_ESTIMATE,
    MULTINOMIAL,
    ClassTotals,
    Counts,
    CountSensor,
    KnownTokens,
    histogram_of,
)
from streamnb.model.sensors.table import COUNTS, DOCUMENTS
from streamnb.model.steps import Floats

_SMALLEST_PSEUDO_COUNT = 1e-100


@inlined
def balanced_rate(sensor: CountSensor, totals: RecordArray[ClassTotals]) -> float:
    """The pseudo-count for each token or document of a class.

    Smoothing in proportion to a class's size keeps rare words from speaking for small classes.
    """
    size, classes = 0.0, 0
    for total in totals:
        size += total.tokens if sensor.model == MULTINOMIAL else total.documents
        classes += total.documents > 0
    # Four bits of it are kept, so that it seldom changes and Bernoulli's cached sums stay valid.
    bits = np.float64(sensor.alpha * max(classes, 1) / max(size, 1.0)).view(np.uint64)
    return float(np.uint64(bits >> np.uint64(48) << np.uint64(48)).view(np.float64))


@inlined
def smoothing(sensor: CountSensor, size: float, values: float, rate: float) -> tuple[float, float, float]:
    """What is added to a count, what a count of 0 is taken as, and what is added to their total `size`."""
    if sensor.smoothing == HALF_INSTANCE:
        return 0.0, 0.5, 0.0 if size > 0 else 0.5 * values
    if sensor.smoothing == M_ESTIMATE:
        m = sensor.alpha or values
        added = max(m * (sensor.p or 1 / values), _SMALLEST_PSEUDO_COUNT)
        return added, added, max(m, 1.0001 * _SMALLEST_PSEUDO_COUNT)
    added = (
        max(sensor.alpha, _SMALLEST_PSEUDO_COUNT) if sensor.smoothing == LIDSTONE else rate * max(size, 1.0)
    )
    return added, added, added * values


@inlined
def smoothed(count: float, added: float, if_none: float) -> float:
    return count + added if count > 0 else if_none


@inlined
def rarity(having: float, documents: float) -> float:
    """The IDF of a token that so many of the documents had."""
    return 1 + math.log((1 + documents) / (1 + min(having, documents)))


@inlined
def weigh_by_rarity(totals: RecordArray[ClassTotals], known: KnownTokens) -> None:
    """Weigh the known tokens by IDF. Only scoring does, so what is counted does not depend on the model."""
    documents = 0.0
    for total in totals:
        documents += total.documents
    for token in range(len(known.slots)):
        known.amounts[token] *= rarity(known.cells[known.slots[token], DOCUMENTS], documents)


@inlined
def multinomial(
    sensor: CountSensor, totals: RecordArray[ClassTotals], known: KnownTokens, likelihoods: Floats
) -> float:
    """Write Multinomial's log-likelihoods, and return the known tokens' total amount.

    Factors are multiplied up before their log is taken, since a log costs twenty products.
    """
    rate = balanced_rate(sensor, totals)
    length = 0.0
    for amount in known.amounts:
        length += amount
    for label in range(len(totals)):
        size, column = totals[label].tokens, np.uint64(COUNTS + label)
        added, if_none, added_in_all = smoothing(sensor, size, float(sensor.vocabulary), rate)
        total, product = 0.0, 1.0
        for token in range(len(known.slots)):
            factor = max(smoothed(known.cells[known.slots[token], column], added, if_none), 1e-100)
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
def bernoulli(counts: Counts, number: int, known: KnownTokens, likelihoods: Floats) -> float:
    """Write Bernoulli's log-likelihoods, and return the number of known words.

    It starts from the sum with every word absent, and corrects that for the words that are present.
    """
    sensor, totals = counts.sensors[number], counts.totals[number]
    rate = balanced_rate(sensor, totals)
    for label in range(len(totals)):
        sums, column = totals[label], np.uint64(COUNTS + label)
        documents = sums.documents
        added, if_none, added_in_all = smoothing(sensor, documents, 2.0, rate)
        added_lacking = 0.0 if sensor.smoothing == HALF_INSTANCE else added_in_all - added
        if_none_lacking = added_lacking or if_none
        if sums.absent_sum_added != added_lacking:
            histogram = histogram_of(counts, sensor, label)
            sums.absent_sum = absent.absent_sum(histogram, documents, added_lacking, if_none_lacking)
            sums.absent_sum_added = added_lacking
        whole = documents + added_in_all
        unseen = (added if documents > 0 else whole - if_none_lacking) / whole
        total, product = sums.absent_sum + sensor.vocabulary * math.log1p(-min(unseen, 1 - 1e-16)), 1.0
        for slot in known.slots:
            having = known.cells[slot, column]
            lacking = smoothed(documents - having, added_lacking, if_none_lacking)
            product *= smoothed(having, added, if_none) / lacking
            if not 1e-100 < product < 1e100:
                total, product = total + math.log(product), 1.0
        likelihoods[label] = total + math.log(product)
    return float(len(known.slots))


@inlined
def nested_bins(
    sensor: CountSensor, totals: RecordArray[ClassTotals], known: KnownTokens, likelihoods: Floats
) -> float:
    """Write the log-likelihoods of a number: each bin's class shares are shrunk towards its parent's."""
    documents = 0.0
    for total in totals:
        documents += total.documents
    for label in range(len(totals)):
        overall = share = max(totals[label].documents, 0.5) / max(documents, 1.0)
        for slot in known.slots:
            count, in_bin = known.cells[slot, COUNTS + label], known.cells[slot, DOCUMENTS]
            share = (count + sensor.alpha * share) * (1 / (in_bin + sensor.alpha))  # divisions can overlap
        likelihoods[label] = math.log(share / overall)
    return 1.0
