"""The upgrade of a group's remembered events from format 1, in which a shard was a partition of the sources.

They are copied to the ends of `pending` in small transactions, and the last one commits the new checkpoints.
Until then the group is still in format 1, so an upgrade that is cut short begins again.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from streamnb.engine import Engine
from streamnb.engine.join.format_1 import PartitionProgress, upgrade
from streamnb.engine.join.formats import ShardProgress, StreamProgress
from streamnb.engine.join.storage import MemoryStorage
from streamnb.errors import StreamnbError
from streamnb.transport.kafka.clients.protocol import OffsetRange, Partition
from streamnb.transport.kafka.group.context import ReplicaContext
from streamnb.transport.kafka.group.start_position import StartPosition
from streamnb.transport.kafka.group.transactions import OffsetCommitter
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.state.formats import (
    ChangelogChunk,
    EntryAssembler,
    Format1Checkpoint,
    InboxPosition,
    ShardCheckpoint,
    SourceCheckpoint,
    decode,
)
from streamnb.transport.kafka.state.pending import ShardChangelog, transfer_write
from streamnb.transport.kafka.state.reading import read_range
from streamnb.transport.kafka.state.shard_loading import deleted_error

log = logging.getLogger(__name__)


class _UnkeptPages(MemoryStorage):
    """The storage of a shard that is made only for its changelog."""

    def append(self, header: bytes, pages: Sequence[bytes], end: int, time: float) -> int:
        return 0


def upgrade_group(
    context: ReplicaContext,
    group: SourceCheckpoint,
    offsets: dict[Partition, int],
    stored: Mapping[Partition, Format1Checkpoint],
    held: Mapping[Partition, tuple[int, int]],
    committer: OffsetCommitter,
    callbacks: ReadCallbacks,
) -> StartPosition:
    """Copy what the `held` offsets of `pending` have, and commit the sources' offsets in format 2."""
    log.info("upgrading the group's remembered events from format 1")
    old = _newest_by_number(stored, held, group.since)
    unchanged = {key: old[key.number] for key in offsets if key.number in old}
    engine, writer, producer = Engine(context.config), context.runtime.new_id()[:16], committer.producer
    store = engine.store
    store.resume(group.shards, StreamProgress())
    changelogs, inboxes = {}, {}
    for number in range(group.shards):
        store.add_shard(shard := store.new_shard(number, _UnkeptPages()))
        shard.finish_loading(ShardProgress(), has_changelog=True)
        partition = Partition(context.topics.pending, number)
        end = held[partition][1]
        changelogs[number], inboxes[number] = (
            ShardChangelog(partition, math.inf, end),
            InboxPosition(end, end),
        )
    progress = {number: PartitionProgress(each.stream_time, each.floor) for number, each in old.items()}
    for _ in upgrade(store, partial(_read, context, old, held, callbacks), progress, engine.decode_stored):
        entries = store.take_entries()
        writes = [
            changelogs[each.shard].write(each, writer, group.shards, inboxes[each.shard]) for each in entries
        ]
        writes += [
            transfer_write(context.topics.pending, each, writer, group.shards)
            for each in store.take_transfers()
        ]
        producer.begin()
        for entry, written in zip(entries, producer.deliver(writes), strict=False):
            changelogs[entry.shard].add(written, 0, entry.end)
        committer.commit({key: offsets[key] for key in unchanged}, unchanged)
        callbacks.advanced()
    checkpoints = dict.fromkeys(offsets, replace(group, stream=store.progress()))
    for number, changelog in changelogs.items():
        source = Partition(context.options.input.topic, number)
        progress_now, start = store.shards[number].progress(), inboxes[number].offset
        shard_checkpoint = ShardCheckpoint(writer, progress_now, start, changelog.end_offset, inboxes[number])
        checkpoints[source] = replace(checkpoints[source], shard=shard_checkpoint)
    producer.begin()
    committer.commit(offsets, checkpoints)
    _empty_spare(context, {key: end for key, (_, end) in held.items() if key.number >= group.shards})
    return StartPosition(offsets, checkpoints)


def _empty_spare(context: ReplicaContext, ends: Mapping[Partition, int]) -> None:
    """Empty the partitions of `pending` that only the labels' extra partitions had: no shard trims them."""
    try:
        if ends:
            context.client.admin.delete_before(ends)
    except StreamnbError as error:
        log.warning(
            "the upgrade no longer needs the records in %s, which hold users' text; "
            "delete them with kafka-delete-records.sh (%s)",
            ", ".join(map(str, sorted(ends))),
            error,
        )


def _newest_by_number(
    stored: Mapping[Partition, Format1Checkpoint], held: Mapping[Partition, tuple[int, int]], since: float
) -> dict[int, Format1Checkpoint]:
    """Each old shard's checkpoint. Its two topics' differ only if the group ran a while without labels."""
    # Without one, all that pending still holds is read, and what is past its window expires again.
    old = {
        key.number: Format1Checkpoint(-math.inf, 0, earliest, since) for key, (earliest, _) in held.items()
    }
    in_order = sorted(
        stored.items(), key=lambda pair: (pair[1].pending_offset, pair[1].floor, pair[1].stream_time)
    )
    return old | {partition.number: checkpoint for partition, checkpoint in in_order}


def _read(
    context: ReplicaContext,
    old: Mapping[int, Format1Checkpoint],
    held: Mapping[Partition, tuple[int, int]],
    callbacks: ReadCallbacks,
) -> Iterator[bytes]:
    starts = {partition: old[partition.number].pending_offset for partition in held}
    for partition, (earliest, end) in held.items():
        if not earliest <= starts[partition] <= end:
            raise deleted_error(partition, starts[partition], OffsetRange(earliest, end))
    assemblers = defaultdict[Partition, EntryAssembler](EntryAssembler)
    for record in read_range(context.client, starts, {key: end for key, (_, end) in held.items()}, callbacks):
        chunk = decode(ChangelogChunk, record.value, record.where)
        if not chunk.shards and (data := assemblers[record.partition].add(chunk, record.where)) is not None:
            yield data
