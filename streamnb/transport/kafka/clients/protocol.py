"""The interface to a Kafka library. Records go in and out as columns, and no call blocks for ever.

A retriable failure is a `ClientError`, and a fatal one is another `StreamnbError`.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from streamnb.engine.records import Headers

# "stable" is where the oldest open transaction begins; a number is a time in epoch seconds.
OffsetQuery = Literal["earliest", "latest", "stable"] | float
AFTER_LAST_RECORD = -1  # the offset of a time that is later than all of a partition's records

# Called now and then during a long wait, which it may end by raising.
OnWait = Callable[[], None]

TOPIC_ID_BITS = 48


class Partition(NamedTuple):
    """A topic and a partition number."""

    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}:{self.number}"


class Records(NamedTuple):
    """Committed records of one partition, in order."""

    offsets: Sequence[int]
    timestamps_ms: Sequence[int]  # negative where there is none
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[Headers]


class Write(NamedTuple):
    """At least one record for a topic. With no partition, each goes where Java's client would put its key."""

    topic: str
    partition: int | None
    values: Sequence[bytes | None]
    keys: Sequence[bytes | None] | None = None
    headers: Sequence[Headers] | None = None
    needs_offsets: bool = True  # if not, its `OffsetRange` may be invalid


class OffsetRange(NamedTuple):
    """The offsets of a write's first record and of its last."""

    first: int
    last: int


class CommittedOffset(NamedTuple):
    """A group's committed offset, and the metadata stored with it."""

    offset: int
    metadata: str


class Assignment(NamedTuple):
    """A member's partitions in one generation of its group.

    Offsets that are committed with its `group_metadata` are refused once the group has a later generation.
    """

    partitions: frozenset[Partition]
    group_metadata: object
    generation: int


class TopicDescription(NamedTuple):
    """A topic's partition count, replication factor and id."""

    partitions: int
    replicas: int
    topic_id: int = 0  # the last `TOPIC_ID_BITS` of it; 0 from a broker before 2.8


class SizeLimits(NamedTuple):
    """The least and the greatest `max.message.bytes` of the topics that a producer writes."""

    least_bytes: int
    most_bytes: int


class Reader(Protocol):
    """A consumer that reads committed records from given offsets, outside any group."""

    def fetch(self, timeout_seconds: float) -> Mapping[Partition, Records]:
        """Return what has arrived, as soon as anything has."""

    def position(self, partition: Partition) -> int:
        """The offset below which all was fetched, or is a transaction marker or an aborted record."""

    def pause(self, partitions: Collection[Partition]) -> None: ...

    def resume(self, partitions: Collection[Partition]) -> None: ...

    def close(self) -> None: ...


class Member(Protocol):
    """A consumer group's member. It fetches nothing, so a rebalance cannot disturb a reader's position."""

    def poll(self, join_seconds: float) -> Assignment | None:
        """Return the assignment, as one object for each generation, or None if a join is not over in time."""

    def rejoin(self) -> None:
        """Join again at the next poll. The group rebalances if this member is its leader."""

    def close(self) -> None: ...


class Producer(Protocol):
    """A producer, transactional or not. It must not be used again after any failure."""

    def begin(self) -> None: ...

    def deliver(self, writes: Sequence[Write]) -> list[OffsetRange]:
        """Send the records, and return once the brokers have them all."""

    def commit(self, positions: Mapping[Partition, CommittedOffset], group_metadata: object) -> None:
        """Add the offsets to the transaction, and commit it. After a failure the outcome is unknown."""

    def close(self) -> None:
        """Close, and abort an open transaction if that can be done at once."""


class Admin(Protocol):
    """An admin client, which any thread may call."""

    def identity(self) -> Hashable:
        """A value that is equal for two addresses of one cluster."""

    def describe(self, topic: str) -> TopicDescription | None:
        """Describe the topic, or return None if there is none."""

    def settings(self, topic: str) -> dict[str, str]:
        """The topic's settings, or nothing if they may not be read."""

    def create(self, topic: str, partitions: int, settings: Mapping[str, str], replicas: int = -1) -> None:
        """Create the topic unless it exists. -1 replicas are the cluster's default."""

    def offsets(self, partitions: Collection[Partition], query: OffsetQuery) -> dict[Partition, int]:
        """Look up offsets. Only the answer for a time can be negative, and is then `AFTER_LAST_RECORD`."""

    def delete_before(self, offsets: Mapping[Partition, int]) -> None: ...

    def members(self, group: str) -> int: ...

    def committed_partitions(self, group: str) -> frozenset[Partition]:
        """The partitions on which the group has an offset."""

    def assigned(self, group: str) -> frozenset[Partition] | None:
        """The partitions of all the group's members, or None unless the group is stable."""


class Client(Protocol):
    """A connection to one cluster, which makes its readers, members and producers."""

    @property
    def admin(self) -> Admin: ...

    @property
    def throttled_seconds(self) -> float:
        """For how long, in all, brokers have held it back because of a quota."""

    def reader(self, offsets: Mapping[Partition, int], partition_bytes: int) -> Reader:
        """Open a reader. `partition_bytes` is how much one request asks of each partition."""

    def member(self, group: str, instance: str | None, topics: Sequence[str]) -> Member: ...

    def producer(self, topics: Collection[str], limits: SizeLimits, transactional_id: str | None) -> Producer:
        """Open a producer. A transactional id fences its earlier producers, and ends their transaction."""

    def committed(
        self, group: str, partitions: Collection[Partition], on_wait: OnWait
    ) -> dict[Partition, CommittedOffset]:
        """The offsets that the group has for these partitions, once no open transaction holds any."""

    def close(self) -> None: ...
