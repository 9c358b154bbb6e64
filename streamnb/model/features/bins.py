"""Numbers as tokens. Bins are fixed, so that a withdrawn label finds the counts that it made."""

import math

import numpy as np

from streamnb.model.features.bags import HASH_START, MISSING, Bags, extend_hash, finish_hash
from streamnb.model.jit import kernel, subroutine
from streamnb.model.plan import SensorSpec
from streamnb.model.sensors.base import Records
from streamnb.model.steps import Floats

# Nested bins are prefixes of a float's bits, coarsest first. Sign and exponent take 12, which is an octave.
NESTED_BITS = (10, 12, 13, 14, 15, 16, 18, 20, 22)
MAX_BINS = len(NESTED_BITS)  # that one number falls in

DEFAULT_STANDARD_WIDTH = 0.25  # in deviations

BINNING = np.dtype(
    [
        ("feature", np.int64),
        ("levels", np.int64),  # 0 for nested bins
        ("per_octave", np.float64, 3),  # 0 for bins of equal width
        ("width", np.float64),
        ("mean", np.float64),
        ("deviation", np.float64),
    ]
)


def binning(feature: int, sensor: SensorSpec) -> tuple[object, ...]:
    """A record of `BINNING`."""
    sizes, field = sensor.feature.sizes, sensor.settings
    mean, deviation = (field.standardise.mean, field.standardise.deviation) if field.standardise else (0, 1)
    return (
        feature,
        len(sizes),
        (*sizes, 0, 0, 0)[:3],
        field.bin_width or DEFAULT_STANDARD_WIDTH,
        mean,
        deviation,
    )


@subroutine
def _bin(value: float, per_octave: float, width: float) -> float:
    if per_octave == 0:
        return float(np.floor(value / width))
    if value == 0:
        return 0.25
    return float(np.floor(math.log2(abs(value)) * per_octave)) + (0.5 if value < 0 else 0.0)


@subroutine
def _token(level: int, value: float, bits: int) -> np.uint64:
    prefix = np.float64(value + 0.0).view(np.uint64) >> np.uint64(64 - bits)  # adding 0 turns -0 into 0
    return finish_hash(extend_hash(extend_hash(HASH_START, np.uint64(level)), prefix))


@kernel
def bag_numbers(numbers: Floats, binnings: Records, bags: Bags, end: int) -> int:
    """Bag `numbers[binning, step]` from `end` on, and return the new end. NaN is a missing number."""
    for step in range(numbers.shape[1]):
        for row in range(len(binnings)):
            rule, start = binnings[row], end
            value = (numbers[row, step] - rule.mean) / rule.deviation
            if not math.isnan(value):
                for level in range(rule.levels or MAX_BINS):
                    place = _bin(value, rule.per_octave[level], rule.width) if rule.levels else value
                    bags.hashes[end] = _token(level, place, 64 if rule.levels else NESTED_BITS[level])
                    bags.amounts[end] = 1.0
                    end += 1
            bags.spans[step, rule.feature, 0] = start if end > start else MISSING
            bags.spans[step, rule.feature, 1] = end
    return end
