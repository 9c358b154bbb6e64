"""A tenant's counts: adding and subtracting an example, and what they say of an event."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.features.bags import Hashes, TokenSpan, span_size
from streamnb.model.jit import inlined, subroutine
from streamnb.model.records import RecordArray
from streamnb.model.steps import Floats, Integers
from streamnb.model.tenants import entries
from streamnb.model.tenants.marks import LEVELS, WITH_NGRAMS
from streamnb.model.tenants.state import (
    BACKGROUND_BUCKETS,
    BIAS,
    COUNTS,
    NO_TENANT,
    RESIDUALS,
    TOTALS,
    Layers,
)

MOST_TOKENS = 500  # of a bag. Examples are subtracted with it, so it can never change

_FULL_WEIGHT = LEVELS * LEVELS
_ADDED_TOKENS = 5.0  # to each class's total
_BIAS_DOUBT = 3.0  # in full weights
_COUNT_SCALE = 2.0
_NGRAM_WEIGHT = 0.5  # against words, since n-grams overlap and repeat each other
_UNLIKE = 0.5  # for each token: what chance gives, at most, since common words are in all examples


class Event(NamedTuple):
    """One step's tenant and bags."""

    tenant: int
    spans: RecordArray[TokenSpan]  # by feature
    hashes: Hashes


class ClassSums(NamedTuple):
    """Working memory, with a number for each class of the model."""

    weights: Floats  # the tenant's totals
    tokens: Floats
    scales: Floats
    likeness: Floats
    residuals: Floats
    counts: Floats


@inlined
def _bag(layers: Layers, event: Event, feature: int, with_ngrams: bool) -> slice:
    span = event.spans[feature]
    size = min(span_size(span), MOST_TOKENS) if with_ngrams or not layers.features[feature].is_ngram else 0
    return slice(max(span.start, 0), max(span.start, 0) + size)


@inlined
def _token(token_hash: np.uint64) -> int:
    return int(np.int64(token_hash & np.uint64(2**32 - 1)))


@subroutine
def count(layers: Layers, event: Event, label: int, mark: int, epoch: int, change: int) -> None:
    """Add an example with this mark, or with a `change` of -1 subtract it."""
    level, tokens, tenant = mark & LEVELS, 1.0, layers.tenants[event.tenant]
    if level == 0:
        return
    weight, with_ngrams = float(level * level), mark & WITH_NGRAMS != 0
    tenant.ngram_labels = max(tenant.ngram_labels + change * with_ngrams, 0)
    for feature in range(len(layers.features)):
        if epoch >= layers.features[feature].since:
            for token_hash in event.hashes[_bag(layers, event, feature, with_ngrams)]:
                tokens += not layers.features[feature].is_ngram
                _change(layers, event.tenant, (feature, _token(token_hash), label), change * 1.0, weight)
    _change(layers, event.tenant, (int(np.int64(TOTALS)), int(np.int64(0)), label), change * tokens, weight)


@inlined
def _change(layers: Layers, tenant: int, key: tuple[int, int, int], amount: float, weight: float) -> None:
    if amount > 0:
        entries.add(layers, tenant, key, amount, weight)
    else:
        entries.subtract(layers, tenant, key, -amount, weight)


@subroutine
def estimate_mark(layers: Layers, event: Event, label: int) -> int:
    """The mark of an example that has no record: the mean of those that have its rarest token."""
    fewest, weight, with_ngrams = math.inf, 0.0, layers.tenants[event.tenant].ngram_labels > 0
    for feature in range(len(layers.features)):
        for token_hash in event.hashes[_bag(layers, event, feature, with_ngrams)]:
            entry = layers.entries[entries.find(layers, event.tenant, feature, _token(token_hash), label)]
            if layers.features[feature].is_ngram:
                with_ngrams &= entry.tenant != NO_TENANT
            elif entry.tenant == NO_TENANT:
                return 0
            elif entry.count < fewest:
                fewest, weight = entry.count, entry.weight / entry.count
    return min(int(math.sqrt(weight) + 0.5), LEVELS) | WITH_NGRAMS * with_ngrams


@inlined
def count_background(layers: Layers, event: Event, epoch: int, change: int) -> None:
    """Add or subtract a labelled event's tokens, whichever tenant it has."""
    background = layers.background
    for feature in range(len(layers.features)):
        if epoch >= max(layers.features[feature].since, layers.totals[0].since):
            bag = event.hashes[_bag(layers, event, feature, False)]
            background[BACKGROUND_BUCKETS] = max(background[BACKGROUND_BUCKETS] + change * len(bag), 0.0)
            for token_hash in bag:
                bucket = token_hash % np.uint64(BACKGROUND_BUCKETS)
                background[bucket] = max(background[bucket] + change, 0.0)


