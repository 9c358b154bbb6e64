"""Setting a group up: fixing its number of shards, and giving every partition an offset and a checkpoint.

The owner of the input's first partition does it while the others wait: for a new group, for one whose offsets
were reset, and for one in format 1.
"""

from collections.abc import Mapping

from streamnb.errors import UsageError
from streamnb.transport.addresses import KafkaAddress
from streamnb.transport.kafka.clients.protocol import CommittedOffset, Partition
from streamnb.transport.kafka.group.context import ReplicaContext
from streamnb.transport.kafka.group.start_position import (
    StartPosition,
    checked_offsets,
    expired_error,
    find_start_position,
    read_checkpoints,
)
from streamnb.transport.kafka.group.transactions import OffsetCommitter
from streamnb.transport.kafka.group.upgrade import upgrade_group
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.state.formats import ChangelogChunk, Format1Checkpoint, SourceCheckpoint, decode
from streamnb.transport.kafka.state.reading import read_range
from streamnb.transport.kafka.topics import partitions_of, require_topic
from streamnb.transport.kafka.topology import SourceTopics, start_offsets

_WAIT_SECONDS = 0.25


def find_first_position(
    context: ReplicaContext,
    sources: SourceTopics,
    owned: frozenset[Partition],
    committer: OffsetCommitter,
    callbacks: ReadCallbacks,
) -> tuple[SourceCheckpoint, StartPosition]:
    """Any checkpoint of the group, and the start on these partitions, once the group has been set up."""
    client, options = context.client, context.options
    first = Partition(options.input.topic, 0)

    def committed(partitions: frozenset[Partition]) -> dict[Partition, CommittedOffset]:
        return client.committed(options.group, partitions, callbacks.waiting) if partitions else {}

    own = committed(owned)
    group = _any_checkpoint(own)
    if group is None and first in owned:
        everything = own | committed(sources.partitions - owned)
        if (group := _any_checkpoint(everything)) is None:
            start = _set_up(context, sources, everything, committer, callbacks)
            group, own = start.checkpoints[first], {key: committer.committed[key] for key in owned}
    elif group is None:
        while (group := _any_checkpoint(committed(frozenset([first])))) is None:
            context.runtime.sleep(_WAIT_SECONDS)
            callbacks.advanced()  # an upgrade may take long, and its replica has a deadline of its own
        own = committed(owned)
    if group.shards > sources.input_partitions:
        raise UsageError(
            f"the group {options.group} needs {group.shards} partitions in {first.topic}, one for each "
            f"shard of its remembered events. To go on: kafka-topics.sh --alter --topic {first.topic} "
            f"--partitions {group.shards}"
        )
    return group, find_start_position(client.admin, options, owned, own, group)


def _any_checkpoint(committed: Mapping[Partition, CommittedOffset]) -> SourceCheckpoint | None:
    return next(
        (each for each in read_checkpoints(committed).values() if isinstance(each, SourceCheckpoint)), None
    )


def _set_up(
    context: ReplicaContext,
    sources: SourceTopics,
    committed: Mapping[Partition, CommittedOffset],
    committer: OffsetCommitter,
    callbacks: ReadCallbacks,
) -> StartPosition:
    admin, options, topic = context.client.admin, context.options, context.topics.pending
    pending = partitions_of(topic, require_topic(admin, KafkaAddress(options.input.servers, topic)))
    earliest, ends = (admin.offsets(pending, query) for query in ("earliest", "latest"))
    offsets = checked_offsets(admin, committed)
    for partition in pending:  # offsets are committed before the first write
        if ends[partition] and partition.number not in {source.number for source in offsets}:
            raise expired_error(options, partition.number)
    old = {
        key: each for key, each in read_checkpoints(committed).items() if isinstance(each, Format1Checkpoint)
    }
    first, start = Partition(options.input.topic, 0), options.start
    if first in offsets:  # --start is for a new group
        start = old[first].since if first in old and old[first].since else "earliest"
    since = context.runtime.time() if start == "latest" else 0.0 if start == "earliest" else float(start)
    if fresh := sorted(sources.partitions - offsets.keys()):
        offsets |= start_offsets(admin, fresh, start)
    stored_shards = None if old else _stored_shard_count(context, earliest, ends, callbacks)
    group = SourceCheckpoint(stored_shards or min(len(pending), sources.input_partitions), since)
    if old or stored_shards == 0:
        held = {partition: (earliest[partition], ends[partition]) for partition in pending}
        return upgrade_group(context, group, offsets, old, held, committer, callbacks)
    position = StartPosition(offsets, dict.fromkeys(offsets, group))
    committer.producer.begin()
    committer.commit(position.offsets, position.checkpoints)
    return position


def _stored_shard_count(
    context: ReplicaContext,
    earliest: Mapping[Partition, int],
    ends: Mapping[Partition, int],
    callbacks: ReadCallbacks,
) -> int | None:
    """The number of shards that `pending` was written for: 0 in format 1, and None if it is empty."""
    count = None
    for record in read_range(context.client, earliest, ends, callbacks):
        if count := decode(ChangelogChunk, record.value, record.where).shards:
            break
    return count
