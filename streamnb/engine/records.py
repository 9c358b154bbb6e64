"""The engine's input and output types, which transports and the monitor share with it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from streamnb.errors import BadMessageError
from streamnb.model.steps import Floats, Integers, ModelSizes, Scores

Headers = Sequence[tuple[str, bytes | None]]
Answer = bytes | BadMessageError  # to one message: JSON, or why the message was refused

LABEL_ACCEPTED = b'{"accepted":true}'


class Origin(Struct, frozen=True, cache_hash=True):
    """Where a record came from: a file, a pipe, HTTP, or one partition of a topic."""

    name: str
    partition: int | None = None  # None for a file, whose offsets are line numbers
    is_labels: bool = False  # it was given as `--labels`
    has_unique_offsets: bool = False  # though it has no partition, so a position can serve as an id


class Transcoded(bytes):
    """A record's value or key as JSON, made from another format. What is sent on is the `original`."""

    original: bytes

    def __new__(cls, as_json: bytes, original: bytes) -> Self:
        self = super().__new__(cls, as_json)
        self.original = original
        return self


class RawMail(Transcoded):
    """An event that was made of a mail. Its `email` field reads the original, which need not be UTF-8."""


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
    hold_time: float = math.inf  # the join's time may not pass this, since earlier records are yet to be read
    group_time: float = -math.inf  # a time known to have come: other replicas' stream time, or the clock's
    work_bytes: float = (
        math.inf
    )  # the most of remembered events that it may learn from or make dead letters of
    embedding_seconds: float = math.inf  # once its texts have taken so long, the other records are left

    def position(self, row: int) -> str:
        """Where a record is: topic:partition:offset, or file:line."""
        origin, offset = self.origins[row], self.offsets[row]
        return (
            f"{origin.name}:{offset}"
            if origin.partition is None
            else f"{origin.name}:{origin.partition}:{offset}"
        )

    def part(self, rows: slice) -> "Batch":
        """The batch of some of its records."""
        return self._with_columns(lambda column: column[rows])

    def take(self, rows: Sequence[int]) -> "Batch":
        """The batch of these records."""
        return self._with_columns(lambda column: [column[row] for row in rows])

    def key_and_headers(self, row: int) -> tuple[bytes | None, Headers]:
        return self.keys[row] if self.keys else None, self.headers[row] if self.headers else ()

    def original(self, row: int) -> bytes:
        """A record's value as its source had it. A tombstone's is empty."""
        value = self.values[row]
        return value.original if isinstance(value, Unreadable | Transcoded) else value or b""

    def _with_columns(self, pick: Callable[[Any], Any]) -> "Batch":
        columns = {
            name: getattr(self, name) for name in ("values", "origins", "offsets", "times", "keys", "headers")
        }
        return replace(self, **{name: column and pick(column) for name, column in columns.items()})


class Unreadable(Struct, frozen=True):
    """A record that its source could not read, such as an overlong line or a CSV row with too many cells."""

    original: bytes
    reason: str
    detail: str


class DeadLetter(Struct):
    """A rejected message, with the reason and where it came from."""

    reason: str
    detail: str
    position: str  # topic:partition:offset, or file:line
    original: bytes
    row: int | None  # in the batch; None for an unmatched label from an earlier batch


class LabelledPredictions(NamedTuple):
    """Published predictions whose labels have arrived, in the order of arrival."""

    labels: Integers  # indexes into `Outcome.classes`
    predictions: Integers  # -1 where the prediction was null
    label_probabilities: Floats  # published for the label; NaN where that class was not yet known
    top_probabilities: Floats
    brier_scores: Floats  # the squared error, summed over the classes
    delays_seconds: Floats
    is_assumed: NDArray[np.bool_]

    def where(self, is_kept: NDArray[np.bool_]) -> "LabelledPredictions":
        return LabelledPredictions(*map(itemgetter(is_kept), self))


@cache
def no_labelled_predictions() -> LabelledPredictions:
    integers, floats = np.empty(0, np.int64), np.empty(0)
    return LabelledPredictions(integers, integers, floats, floats, floats, floats, np.empty(0, np.bool_))


