"""Which counts are evicted or forgotten. Draws come from tokens' hashes, so every replica makes the same."""

import numpy as np

from streamnb.model.features.bags import HASH_BITS, MULTIPLIER, Hashes
from streamnb.model.sensors.table import COUNTS, DOCUMENTS, KEY
from streamnb.model.steps import Floats, Integers

KEPT_SHARE = 0.8  # of a limit that was passed, so that one sweep pays for many new tokens
FORGOTTEN_BELOW_DOCUMENTS = 1 / 16  # a token seen once lasts four half-lives


def draws_of(keys: Hashes, sweep: int) -> Floats:
    """One number from 0 to 1 for each token, whichever sensor has it."""
    mixed = ((keys << np.uint64(64 - HASH_BITS)) + np.uint64(sweep)) * MULTIPLIER
    mixed = (mixed ^ (mixed >> np.uint64(31))) * MULTIPLIER
    return (mixed >> np.uint64(11)) * 2.0**-53


def excess(sizes: Integers, most_each: int, most_in_all: int) -> Integers:
    """How many tokens each sensor must give up. The largest vocabularies pay for a full table.

    >>> excess(np.array([10, 101, 50]), 100, 1000), excess(np.array([10, 100, 50]), 100, 100)
    (array([ 0, 21,  0]), array([ 0, 65, 15]))
    """
    kept = np.where(sizes > most_each, int(KEPT_SHARE * min(most_each, sizes.max())), sizes)
    if sizes.sum() > most_in_all:
        ordered = np.sort(kept)
        smaller = np.cumsum(ordered) - ordered
        ceiling = ((KEPT_SHARE * most_in_all - smaller) // np.arange(len(kept), 0, -1)).max()
        kept = np.minimum(kept, int(ceiling))
    surplus: Integers = sizes - kept
    return surplus


def rarest(keys: Hashes, documents: Floats, count: int, sweep: int) -> Hashes:
    """The rarest keys. Ties are drawn afresh in each sweep, so old tokens give way to new ones as rare."""
    ranks = documents * (1 + draws_of(keys, sweep) * 2.0**-10)
    highest = np.partition(ranks, count - 1)[count - 1]
    chosen = ranks < highest
    chosen[np.flatnonzero(ranks == highest)[: count - np.count_nonzero(chosen)]] = True
    victims: Hashes = keys[chosen]
    return victims


def decay_counts(rows: Floats, factor: float) -> None:
    """Multiply rows by the factor, and empty those that little is left of."""
    rows[:, DOCUMENTS:] *= factor
    rows[rows[:, DOCUMENTS] < FORGOTTEN_BELOW_DOCUMENTS, DOCUMENTS:] = 0


def decay_whole_counts(rows: Floats, factor: float | Floats, most: float | Floats, sweep: int) -> None:
    """Shrink counts that must stay whole, by rounding up or down at random. None is left over `most`."""
    draws = draws_of(rows.view(np.uint64)[:, KEY], sweep)[:, np.newaxis]
    rows[:, COUNTS:] = np.minimum(np.floor(rows[:, COUNTS:] * factor + draws), np.ceil(most))
    rows[:, DOCUMENTS] = rows[:, COUNTS:].sum(axis=1)
