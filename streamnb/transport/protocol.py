"""What the daemon needs of a transport, and what a transport may report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from streamnb.engine import Engine
from streamnb.engine.records import Batch, Headers, Outcome
from streamnb.model.model import Model

# Builds an engine from a stored model (None for a new one) and whether it must track its changes.
MakeEngine = Callable[[Model | None, bool], Engine]
# Where to begin reading a topic that has no committed offsets. A number is epoch seconds.
Start = Literal["earliest", "latest"] | float


class Messages(NamedTuple):
    values: Sequence[bytes]
    keys: Sequence[bytes | None] | None = None
    headers: Sequence[Headers] | None = None


class Source(Protocol):
    """Records that are read without a consumer group."""

    def read(self, timeout_seconds: float) -> Batch | None:
        """What is there, as soon as anything is; an empty batch after the timeout; None at the end."""

    def close(self) -> None: ...


class Sink(Protocol):
    """Output that is written outside a transaction."""

    max_message_bytes: int | None

    def write(self, messages: Messages) -> None:
        """Return once the messages are delivered, or raise."""

    def close(self) -> None: ...


class Pipeline(Protocol):
    """Sources, sinks and the place where state lives, which move forward together."""

    @property
    def keeps_state(self) -> bool:
        """Whether a later run can go on from this one."""

    @property
    def engine(self) -> Engine | None:
        """None until state is loaded, and while it is being restored."""

    def poll(self) -> Batch | None:
        """The next records, perhaps none, within about a second; None at the end of the input."""

    def commit(self, batch: Batch, outcome: Outcome) -> bool:
        """Publish and store. False if the work was dropped, to be done again after a restore."""

    def caught_up(self) -> bool:
        """Whether all that the sources hold has been read."""

    def close(self, clean: bool) -> None:
        """Let go of everything. State is saved only if `clean`: else memory may be ahead of the output."""


class PipelineListener(Protocol):
    """What a pipeline tells the monitor."""

    def lag(self, records: Mapping[tuple[str, int], int]) -> None:
        """The backlog of every partition now owned, by topic and partition."""

    def rebalanced(self) -> None: ...

    def restored(self, seconds: float) -> None: ...

    def snapshot(self, taken_at: float, size_bytes: int) -> None:
        """The newest snapshot known, whoever wrote it."""
