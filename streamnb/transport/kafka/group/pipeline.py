"""The pipeline for Kafka input: a replica in a consumer group, whose state lives in Kafka."""

import logging
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Outcome
from streamnb.errors import CacheError, StreamnbError
from streamnb.state.cache import Cache
from streamnb.transport.addresses import Address
from streamnb.transport.files import FileSource
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Assignment
from streamnb.transport.kafka.clients.settings import CLOSE_SECONDS
from streamnb.transport.kafka.group.active_assignment import ActiveAssignment
from streamnb.transport.kafka.group.batch_limit import BatchLimit
from streamnb.transport.kafka.group.context import ReplicaContext
from streamnb.transport.kafka.group.peers import Peers
from streamnb.transport.kafka.group.takeover import SingleReplicaError
from streamnb.transport.kafka.group.task import Task
from streamnb.transport.kafka.group.unassigned import UnassignedPartitions
from streamnb.transport.kafka.group.written_topics import WrittenTopics
from streamnb.transport.kafka.io.labels_file import LabelsFile
from streamnb.transport.kafka.io.outputs import Outputs
from streamnb.transport.kafka.io.schemas import open_schemas
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.runtime import SYSTEM, Runtime
from streamnb.transport.kafka.topics import InternalTopics, check_name
from streamnb.transport.kafka.topology import GroupOptions, local_topics, prepare_topics
from streamnb.transport.protocol import MakeEngine, PipelineListener, Sink
from streamnb.transport.publishing import Encoders
from streamnb.waits import StandingWait, Wait, waiting_for

__all__ = ["GroupOptions", "GroupPipeline"]

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
JOIN_SECONDS = 1.0
GROUP_POLL_SECONDS = 0.25  # how often the group is polled, and the lag reported
RETRY_SECONDS = 1.0  # between restores that fail
HUNG_GRACE_SECONDS = 60.0  # beyond `kafka.outage_seconds`, so that an orderly exit comes first


