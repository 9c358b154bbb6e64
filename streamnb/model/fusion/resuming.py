"""Carrying a stored filter over to a config whose sensors have changed."""

import numpy as np

from streamnb.model.fusion.kalman import BLOCK, KalmanFilter
from streamnb.model.steps import Floats, Integers

# Sensors added to a trained model have few counts and repeat what it knows, so they must earn their weight.
YOUNG_EXAMPLES = 100  # at this size, a model gives them a quarter of their prior
_ADDED_VARIANCE = 0.2  # of all added weights together, so that one label cannot swing them
_ADDED_POSTERIOR_VARIANCE = 0.003  # its evidence needs no counts, so it is large from the first label on


def drop_weights(weights: Floats, covariance: Floats, dropped: Integers) -> tuple[Floats, Floats]:
    """The weights and the covariance, given that these weights are 0."""
    weights, covariance = weights.copy(), covariance.copy()
    for first in np.unique(dropped // BLOCK) * BLOCK:
        own, size = dropped[dropped // BLOCK * BLOCK == first], min(BLOCK, len(weights) - first)
        rows = covariance[own, :size]
        gains = np.linalg.lstsq(rows[:, own - first], rows, rcond=1e-12)[0].T
        weights[first : first + size] -= gains @ weights[own]
        block = covariance[first : first + size, :size] - gains @ rows
        covariance[first : first + size, :size] = (block + block.T) / 2
    return weights, covariance


def rearranged(covariance: Floats, places: Integers) -> Floats:
    """The covariance of the weights that were at `places`; a place of -1 gets none.

    Weights that come together from two blocks have none with each other.
    """
    result, kept = np.zeros((len(places), BLOCK)), np.flatnonzero(places >= 0)
    for first in range(0, len(places), BLOCK):
        now = kept[(kept >= first) & (kept < first + BLOCK)]
        then = places[now]
        together = then[:, None] // BLOCK == then // BLOCK
        result[now[:, None], now % BLOCK] = covariance[then[:, None], then % BLOCK] * together
    return result


def resume(
    new: KalmanFilter,
    weights: Floats,
    covariance: Floats,
    places: Integers,
    trained_on: int,
    posteriors: list[int],
    rereading: list[int],
) -> None:
    """Set a new filter from a stored one.

    `places` has each weight's stored position, or -1 if it is new. `posteriors` are those of such fields, and
    `rereading` those of sensors that read what others read too, which a trained model needs even less.
    """
    kept, added = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
    new.weights[kept] = weights[places[kept]]
    new.covariance[:] = rearranged(covariance, places)
    youth, variances = YOUNG_EXAMPLES / (YOUNG_EXAMPLES + trained_on), new.prior_variances[added]
    shares = youth ** np.where(np.isin(added, rereading), 6, 2)
    new.weights[added] *= shares
    wanted = np.where(
        np.isin(added, posteriors), _ADDED_POSTERIOR_VARIANCE, _ADDED_VARIANCE / max(len(added), 1)
    )
    new.covariance[added, added % BLOCK] = np.clip(wanted, shares * variances, variances)
