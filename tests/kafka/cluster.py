"""What tests do to a cluster from outside: make topics, produce, and read what was committed."""

import json
import time
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
    ResourceType,
)
from kafka import KafkaAdminClient
from kafka.protocol.admin import AlterClientQuotasRequest

from streamnb.transport.kafka.runtime import SYSTEM
from tests.support import wait_for

WAIT_SECONDS = 120
# For the tests' own clients, where they must get over a frozen broker sooner than the daemons do.
QUICK_FAILOVER = {
    "socket.timeout.ms": 4000,
    "socket.connection.setup.timeout.ms": 4000,
    "topic.metadata.refresh.interval.ms": 2000,
    "metadata.max.age.ms": 60_000,
    "reconnect.backoff.max.ms": 500,
}


class Record(NamedTuple):
    value: bytes | dict | None  # a dictionary is produced as JSON
    key: bytes | str | None = None
    headers: list | None = None
    partition: int = -1  # -1: by the key, as Java partitions it
    timestamp: float = 0  # epoch seconds; 0 is now
    offset: int = -1

    @property
    def json(self):
        return json.loads(self.value)

    @classmethod
    def encoded(cls, item):
        """A record, or a bare value, as a record whose key and value are bytes."""
        record = item if isinstance(item, cls) else cls(item)
        return record._replace(
            value=json.dumps(record.value).encode() if isinstance(record.value, dict) else record.value,
            key=record.key.encode() if isinstance(record.key, str) else record.key,
        )


def unique(prefix, runtime=SYSTEM):
    return f"{prefix}-{runtime.new_id()[:8]}"


class BaseCluster:
    """What the real cluster and the in-memory one share. `runtime` is the test's own."""

    def __init__(self, servers, runtime):
        self.servers, self.runtime = servers, runtime

    def url(self, topic):
        return f"kafka://{self.servers}/{topic}"

    def unique(self, prefix):
        return unique(prefix, self.runtime)

    def wait_for(self, condition, what, seconds=WAIT_SECONDS):
        return wait_for(condition, what, seconds, self.runtime)

    def read_json(self, topic, at_least=0, seconds=WAIT_SECONDS):
        return [record.json for record in self.read(topic, at_least, seconds)]


