"""The linear discriminant that follows from a vector sensor's sums.

With m the mean of all examples, δ_c the way from m to the mean of class c, and Σ the covariance inside the
classes, the log-likelihood of x is δ_cᵀΣ⁻¹(x − m − δ_c / 2), up to a constant.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads `linalg` when it is first used

from streamnb.model.sensors.vectors.sums import EXAMPLE, VectorSums
from streamnb.model.steps import Floats

# Σ is shrunk towards a sphere, and each class's mean towards m, with the weight of so many examples for each
# dimension. The noise in a mean grows with the dimensions, and would make a young model far too sure.
SPHERE_EXAMPLES = 3.0
MEAN_EXAMPLES = 0.125
_WEIGHT_BITS = 30


class Discriminant(NamedTuple):
    """Log-likelihoods as a linear function of a vector."""

    weights: Floats  # classes × length; the length is 0 if there were no examples
    biases: Floats

    def log_likelihoods(self, vectors: Floats) -> Floats:
        return vectors @ self.weights.T + self.biases


def solve(sums: VectorSums) -> Discriminant:
    """The discriminant for vectors of the commonest length. It is 0 unless two classes have examples."""
    length, counts = sums.commonest_length, sums.counts / EXAMPLE
    if not length or np.count_nonzero(counts) < 2:
        return Discriminant(np.zeros((len(counts), length)), np.zeros(len(counts)))
    totals = sums.totals[:, :length] * (counts > 0)[:, None]
    mean = totals.sum(axis=0) / counts.sum()
    offsets = (totals - np.outer(counts, mean)) / (counts + 1 + MEAN_EXAMPLES * length)[:, None]
    weights = _on_grid(
        scipy.linalg.lapack.dpotrs(_covariance_factor(sums, totals, counts, mean), offsets.T)[0].T
    )
    return Discriminant(weights, -(weights * (mean + offsets / 2)).sum(axis=1))


def _covariance_factor(sums: VectorSums, totals: Floats, counts: Floats, mean: Floats) -> Floats:
    """The Cholesky factor of Σ.

    The sphere has the variance of all examples together, which is not 0 where each class has only one.
    """
    length, examples = len(mean), counts.sum()
    products, sphere_examples = sums.products[:length, :length], SPHERE_EXAMPLES * length
    variance = max((products.trace() / examples - mean @ mean) / length, 1.0)
    scaled = totals[counts > 0] / np.sqrt(counts[counts > 0])[:, None]
    share = 1 / (examples + sphere_examples)
    while True:
        covariance = scipy.linalg.blas.dsyrk(-share, scaled.T, beta=share, c=products)
        covariance[np.diag_indices(length)] += share * sphere_examples * variance
        factor, failed_at = scipy.linalg.lapack.dpotrf(covariance, clean=False, overwrite_a=True)
        if not failed_at:
            return np.asarray(factor)
        # Withdrawing what was forgotten, or never learned, can leave a direction with a variance under 0.
        variance *= 16


def _on_grid(weights: Floats) -> Floats:
    """Weights with so few bits that a product with a vector is exact, and so the same in any batch."""
    exponent = int(np.frexp(np.abs(weights).max())[1]) - _WEIGHT_BITS
    return np.ascontiguousarray(np.ldexp(np.rint(np.ldexp(weights, -exponent)), exponent))
