"""The times by which a partition's records are merged: their own, unless their neighbours disagree."""

import numpy as np

from streamnb.model.steps import Floats

MOST_OUTLIERS = 8  # wrong times in a row that change nothing for the records around them
NEIGHBOURS = 2 * MOST_OUTLIERS + 1  # the records after one that judge it, so that most of them are right
CLOCK_SKEW_SECONDS = 60.0


def usable_times(times: Floats, now: float) -> Floats:
    """The times, with NaN for those that are missing or in the future."""
    return np.where((times > 0) & (times < now + CLOCK_SKEW_SECONDS), np.minimum(times, now), np.nan)


def trusted_times(times: Floats, before: float, now: float) -> Floats:
    """The usable times, with NaN for those that are later than the records after them.

    `before` is the merge time of the record before the first. Times that are too early are left, since they
    delay nothing. The verdict on the last `NEIGHBOURS` may change when more records come.

    >>> trusted_times(np.array([10.0, 500.0, 12.0, 3.0, 14.0]), before=9.0, now=1000.0).tolist()
    [10.0, nan, 12.0, 3.0, 14.0]
    """
    if (times[1:] >= times[:-1]).all() and not np.isnan(times[0]):
        return times
    trusted = times.copy()
    if (settled := len(times) - NEIGHBOURS) > 0:
        earlier, later = np.zeros((2, settled), np.int8)
        for step in range(1, NEIGHBOURS + 1):
            earlier += times[step : step + settled] < times[:settled]
            later += times[step : step + settled] >= times[:settled]
        trusted[:settled][earlier > later] = np.nan
        before = np.fmax.reduce(trusted[:settled], initial=before)
    _judge_last(trusted[-NEIGHBOURS:], before)
    if (is_missing := np.isnan(times)).any():
        timed_nearby = np.convolve(~is_missing, np.ones(2 * NEIGHBOURS + 1))[NEIGHBOURS:-NEIGHBOURS]
        trusted[timed_nearby == 0] = now  # a partition without times is merged by arrival
    return trusted


def _judge_last(times: Floats, before: float) -> None:
    """Judge records with too few after them for a majority. A short run is wrong if time resumes after it."""
    listed = times.tolist()
    for index, time in enumerate(listed):
        after = listed[index + 1 :]
        if (
            any(before <= each < time for each in after)
            and sum(each >= time for each in after) < MOST_OUTLIERS
        ):
            times[index] = np.nan
        elif time > before:
            before = time