class Links(NamedTuple):
    """Event numbers that link each row of `LabelledPredictions` to the prediction that it evaluates."""

    scored: Integers  # for each prediction, its event; -1 for a repeated id, which is never evaluated
    labelled: Integers  # for each labelled prediction, its event
    after: Integers  # for each labelled prediction, how many of the batch's predictions came before it


# An empty Counter without its `__init__`, which is slow enough for a batch of one to notice.
_counter: Callable[[], Counter[Any]] = partial(Counter.__new__, Counter)


class Tally(Struct):
    """Counts of one batch's work."""

    predictions: Counter[tuple[str | None, str]] = field(default_factory=_counter)  # by class and status
    learned: Counter[str] = field(default_factory=_counter)  # by class, assumed and corrected labels included
    unlearned: Counter[str] = field(default_factory=_counter)
    rejected: Counter[str] = field(
        default_factory=_counter
    )  # by reason: the dead letters and what is skipped
    labels: Counter[str] = field(default_factory=_counter)  # by one of LABEL_OUTCOMES
    forgotten: Counter[str] = field(default_factory=_counter)  # remembered events, by "window" or "cap"
    outliers: Counter[str] = field(default_factory=_counter)  # record times, by one of OUTLIER_KINDS
    routed: Counter[str] = field(default_factory=_counter)  # predictions, by the name of the route
    truncated: Counter[str] = field(default_factory=_counter)  # copies of events, by their destination
    not_copied: Counter[str] = field(default_factory=_counter)  # events, by the copied key that they lack
    embedded: Counter[str] = field(default_factory=_counter)  # texts, by one of EMBEDDING_RESULTS


OUTLIER_KINDS = ("missing", "future", "past")
EMBEDDING_RESULTS = ("ok", "failed")

LABEL_OUTCOMES = (
    "applied",  # an event's first label
    "early",  # it waits for its event, and is counted again when that comes or does not
    "repeated",
    "changed",
    "withdrawn",
    "superseded",  # it arrived after a label that was sent later
    "assumed",
    "unmatched",
    "ignored",  # on the input, while labels have a source of their own
    "frozen",  # evaluated, but not learned, under --no-learn
    "other_partition",  # counted besides its main outcome: it joined an event of another partition
    "with_fields",  # counted besides "applied": no event was remembered, so its own fields were learned
)


class Outcome(Struct):
    """The result of processing one batch."""

    predictions: list[bytes] = field(default_factory=list)  # JSON, without a line end
    rows: list[int] = field(default_factory=list)  # for each prediction, its event's row in the batch
    dead_letters: list[DeadLetter] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    labelled_predictions: LabelledPredictions = field(default_factory=no_labelled_predictions)
    # Only where labels are assumed: whether the prediction was right, for each event's first real label.
    # One that confirms the assumed label is here alone, since `labelled_predictions` has had that event.
    real_hits: list[bool] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    # The model's scores, in the order of `predictions`. A new class starts a new item, one column wider.
    scores: list[Scores] = field(default_factory=list)
    links: Links | None = None  # from an engine that was asked for detail
    labelled_tenants: list[str | None] = field(default_factory=list)  # likewise, with `input.tenant`
    rows_left: int = 0  # the batch's last records, which its `work_bytes` or `embedding_seconds` left
    has_work_left: bool = False  # more was due than `Batch.work_bytes` covered
    posterior_classes: dict[str, list[str]] = field(default_factory=dict)  # of each such field's first value
    packed_batch: bytes = b""  # the decoded batch, for a write-ahead log


class JoinSizes(NamedTuple):
    """The sizes of the join store, as in `EngineSizes`."""

    events: int
    waiting_labels: int
    memory_bytes: int
    disk_bytes: int
    disk_capacity_bytes: int
    window_seconds: float
    held_seconds: float


class EngineSizes(NamedTuple):
    """The sizes of the model and the join store, for the monitor."""

    model: ModelSizes
    remembered_events: int
    waiting_labels: int
    remembered_bytes: int  # against `limits.remembered_bytes`
    remembered_disk_bytes: int
    disk_capacity_bytes: int  # 0 if no shard is on disk
    window_seconds: float  # the configured window, or less if the cap evicts events sooner
    held_seconds: float  # how far the shards' time is behind the reader's
