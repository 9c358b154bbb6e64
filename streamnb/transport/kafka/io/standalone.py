"""A topic as a sink or a source outside any group or transaction."""

import math
from contextlib import ExitStack, closing

from streamnb.config import Config
from streamnb.engine.records import Batch
from streamnb.transport.addresses import KafkaAddress
from streamnb.transport.kafka.clients.protocol import SizeLimits, Write
from streamnb.transport.kafka.io.feed import Feed
from streamnb.transport.kafka.io.schemas import open_schemas
from streamnb.transport.kafka.outage import OutageDeadline
from streamnb.transport.kafka.runtime import SYSTEM, Runtime
from streamnb.transport.kafka.topics import (
    RECORD_OVERHEAD_BYTES,
    message_limit_bytes,
    partitions_of,
    require_topic,
)
from streamnb.transport.kafka.topology import start_offsets
from streamnb.transport.outgoing import pick_rows
from streamnb.transport.protocol import Messages, Start
from streamnb.waits import StandingWait, waiting_for


class KafkaSink:
    """A topic as a sink. A message goes to its key's partition; those without one, in order, to the first."""

    def __init__(self, address: KafkaAddress, config: Config, runtime: Runtime = SYSTEM) -> None:
        self._topic, self._wait = address.topic, f"a write to {address}"
        with closing(runtime.connect(address.servers, config.kafka)) as client:
            require_topic(client.admin, address)
            limit_bytes = message_limit_bytes(client.admin, address.topic)
            self.max_message_bytes: int | None = limit_bytes - RECORD_OVERHEAD_BYTES
            self._producer = client.producer([self._topic], SizeLimits(limit_bytes, limit_bytes), None)

    def write(self, messages: Messages) -> None:
        keys = messages.keys or [None] * len(messages.values)
        writes = []
        for partition, has_key in ((None, True), (0, False)):
            if rows := [row for row, key in enumerate(keys) if (key is not None) == has_key]:
                writes.append(Write(self._topic, partition, *pick_rows(messages, rows), needs_offsets=False))
        with waiting_for("kafka", self._wait):
            self._producer.deliver(writes)

    def close(self) -> None:
        self._producer.close()


class KafkaSource:
    """A topic as a source: every partition, from `start` on. It has no end, and no offsets are kept."""

    def __init__(
        self, address: KafkaAddress, config: Config, start: Start, is_labels: bool, runtime: Runtime = SYSTEM
    ) -> None:
        self._outage = OutageDeadline(runtime, config.kafka.outage_seconds, address.servers)
        self._stall = StandingWait()
        schemas = open_schemas(runtime, config)
        with ExitStack() as stack:
            client = stack.enter_context(closing(runtime.connect(address.servers, config.kafka)))
            description = require_topic(client.admin, address)
            partitions = partitions_of(address.topic, description)
            offsets = start_offsets(client.admin, partitions, start)
            labels_topic = address.topic if is_labels else None
            ids = {address.topic: description.topic_id}
            feed = Feed(
                runtime, client, offsets, labels_topic, config.kafka, self._outage, ids, None, schemas
            )
            self._feed = stack.enter_context(closing(feed))
            self._resources = stack.pop_all()

    def read(self, timeout_seconds: float) -> Batch:
        batch = self._feed.read(timeout_seconds)
        if batch.values:
            self._outage.record_success()
        elif self._feed.awaits_schemas:
            batch.hold_time = -math.inf  # or another source's records would expire what these are for
        elif self._feed.hides_records and self._feed.caught_up():
            batch.idle_seconds = math.ulp(
                0
            )  # no time passes, yet a source's reader sees that it is caught up
        self._outage.check()
        if self._outage.is_failing or self._outage.is_silent:
            self._stall.set("kafka", self._outage.description)
        else:
            self._stall.clear()
        return batch

    def close(self) -> None:
        self._stall.clear()
        self._resources.close()
