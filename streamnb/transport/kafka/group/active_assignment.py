"""A replica's working state: restored from Kafka, kept through rebalances, and dropped at a failure."""

import logging
import math
from contextlib import ExitStack, suppress

from msgspec.structs import replace

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Outcome
from streamnb.errors import CacheError
from streamnb.state.snapshot import restore_model, take_snapshot
from streamnb.transport.kafka.clients.protocol import Assignment, Partition
from streamnb.transport.kafka.group.context import ReplicaContext
from streamnb.transport.kafka.group.ownership import Ownership
from streamnb.transport.kafka.group.setting_up import find_first_position
from streamnb.transport.kafka.group.snapshot_scheduler import SnapshotScheduler
from streamnb.transport.kafka.group.takeover import Claim, check_assignment
from streamnb.transport.kafka.group.transactions import OffsetCommitter
from streamnb.transport.kafka.io.labels_file import LabelsFile
from streamnb.transport.kafka.outage import OutageDeadline, ReadCallbacks
from streamnb.transport.kafka.state.base_snapshot import prepare_base_snapshot
from streamnb.transport.kafka.state.formats import SourceCheckpoint
from streamnb.transport.kafka.state.journal import Journal
from streamnb.transport.kafka.state.snapshot_topic import SnapshotTopic, StoredSnapshot
from streamnb.transport.protocol import FilePosition
from streamnb.waits import waiting_for

log = logging.getLogger(__name__)

LAST_CATCH_UP_SECONDS = 2.0


