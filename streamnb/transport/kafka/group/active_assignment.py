"""A replica's state for one assignment: restored from Kafka, and dropped at a rebalance or a failure."""

import logging
from contextlib import ExitStack

from msgspec.structs import replace

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Outcome, PartitionProgress
from streamnb.state.snapshot import restore_model, take_snapshot
from streamnb.transport.kafka.clients.protocol import Assignment, Partition
from streamnb.transport.kafka.group.context import ReplicaContext
from streamnb.transport.kafka.group.snapshot_scheduler import SnapshotScheduler
from streamnb.transport.kafka.group.start_position import StartPosition, find_start_position
from streamnb.transport.kafka.group.transactions import OffsetCommitter, Transactions
from streamnb.transport.kafka.io.feed import Feed
from streamnb.transport.kafka.outage import OutageDeadline, ReadCallbacks
from streamnb.transport.kafka.state.base_snapshot import prepare_base_snapshot
from streamnb.transport.kafka.state.journal import Journal
from streamnb.transport.kafka.state.pending import PendingChangelog
from streamnb.transport.kafka.state.snapshot_topic import SnapshotTopic, StoredSnapshot
from streamnb.transport.kafka.topology import SourceTopics

log = logging.getLogger(__name__)

LAST_CATCH_UP_SECONDS = 2.0


class ActiveAssignment:
    """The engine, producer and readers that serve one assignment.

    The constructor is the restore. It is the same at start-up, after a rebalance and after a failure.
    """

    def __init__(
        self,
        context: ReplicaContext,
        assignment: Assignment,
        sources: SourceTopics,
        outage: OutageDeadline,
        callbacks: ReadCallbacks,
    ) -> None:
        self._context = context
        self._runtime = context.runtime
        self._writer = self._runtime.new_id()[:16]
        self._outage = outage
        with ExitStack() as self._resources:
            start = self._claim_partitions(assignment, callbacks)
            self.engine, base, is_outdated = self._load_snapshot(callbacks)
            self._replay_journal(base, assignment.partitions == sources.partitions, callbacks)
            pending = self._load_pending(start, callbacks)
            self._transactions = Transactions(
                self._runtime, self.engine, context.outputs, self._journal, pending, self._committer
            )
            is_leader = Partition(context.options.input.topic, 0) in assignment.partitions
            self._snapshots = SnapshotScheduler(
                context, self.engine, self._journal, base, is_leader, is_outdated
            )
            self.feed = self._open_feed(start)
            self._resources = self._resources.pop_all()
        context.listener.snapshot(base.manifest.taken_at, base.manifest.size_bytes)

    def poll(self, timeout_seconds: float) -> Batch:
        self._snapshots.run_if_due(self._trim_offsets())
        batch = self.feed.read(timeout_seconds)
        self._journal.follow()
        return batch

    def commit(self, batch: Batch, outcome: Outcome, always: bool = False) -> None:
        did_commit = self._transactions.commit(batch, outcome, self.feed.positions(), always)
        if did_commit and batch.values:
            self._outage.record_success()

    def finish(self) -> None:
        """Stop cleanly: commit the stream time, and leave a snapshot that makes the next start short."""
        self.commit(Batch(), Outcome(), always=True)
        deadline = OutageDeadline(self._runtime, LAST_CATCH_UP_SECONDS, self._context.options.input.servers)
        self._journal.catch_up(deadline.callbacks)
        self._snapshots.finish(self._trim_offsets())

    def close(self) -> None:
        self._resources.close()

    def _claim_partitions(self, assignment: Assignment, callbacks: ReadCallbacks) -> StartPosition:
        """End our earlier transaction, wait out the last owner's, and commit to prove the partitions ours."""
        context, topics = self._context, self._context.topics
        written = [topics.pending, topics.journal, *context.outputs.topics]
        producer = context.client.producer(written, context.outputs.size_limits, context.transactional_id)
        self._resources.callback(producer.close)
        start = find_start_position(
            self._runtime, context.client, context.options, assignment.partitions, callbacks.waiting
        )
        self._committer = OffsetCommitter(
            self._runtime, producer, assignment.group_metadata, start.checkpoints
        )
        if start.offsets:
            producer.begin()
            self._committer.commit(*start)
        return start

    def _load_snapshot(self, callbacks: ReadCallbacks) -> tuple[Engine, StoredSnapshot, bool]:
        """Return an engine, the snapshot that it began from, and whether a new snapshot is needed."""
        context, config = self._context, self._context.config
        base = prepare_base_snapshot(context.client, context.topics, callbacks, config, self._runtime.time())
        if base is None:  # record the config before anything is learned under it
            engine = context.make_engine(None, True)
            first = take_snapshot(config, engine.model, self._runtime.time())
            return (
                engine,
                SnapshotTopic(context.client, context.topics).write(first, era=0, journal_offset=0),
                False,
            )
        engine = context.make_engine(restore_model(config, base.snapshot), True)
        comparable = replace(config, kafka=Config().kafka, http=Config().http)
        return engine, base.stored, base.is_fallback or comparable != base.snapshot.config

    def _replay_journal(self, base: StoredSnapshot, is_alone: bool, callbacks: ReadCallbacks) -> None:
        """Apply the whole journal before any scoring: a correction may undo another replica's update."""
        client, partition = self._context.client, self._context.topics.journal_partition
        self._journal = Journal(
            self._runtime,
            client,
            partition,
            base.manifest.journal_offset,
            self.engine.replay_updates,
            self._writer,
        )
        self._resources.callback(self._journal.close)
        self._journal.catch_up(callbacks)
        if is_alone:
            self._journal.close()

    def _load_pending(self, start: StartPosition, callbacks: ReadCallbacks) -> PendingChangelog:
        starts = {shard: checkpoint.pending_offset for shard, checkpoint in start.checkpoints.items()}
        shard_progress = {
            shard: PartitionProgress(found.stream_time, found.floor)
            for shard, found in start.checkpoints.items()
        }
        pending = PendingChangelog(self._context.topics.pending, starts, self._writer)
        self.engine.load_remembered(pending.read(self._context.client, callbacks), shard_progress)
        return pending

    def _open_feed(self, start: StartPosition) -> Feed:
        config, labels = self._context.config, self._context.options.labels
        own_times = self.engine.times_of if config.input.time else None
        labels_topic = None if labels is None else labels.topic
        feed = Feed(
            self._runtime,
            self._context.client,
            start.offsets,
            labels_topic,
            config.kafka,
            self._outage,
            own_times,
        )
        self._resources.callback(feed.close)
        return feed

    def _trim_offsets(self) -> dict[Partition, int]:
        """The offsets in `pending` below which the committed checkpoints need nothing."""
        topic = self._context.topics.pending
        return {
            Partition(topic, shard): found.pending_offset
            for shard, found in self._committer.checkpoints.items()
        }
