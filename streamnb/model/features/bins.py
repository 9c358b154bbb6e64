"""Numbers as tokens. Bins are fixed, so that a withdrawn label finds the counts that it made."""

import math
from typing import Annotated

import numpy as np

from streamnb.fields.spec import Bins
from streamnb.model.features.bags import HASH_START, MISSING, Bags, extend_hash, finish_hash
from streamnb.model.jit import kernel, subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.steps import Floats

# Nested bins are prefixes of a float's bits, coarsest first. Sign and exponent take 12, which is an octave.
NESTED_BITS = (10, 12, 13, 14, 15, 16, 18, 20, 22)
MAX_BINS = len(NESTED_BITS)  # that one number falls in

_MAX_LEVELS = 3


class BinRule(KernelRecord):
    """A `Bins` feature, as the kernel takes it."""

    feature: int
    levels: int  # the resolutions in `per_octave`; 0 for nested bins
    per_octave: Annotated[Floats, (np.float64, _MAX_LEVELS)]
    width: float
    mean: float
    deviation: float


def bin_rules(features: dict[int, Bins]) -> RecordArray[BinRule]:
    """A rule for each of these features, which are given by their numbers."""
    members = (
        {
            "feature": number,
            "levels": len(bins.per_octave),
            "per_octave": (*bins.per_octave, *[0] * _MAX_LEVELS)[:_MAX_LEVELS],
            "width": bins.width,
            "mean": bins.mean,
            "deviation": bins.deviation,
        }
        for number, bins in features.items()
    )
    return BinRule.array(*members)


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
def bag_numbers(numbers: Floats, rules: RecordArray[BinRule], bags: Bags, end: int) -> int:
    """Bag `numbers[rule, step]` from `end` on, and return the new end. NaN is a missing number."""
    for step in range(numbers.shape[1]):
        for row in range(len(rules)):
            rule, start = rules[row], end
            value = (numbers[row, step] - rule.mean) / rule.deviation
            if not math.isnan(value):
                for level in range(rule.levels or MAX_BINS):
                    position = _bin(value, rule.per_octave[level], rule.width) if rule.levels else value
                    bags.hashes[end] = _token(level, position, 64 if rule.levels else NESTED_BITS[level])
                    bags.amounts[end] = 1.0
                    end += 1
            span = bags.spans[step][rule.feature]
            span.start, span.end = start if end > start else MISSING, end
    return end