class ActiveAssignment:
    """The engine, producer and readers that serve a replica's partitions.

    The constructor is the restore, at start-up and after a failure. A rebalance only calls `reassign`.
    """

    def __init__(
        self,
        context: ReplicaContext,
        assignment: Assignment,
        outage: OutageDeadline,
        callbacks: ReadCallbacks,
    ) -> None:
        self.assignment = assignment
        self._context = context
        self._runtime = context.runtime
        self._writer = self._runtime.new_id()[:16]
        self._outage = outage
        self._has_work_left = False
        with ExitStack() as self._resources:
            with waiting_for("restore", "the group's offsets, which an open transaction may hold"):
                group, claim = self._claim_partitions(callbacks)
            with waiting_for("restore", f"a snapshot from {context.topics.snapshots}"):
                self.engine, base, is_outdated = self._load_snapshot(callbacks)
            self._era = base.era
            with waiting_for("restore", f"the end of {context.topics.journal}, and of its transactions"):
                self._replay_journal(base, callbacks)
            self._owned = Ownership(
                context, self.engine, self._journal, self._committer, self._writer, outage
            )
            self._resources.callback(self._owned.close)
            with waiting_for("restore", f"the remembered events from {context.topics.pending}"):
                self._owned.begin(group, claim, callbacks)
            self._snapshots = SnapshotScheduler(
                context, self.engine, self._journal, base, self._is_leader(), is_outdated
            )
            self._resources = self._resources.pop_all()
        context.listener.snapshot(base.manifest.taken_at, base.manifest.size_bytes)

    def reassign(self, assignment: Assignment) -> bool:
        """Go on in a later generation, between transactions. False if only a restore can."""
        has_missed_one = assignment.generation != self.assignment.generation + 1
        if has_missed_one and not self._is_as_we_left_it(assignment):
            return False
        self.assignment, self._committer.group_metadata = assignment, assignment.group_metadata
        self._owned.reassign(assignment.partitions)
        self._snapshots.is_leader = self._is_leader()
        return True

    def poll(self, timeout_seconds: float) -> Batch:
        owned = self._owned
        self._snapshots.run_if_due(owned.trim_offsets())
        owned.advance()
        # Transfers come first, or others might write them faster than they are joined.
        if owned.shards.has_backlog:
            batch = Batch(now=self._runtime.time(), hold_time=-math.inf)
        else:
            seconds = 0 if self._has_work_left else owned.wait_seconds(timeout_seconds)
            batch = owned.feed.read(seconds, self._context.batch_limit.size_bytes)
        self._journal.follow()
        return self._prepare(batch)

    def read_labels(self, labels: LabelsFile) -> Batch | None:
        """A batch from the labels file, if it is its turn."""
        first = self._owned.transactions.checkpoints.get(Partition(self._context.options.input.topic, 0))
        # A file's labels are dated on arrival, and would move stream time past a backlog of events.
        if first is not None and self._owned.feed.caught_up() and (batch := labels.read(first.labels_file)):
            return self._prepare(batch)
        return None

    def _prepare(self, batch: Batch) -> Batch:
        """Queue the transfers that go before a batch, and set its limits."""
        self._owned.prepare(batch)
        batch.work_bytes = self._context.batch_limit.size_bytes
        settings = self._context.config.kafka
        timeout_seconds = min(settings.session_timeout_seconds, settings.transaction_timeout_seconds)
        batch.embedding_seconds = min(timeout_seconds / 10, 1.0)
        return batch

    def put_back(self, batch: Batch, taken: int) -> None:
        self._owned.feed.put_back(batch, taken)

    def commit(self, batch: Batch, outcome: Outcome, labels_file: FilePosition | None = None) -> None:
        owned, self._has_work_left = self._owned, outcome.has_work_left or outcome.rows_left > 0
        did_commit = owned.transactions.commit(batch, outcome, owned.feed, owned.watermark(), labels_file)
        if did_commit and (batch.values or self._has_work_left):
            self._outage.record_success()

    def lag(self) -> dict[tuple[str, int], int]:
        return self._owned.feed.lag()

    def confirm_caught_up(self) -> bool:
        """Whether all that the sources and the inboxes hold now has been processed."""
        owned = self._owned
        is_busy = self._has_work_left or owned.is_taking_over
        return not is_busy and owned.feed.confirm_caught_up() and owned.shards.confirm_caught_up()

    def finish(self) -> None:
        """Stop cleanly: commit the stream time, and leave a cache and a snapshot for a short next start."""
        self._owned.transactions.commit_soon()
        self.commit(Batch(), Outcome())
        with suppress(CacheError):  # it has been reported, and the snapshot needs no cache
            self._owned.shards.save_heads()
        deadline = OutageDeadline(self._runtime, LAST_CATCH_UP_SECONDS, self._context.options.input.servers)
        self._journal.catch_up(deadline.callbacks)
        self._snapshots.finish(self._owned.trim_offsets())

    def close(self) -> None:
        self._resources.close()

    def _is_leader(self) -> bool:
        return Partition(self._context.options.input.topic, 0) in self.assignment.partitions

    def _is_as_we_left_it(self, assignment: Assignment) -> bool:
        """Whether no one has had our kept partitions, or replaced the model, since our last commit."""
        context, callbacks = self._context, self._outage.callbacks
        kept = assignment.partitions & self._owned.partitions
        found = context.client.committed(context.options.group, kept, callbacks.waiting) if kept else {}
        is_untouched = found == {key: self._committer.committed.get(key) for key in kept}
        return (
            is_untouched and SnapshotTopic(context.client, context.topics).listing(callbacks).era == self._era
        )

    def _claim_partitions(self, callbacks: ReadCallbacks) -> tuple[SourceCheckpoint, Claim]:
        """End our earlier transaction, wait out the last owner's, and commit to prove the partitions ours."""
        context, topics, partitions = self._context, self._context.topics, self.assignment.partitions
        sources = check_assignment(context, partitions)
        written = [topics.pending, topics.journal, *context.outputs.topics]
        producer = context.client.producer(written, context.outputs.size_limits, context.transactional_id)
        self._resources.callback(producer.close)
        self._committer = OffsetCommitter(self._runtime, producer, self.assignment.group_metadata)
        group, start = find_first_position(context, sources, partitions, self._committer, callbacks)
        if start.offsets:
            producer.begin()
            claimed = {key: replace(each, writer=self._writer) for key, each in start.checkpoints.items()}
            self._committer.commit(start.offsets, claimed)
        return group, Claim(sources, start, journal_end=0)  # the whole journal is applied next

    def _load_snapshot(self, callbacks: ReadCallbacks) -> tuple[Engine, StoredSnapshot, bool]:
        """Return an engine, the snapshot that it began from, and whether a new snapshot is needed."""
        context, config = self._context, self._context.config
        base = prepare_base_snapshot(context.client, context.topics, callbacks, config, self._runtime.time())
        if base is None:  # record the config before anything is learned under it
            engine = context.make_engine(None, True)
            engine.embeddings.load()
            first = take_snapshot(config, engine.model, self._runtime.time())
            return (
                engine,
                SnapshotTopic(context.client, context.topics).write(first, era=0, journal_offset=0),
                False,
            )
        model = restore_model(config, base.snapshot)
        pinned = set(model.sentence_models)
        engine, stored = context.make_engine(model, True), base.stored
        engine.embeddings.load()
        if pinned != set(model.sentence_models):  # record a revision before its vectors are journalled
            stored = SnapshotTopic(context.client, context.topics).write(
                take_snapshot(config, model, self._runtime.time()), stored.era, stored.manifest.journal_offset
            )
        comparable = replace(config, kafka=Config().kafka, http=Config().http, registry=Config().registry)
        return engine, stored, base.is_fallback or comparable != base.snapshot.config

    def _replay_journal(self, base: StoredSnapshot, callbacks: ReadCallbacks) -> None:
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
