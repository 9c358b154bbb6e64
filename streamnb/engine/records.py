"""What goes into the engine and what comes out. Transports and the monitor know the engine by these."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from streamnb.model.steps import Floats, Integers, ModelSizes, Scores

Headers = Sequence[tuple[str, bytes | None]]


class Origin(Struct, frozen=True):
    """A file, a pipe, or one partition of a topic."""

    name: str
    partition: int | None = None  # None for a file, whose offsets are line numbers
    is_labels: bool = False  # it was given as `--labels`


class Batch(Struct):
    """Records in the order in which they take effect, a column for each attribute.

    A value of None is a tombstone. An `Unreadable` stands for a record that the source could not pass on.
    """

    values: Sequence["bytes | Unreadable | None"] = ()
    origins: Sequence[Origin] = ()
    offsets: Sequence[int] = ()
    times: Sequence[float] = ()  # epoch seconds: the Kafka timestamp, or arrival
    now: float = 0.0  # epoch seconds when the batch was read
    keys: Sequence[bytes | None] | None = None
    headers: Sequence[Headers] | None = None
    idle_seconds: float = 0.0  # of an empty batch: the wait since the last batch, if the source is caught up


class Unreadable(Struct, frozen=True):
    """Such as a line too long to hold, or a CSV row with too many cells."""

    original: bytes
    reason: str
    detail: str


class DeadLetter(Struct):
    reason: str
    detail: str
    position: str  # topic:partition:offset, or file:line
    original: bytes
    row: int | None  # in the batch; None for a label that waited in vain since an earlier one


class LabelledPredictions(NamedTuple):
    """Published predictions that have met their label, in the order in which they did."""

    labels: Integers  # indexes into `Outcome.classes`
    predictions: Integers  # -1 where the prediction was null
    label_probabilities: Floats  # published for the label; NaN where that class was not yet known
    top_probabilities: Floats
    brier_scores: Floats  # the squared error, summed over the classes
    delays_seconds: Floats


def no_labelled_predictions() -> LabelledPredictions:
    integers, floats = np.empty(0, np.int64), np.empty(0)
    return LabelledPredictions(integers, integers, floats, floats, floats, floats)


class Links(NamedTuple):
    """Which prediction each judgement is of, by numbers that the engine gives to events."""

    scored: Integers  # for each prediction, its event; -1 for a repeated id, which is never judged
    labelled: Integers  # for each judgement, its event
    after: Integers  # for each judgement, how many of the batch's predictions came before it


class Tally(Struct):
    """Counts of one batch's work."""

    predictions: Counter[tuple[str | None, str]] = field(default_factory=Counter)  # by class and status
    learned: Counter[str] = field(default_factory=Counter)  # by class, assumed and corrected labels included
    unlearned: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)  # by reason: the dead letters and what is skipped
    labels: Counter[str] = field(default_factory=Counter)  # by one of LABEL_FATES
    forgotten: Counter[str] = field(default_factory=Counter)  # remembered events, by "window" or "cap"


LABEL_OUTCOMES = (
    "applied",  # an event's first label
    "early",  # it waits for its event, and is counted again when that comes or does not
    "repeated",
    "changed",
    "withdrawn",
    "assumed",
    "unmatched",
    "ignored",  # on the input, while labels have a source of their own
    "frozen",  # judged, but not learned, under --no-learn
    "other_partition",  # counted besides its fate: it joined an event of another partition
)


class Outcome(Struct):
    """All that one batch gave."""

    predictions: list[bytes] = field(default_factory=list)  # JSON, without a line end
    rows: list[int] = field(default_factory=list)  # for each prediction, its event's row in the batch
    dead_letters: list[DeadLetter] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    labelled_predictions: LabelledPredictions = field(default_factory=no_labelled_predictions)
    tally: Tally = field(default_factory=Tally)
    # The model's answers, in the order of `predictions`. A new class starts a new one, a column wider.
    scores: list[Scores] = field(default_factory=list)
    links: Links | None = None  # from an engine that was asked for detail


class PartitionProgress(Struct, frozen=True, array_like=True):
    """How far the join has come on one shard, which is a partition number, or 0 for files."""

    stream_time: float
    floor: int  # entries numbered below this are forgotten


class Remembered(NamedTuple):
    """Entries of one shard. Once `last` is below the shard's floor, a restore no longer needs them."""

    shard: int
    data: bytes
    last: int


class Changes(NamedTuple):
    """What must be stored for a restore to arrive where the engine is now."""

    updates: bytes  # for `Engine.fold`; empty when nothing was learned or unlearned
    remembered: list[Remembered]


class EngineSizes(NamedTuple):
    model: ModelSizes
    remembered_events: int
    waiting_labels: int
    remembered_bytes: int  # against `limits.remembered_bytes`
    window_seconds: float  # the configured window, or what the cap really leaves of it
