"""How two sensors depend on each other inside the classes, and what that does to Γ_opt.

Each sensor's output is cut into bins, which makes the events a table of classes × bins × bins. Γ_opt is taken
of the bins' own class shares, so a sensor that is merely overconfident does not pass for a dependent one.
"""

import math
from typing import Literal

import numpy as np
from msgspec import Struct
from scipy import special

from streamnb.analysis.audit.binning import (
    BinnedSensor,
    ClassPermutations,
    Flags,
    rank_correlation,
    scored_by_both,
)
from streamnb.analysis.audit.contingency import (
    against_rest,
    class_share,
    deviance,
    divide,
    fit_strength,
    if_independent,
    tabulate,
    with_one_pattern,
)
from streamnb.model.steps import Floats, Integers
from streamnb.theory import distance_bounds

Kind = Literal["none", "equal", "unequal"]

# Mutual information below this is not reported, however significant it is.
LEAST_INFORMATION_NATS = 0.001
# Dependence is unequal when this share of it cannot be put down to a pattern common to the classes,
UNEQUAL_SHARE = 0.2
# or when the rank correlations inside and outside the class are this far apart.
UNEQUAL_CORRELATION = 0.3
# A cell's decision counts as changed when its corrected posterior is across ½ with this probability.
CHANGE_CONFIDENCE = 0.99


class Copula(Struct):
    """A density on the unit square, constant in each cell. A bin's width is its share of the class."""

    density: Floats  # NaN where a cell has no area
    first_widths: Floats
    second_widths: Floats


class Dependence(Struct):
    """The measured dependence of two sensors, for one class against the rest.

    Grids are first sensor × second, low to high.
    """

    examples: int
    prior: float
    kind: Kind
    p_value: float  # of independence inside every class
    correlations: tuple[float, float]  # of ranks, inside the class and outside; NaN if a sensor is constant
    j: Copula
    j_bar: Copula
    ratio: Floats  # J / J̄, Zhang's dependence derivative ratio
    counts: Integers
    gamma_opt: Floats
    corrected: Floats
    changed: Flags
    distance: float
    distance_bound: float
    decisions_changed: float
    accuracy_lost: float
    joint_gain: float  # in accuracy, of the corrected posterior over the better sensor alone


def measure(
    first: BinnedSensor, second: BinnedSensor, labels: ClassPermutations, positive: int, significance: float
) -> Dependence:
    """Measure two sensors' dependence on the events that both scored.

    Some of those must be inside the class, and some outside.
    """
    both = scored_by_both(first, second)
    classes = labels.classes[both]
    table = tabulate(classes, first.bins[both], second.bins[both])
    # Independence holds inside each class, not inside "the rest", which is a mixture of them.
    independent = if_independent(table)
    observed, expected = against_rest(table, positive), against_rest(independent, positive)
    excess, p_value = _test_independence(first, second, labels, positive, observed, expected)
    dependent = p_value < significance and excess > 2 * len(classes) * LEAST_INFORMATION_NATS

    correlations, apart = _correlations(first, second, labels.classes == positive, significance)
    kind: Kind = "none"
    if dependent:
        kind = "unequal" if apart or _interacts(table, positive, excess, significance) else "equal"

    counts, gamma = observed.sum(axis=0), class_share(expected)
    corrected, changed = _correct(observed, gamma, significance if dependent else 0.0)
    shares, prior = counts / counts.sum(), float(observed[0].sum() / counts.sum())
    j, j_bar = map(_copula, observed, expected)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = j.density / j_bar.density
    return Dependence(
        examples=len(classes),
        prior=prior,
        kind=kind,
        p_value=p_value,
        correlations=correlations,
        j=j,
        j_bar=j_bar,
        ratio=ratio,
        counts=counts.astype(np.int64),
        gamma_opt=gamma,
        corrected=corrected,
        changed=changed,
        distance=float(np.sum(shares * (gamma - corrected) ** 2)),
        distance_bound=distance_bounds(prior).most,
        decisions_changed=float(shares[changed].sum()),
        accuracy_lost=float(np.sum(shares * changed * abs(2 * corrected - 1))),
        joint_gain=_joint_gain(observed, corrected),
    )


def _correlations(
    first: BinnedSensor, second: BinnedSensor, is_inside: Flags, significance: float
) -> tuple[tuple[float, float], bool]:
    """The rank correlations inside the class and outside it, and whether they are far apart."""
    sides = [scored_by_both(first, second) & side for side in (is_inside, ~is_inside)]
    inside, outside = (rank_correlation(first.ranks[side], second.ranks[side]) for side in sides)
    noise = math.sqrt(sum(1 / side.sum() for side in sides)) * -special.ndtri(significance / 2)
    return (inside, outside), abs(inside - outside) > max(UNEQUAL_CORRELATION, noise)


def _copula(observed: Floats, expected: Floats) -> Copula:
    shares = observed / observed.sum()
    return Copula(divide(observed, expected, math.nan), shares.sum(axis=1), shares.sum(axis=0))


def _test_independence(
    first: BinnedSensor,
    second: BinnedSensor,
    labels: ClassPermutations,
    positive: int,
    observed: Floats,
    expected: Floats,
) -> tuple[float, float]:
    """The deviance beyond what chance gives, and its p-value.

    Sparse tables do not follow χ², so its scale and degrees of freedom come from shuffles inside the classes.
    """
    both = scored_by_both(first, second)
    fixed, *shuffles = (order[both[order]] for order in labels.orders)
    outside, rows = (labels.classes[fixed] != positive).astype(int), first.bins[fixed]
    by_chance = [deviance(tabulate(outside, rows, second.bins[order]), expected) for order in shuffles]
    found, mean = deviance(observed, expected), max(float(np.mean(by_chance)), 1.0)
    scale = max(float(np.var(by_chance, ddof=1)) / mean, 2.0)
    return found - mean, float(special.gammaincc(mean / scale, max(found, 0.0) / scale))


def _interacts(table: Floats, positive: int, excess: float, significance: float) -> bool:
    """Whether the classes need patterns of their own: the three-way term of a log-linear model."""
    observed, fitted = against_rest(table, positive), against_rest(with_one_pattern(table), positive)
    _, p_value = fit_strength(observed, class_share(fitted))
    return p_value < significance and deviance(observed, fitted) > UNEQUAL_SHARE * excess


def _correct(observed: Floats, gamma: Floats, significance: float) -> tuple[Floats, Flags]:
    """Each cell's class share, shrunk towards Γ_opt, and the cells where it is surely across ½ from it."""
    strength, p_value = fit_strength(observed, gamma)
    if p_value >= significance:
        return gamma, np.zeros(gamma.shape, bool)
    evidence = observed + strength * np.stack([gamma, 1 - gamma])
    below_half = special.betainc(evidence[0] + 1e-9, evidence[1] + 1e-9, 0.5)
    across = np.where(gamma > 0.5, below_half, 1 - below_half)
    return class_share(evidence), across > CHANGE_CONFIDENCE


def _joint_gain(observed: Floats, corrected: Floats) -> float:
    together = np.where(corrected > 0.5, observed[0], observed[1]).sum()
    alone = max(observed.sum(axis=axis).max(axis=0).sum() for axis in (1, 2))
    return float((together - alone) / observed.sum())
