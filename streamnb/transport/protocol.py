"""The interfaces between the daemon and a transport."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from streamnb.engine import Engine
from streamnb.engine.records import Batch, Headers, Outcome
from streamnb.errors import StreamnbError
from streamnb.model.model import Model

# Builds an engine from a stored model (None for a new one) and whether it must track its changes.
MakeEngine = Callable[[Model | None, bool], Engine]
# Where to begin reading a topic that has no committed offsets. A number is epoch seconds.
Start = Literal["earliest", "latest"] | float


class Messages(NamedTuple):
    """Messages to write, with a column for each attribute."""

    values: Sequence[bytes]
    keys: Sequence[bytes | None] | None = None
    headers: Sequence[Headers] | None = None


class FilePosition(Struct, frozen=True):
    """How many of a file's records have been used, and what tells that file from another. It is stored."""

    records: int
    size_bytes: int  # read so far, which may be beyond those records
    checksum: int  # of those bytes


class Source(Protocol):
    """An input that is read without a consumer group."""

    def read(self, timeout_seconds: float) -> Batch | None:
        """Return records as soon as there are any; an empty batch after the timeout; None at the end."""

    def close(self) -> None: ...


class Sink(Protocol):
    """An output that is written outside a transaction."""

    max_message_bytes: int | None

    def write(self, messages: Messages) -> None:
        """Return once the messages are delivered, or raise."""

    def close(self) -> None: ...


class OutputRegistration(Protocol):
    """The registering of the output's schema, before which no record may be read."""

    def is_done(self, timeout_seconds: float) -> bool:
        """Whether it is done, after a wait of at most so long."""

    def close(self) -> None: ...


class Pipeline(Protocol):
    """Sources, sinks and stored state, which are committed together."""

    @property
    def keeps_state(self) -> bool:
        """Whether a later run can go on from this one."""

    @property
    def engine(self) -> Engine | None:
        """The engine; None until state is loaded, and while it is being restored."""

    def poll(self) -> Batch | None:
        """The next records, perhaps none, within about a second; None at the end of the input."""

    def commit(self, batch: Batch, outcome: Outcome) -> bool:
        """Publish and store. False if the work was dropped, to be done again after a restore."""

    def discard_batch(self, error: StreamnbError) -> None:
        """Drop the batch under way, which has spoiled the engine or found a cache failing, and restore."""

    def caught_up(self) -> bool:
        """Whether all that the sources hold has been read."""

    def close(self, clean: bool) -> None:
        """Close everything. Save state only if `clean`, since otherwise it may be ahead of the output."""


class PipelineListener(Protocol):
    """What a pipeline reports to; the monitor implements it."""

    def lag(self, records: Mapping[tuple[str, int], int]) -> None:
        """Report the backlog of every partition now owned, by topic and partition."""

    def throttling(self, seconds: float, batch_limit_bytes: int) -> None:
        """Report for how long brokers have throttled this replica in all, and the limit on its batches."""

    def rebalanced(self) -> None:
        """Report a rebalance of the group."""

    def configs_differ(self, message: str | None) -> None:
        """Report how the running replicas' configs differ, or None once they agree. Any thread may."""

    def few_replicas(self, message: str | None) -> None:
        """Report which internal topics have too few replicas, or None if none has."""

    def writes_refused(self, message: str | None) -> None:
        """Report why posted events or labels cannot be stored, or None once they can. Any thread may."""

    def restored(self, seconds: float) -> None:
        """Report that state was restored, and how long that took."""

    def loading(self, shards: int) -> None:
        """Report how many shards are being loaded in the background."""

    def cache_failed(self, message: str) -> None:
        """Report that a part of the cache was discarded, or that it is not used."""

    def evicted_at_load(self, records: int) -> None:
        """Report remembered events and waiting labels that a load had no room for."""

    def snapshot(self, taken_at: float, size_bytes: int) -> None:
        """Report the newest snapshot known, whoever wrote it."""
