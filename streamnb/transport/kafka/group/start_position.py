"""Where a replica takes up its partitions: at the group's offsets or, where it has none, at --start."""

import logging
import math
import time
from collections.abc import Collection
from typing import NamedTuple

from streamnb.errors import StateError
from streamnb.transport.kafka.clients.protocol import Admin, Client, Partition, Position, Tick
from streamnb.transport.kafka.layout import GroupOptions
from streamnb.transport.kafka.state.formats import Checkpoint, from_note
from streamnb.transport.kafka.topics import InternalTopics
from streamnb.transport.protocol import Start

log = logging.getLogger(__name__)

_RESET = "Say where to go on, with kafka-consumer-groups.sh --reset-offsets; the model is kept"


class StartPosition(NamedTuple):
    offsets: dict[Partition, int]
    checkpoints: dict[int, Checkpoint]  # by shard


def start_offsets(admin: Admin, partitions: Collection[Partition], start: Start) -> dict[Partition, int]:
    ends = admin.offsets(partitions, "stable")
    found = ends if start == "latest" else admin.offsets(partitions, start)
    offsets = {partition: ends[partition] if offset < 0 else offset for partition, offset in found.items()}
    history = sum(max(ends[partition] - offset, 0) for partition, offset in offsets.items())
    topics = " and ".join(sorted({partition.topic for partition in partitions}))
    log.info("beginning %s with about %s records of history", topics, f"{history:,}")
    return offsets


def find_start_position(
    client: Client, options: GroupOptions, owned: Collection[Partition], tick: Tick
) -> StartPosition:
    committed = client.committed(options.group, owned, tick) if owned else {}
    _check_in_range(client.admin, committed)
    offsets = {partition: position.offset for partition, position in committed.items()}
    checkpoints = _checkpoints(committed)
    unnoted = {partition.number for partition in owned} - checkpoints.keys()
    if not unnoted and len(offsets) == len(owned):
        return StartPosition(offsets, checkpoints)
    start = _group_start(client, options, tick)
    since = time.time() if start == "latest" else 0.0 if start == "earliest" else start
    shards = [Partition(InternalTopics.of(options.group).pending, shard) for shard in unnoted]
    _check_not_expired(client.admin, options, shards, offsets)
    for shard, earliest in client.admin.offsets(shards, "earliest").items():
        # All that pending still holds is read, and what has had its time is forgotten again.
        checkpoints[shard.number] = Checkpoint(-math.inf, 0, earliest, since)
    if fresh := [partition for partition in owned if partition not in offsets]:
        offsets |= start_offsets(client.admin, fresh, start)
    return StartPosition(offsets, checkpoints)


def _checkpoints(committed: dict[Partition, Position]) -> dict[int, Checkpoint]:
    """Both topics' offsets carry their shard's. They differ only if the group ran a while without labels."""
    notes = [
        (partition.number, checkpoint)
        for partition, position in committed.items()
        if (checkpoint := from_note(position.note, f"the group's offset on {partition}"))
    ]
    return dict(sorted(notes, key=lambda note: (note[1].pending_offset, note[1].floor, note[1].clock)))


def _group_start(client: Client, options: GroupOptions, tick: Tick) -> Start:
    """--start counts once. Partitions that the group meets later begin at the same time as its first did."""
    first = client.committed(options.group, [Partition(options.input.topic, 0)], tick)
    if not first:
        return options.start
    checkpoint = _checkpoints(first).get(0)
    return checkpoint.since if checkpoint and checkpoint.since else "earliest"


def _check_in_range(admin: Admin, committed: dict[Partition, Position]) -> None:
    earliest, ends = admin.offsets(committed, "earliest"), admin.offsets(committed, "latest")
    for partition, (offset, _) in committed.items():
        if offset < earliest[partition]:
            lost = f"{earliest[partition] - offset:,} records have aged out of {partition} unread"
            raise StateError(
                f"{lost}: the group is at offset {offset}, and it begins at {earliest[partition]}. {_RESET}"
            )
        if offset > ends[partition]:
            gap = f"the group is at offset {offset} of {partition}, which ends at {ends[partition]}"
            raise StateError(f"{gap}: the topic was cut short or made anew. {_RESET}")


def _check_not_expired(
    admin: Admin, options: GroupOptions, shards: list[Partition], offsets: dict[Partition, int]
) -> None:
    """Offsets are committed before a shard's first write, so one that was written has had them."""
    placed = {partition.number for partition in offsets}
    for shard, end in admin.offsets(shards, "latest").items():
        if end > 0 and shard.number not in placed:
            raise StateError(
                f"the group {options.group} has run before, but has no offset on partition {shard.number} of "
                f"{options.input.topic}: its offsets have expired or were deleted, "
                f"or it read another topic. {_RESET}"
            )
