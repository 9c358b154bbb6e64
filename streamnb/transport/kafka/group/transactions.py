"""The commit order. docs/guarantees.md numbers the same steps."""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from streamnb.engine import Engine
from streamnb.engine.join.formats import ShardEntry, StreamProgress
from streamnb.engine.records import Batch, Outcome
from streamnb.transport.kafka.clients.protocol import CommittedOffset, Partition, Producer, Write
from streamnb.transport.kafka.group.context import ReplicaContext
from streamnb.transport.kafka.group.owned_shards import OwnedShards
from streamnb.transport.kafka.io.feed import Feed
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.state.formats import (
    Format1Checkpoint,
    SourceCheckpoint,
    Watermark,
    to_offset_metadata,
)
from streamnb.transport.kafka.state.journal import Journal
from streamnb.transport.kafka.state.pending import transfer_write
from streamnb.transport.protocol import FilePosition

KEEP_ALIVE_SECONDS = 60.0  # an idle replica commits this often, to store stream time and keep its offsets
# Other replicas' shards wait for our watermark, so this is how late their expiry and assumed labels may be.
_WATERMARKS_IN_DEADLINE = 20
_LEAST_WATERMARK_SECONDS = 1.0


class OffsetCommitter:
    """The committer of a replica's offsets, which keeps them as last committed."""

    def __init__(self, runtime: Runtime, producer: Producer, group_metadata: object) -> None:
        self._runtime = runtime
        self.producer = producer
        self.group_metadata = group_metadata
        self.committed: dict[Partition, CommittedOffset] = {}
        self.committed_at = -math.inf

    def commit(
        self,
        offsets: Mapping[Partition, int],
        checkpoints: Mapping[Partition, SourceCheckpoint | Format1Checkpoint],
    ) -> None:
        """Commit the open transaction. Unmoved offsets go too, so that the broker checks the generation."""
        positions = {
            key: CommittedOffset(offset, to_offset_metadata(checkpoints[key]))
            for key, offset in offsets.items()
        }
        self.producer.commit(positions, self.group_metadata)
        self.committed, self.committed_at = positions, self._runtime.monotonic()


class Transactions:
    """The writer of a batch's outputs, changelog entries, transfers and offsets, in one transaction."""

    def __init__(
        self,
        context: ReplicaContext,
        engine: Engine,
        journal: Journal,
        shards: OwnedShards,
        committer: OffsetCommitter,
        writer: str,
    ) -> None:
        self.checkpoints: dict[Partition, SourceCheckpoint] = {}  # of the owned partitions, as last committed
        self._context = context
        self._runtime = context.runtime
        self._engine = engine
        self._journal = journal
        self._shards = shards
        self._committer = committer
        self._writer = writer
        labels = context.config.labels
        deadline_seconds = labels.assume_delay_seconds if labels.assumes else labels.window_seconds
        seconds = deadline_seconds / _WATERMARKS_IN_DEADLINE
        self._watermark_seconds = min(max(seconds, _LEAST_WATERMARK_SECONDS), KEEP_ALIVE_SECONDS)
        self._announced: Watermark | None = None
        self._announced_at = -math.inf

    def commit_soon(self) -> None:
        """Make the next batch a transaction, even if it is empty, with a watermark for every other shard."""
        self._committer.committed_at = self._announced_at = -math.inf

    def commit(
        self,
        batch: Batch,
        outcome: Outcome,
        feed: Feed,
        watermark: Watermark,
        labels_file: FilePosition | None,
    ) -> bool:
        """Commit the batch, and say whether that took a transaction.

        After a failure the engine is ahead of Kafka, and must be dropped.
        """
        if not (offsets := feed.positions()):
            return False
        updates, entries = self._engine.take_updates(), self._engine.store.take_entries()
        transfers = self._transfers(watermark)
        did_work = (
            batch.values or updates or entries or transfers or outcome.dead_letters or self._has_forgotten()
        )
        if not did_work and self._runtime.monotonic() - self._committer.committed_at <= KEEP_ALIVE_SECONDS:
            return False
        # 1. Write to the sinks that a transaction cannot hold: files and other clusters.
        published = self._context.outputs.publish(batch, outcome)
        with self._context.batch_limit.adapting(batch, outcome):
            # 2. Begin a transaction.
            self._committer.producer.begin()
            # 3. Send remembered events, model updates, transfers, predictions, routes and dead letters.
            to_pending, to_journal = self._shards.writes(entries), self._journal.writes(updates)
            ranges = self._committer.producer.deliver([*to_pending, *to_journal, *transfers, *published])
            self._shards.wrote(entries, ranges[: len(to_pending)])
            if to_journal:
                self._journal.wrote(ranges[len(to_pending)])
            # 4. Add the offsets and checkpoints, under the generation that has the partitions, and commit.
            checkpoints = self._checkpoints(feed.hold_time, labels_file)
            self._committer.commit(offsets, checkpoints)
        self.checkpoints = checkpoints
        return True

    def _transfers(self, watermark: Watermark) -> list[Write]:
        store, now = self._engine.store, self._runtime.monotonic()
        transfers = {transfer.shard: transfer for transfer in store.take_transfers()}
        # A reader that has caught up says so at once, since others may have been waiting for it.
        has_jumped = self._announced is not None and self._announced.is_behind and not watermark.is_behind
        waited_seconds = now - self._announced_at
        if waited_seconds >= (_LEAST_WATERMARK_SECONDS if has_jumped else self._watermark_seconds):
            others = (number for number in range(store.shard_count) if number not in store.shards)
            transfers = {number: ShardEntry(number, b"") for number in others} | transfers
            self._announced, self._announced_at = watermark, now
        elif watermark.is_behind:
            self._announced = watermark
        topic = self._context.topics.pending
        return [
            transfer_write(topic, each, self._writer, store.shard_count, watermark)
            for each in transfers.values()
        ]

    def _has_forgotten(self) -> bool:
        for number, shard in self._engine.store.shards.items():
            stored = self.checkpoints[Partition(self._context.options.input.topic, number)].shard
            if stored is None or stored.progress.floor != shard.records.floor:
                return True
        return False

    def _checkpoints(
        self, hold_time: float, labels_file: FilePosition | None
    ) -> dict[Partition, SourceCheckpoint]:
        topic, stream = self._context.options.input.topic, self._engine.store.progress()
        if hold_time < stream.time:  # whoever goes on from here may find the hidden records committed
            stream = replace(
                stream, time=hold_time, votes=[vote for vote in stream.votes if vote <= hold_time]
            )
        checkpoints = {}
        for partition, before in sorted(self.checkpoints.items()):
            # A shard that is still loading keeps the checkpoint of its last owner.
            is_loaded = partition.topic == topic and partition.number in self._shards.numbers
            shard = self._shards.checkpoint(partition.number) if is_loaded else before.shard
            checkpoints[partition] = replace(before, writer=self._writer, stream=stream, shard=shard)
            stream = StreamProgress(stream.time)  # the rest is needed only once
        if labels_file is not None:
            first = Partition(topic, 0)
            checkpoints[first] = replace(checkpoints[first], labels_file=labels_file)
        return checkpoints