class Cluster(BaseCluster):
    """A real cluster, reached through confluent-kafka."""

    def __init__(self, servers):
        super().__init__(servers, SYSTEM)
        self.replicas = -1  # of a new topic: the cluster's default
        self.settings = {"bootstrap.servers": servers, "log_level": 0}

    @cached_property
    def admin(self):
        return AdminClient(self.settings)

    def new_process(self):
        """The runtime for one more replica."""
        return SYSTEM

    def topic(self, prefix="topic", partitions=1, config=None, name=None):
        """Make a topic, under a name of its own unless one is given, and return the name."""
        name = name or unique(prefix)
        self.admin.create_topics([NewTopic(name, partitions, self.replicas, config=config or {})])[
            name
        ].result()
        wait_for(lambda: self.partitions(name) == partitions, f"topic {name}", seconds=WAIT_SECONDS)
        return name

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        wait_for(lambda: topic not in self.admin.list_topics(timeout=WAIT_SECONDS).topics, f"{topic} to go")

    def set_quota(self, bytes_per_second, client_id):
        """Limit what the producers with this client id write, or with None lift the limit."""
        with closing(KafkaAdminClient(bootstrap_servers=self.servers)) as admin:
            change = ("producer_byte_rate", float(bytes_per_second or 0), bytes_per_second is None)
            request = AlterClientQuotasRequest(
                entries=[([("client-id", client_id)], [change])], validate_only=False
            )

            async def send_request():
                return await admin._manager.send(request)

            assert admin._manager.run(send_request).entries[0].error_code == 0

    def partitions(self, topic):
        return len(self.admin.list_topics(topic, timeout=WAIT_SECONDS).topics[topic].partitions)

    def add_partitions(self, topic, total):
        self.admin.create_partitions([NewPartitions(topic, total)])[topic].result()
        wait_for(lambda: self.partitions(topic) == total and self.ends(topic), "the new partitions")

    def topic_settings(self, topic):
        [answer] = self.admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
        return {name: entry.value for name, entry in answer.result().items()}

    def earliest(self, topic, number=0):
        [answer] = self.admin.list_offsets({TopicPartition(topic, number): OffsetSpec.earliest()}).values()
        return answer.result().offset

    def ends(self, topic):
        """Each partition's high watermark, or None while a leader is wanting."""
        request = {TopicPartition(topic, n): OffsetSpec.latest() for n in range(self.partitions(topic))}
        try:
            answers = self.admin.list_offsets(request, isolation_level=IsolationLevel.READ_UNCOMMITTED)
            ends = {partition.partition: answer.result().offset for partition, answer in answers.items()}
        except KafkaException:
            return None
        return ends if min(ends.values(), default=0) >= 0 else None

    def producer(self, **settings):
        ordered = {"enable.idempotence": True, "partitioner": "murmur2_random", "message.max.bytes": 2**24}
        return Producer({**self.settings, **ordered, "queue.buffering.max.messages": 0, **settings})

    def produce(self, topic, records, **settings):
        """Deliver `Record`s, or bare values. Settings are librdkafka's."""
        failures = []
        reports = {"delivery.report.only.error": True, "on_delivery": lambda error, _: failures.append(error)}
        # In order as well, and without the half second that an idempotent producer may wait for its id.
        one_at_a_time = {"enable.idempotence": False, "max.in.flight": 1}
        producer = self.producer(**reports, **one_at_a_time, **settings)
        producer.list_topics(topic, timeout=WAIT_SECONDS)
        for item in records:
            send(producer, topic, item)
        assert producer.flush(WAIT_SECONDS) == 0
        assert not failures, failures[0]

    def read(self, topic, at_least=0, seconds=WAIT_SECONDS, isolation="read_committed"):
        """All the `Record`s of a topic, once there are at least so many. Each partition's are in order."""
        quick = {"enable.partition.eof": True, "fetch.wait.max.ms": 20, "fetch.queue.backoff.ms": 10}
        reading = {"group.id": "unused", "enable.auto.commit": False, "isolation.level": isolation}
        consumer = Consumer({**self.settings, **quick, **reading})
        unfinished = set(range(self.partitions(topic)))
        consumer.list_topics(topic, timeout=WAIT_SECONDS)  # or it would ask half a second later
        # A commit returns before its markers are written, so wait for all that is there to be decided.
        ends = wait_for(lambda: self.ends(topic), f"the leaders of {topic}")
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
        records, deadline = [], time.monotonic() + seconds
        try:
            while unfinished or len(records) < at_least:
                assert time.monotonic() < deadline, f"{topic} has {len(records)} of {at_least} records"
                for message in consumer.consume(10_000, 0.02):
                    if message.error() is None:
                        unfinished.add(message.partition())
                        records.append(_record_of(message))
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        if message.offset() >= ends[message.partition()]:
                            unfinished.discard(message.partition())
                    elif message.error().fatal():
                        raise KafkaException(message.error())
        finally:
            consumer.close()
        return records

    def open_transaction(self, topic, *records):
        """A producer whose records have been written, and neither committed nor aborted."""
        producer = self.producer(**{"transactional.id": unique("open"), "transaction.timeout.ms": 600_000})
        producer.list_topics(topic, timeout=WAIT_SECONDS)
        producer.init_transactions(WAIT_SECONDS)
        producer.begin_transaction()
        for item in records:
            send(producer, topic, item)
        assert producer.flush(WAIT_SECONDS) == 0
        return producer

    def open_offsets_transaction(self, group, topic, offset):
        """The same, for an offset of a group that has no members."""
        producer = self.open_transaction(topic)
        with closing(Consumer({**self.settings, "group.id": group})) as outsider:
            offsets = [TopicPartition(topic, 0, offset)]
            producer.send_offsets_to_transaction(offsets, outsider.consumer_group_metadata(), WAIT_SECONDS)
        return producer

    def delete_records(self, topic, partition, before):
        for future in self.admin.delete_records([TopicPartition(topic, partition, before)]).values():
            future.result()

    def fence(self, transactional_id):
        self.producer(**{"transactional.id": transactional_id}).init_transactions(WAIT_SECONDS)

    def committed(self, group, topic, number=0):
        """The group's `offset`, negative if it has none, and its `metadata`."""
        request = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, number)])
        [answer] = self.admin.list_consumer_group_offsets([request], require_stable=True).values()
        return answer.result().topic_partitions[0]

    def set_offset(self, group, topic, offset, metadata, number=0):
        request = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, number, offset, metadata)])
        [answer] = self.admin.alter_consumer_group_offsets([request]).values()
        assert answer.result().topic_partitions[0].error is None

    def delete_group(self, group):
        self.admin.delete_consumer_groups([group])[group].result()


def send(producer, topic, item):
    value, key, headers, partition, seconds, _ = Record.encoded(item)
    producer.produce(topic, value, key, partition, timestamp=round(seconds * 1000), headers=headers)


def _record_of(message):
    seconds = message.timestamp()[1] / 1000
    return Record(
        message.value(), message.key(), message.headers(), message.partition(), seconds, message.offset()
    )
