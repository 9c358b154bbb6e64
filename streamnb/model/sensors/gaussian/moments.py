"""Means and variances from which any number can be taken back.

A running mean loses everything to one huge value, and cannot recover when that value is withdrawn. Here
numbers are summed in tiers by magnitude, each in its own unit and with twice a float's digits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.jit import subroutine
from streamnb.model.records import KernelRecord

TIER_BITS = 4  # a tier spans 2**4 binary exponents
TIERS = 2 ** (11 - TIER_BITS)
UNITS = np.ldexp(1.0, (np.arange(TIERS) << TIER_BITS) - 1015)

_COUNT_STEP = 2.0**-20


class TierSums(KernelRecord):
    """The sums of one tier and one class, each with what rounding has left over. Stored in this order."""

    count: float
    sum: float
    sum_error: float
    squares: float
    squares_error: float


class Moments(NamedTuple):
    """The count, mean and sum of squared deviations of a group of values."""

    size: float
    mean: float
    scatter: float  # the sum of squared distances from the mean


@subroutine
def tier_of(value: float) -> int:
    return int(np.int64(np.float64(abs(value)).view(np.uint64) >> np.uint64(52 + TIER_BITS)))


@subroutine
def _exact_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@subroutine
def _halves(value: float) -> tuple[float, float]:
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high


@subroutine
def _exact_product(a: float, b: float) -> tuple[float, float]:
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@subroutine
def _accumulate(high: float, low: float, added_high: float, added_low: float) -> tuple[float, float]:
    total, error = _exact_sum(high, added_high)
    return _exact_sum(total, error + (low + added_low))


@subroutine
def add_value(sums: TierSums, value: float, sign: float) -> None:
    """Add a value in its tier's unit, or with a sign of -1 take it back."""
    square, error = _exact_product(value, value)
    sums.count += sign
    sums.sum, sums.sum_error = _accumulate(sums.sum, sums.sum_error, sign * value, sign * 0.0)
    sums.squares, sums.squares_error = _accumulate(
        sums.squares, sums.squares_error, sign * square, sign * error
    )
    if sums.count < 1e-9:
        sums.count = sums.sum = sums.sum_error = sums.squares = sums.squares_error = 0.0


@subroutine
def mean_and_scatter(sums: TierSums) -> tuple[float, float]:
    mean = sums.sum / sums.count
    whole, error = _exact_product(mean, sums.count)
    rest = ((sums.sum - whole) - error + sums.sum_error) / sums.count
    explained, error = _exact_product(mean, sums.sum)
    scatter = (sums.squares - explained) + (
        sums.squares_error - error - mean * sums.sum_error - rest * sums.sum
    )
    return mean + rest, max(scatter, 0.0)


@subroutine
def merged(a: Moments, b: Moments) -> Moments:
    """The moments of two groups together."""
    size, gap = a.size + b.size, b.mean - a.mean
    if b.size == 0:
        return a
    scatter = a.scatter + b.scatter + gap * gap * (a.size * b.size / size)
    return Moments(size, a.mean + gap * (b.size / size), scatter)


def scale_sums(sums: NDArray[Any], factor: float) -> None:
    """Multiply `TierSums` by a factor, keeping the extra digits: a constant field must stay constant.

    Counts are rounded so that adding 1 to them stays exact, and the sums shrink by the very same ratio.
    """
    before = np.where(sums["count"] > 0, sums["count"], 1.0)
    sums["count"] = np.round(sums["count"] * factor / _COUNT_STEP) * _COUNT_STEP
    ratio = sums["count"] / before
    whole, error = _exact_product(ratio, before)  # type: ignore[arg-type]
    rest = ((sums["count"] - whole) - error) / before
    for high, low in (("sum", "sum_error"), ("squares", "squares_error")):
        scaled, error = _exact_product(sums[high], ratio)  # type: ignore[arg-type]
        sums[low] = sums[low] * ratio + sums[high] * rest + error
        sums[high] = scaled


def add_sums(sums: NDArray[Any], added: NDArray[Any]) -> None:
    """Add `TierSums` to others, keeping the extra digits."""
    sums["count"] += added["count"]
    for high, low in (("sum", "sum_error"), ("squares", "squares_error")):
        sums[high], sums[low] = _accumulate(sums[high], sums[low], added[high], added[low])  # type: ignore[arg-type]
