"""One assignment's worth of a replica: restored from Kafka, used until anything fails, then thrown away."""

import logging
import time
import uuid
from contextlib import ExitStack

from msgspec.structs import replace

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Outcome, PartitionProgress
from streamnb.state.snapshot import restore_model, take_snapshot
from streamnb.transport.kafka.clients.protocol import Assignment, Partition
from streamnb.transport.kafka.group.context import Context
from streamnb.transport.kafka.group.snapshot_scheduler import SnapshotScheduler
from streamnb.transport.kafka.group.start_position import StartPosition, find_start_position
from streamnb.transport.kafka.group.transactions import OffsetCommitter, Transactions
from streamnb.transport.kafka.io.feed import Feed
from streamnb.transport.kafka.io.reading import Progress
from streamnb.transport.kafka.layout import Sources
from streamnb.transport.kafka.outage import OutageDeadline
from streamnb.transport.kafka.state.base_snapshot import find_base_snapshot
from streamnb.transport.kafka.state.journal import Journal
from streamnb.transport.kafka.state.pending import Pending
from streamnb.transport.kafka.state.snapshot_topic import Listed, SnapshotTopic

log = logging.getLogger(__name__)

LAST_CATCH_UP_SECONDS = 2.0


class ActiveAssignment:
    """Making one is the restore: the same at start-up, after a rebalance and after a failure."""

    def __init__(
        self,
        context: Context,
        assignment: Assignment,
        sources: Sources,
        patience: OutageDeadline,
        progress: Progress,
    ) -> None:
        self._context = context
        self._writer = uuid.uuid4().hex[:16]
        self._patience = patience
        with ExitStack() as self._resources:
            footing = self._take_over(assignment, progress)
            self.engine, basis, is_outdated = self._load_snapshot(progress)
            self._replay_journal(basis, assignment.partitions == sources.partitions, progress)
            pending = self._load_pending(footing, progress)
            self._transactions = Transactions(
                self.engine, context.outputs, self._journal, pending, self._ledger
            )
            is_leader = Partition(context.options.input.topic, 0) in assignment.partitions
            self._keeper = SnapshotScheduler(
                context, self.engine, self._journal, basis, is_leader, is_outdated
            )
            self.feed = self._open_feed(footing)
            self._resources = self._resources.pop_all()
        context.events.snapshot(basis.manifest.taken_at, basis.manifest.size_bytes)

    def poll(self, timeout_seconds: float) -> Batch:
        self._keeper.turn(self._low_waters())
        batch = self.feed.read(timeout_seconds)
        self._journal.follow()
        return batch

    def commit(self, batch: Batch, outcome: Outcome, always: bool = False) -> None:
        did_commit = self._transactions.commit(batch, outcome, self.feed.positions(), always)
        if did_commit and batch.values:
            self._patience.all_is_well()

    def finish(self) -> None:
        """A clean stop: commit the clock, and leave a snapshot that makes the next start short."""
        self.commit(Batch(), Outcome(), always=True)
        self._journal.catch_up(
            OutageDeadline(LAST_CATCH_UP_SECONDS, self._context.options.input.servers).progress
        )
        self._keeper.finish(self._low_waters())

    def close(self) -> None:
        self._resources.close()

    def _take_over(self, assignment: Assignment, progress: Progress) -> StartPosition:
        """End our own earlier transaction, wait out the last owner's, and prove that the share is ours."""
        context, topics = self._context, self._context.topics
        written = [topics.pending, topics.journal, *context.outputs.topics]
        producer = context.client.producer(written, context.outputs.size_limits, context.transactional_id)
        self._resources.callback(producer.close)
        footing = find_start_position(
            context.client, context.options, assignment.partitions, progress.waiting
        )
        self._ledger = OffsetCommitter(producer, assignment.fence, footing.checkpoints)
        if footing.offsets:
            producer.begin()
            self._ledger.commit(*footing)
        return footing

    def _load_snapshot(self, progress: Progress) -> tuple[Engine, Listed, bool]:
        context, config = self._context, self._context.config
        basis = find_base_snapshot(context.client, context.topics, progress)
        if basis is None:  # record the config before anything is learned under it
            engine = context.make_engine(None, True)
            first = take_snapshot(config, engine.model, time.time())
            return (
                engine,
                SnapshotTopic(context.client, context.topics).write(first, era=0, journal_offset=0),
                False,
            )
        engine = context.make_engine(restore_model(config, basis.snapshot), True)
        stored = replace(config, kafka=Config().kafka, http=Config().http)
        return engine, basis.listed, basis.is_fallback or stored != basis.snapshot.config

    def _replay_journal(self, basis: Listed, is_alone: bool, progress: Progress) -> None:
        """All of it, before any scoring: a correction may subtract what another replica added."""
        client, partition = self._context.client, self._context.topics.lessons
        self._journal = Journal(
            client, partition, basis.manifest.journal_offset, self.engine.replay_updates, self._writer
        )
        self._resources.callback(self._journal.close)
        self._journal.catch_up(progress)
        if is_alone:
            self._journal.close()

    def _load_pending(self, footing: StartPosition, progress: Progress) -> Pending:
        starts = {shard: checkpoint.pending_offset for shard, checkpoint in footing.checkpoints.items()}
        marks = {
            shard: PartitionProgress(found.clock, found.floor) for shard, found in footing.checkpoints.items()
        }
        pending = Pending(self._context.topics.pending, starts, self._writer)
        self.engine.load_remembered(pending.read(self._context.client, progress), marks)
        return pending

    def _open_feed(self, footing: StartPosition) -> Feed:
        config, labels = self._context.config, self._context.options.labels
        own_times = self.engine.times_of if config.input.time else None
        labels_topic = None if labels is None else labels.topic
        feed = Feed(
            self._context.client, footing.offsets, labels_topic, config.kafka, self._patience, own_times
        )
        self._resources.callback(feed.close)
        return feed

    def _low_waters(self) -> dict[Partition, int]:
        topic = self._context.topics.pending
        return {
            Partition(topic, shard): found.pending_offset for shard, found in self._ledger.checkpoints.items()
        }