class GroupPipeline:
    """One replica of a group. It follows the group's assignments, and restores after a failure."""

    keeps_state = True

    def __init__(
        self,
        config: Config,
        make_engine: MakeEngine,
        options: GroupOptions,
        open_sink: Callable[[Address], Sink],
        labels_source: FileSource | None,
        listener: PipelineListener,
        runtime: Runtime = SYSTEM,
    ) -> None:
        self._runtime = runtime
        topics = InternalTopics.of(options.group)
        name = options.instance or runtime.new_id()  # two replicas on one host must not fence each other
        check_name("--instance", name)
        schemas = open_schemas(runtime, config, options.output)
        encoders = Encoders() if schemas is None else schemas.encoders
        self._labels = None if labels_source is None else LabelsFile(labels_source)
        with ExitStack() as self._resources:
            if self._labels is not None:
                self._resources.callback(self._labels.close)
            cache = None
            if options.cache is not None:
                cache = Cache(Path(options.cache, options.group), config, listener.cache_failed)
                self._resources.callback(cache.close)
            client = runtime.connect(options.input.servers, config.kafka)
            self._resources.callback(client.close)
            outputs = Outputs(
                client.admin, config, options, local_topics(runtime, options, config), open_sink, encoders
            )
            self._resources.callback(outputs.close)
            listener.few_replicas(prepare_topics(runtime, client.admin, options, config.kafka))
            peers = Peers(runtime, client, config, options, listener.configs_differ)
            self._resources.callback(peers.close)
            self._member = client.member(
                options.group, options.instance, [each.topic for each in options.sources]
            )
            self._resources.callback(self._member.close)
            self._unassigned = UnassignedPartitions(runtime, client.admin, options)
            self._resources.callback(self._unassigned.close)
            self._written = WrittenTopics(runtime, client.admin, topics, outputs.topics)
            self._resources = self._resources.pop_all()
        transactional_id = f"{options.group}.streamnb.{name}"
        self._context = ReplicaContext(
            runtime,
            config,
            options,
            client,
            topics,
            outputs,
            transactional_id,
            make_engine,
            listener,
            peers,
            cache,
            self._labels is not None,
            schemas,
            BatchLimit(runtime, client, config),
        )
        self._outage = self._context.new_outage_deadline()
        self._servers = ",".join(options.input.servers)
        self._stall = StandingWait()
        self._assignment: Assignment | None = None
        self._restore: Task[ActiveAssignment] | None = None
        self._active: ActiveAssignment | None = None
        self._closing = runtime.spawn(lambda: None)
        self._group_polled_at = -math.inf
        self._changed_at = runtime.monotonic()  # when the assignment last changed
        self._has_served = False

    @property
    def engine(self) -> Engine | None:
        return None if self._active is None else self._active.engine

    def poll(self) -> Batch:
        with self._calling("a read"):
            try:
                batch = self._poll()
            except (ClientError, CacheError, SingleReplicaError) as error:
                if isinstance(error, SingleReplicaError) and not self._has_served:
                    raise  # the newcomer leaves, and the daemon that was there first waits for that
                self._start_over(error)
                self._runtime.sleep(RETRY_SECONDS)
                batch = None
            self._outage.check()
        self._report_stall()
        return batch or Batch(now=self._runtime.time(), hold_time=-math.inf, work_bytes=0)

    def commit(self, batch: Batch, outcome: Outcome) -> bool:
        assert self._active is not None
        if self._assignment is None:  # the batch is empty, and the engine has done nothing
            return True
        if outcome.rows_left and not (self._labels is not None and self._labels.holds(batch)):
            self._active.put_back(batch, len(batch.values) - outcome.rows_left)
        labels_file = None if self._labels is None else self._labels.position_after(batch, outcome.rows_left)
        with self._calling("a commit"):
            try:
                self._active.commit(batch, outcome, labels_file)
            except ClientError as error:
                self._start_over(error)
                return False
        if self._labels is not None:
            self._labels.committed(batch, outcome.rows_left)
        return True

    def discard_batch(self, error: StreamnbError) -> None:
        self._start_over(error)

    def caught_up(self) -> bool:
        if self._active is None or self._assignment is None or (self._labels and not self._labels.is_drained):
            return False
        try:
            with self._calling("a request for offsets"):
                return self._active.confirm_caught_up()
        except ClientError as error:
            self._outage.record_failure(str(error))
            return False

    def close(self, clean: bool) -> None:
        self._stall.clear()
        with self._calling("the last commit and the closing of the clients"), self._resources:
            if clean and self._active is not None:
                self._finish(self._active)
            self._drop_assignment()
            self._runtime.wait(self._closing, 2 * CLOSE_SECONDS)

    def _calling(self, what: str) -> Wait:
        limit_seconds = self._context.config.kafka.outage_seconds + HUNG_GRACE_SECONDS
        return waiting_for("kafka", f"Kafka at {self._servers} to finish {what}", limit_seconds)

    def _report_stall(self) -> None:
        """Say what keeps a loop that turns from getting any work done."""
        if self._outage.is_failing:
            self._stall.set("kafka", self._outage.description)
        elif self._assignment is None:
            group = self._context.options.group
            self._stall.set(
                "kafka", f"Kafka at {self._servers} to assign the partitions of the group {group}"
            )
        elif self._active is None:
            self._stall.set("restore", f"the state to be restored from Kafka at {self._servers}")
        elif self._outage.is_silent:
            self._stall.set("kafka", self._outage.description)
        else:
            self._stall.clear()

    def _poll(self) -> Batch | None:
        is_serving = self._active is not None and self._assignment is not None
        if not is_serving or self._runtime.monotonic() - self._group_polled_at > GROUP_POLL_SECONDS:
            self._poll_group()
        if self._assignment is None:
            settings = self._context.config.kafka  # a join may have to wait out a dead member's session
            waited_seconds = self._runtime.monotonic() - self._changed_at
            if waited_seconds > settings.session_timeout_seconds + settings.connect_seconds:
                self._outage.record_failure("cannot join the group: no answer")
            return None
        if self._active is None:
            self._await_restore(self._assignment)
            return None
        if self._labels is not None and (batch := self._active.read_labels(self._labels)):
            return batch
        return self._active.poll(POLL_SECONDS)

    def _poll_group(self) -> None:
        if self._assignment is not None and self._unassigned.were_found():
            self._member.rejoin()
        assignment = self._member.poll(JOIN_SECONDS)
        self._group_polled_at = self._runtime.monotonic()
        if assignment is not self._assignment:
            self._assignment, self._changed_at = assignment, self._group_polled_at
            if assignment is not None:
                log.info(
                    "assigned %s",
                    ", ".join(map(str, sorted(assignment.partitions))) or "nothing: standing by",
                )
                self._context.listener.rebalanced()
            if self._active is None or (assignment is not None and not self._active.reassign(assignment)):
                self._drop_assignment()
        context = self._context
        context.listener.throttling(context.client.throttled_seconds, context.batch_limit.size_bytes)
        if self._active is not None:
            context.listener.lag(self._active.lag())
        self._written.check()

    def _await_restore(self, assignment: Assignment) -> None:
        if self._restore is None:
            work = partial(ActiveAssignment, self._context, assignment, self._outage)
            callbacks = ReadCallbacks(lambda: None, self._outage.record_progress)
            # After the last has closed, so that there is one producer, and one model in memory, at a time.
            self._restore = Task(self._runtime, "the restore", work, callbacks, after=self._closing)
        self._active = self._restore.result(GROUP_POLL_SECONDS)
        if self._active is not None:
            seconds = self._runtime.monotonic() - self._restore.begun_at
            self._restore, self._has_served = None, True
            self._outage.record_progress()
            log.info("restored %s examples in %.1f s", f"{self._active.engine.model.learned:,}", seconds)
            self._context.listener.restored(seconds)
            self._context.listener.lag(self._active.lag())

    def _start_over(self, error: StreamnbError) -> None:
        self._drop_assignment()
        self._outage.record_failure(str(error))

    def _drop_assignment(self) -> None:
        """Drop the producer and the engine. They close in the background, so that the group need not wait."""
        if self._restore is not None:
            self._closing = self._restore.abandon(ActiveAssignment.close)
        elif self._active is not None:
            self._closing = self._runtime.spawn(self._active.close)
            self._context.listener.lag({})
        self._restore = self._active = None

    def _finish(self, active: ActiveAssignment) -> None:
        try:
            active.finish()
        except StreamnbError as error:
            log.warning("stopping without a last snapshot, which loses nothing: %s", error)
        model = active.engine.model
        digests = model.counts_digest()
        if model.tenants:
            digests += f"; tenants {model.tenants.digest(model.classes)}"
        log.info("stopping with %s examples learned; counts %s", f"{model.learned:,}", digests)
