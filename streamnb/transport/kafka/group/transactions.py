"""The commit order. docs/guarantees.md numbers the same steps."""

from collections.abc import Mapping

from msgspec.structs import replace

from streamnb.engine import Engine
from streamnb.engine.records import Batch, Outcome
from streamnb.transport.kafka.clients.protocol import CommittedOffset, Partition, Producer
from streamnb.transport.kafka.io.outputs import Outputs
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.state.formats import ShardCheckpoint, to_offset_metadata
from streamnb.transport.kafka.state.journal import Journal
from streamnb.transport.kafka.state.pending import PendingChangelog

KEEP_ALIVE_SECONDS = 60.0  # an idle replica commits this often, to store stream time and keep its offsets


class OffsetCommitter:
    """The committer of one assignment's offsets, which keeps the checkpoints as last committed."""

    def __init__(
        self,
        runtime: Runtime,
        producer: Producer,
        group_metadata: object,
        checkpoints: Mapping[int, ShardCheckpoint],
    ) -> None:
        self._runtime = runtime
        self.producer = producer
        self.checkpoints = checkpoints
        self._group_metadata = group_metadata
        self._committed_at = 0.0

    @property
    def is_stale(self) -> bool:
        return self._runtime.monotonic() - self._committed_at > KEEP_ALIVE_SECONDS

    def commit(self, offsets: Mapping[Partition, int], checkpoints: Mapping[int, ShardCheckpoint]) -> None:
        """Commit the open transaction. Unmoved offsets go too, so that the broker checks the generation."""
        metadata = {shard: to_offset_metadata(checkpoint) for shard, checkpoint in checkpoints.items()}
        positions = {key: CommittedOffset(offset, metadata[key.number]) for key, offset in offsets.items()}
        self.producer.commit(positions, self._group_metadata)
        self.checkpoints, self._committed_at = checkpoints, self._runtime.monotonic()


class Transactions:
    """The writer of a batch's outputs, changelog entries and offsets, in one transaction."""

    def __init__(
        self,
        runtime: Runtime,
        engine: Engine,
        outputs: Outputs,
        journal: Journal,
        pending: PendingChangelog,
        committer: OffsetCommitter,
    ) -> None:
        self._runtime = runtime
        self._engine = engine
        self._outputs = outputs
        self._journal = journal
        self._pending = pending
        self._committer = committer

    def commit(self, batch: Batch, outcome: Outcome, offsets: Mapping[Partition, int], always: bool) -> bool:
        """Commit the batch, and say whether that took a transaction.

        After a failure the engine is ahead of Kafka, and must be dropped.
        """
        updates, remembered = self._engine.take_changes()
        did_work = batch.values or updates or remembered or outcome.dead_letters or outcome.tally.forgotten
        if not offsets or not (did_work or always or self._committer.is_stale):
            return False
        # 1. Write to the sinks that a transaction cannot hold: files and other clusters.
        published = self._outputs.publish(batch, outcome)
        # 2. Begin a transaction.
        self._committer.producer.begin()
        # 3. Send remembered events, model updates, predictions and dead letters, and wait for the brokers.
        to_pending, to_journal = self._pending.writes(remembered), self._journal.writes(updates)
        ranges = self._committer.producer.deliver([*to_pending, *to_journal, *published])
        self._pending.wrote(remembered, ranges[: len(to_pending)], self._runtime.time())
        if to_journal:
            self._journal.wrote(ranges[len(to_pending)])
        # 4. Add the offsets and checkpoints, under the generation that was given the partitions, and commit.
        self._committer.commit(offsets, self._checkpoints())
        return True

    def _checkpoints(self) -> dict[int, ShardCheckpoint]:
        before = self._committer.checkpoints
        return {
            shard: replace(
                before[shard],
                stream_time=progress.stream_time,
                floor=progress.floor,
                pending_offset=self._pending.restore_offset(shard, progress.floor),
            )
            for shard, progress in self._engine.partition_progress(before).items()
        }
