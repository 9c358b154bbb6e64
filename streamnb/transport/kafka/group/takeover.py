"""Taking over partitions and their shards in the background, while the replica goes on scoring."""

from collections.abc import Collection, Mapping
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from streamnb.errors import StateError, UsageError
from streamnb.transport.kafka.background import Result
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Partition
from streamnb.transport.kafka.group.context import ReplicaContext
from streamnb.transport.kafka.group.start_position import StartPosition, find_start_position
from streamnb.transport.kafka.group.task import Task
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.state.formats import ShardCheckpoint, SourceCheckpoint
from streamnb.transport.kafka.state.shard_loading import LoadedShard, ShardLoader
from streamnb.transport.kafka.topology import SourceTopics, describe_sources


class SingleReplicaError(UsageError):
    """The group has a second replica, though its labels come from a file."""


class Claim(NamedTuple):
    """Where gained partitions go on from."""

    sources: SourceTopics
    start: StartPosition
    journal_end: int  # all that their earlier owners learned is below this offset


def check_assignment(context: ReplicaContext, assigned: frozenset[Partition]) -> SourceTopics:
    """Describe the sources, and raise if this replica cannot serve its part of them."""
    sources = describe_sources(context.client.admin, context.options)
    if not assigned <= sources.partitions:
        raise ClientError("the group was assigned partitions that this broker does not know yet")
    if context.has_labels_file and assigned != sources.partitions:
        raise SingleReplicaError(
            f"--labels is a file, so the group {context.options.group} cannot have a second replica: "
            "each would apply every label"
        )
    return sources


class Takeover:
    """At most one search for gained partitions' offsets, and one load of shards, at a time."""

    def __init__(self, context: ReplicaContext, loader: ShardLoader) -> None:
        self._context = context
        self._loader = loader
        self._claim: Task[Claim] | None = None
        self._load: Task[list[LoadedShard]] | None = None
        self._load_ended: Future[None] | None = None  # two loads must not write to the cache at once
        self.loading: Collection[int] = ()

    @property
    def is_claiming(self) -> bool:
        return self._claim is not None

    def claim(
        self, assigned: frozenset[Partition], gained: Collection[Partition], group: SourceCheckpoint
    ) -> None:
        if self._claim is not None:
            self._claim.abandon()
        self._claim = Task(
            self._context.runtime,
            "the offsets of the partitions gained",
            partial(self._find, assigned, gained, group),
            self._callbacks(),
        )

    def claimed(self) -> Claim | None:
        claim = None if self._claim is None else _result(self._claim)
        if claim is not None:
            self._claim = None
        return claim

    def load(self, checkpoints: Mapping[int, ShardCheckpoint | None]) -> None:
        self.loading = set(checkpoints)
        work = partial(self._loader.load, checkpoints)
        self._load = Task(
            self._context.runtime, "the shards gained", work, self._callbacks(), self._load_ended
        )

    def loaded(self) -> list[LoadedShard] | None:
        shards = None if self._load is None else _result(self._load)
        if shards is not None:
            self._load, self.loading = None, ()
        return shards

    def abandon_load(self) -> None:
        if self._load is not None:
            self._load_ended, self._load, self.loading = self._load.abandon(), None, ()

    def close(self) -> None:
        self.abandon_load()
        if self._claim is not None:
            self._context.runtime.wait(self._claim.abandon())
        if self._load_ended is not None:
            self._context.runtime.wait(self._load_ended)

    def _callbacks(self) -> ReadCallbacks:
        return self._context.new_outage_deadline().callbacks

    def _find(
        self,
        assigned: frozenset[Partition],
        gained: Collection[Partition],
        group: SourceCheckpoint,
        callbacks: ReadCallbacks,
    ) -> Claim:
        client, options, journal = (
            self._context.client,
            self._context.options,
            self._context.topics.journal_partition,
        )
        sources = check_assignment(self._context, assigned)
        committed = client.committed(options.group, gained, callbacks.waiting) if gained else {}
        start = find_start_position(client.admin, options, gained, committed, group)
        return Claim(sources, start, client.admin.offsets([journal], "latest")[journal])


def _result(task: Task[Result]) -> Result | None:
    try:
        return task.result()
    except StateError as error:
        # A later owner may have moved on meanwhile. A restore first proves the partitions ours, and can tell.
        raise ClientError(str(error)) from None
