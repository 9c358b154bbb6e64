"""Γ_opt: the fusion of posteriors whose dependence is unknown."""

import numpy as np
from numpy.typing import ArrayLike

from streamnb.model.steps import Floats

# Stands in for 0, so that sensors which are certain and contradict each other cancel out.
SMALLEST_PROBABILITY = 1e-300


def gamma_opt(posteriors: ArrayLike, prior: ArrayLike) -> Floats:
    """Fuse sensors × classes (or a batch of those) that share a prior.

    A sensor that is NaN throughout is left out, and a class whose prior is 0 stays at 0.

    >>> gamma_opt([[0.8, 0.2], [0.7, 0.3]], [0.5, 0.5]).round(6)
    array([0.903226, 0.096774])
    """
    sensors, shares = np.asarray(posteriors, np.float64), np.asarray(prior, np.float64)
    if sensors.shape == (0,) and shares.ndim:
        sensors = sensors.reshape(0, shares.shape[-1])
    if sensors.ndim < 2 or shares.ndim < 1 or sensors.shape[-1] != shares.shape[-1]:
        raise ValueError(
            f"need sensors × classes and a prior of classes, not {sensors.shape}, {shares.shape}"
        )
    absent = np.isnan(sensors).all(axis=-1, keepdims=True)
    _check("posteriors", np.where(absent, 1.0, sensors))
    _check("prior", shares)
    log_prior = _log(shares)
    evidence = np.where(absent, 0.0, _log(sensors) - log_prior[..., np.newaxis, :])
    logits = np.where(shares > 0, log_prior + evidence.sum(axis=-2), -np.inf)
    fused: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
    fused /= fused.sum(axis=-1, keepdims=True)
    return fused


def _check(name: str, shares: Floats) -> None:
    if not (np.isfinite(shares).all() and (shares >= 0).all() and shares.any(axis=-1).all()):
        raise ValueError(f"`{name}` must hold probabilities: finite, not negative, and not all 0")


def _log(shares: Floats) -> Floats:
    logs: Floats = np.log(np.maximum(shares, SMALLEST_PROBABILITY))
    return logs
