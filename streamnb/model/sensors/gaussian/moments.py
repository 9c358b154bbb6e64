"""Means and variances from which any number can be taken back.

A running mean loses everything to one huge value, and cannot recover when that value is withdrawn. Here
numbers are summed in tiers by magnitude, each in its own unit and with twice a float's digits.
"""

import numpy as np

from streamnb.model.jit import subroutine
from streamnb.model.steps import Floats

TIER_BITS = 4  # a tier spans 2**4 binary exponents
TIERS = 2 ** (11 - TIER_BITS)
UNITS = np.ldexp(1.0, (np.arange(TIERS) << TIER_BITS) - 1015)

# The sums of one tier and one class. Each sum is followed by what rounding it has left over.
COUNT, SUM, SQUARES, WIDTH = 0, 1, 3, 5

_COUNT_STEP = 2.0**-20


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
def _accumulate(sums: Floats, place: int, high: float, low: float) -> None:
    total, error = _exact_sum(sums[place], high)
    sums[place], sums[place + 1] = _exact_sum(total, error + (sums[place + 1] + low))


@subroutine
def add_value(sums: Floats, value: float, sign: float) -> None:
    """Add a value in its tier's unit, or with a sign of -1 take it back."""
    square, error = _exact_product(value, value)
    sums[COUNT] += sign
    for place, high, low in ((SUM, value, 0.0), (SQUARES, square, error)):
        _accumulate(sums, place, sign * high, sign * low)
    if sums[COUNT] < 1e-9:
        for cell in range(WIDTH):
            sums[cell] = 0.0


@subroutine
def mean_and_scatter(sums: Floats) -> tuple[float, float]:
    """The scatter is the sum of squared distances from the mean."""
    mean = sums[SUM] / sums[COUNT]
    whole, error = _exact_product(mean, sums[COUNT])
    rest = ((sums[SUM] - whole) - error + sums[SUM + 1]) / sums[COUNT]
    explained, error = _exact_product(mean, sums[SUM])
    scatter = (sums[SQUARES] - explained) + (
        sums[SQUARES + 1] - error - mean * sums[SUM + 1] - rest * sums[SUM]
    )
    return mean + rest, max(scatter, 0.0)


@subroutine
def merged(a: tuple[float, float, float], b: tuple[float, float, float]) -> tuple[float, float, float]:
    """The count, mean and scatter of two groups together."""
    count, gap = a[0] + b[0], b[1] - a[1]
    if b[0] == 0:
        return a
    return count, a[1] + gap * (b[0] / count), a[2] + b[2] + gap * gap * (a[0] * b[0] / count)


def scale_sums(sums: Floats, factor: float) -> None:
    """Forget a share of every value, keeping the extra digits: a constant field must stay constant.

    Counts are rounded so that adding 1 to them stays exact, and the sums shrink by the very same ratio.
    """
    before = np.where(sums[..., COUNT] > 0, sums[..., COUNT], 1.0)
    sums[..., COUNT] = np.round(sums[..., COUNT] * factor / _COUNT_STEP) * _COUNT_STEP
    ratio = sums[..., COUNT] / before
    whole, error = _exact_product(ratio, before)  # type: ignore[arg-type]
    rest = ((sums[..., COUNT] - whole) - error) / before
    for place in (SUM, SQUARES):
        high, error = _exact_product(sums[..., place], ratio)  # type: ignore[arg-type]
        sums[..., place + 1] = sums[..., place + 1] * ratio + sums[..., place] * rest + error
        sums[..., place] = high
