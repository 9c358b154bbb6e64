"""Where a replica starts on its partitions: at the group's offsets or, where it has none, at --start."""

import math
from collections.abc import Collection
from typing import NamedTuple

from streamnb.errors import StateError
from streamnb.transport.kafka.clients.protocol import Admin, Client, CommittedOffset, OnWait, Partition
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.state.formats import ShardCheckpoint, from_offset_metadata
from streamnb.transport.kafka.topics import InternalTopics
from streamnb.transport.kafka.topology import GroupOptions, start_offsets
from streamnb.transport.protocol import Start

_RESET_ADVICE = "Say where to go on, with kafka-consumer-groups.sh --reset-offsets; the model is kept"


class StartPosition(NamedTuple):
    """The offsets to read the sources from, and the checkpoints to restore the join from."""

    offsets: dict[Partition, int]
    checkpoints: dict[int, ShardCheckpoint]  # by shard


def find_start_position(
    runtime: Runtime, client: Client, options: GroupOptions, owned: Collection[Partition], on_wait: OnWait
) -> StartPosition:
    committed = client.committed(options.group, owned, on_wait) if owned else {}
    _check_in_range(client.admin, committed)
    offsets = {partition: position.offset for partition, position in committed.items()}
    checkpoints = _checkpoints(committed)
    without_checkpoint = {partition.number for partition in owned} - checkpoints.keys()
    if not without_checkpoint and len(offsets) == len(owned):
        return StartPosition(offsets, checkpoints)
    start = _group_start(client, options, on_wait)
    since = runtime.time() if start == "latest" else 0.0 if start == "earliest" else start
    shards = [Partition(InternalTopics.of(options.group).pending, shard) for shard in without_checkpoint]
    _check_not_expired(client.admin, options, shards, offsets)
    for shard, earliest in client.admin.offsets(shards, "earliest").items():
        # All that pending still holds is read, and what is past its window expires again.
        checkpoints[shard.number] = ShardCheckpoint(-math.inf, 0, earliest, since)
    if fresh := [partition for partition in owned if partition not in offsets]:
        offsets |= start_offsets(client.admin, fresh, start)
    return StartPosition(offsets, checkpoints)


def _checkpoints(committed: dict[Partition, CommittedOffset]) -> dict[int, ShardCheckpoint]:
    """Each shard's newest checkpoint. Its two topics' differ only if the group ran a while without labels."""
    found = [
        (partition.number, checkpoint)
        for partition, position in committed.items()
        if (checkpoint := from_offset_metadata(position.metadata, f"the group's offset on {partition}"))
    ]
    return dict(sorted(found, key=lambda pair: (pair[1].pending_offset, pair[1].floor, pair[1].stream_time)))


def _group_start(client: Client, options: GroupOptions, on_wait: OnWait) -> Start:
    """The start for partitions without offsets: --start in a new group, else the time that it began from."""
    first = client.committed(options.group, [Partition(options.input.topic, 0)], on_wait)
    if not first:
        return options.start
    checkpoint = _checkpoints(first).get(0)
    return checkpoint.since if checkpoint and checkpoint.since else "earliest"


def _check_in_range(admin: Admin, committed: dict[Partition, CommittedOffset]) -> None:
    earliest, ends = admin.offsets(committed, "earliest"), admin.offsets(committed, "latest")
    for partition, (offset, _) in committed.items():
        if offset < earliest[partition]:
            lost = f"{earliest[partition] - offset:,} records have aged out of {partition} unread"
            raise StateError(
                f"{lost}: the group is at offset {offset}, and it begins at {earliest[partition]}. "
                f"{_RESET_ADVICE}"
            )
        if offset > ends[partition]:
            gap = f"the group is at offset {offset} of {partition}, which ends at {ends[partition]}"
            raise StateError(f"{gap}: the topic was cut short or made anew. {_RESET_ADVICE}")


def _check_not_expired(
    admin: Admin, options: GroupOptions, shards: list[Partition], offsets: dict[Partition, int]
) -> None:
    """Raise if a shard was written but has no offsets, which are committed before its first write."""
    placed = {partition.number for partition in offsets}
    for shard, end in admin.offsets(shards, "latest").items():
        if end > 0 and shard.number not in placed:
            raise StateError(
                f"the group {options.group} has run before, but has no offset on partition {shard.number} of "
                f"{options.input.topic}: its offsets have expired or were deleted, "
                f"or it read another topic. {_RESET_ADVICE}"
            )
