"""Where a replica starts on its partitions: at the group's offsets or, where it has none, at --start."""

import logging
from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from streamnb.errors import StateError
from streamnb.transport.kafka.clients.protocol import Admin, CommittedOffset, Partition
from streamnb.transport.kafka.group.topic_ids import TopicIds
from streamnb.transport.kafka.state.formats import Format1Checkpoint, SourceCheckpoint, from_offset_metadata
from streamnb.transport.kafka.topology import GroupOptions, start_offsets

log = logging.getLogger(__name__)

_RESET_ADVICE = "Say where to go on, with kafka-consumer-groups.sh --reset-offsets; the model is kept"


class StartPosition(NamedTuple):
    """The offsets to read the sources from, and the checkpoints to restore the join from."""

    offsets: dict[Partition, int]
    checkpoints: dict[Partition, SourceCheckpoint]
    topic_ids: Mapping[str, int] = {}  # of the topics that the offsets are in


def read_checkpoints(
    committed: Mapping[Partition, CommittedOffset],
) -> dict[Partition, SourceCheckpoint | Format1Checkpoint]:
    """The checkpoints of these offsets. One that another program set has none."""
    return {
        partition: checkpoint
        for partition, position in committed.items()
        if (checkpoint := from_offset_metadata(position.metadata, f"the group's offset on {partition}"))
    }


def find_start_position(
    admin: Admin,
    options: GroupOptions,
    partitions: Collection[Partition],
    committed: Mapping[Partition, CommittedOffset],
    group: SourceCheckpoint,
) -> StartPosition:
    """The start on some partitions of a group that has been set up. `group` is any of its checkpoints."""
    ids, stored = TopicIds(admin, options), read_checkpoints(committed)
    ids.check_internal(stored.values())
    # A broker deletes a topic's offsets with it, but a running replica may have committed them again.
    replaced = [
        key
        for key in partitions
        if ids.has_replaced(key.topic, stored.get(key) if key in committed else group)
    ]
    if any(key.topic == options.input.topic for key in replaced):
        raise ids.input_error()
    offsets = checked_offsets(admin, {key: each for key, each in committed.items() if key not in replaced})
    if replaced:  # labels are upserts, so those that are sent again do no harm
        log.warning("the topic %s was deleted and made again: reading it from its start", replaced[0].topic)
        offsets |= start_offsets(admin, replaced, "earliest")
    checkpoints = {}
    for partition in sorted(partitions):
        has_shard = partition.topic == options.input.topic and partition.number < group.shards
        if has_shard and partition not in offsets:
            raise expired_error(options, partition.number)
        found = stored.get(partition)
        if has_shard and isinstance(found, Format1Checkpoint):
            log.warning(
                "the first release ran on %s after the upgrade: the events it remembered are lost", partition
            )
        checkpoints[partition] = (
            found if isinstance(found, SourceCheckpoint) else SourceCheckpoint(group.shards, group.since)
        )
    if fresh := [partition for partition in partitions if partition not in offsets]:
        offsets |= start_offsets(admin, fresh, group.since or "earliest")
    checkpoints = {key: replace(each, topic_ids=ids.stored) for key, each in checkpoints.items()}
    return StartPosition(offsets, checkpoints, ids.by_name)


def checked_offsets(admin: Admin, committed: Mapping[Partition, CommittedOffset]) -> dict[Partition, int]:
    """The offsets, or a `StateError` if a partition no longer reaches its own."""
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
    return {partition: position.offset for partition, position in committed.items()}


def expired_error(options: GroupOptions, number: int) -> StateError:
    return StateError(
        f"the group {options.group} has run before, but has no offset on partition {number} of "
        f"{options.input.topic}: its offsets have expired or were deleted, "
        f"the topic was deleted and made again, or it read another topic. {_RESET_ADVICE}"
    )
