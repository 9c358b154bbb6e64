"""The few wildest values of a number, which sensors under stacking hold out of their means and variances.

They are still part of the counts: a value joins the sums once it is no longer wild, or when wilder ones
need its place, since a field with many such values has a heavy tail.
"""

from streamnb.model.jit import inlined
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.sensors.gaussian.moments import Moments

MOST_OUTLIERS = 16  # for each sensor

_LEAST_VALUES = 20  # before any is called wild
_WILD_DEVIATIONS = 6.0
_WILD_SCATTER_SHARE = 0.02  # by which the value alone would raise the variance


class Outlier(KernelRecord):
    """One value that is held out. Stored in this order."""

    label: int
    value: float
    weight: float  # 1, less what has been forgotten; 0 in a free place


@inlined
def is_wild(value: float, overall: Moments) -> bool:
    """Whether a value, in the unit of `overall`, is far from the others and would swell their variance."""
    if overall.size < _LEAST_VALUES:
        return False
    share = max(_WILD_DEVIATIONS**2 / overall.size, _WILD_SCATTER_SHARE)
    distance = abs(value - overall.mean)
    return distance * distance > share * overall.scatter and distance > 1e-12 * abs(overall.mean)


@inlined
def find(held: RecordArray[Outlier], label: int, value: float) -> int:
    """The place of a value, or -1."""
    for place, outlier in enumerate(held):
        if outlier.weight > 0 and outlier.label == label and outlier.value == value:
            return place
    return -1


@inlined
def tamest(held: RecordArray[Outlier], centre: float) -> int:
    """The first free place, or else that of the value nearest to the centre."""
    best = 0
    for place, outlier in enumerate(held):
        if outlier.weight == 0:
            return place
        if abs(outlier.value - centre) < abs(held[best].value - centre):
            best = place
    return best