@inlined
def _read_totals(layers: Layers, tenant: int, active: Integers, sums: ClassSums) -> float:
    """Set each class's totals and the scale of its counts, and return the sum of the weights."""
    table, slot = layers.entries, entries.home_slot(layers, tenant, TOTALS, 0)
    for label in range(len(sums.weights)):
        sums.weights[label] = sums.residuals[label] = sums.counts[label] = sums.likeness[label] = 0.0
        sums.tokens[label] = _ADDED_TOKENS
    while layers.tenants[tenant].entries and table[slot].tenant != NO_TENANT:
        if entries.is_of(table[slot], tenant, TOTALS, 0):
            sums.weights[table[slot].label] = table[slot].weight / _FULL_WEIGHT
            sums.tokens[table[slot].label] += table[slot].count
        slot = entries.slot_after(table, slot)
    weights = tokens = 0.0
    for label in active:
        weights, tokens = weights + sums.weights[label], tokens + sums.tokens[label]
    for label in range(len(sums.scales)):
        sums.scales[label] = _COUNT_SCALE * tokens / (len(active) * sums.tokens[label])
    return weights


@inlined
def _read_token(
    layers: Layers, key: tuple[int, int, int], share: float, compares: bool, sums: ClassSums
) -> float:
    """Add the evidence of a tenant's feature and token to the sums. Return what the residuals got in all."""
    table, home, weight, is_known = layers.entries, entries.home_slot(layers, *key), 0.0, False
    slot = home
    while table[slot].tenant != NO_TENANT:
        if entries.is_of(table[slot], *key):
            weight, is_known = weight + table[slot].weight, True
        slot = entries.slot_after(table, slot)
    if not is_known:
        return 0.0
    slot, rate = home, share / (_FULL_WEIGHT * math.sqrt(weight / _FULL_WEIGHT + 1))
    while table[slot].tenant != NO_TENANT:
        entry, label = table[slot], table[slot].label
        if entries.is_of(entry, *key):
            sums.residuals[label] += rate * entry.weight
            sums.counts[label] += share * math.log1p(entry.count * sums.scales[label])
            if compares:
                background = layers.background
                rarity = background[BACKGROUND_BUCKETS] / (background[key[2] % BACKGROUND_BUCKETS] + 1)
                sums.likeness[label] += share * math.log1p(entry.count / sums.tokens[label] * rarity)
        slot = entries.slot_after(table, slot)
    return rate * weight


@inlined
def read(
    layers: Layers, event: Event, active: Integers, fairness: float, sums: ClassSums, inputs: Floats
) -> None:
    """Write the inputs BIAS, RESIDUALS and COUNTS, with a column for each active class.

    Labels that are no fair sample cannot be weighed against each other. In their place stands the likeness of
    the event to each class's examples, as against all labelled events, which is 0 for most events.
    """
    with_ngrams, bags, residuals, unlike = layers.tenants[event.tenant].ngram_labels > 0, 0, 0.0, 0.0
    weights, classes, mean_count = _read_totals(layers, event.tenant, active, sums), len(active), 0.0
    for feature in range(len(layers.features) if layers.tenants[event.tenant].entries else 0):
        bag = event.hashes[_bag(layers, event, feature, with_ngrams)]
        bags, share = bags + (len(bag) > 0), 1 / math.sqrt(max(len(bag), 1))
        share *= _NGRAM_WEIGHT if layers.features[feature].is_ngram else 1.0
        compares = fairness < 1 and not layers.features[feature].is_ngram
        unlike += compares * len(bag) * share * _UNLIKE
        for token_hash in bag:
            entries.prefetch_home(layers, event.tenant, feature, _token(token_hash))
        for token_hash in bag:
            residuals += _read_token(
                layers, (event.tenant, feature, _token(token_hash)), share, compares, sums
            )
    for label in active:
        mean_count += sums.counts[label] / classes
    scale = 1 / math.sqrt(max(bags, 1))
    for index, label in enumerate(active):
        own_share = sums.weights[label] / weights if weights > 0 else 1 / classes
        residual = sums.residuals[label] - residuals * (own_share + 1 / classes) / 2
        likeness = (1 - fairness) * max(sums.likeness[label] - unlike, 0.0)
        inputs[BIAS, index] = (
            fairness * 2 * (sums.weights[label] - weights / classes) / (weights + _BIAS_DOUBT)
        )
        inputs[RESIDUALS, index] = scale * (fairness * residual + likeness)
        inputs[COUNTS, index] = scale * (fairness * (sums.counts[label] - mean_count) + likeness)
