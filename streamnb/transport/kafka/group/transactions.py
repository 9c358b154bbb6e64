"""The commit order. docs/guarantees.md numbers the same steps."""

import time
from collections.abc import Mapping

from msgspec.structs import replace

from streamnb.engine import Engine
from streamnb.engine.records import Batch, Outcome
from streamnb.transport.kafka.clients.protocol import Partition, Position, Producer
from streamnb.transport.kafka.io.outputs import Outputs
from streamnb.transport.kafka.state.formats import Checkpoint, to_note
from streamnb.transport.kafka.state.journal import Journal
from streamnb.transport.kafka.state.pending import Pending

KEEP_ALIVE_SECONDS = 60.0  # an idle replica commits this often, for its clock and lest its offsets expire


class OffsetCommitter:
    """The group's offsets and checkpoints for one assignment, as last committed."""

    def __init__(self, producer: Producer, fence: object, checkpoints: Mapping[int, Checkpoint]) -> None:
        self.producer = producer
        self.checkpoints = checkpoints
        self._fence = fence
        self._committed_at = 0.0

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self._committed_at > KEEP_ALIVE_SECONDS

    def commit(self, offsets: Mapping[Partition, int], checkpoints: Mapping[int, Checkpoint]) -> None:
        """End the open transaction. The offsets are its fence, so all of them go, moved or not."""
        notes = {shard: to_note(checkpoint) for shard, checkpoint in checkpoints.items()}
        positions = {key: Position(offset, notes[key.number]) for key, offset in offsets.items()}
        self.producer.commit(positions, self._fence)
        self.checkpoints, self._committed_at = checkpoints, time.monotonic()


class Transactions:
    def __init__(
        self, engine: Engine, outputs: Outputs, journal: Journal, pending: Pending, ledger: OffsetCommitter
    ) -> None:
        self._engine = engine
        self._outputs = outputs
        self._journal = journal
        self._pending = pending
        self._ledger = ledger

    def commit(self, batch: Batch, outcome: Outcome, offsets: Mapping[Partition, int], always: bool) -> bool:
        """Whether a transaction was needed. After a failure, memory is ahead of Kafka and must be dropped."""
        lessons, remembered = self._engine.take_changes()
        did_work = batch.values or lessons or remembered or outcome.dead_letters or outcome.tally.forgotten
        if not offsets or not (did_work or always or self._ledger.is_stale):
            return False
        # 1. Write to the sinks that a transaction cannot hold: files and other clusters.
        published = self._outputs.publish(batch, outcome)
        # 2. Begin a transaction.
        self._ledger.producer.begin()
        # 3. Send remembered events, lessons, predictions and dead letters, and wait for the brokers.
        to_pending, to_journal = self._pending.writes(remembered), self._journal.writes(lessons)
        spans = self._ledger.producer.deliver([*to_pending, *to_journal, *published])
        self._pending.wrote(remembered, spans[: len(to_pending)])
        if to_journal:
            self._journal.wrote(spans[len(to_pending)])
        # 4. Add the offsets and checkpoints, under the generation that was given the partitions, and commit.
        self._ledger.commit(offsets, self._checkpoints())
        return True

    def _checkpoints(self) -> dict[int, Checkpoint]:
        before = self._ledger.checkpoints
        return {
            shard: replace(
                before[shard],
                clock=mark.stream_time,
                floor=mark.floor,
                pending_offset=self._pending.low_water(shard, mark.floor),
            )
            for shard, mark in self._engine.partition_progress(before).items()
        }
