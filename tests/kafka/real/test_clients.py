"""The libraries' traps that show without a group. Those of rebalances are in test_replicas.py."""

import time
from contextlib import closing

import pytest
from kafka.coordinator.assignors.range import RangePartitionAssignor

from streamnb.config import parse_config
from streamnb.errors import StreamnbError
from streamnb.transport.kafka.clients import confluent, connect, python
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Partition, SizeLimits, Write
from tests.kafka.clients import (
    on_real_clients,
)
from tests.kafka.cluster import Record, unique
from tests.kafka.contract.support import PolledMember
from tests.support import wait_for

LIMITS = SizeLimits(10_000, 10_000)


pytestmark = on_real_clients


def config_of(client, **settings):
    return parse_config({"kafka": {"client": client, **settings}})


@pytest.fixture
def connected(broker, client):
    with closing(connect([broker.servers], config_of(client).kafka)) as opened:
        yield opened


def test_a_batch_that_passes_its_delivery_timeout_is_a_failure(broker, client):
    """kafka-python's flush and commit would both succeed without it."""
    hasty = {
        "kafka-python": {"delivery_timeout_ms": 1500, "request_timeout_ms": 1000, "linger_ms": 0},
        "confluent": {"message.timeout.ms": 1500},
    }
    topic = broker.topic()
    with closing(connect([broker.servers], config_of(client, producer=hasty[client]).kafka)) as connected:
        producer = connected.producer([topic], LIMITS, None)
        broker.admin.delete_topics([topic])[topic].result()
        wait_for(lambda: not broker.partitions(topic), "the topic to go")
        with closing(producer), pytest.raises(ClientError, match=f"cannot write to {topic}"):
            producer.deliver([Write(topic, 0, [b"lost"])])


def varied_records(count):
    """Values, keys and headers, with nulls, and lengths whose varints take one to three bytes."""
    sizes = [0, 1, 63, 64, 200] * 20 + [8191, 8192]
    values = [None if n % 17 == 1 else bytes([n % 256]) * sizes[n % len(sizes)] for n in range(count)]
    keys = [None if n % 17 == 2 else b"%d" % n * (n % 3) for n in range(count)]
    return values, keys, [[("né", b"%d" % n), ("", b"")][: n % 3] for n in range(count)]


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("linger_ms", [0, 500])  # at 0, batches leave while they are being filled
def test_writes_that_span_and_share_batches_arrive_whole(broker, client, compression, linger_ms):
    settings = {"linger_ms": linger_ms, **({"compression_type": compression} if compression else {})}
    if client == "confluent":
        settings = {key.replace("_", "."): value for key, value in settings.items()}
    topic, columns, began = broker.topic(), varied_records(3000), broker.runtime.time()
    parts = [(0, 0), (1, 9), (10, 2998), (2999, 2999)]
    writes = [Write(topic, 0, *(column[first : last + 1] for column in columns)) for first, last in parts]
    with (
        closing(connect([broker.servers], config_of(client, producer=settings).kafka)) as connected,
        closing(connected.producer([topic], SizeLimits(50_000, 50_000), None)) as producer,
    ):
        assert producer.deliver(writes) == parts
    found = broker.read(topic)
    assert [(each.value, each.key, each.headers or []) for each in found] == list(zip(*columns, strict=True))
    assert all(began - 1 < each.timestamp < broker.runtime.time() + 1 for each in found)


def test_a_batch_over_a_lowered_topic_limit_is_a_failure_that_names_the_limit(broker, connected):
    topic = broker.topic(config={"max.message.bytes": 10_000})
    producer = connected.producer([topic], SizeLimits(10**6, 10**6), None)
    with closing(producer), pytest.raises(StreamnbError, match=r"over the topic's max\.message\.bytes"):
        producer.deliver([Write(topic, 0, [b"x" * 200] * 400)])


@pytest.mark.parametrize(
    ("compression", "timestamps"), [("none", "CreateTime"), ("gzip", "CreateTime"), ("lz4", "LogAppendTime")]
)
def test_batches_are_read_whole_from_an_offset_inside_one(broker, connected, compression, timestamps):
    topic, now = broker.topic(config={"message.timestamp.type": timestamps}), broker.runtime.time()
    records = [
        Record(value, key, [*headers, ("null", None)] if headers else None, timestamp=now - number * 7 % 500)
        for number, (value, key, headers) in enumerate(zip(*varied_records(1000), strict=True))
    ]
    broker.produce(topic, records, **{"compression.type": compression, "batch.num.messages": 100})
    rows = []
    with closing(connected.reader({Partition(topic, 0): 50}, 20_000)) as reader:

        def has_all():
            for fetched in reader.fetch(0.05).values():
                rows.extend((*row[:4], list(row[4])) for row in zip(*fetched, strict=True))
            return reader.position(Partition(topic, 0)) == 1000

        broker.wait_for(has_all, "the records")
    assert rows == [
        (each.offset, round(each.timestamp * 1000), each.key, each.value, each.headers or [])
        for each in broker.read(topic)[50:]
    ]


def test_the_libraries_unsafe_and_slow_defaults_are_overridden(broker, client, connected, monkeypatch):
    told = []

    def overhear(settings):
        told.append({key.replace(".", "_"): value for key, value in settings.items()})
        return settings

    bootstrap, consumer, producer = python.bootstrap, confluent.Consumer, confluent.Producer
    monkeypatch.setattr(python, "bootstrap", lambda kind, settings: bootstrap(kind, overhear(settings)))
    monkeypatch.setattr(confluent, "Consumer", lambda settings: consumer(overhear(settings)))
    monkeypatch.setattr(confluent, "Producer", lambda settings: producer(overhear(settings)))
    connected.member(unique("group"), None, [broker.topic()]).close()
    connected.producer([], LIMITS, None).close()
    reading, writing = told
    assert reading["enable_auto_commit"] is reading["allow_auto_create_topics"] is False
    assert reading["isolation_level"] == "read_committed"
    assert reading["auto_offset_reset"] in ("none", "error")
    assert (writing["retry_backoff_ms"], writing["enable_idempotence"]) == (10, True)


def test_a_slow_join_for_added_partitions_is_finished(broker, client, monkeypatch):
    """kafka-python would take it for finished once it had worked out the assignment, if a poll ended then."""
    age = "topic.metadata.refresh.interval.ms" if client == "confluent" else "metadata_max_age_ms"
    topic, assign, delays_seconds = broker.topic(), RangePartitionAssignor().assign, [0.3]

    def assign_slowly(*args):
        time.sleep(delays_seconds.pop() if delays_seconds else 0)
        return assign(*args)

    with (
        closing(connect([broker.servers], config_of(client, consumer={age: 300}).kafka)) as kafka,
        closing(PolledMember(broker, kafka, unique("group"), [topic])) as member,
    ):
        member.assigned(1)
        monkeypatch.setattr(RangePartitionAssignor, "assign", staticmethod(assign_slowly))
        broker.add_partitions(topic, 2)
        assert member.assigned(2).partitions == {(topic, 0), (topic, 1)}
