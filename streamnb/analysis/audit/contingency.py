"""Contingency tables (class × one sensor's bin × another's), and the counts that simpler models expect."""

import math

import numpy as np
from scipy import special

from streamnb.model.steps import Floats, Integers

_FITTING_ROUNDS = 60
_PRIOR_STRENGTHS = np.geomspace(0.1, 1e6, 29)


def tabulate(*axes: Integers) -> Floats:
    shape = [int(axis.max()) + 1 for axis in axes]
    cells = np.ravel_multi_index(axes, shape)
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape).astype(float)


def against_rest(table: Floats, positive: int) -> Floats:
    return np.stack([table[positive], np.delete(table, positive, axis=0).sum(axis=0)])


def if_independent(table: Floats) -> Floats:
    margins = table.sum(axis=2, keepdims=True) * table.sum(axis=1, keepdims=True)
    return divide(margins, table.sum(axis=(1, 2), keepdims=True))


def with_one_pattern(table: Floats) -> Floats:
    """The log-linear model with no three-way term, by iterative proportional fitting."""
    fitted = np.ones_like(table)
    margins = [table.sum(axis=axis, keepdims=True) for axis in range(3)]
    for _ in range(_FITTING_ROUNDS):
        for axis, margin in enumerate(margins):
            fitted *= divide(margin, fitted.sum(axis=axis, keepdims=True))
    return fitted


def class_share(sides: Floats) -> Floats:
    return divide(sides[0], sides.sum(axis=0), 0.5)


def deviance(observed: Floats, expected: Floats) -> float:
    return 2 * float(special.xlogy(observed, divide(observed, expected, 1)).sum())


def divide(top: Floats, bottom: Floats, otherwise: float = 0.0) -> Floats:
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)


def fit_strength(observed: Floats, guess: Floats) -> tuple[float, float]:
    """Fit a beta prior around the guessed class shares.

    Returns its strength in events, and the p-value of the hypothesis that the guess is exact.
    """
    doubtful = (guess > 1e-12) & (guess < 1 - 1e-12)
    counts, shares = observed[:, doubtful], np.stack([guess[doubtful], 1 - guess[doubtful]])
    inside, outside = shares[:, None, :] * _PRIOR_STRENGTHS[:, None]
    fits = (special.betaln(inside + counts[0], outside + counts[1]) - special.betaln(inside, outside)).sum(
        axis=1
    )
    log_likelihood_ratio = max(float(fits.max() - np.sum(counts * np.log(shares))), 0.0)
    return float(_PRIOR_STRENGTHS[fits.argmax()]), float(special.ndtr(-math.sqrt(2 * log_likelihood_ratio)))
