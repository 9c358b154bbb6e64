"""Why Naive Bayes works: the mathematics of two sensors, α and β, of a class whose prior is θ.

After Kupervasser, "The Mysterious Optimality of Naive Bayes". docs/theory.md tells the story.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq
from scipy.special import exprel

__all__ = [
    "Bounds",
    "Distance",
    "corrected_posterior",
    "distance_bounds",
    "integral_i",
    "lambda_inverse",
    "lambda_of",
    "rho",
    "simulate",
]

_Floats = NDArray[np.float64]

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)
# Past this many e-folds ρ holds less mass than a float can tell from 0.
_TAIL_FOLDS = 40.0
_MAX_COPULA_CELLS = 8
_PERMUTATIONS_PER_COPULA = 3


class Bounds(NamedTuple):
    """A lower and an upper bound."""

    least: float
    most: float


class Distance(NamedTuple):
    """An estimate's squared distance from the true posterior, over the simulated problems."""

    mean: float
    standard_error: float
    share_best: float  # of the problems, those in which no other estimate came closer


def corrected_posterior(
    alpha: ArrayLike, beta: ArrayLike, theta: ArrayLike, j: ArrayLike = 1.0, j_bar: ArrayLike = 1.0
) -> _Floats:
    """The exact posterior, given the sensors' copula densities inside the class (J) and outside it (J̄).

    With J = J̄ it is Γ_opt. A case that cannot occur, such as two certain sensors at odds, gives θ.

    >>> print(corrected_posterior(0.8, 0.7, 0.5, j_bar=[1, 4]).round(6))
    [0.903226 0.7     ]
    """
    alpha, beta, theta = _probability("alpha", alpha), _probability("beta", beta), _prior(theta)
    j, j_bar = np.asarray(j, float), np.asarray(j_bar, float)
    if not all(np.all(np.isfinite(density) & (density >= 0)) for density in (j, j_bar)):
        raise ValueError("a copula density must be finite, and 0 or more")
    inside = j * alpha * beta / theta
    total = inside + j_bar * (1 - alpha) * (1 - beta) / (1 - theta)
    return np.where(total > 0, inside / np.where(total > 0, total, 1), theta)[()]


def lambda_of(k: float) -> float:
    """Λ(K) = 1/K − 1/(e^K − 1): the mean of the density ρ whose rate is K.

    >>> lambda_of(0), round(lambda_of(2.6721), 5)
    (0.5, 0.3)
    """
    if abs(k) < 1e-2:  # the two terms cancel, so take the series
        return 0.5 - k / 12 + k**3 / 720
    return 1 / k - 1 / (k * float(exprel(k)))


def lambda_inverse(theta: float) -> float:
    """The K for which Λ(K) = θ."""
    _prior(theta)
    if theta >= 0.5:
        return 0.0 if theta == 0.5 else -lambda_inverse(1 - theta)
    return float(brentq(lambda k: lambda_of(k) - theta, 0, 2 / theta))


def rho(alpha: ArrayLike, theta: float) -> _Floats:
    """ρ(α): of all densities of a sensor's output on [0, 1] whose mean is θ, the one that assumes least."""
    alpha, k = _probability("alpha", alpha), lambda_inverse(theta)
    from_peak = alpha if k >= 0 else 1 - alpha
    density: _Floats = np.exp(-abs(k) * from_peak) / exprel(-abs(k))
    return density


def integral_i(theta: float) -> float:
    """I(θ) = ∬ ρ(α) ρ(β) D²/C dα dβ, where D = αβ/θ and D/C is Γ_opt."""
    outputs, masses = _sensor(theta)
    inside = np.outer(masses * outputs, masses * outputs) / theta
    return float(np.sum(inside * corrected_posterior(outputs[:, None], outputs, theta)))


def distance_bounds(theta: float) -> Bounds:
    """Bounds on DIS = Const − I(θ), the distance of Γ_opt averaged over all problems, from θ² ≤ Const ≤ θ.

    >>> round(distance_bounds(0.5).most, 5)
    0.11685
    """
    integral = integral_i(theta)
    return Bounds(max(0.0, theta**2 - integral), theta - integral)


_ESTIMATES: dict[str, Callable[[_Floats, _Floats, float], _Floats]] = {
    "gamma_opt": corrected_posterior,
    "product": lambda alpha, beta, _: corrected_posterior(alpha, beta, 0.5),  # the prior left out
    "mean": lambda alpha, beta, _: (alpha + beta) / 2,
    "maximum": lambda alpha, beta, _: np.maximum(alpha, beta),
}


def simulate(problems: int = 2000, seed: int = 0, theta: float | None = None) -> dict[str, Distance]:
    """How far four ways of fusing two sensors land from the true posterior, over random problems.

    A problem is a prior (uniform on 0.05 to 0.95 unless given) and a random copula for each class.
    """
    if problems < 2:
        raise ValueError("simulate at least 2 problems")
    random = np.random.default_rng(seed)
    priors = random.uniform(0.05, 0.95, problems) if theta is None else np.full(problems, theta)
    distances = np.array([_distances(float(prior), random) for prior in priors])
    best = distances <= distances.min(axis=1, keepdims=True)
    return {
        name: Distance(
            float(column.mean()), float(column.std(ddof=1)) / math.sqrt(problems), float(won.mean())
        )
        for name, column, won in zip(_ESTIMATES, distances.T, best.T, strict=True)
    }


def _distances(theta: float, random: np.random.Generator) -> list[float]:
    outputs, masses = _sensor(theta)
    inside = theta * _couple(masses * outputs / theta, random)
    total = inside + (1 - theta) * _couple(masses * (1 - outputs) / (1 - theta), random)
    truth = inside / np.where(total > 0, total, 1)
    estimates = (estimate(outputs[:, None], outputs, theta) for estimate in _ESTIMATES.values())
    return [float(np.sum(total * (estimate - truth) ** 2)) for estimate in estimates]


def _couple(margin: _Floats, random: np.random.Generator) -> _Floats:
    """A joint distribution with this margin on both sides, tied by a random copula.

    The copula is a chequerboard that blends random permutations, so its margins are uniform and E[J] = 1.
    """
    cells = int(random.integers(2, _MAX_COPULA_CELLS + 1))
    blend = random.dirichlet(np.ones(_PERMUTATIONS_PER_COPULA))
    density = cells * np.sum([weight * np.eye(cells)[random.permutation(cells)] for weight in blend], axis=0)
    edges = np.append(0, np.cumsum(margin))
    overlaps = np.diff(np.clip(edges - np.arange(cells)[:, None] / cells, 0, 1 / cells))
    joint: _Floats = overlaps.T @ density @ overlaps
    return joint


def _sensor(theta: float) -> tuple[_Floats, _Floats]:
    """ρ as Gauss-Legendre points and their masses, laid where the mass is."""
    k = lambda_inverse(theta)
    width = _TAIL_FOLDS / max(abs(k), _TAIL_FOLDS)
    from_peak = width * (_NODES + 1) / 2
    outputs = from_peak if k >= 0 else 1 - from_peak
    return outputs, rho(outputs, theta) * _WEIGHTS * width / 2


def _probability(name: str, value: ArrayLike) -> _Floats:
    array = np.asarray(value, float)
    if not np.all((array >= 0) & (array <= 1)):
        raise ValueError(f"{name} must be from 0 to 1")
    return array


def _prior(value: ArrayLike) -> _Floats:
    array = np.asarray(value, float)
    if not np.all((array > 0) & (array < 1)):
        raise ValueError("theta must be above 0 and below 1")
    return array
