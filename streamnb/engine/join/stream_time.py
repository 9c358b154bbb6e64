"""Stream time: the time that most of the latest records agree has come, so that no few can move it far."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamnb.model.jit import kernel, subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.steps import Floats, Integers

VOTES = 16  # the latest records' times
TOLERANCE_SECONDS = 60.0  # a time this close to its neighbours', or to the present, is no outlier

_MISSING, _FUTURE, _PAST = range(3)  # the places in OUTLIER_KINDS

# Without three quarters of the votes, a step is at most this long, or this many of the usual gaps.
_FREE_STEP_SECONDS = 1.0
_USUAL_GAPS = 8
# If over a quarter of the records stay behind for good, a lasting majority must do instead.
_LASTING_LEAD = 16


class Votes(KernelRecord):
    """The stream time, and the record times that it follows."""

    time: float
    count: int  # of all votes so far
    lead: int  # of the recent votes that were far ahead of it, over the others
    has_timeless: bool  # a record has come with no usable time
    latest: Annotated[Floats, (np.float64, VOTES)]  # a ring
    is_counted: Annotated[Integers, (np.int64, VOTES)]  # as an outlier already
    ascending: Annotated[Floats, (np.float64, VOTES)]


class Reading(NamedTuple):
    """What a run of records does to stream time."""

    times: Floats  # the stream time at each record
    starts: Floats  # where each record's window begins: at its own time, unless that is behind
    outliers: Integers  # by OUTLIER_KINDS


class StreamTime:
    """The stream time of one reader of the sources. It is minus infinity until two records have had a time.

    >>> StreamTime().read(np.array([10.0, 11, 9000, 12, 0, 13]), now=9000).times.tolist()
    [-inf, 11.0, 11.0, 12.0, 12.0, 13.0]
    """

    def __init__(self, time: float = -math.inf, votes: list[float] | None = None) -> None:
        self.state: RecordArray[Votes] = Votes.zeros(1)
        self.state["time"] = -math.inf
        if votes:
            self.read(np.array(votes), math.inf)
            self.state["is_counted"] = True
        self.state["time"] = time

    @property
    def seconds(self) -> float:
        return float(self.state["time"][0])

    @property
    def votes(self) -> list[float]:
        """The times that are still in play, oldest first."""
        latest, count = self.state["latest"][0].tolist(), int(self.state["count"][0])
        return [latest[number % VOTES] for number in range(max(count - VOTES, 0), count)]

    def read(self, own_times: Floats, now: float) -> Reading:
        """Take in records' own times. NaN is no time, and 0 and -1 stand for one that is missing."""
        reading = Reading(np.empty(len(own_times)), np.empty(len(own_times)), np.zeros(3, np.int64))
        _read(self.state, own_times, float(now), reading)
        return reading

    def follow(self, time: float) -> None:
        """Move on to a time that is known from elsewhere, if it is later."""
        if time > -math.inf:
            self.state["time"] = max(self.seconds, time)

    def rewind(self, time: float) -> None:
        """Go back to a time, if it is earlier. The present one stays as a single vote, for a quiet stream."""
        if time < self.seconds:
            self.restore(StreamTime(time, [self.seconds]).save())

    def save(self) -> bytes:
        return np.asarray(self.state).tobytes()

    def restore(self, saved: bytes) -> None:
        self.state = np.frombuffer(bytearray(saved), Votes.dtype)  # type: ignore[assignment]

    def wait(self, seconds: float, now: float) -> None:
        """Move on by the time waited. Jumping to the present would expire records that are replayed."""
        time = self.seconds
        if time == -math.inf:
            time = min(self.votes, default=now - seconds if self.state["has_timeless"][0] else time)
        self.state["time"] = max(time, min(time + seconds, now))


@kernel
def _read(state: RecordArray[Votes], own_times: Floats, now: float, reading: Reading) -> None:
    votes = state[0]
    for row, own in enumerate(own_times):
        if own == 0 or own == -1 or own == -0.001:  # the last is -1 in milliseconds
            reading.outliers[_MISSING] += 1
            votes.has_timeless, own = True, -math.inf
        elif math.isnan(own):
            own = -math.inf
        else:
            is_future = own > now + TOLERANCE_SECONDS
            reading.outliers[_FUTURE] += is_future
            own = min(own, now)
            is_ahead = own > votes.time + TOLERANCE_SECONDS
            votes.lead = min(max(votes.lead + (1 if is_ahead else -1), 0), _LASTING_LEAD)
            _vote(votes, own, is_future)
            _follow(votes)
            _count_outliers(votes, reading.outliers)
        reading.times[row], reading.starts[row] = votes.time, max(votes.time, own)


@subroutine
def _vote(votes: Votes, time: float, is_counted: bool) -> None:
    """Put a time in the place of the oldest, in the ring and in the sorted list."""
    ascending, size, ring_place = votes.ascending, min(votes.count + 1, VOTES), votes.count % VOTES
    place = size - 1
    if votes.count >= VOTES:
        place = 0
        while ascending[place] != votes.latest[ring_place]:
            place += 1
    while place + 1 < size and ascending[place + 1] < time:
        ascending[place] = ascending[place + 1]
        place += 1
    while place and ascending[place - 1] > time:
        ascending[place] = ascending[place - 1]
        place -= 1
    ascending[place] = votes.latest[ring_place] = time
    votes.is_counted[ring_place] = is_counted
    votes.count += 1


@subroutine
def _follow(votes: Votes) -> None:
    """Advance to the time that three quarters have reached, and on from there by steps of the usual size."""
    ascending, size = votes.ascending, min(votes.count, VOTES)
    if size < 2 or ascending[size - 1] <= votes.time:
        return
    quorum = size // 2 + 1 if votes.lead == _LASTING_LEAD else max(size * 3 // 4, 2)
    votes.time = max(votes.time, ascending[size - quorum])
    for place in range(size - quorum + 1, size):
        step = ascending[place] - votes.time
        if step > _FREE_STEP_SECONDS:
            comparable = 0
            for other in range(1, size):
                comparable += (
                    other != place and (ascending[other] - ascending[other - 1]) * _USUAL_GAPS >= step
                )
            if comparable < max(size // 2, 2):
                return
        votes.time = max(votes.time, ascending[place])


@subroutine
def _count_outliers(votes: Votes, outliers: Integers) -> None:
    """Judge the vote in the middle of the ring, which has its neighbours on both sides."""
    if votes.count < VOTES:
        return
    ascending, middle = votes.ascending, votes.count - VOTES // 2
    spread = math.inf  # of the closest half
    for first in range(VOTES // 2 + 1):
        spread = min(spread, ascending[first + VOTES // 2 - 1] - ascending[first])
    tolerance = max(TOLERANCE_SECONDS, _USUAL_GAPS * spread)
    for number in range(0 if votes.count == VOTES else middle, middle + 1):
        distance = votes.latest[number % VOTES] - ascending[VOTES // 2]
        if abs(distance) > tolerance and not votes.is_counted[number % VOTES]:
            outliers[_FUTURE if distance > 0 else _PAST] += 1
