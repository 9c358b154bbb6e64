"""The libraries' traps that show without a group. Those of rebalances are in test_replicas.py."""

from contextlib import closing

import pytest

from streamnb.config import parse_config
from streamnb.errors import StreamnbError
from streamnb.transport.addresses import parse_address
from streamnb.transport.kafka.clients import confluent, connect, python
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Partition, SizeLimits, Write
from streamnb.transport.kafka.io.standalone import KafkaSink
from streamnb.transport.protocol import Messages
from tests.kafka.cluster import Record, unique
from tests.support import wait_for

LIMITS = SizeLimits(10_000, 10_000)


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


def test_a_record_over_the_limit_is_a_failure_that_is_not_retried(broker, connected):
    topic = broker.topic()
    with closing(connected.producer([topic], LIMITS, None)) as producer:
        with pytest.raises(StreamnbError, match=r"over the topic's max\.message\.bytes") as raised:
            producer.deliver([Write(topic, 0, [b"x" * 20_000])])
        assert not isinstance(raised.value, ClientError)


def test_a_reader_passes_markers_and_waits_behind_an_open_transaction(broker, connected):
    topic = broker.topic()
    partition, values = Partition(topic, 0), []
    undecided = broker.open_transaction(topic, b"aborted")
    broker.open_transaction(topic, b"committed").commit_transaction()
    assert connected.admin.offsets([partition], "stable") == {partition: 0}
    assert connected.admin.offsets([partition], "latest")[partition] >= 2

    def has_read_all():
        values.extend(value for records in reader.fetch(0.05).values() for value in records.values)
        return reader.position(partition) == 4

    with closing(connected.reader({partition: 0}, 2**20)) as reader:
        assert not reader.fetch(0.3)
        undecided.abort_transaction()
        wait_for(has_read_all, "the position to pass both markers")
    assert values == [b"committed"]


def test_a_sink_partitions_keys_as_java_does(broker, client):
    ours, javas = broker.topic(partitions=7), broker.topic(partitions=7)
    keys = [f"key-{number}".encode() for number in range(50)]
    broker.produce(javas, [Record(b"", key) for key in keys])
    with closing(KafkaSink(parse_address(broker.url(ours)), config_of(client))) as sink:
        sink.write(Messages([b""] * len(keys), keys))
    placed = [{record.key: record.partition for record in broker.read(topic)} for topic in (ours, javas)]
    assert placed[0] == placed[1] and len(placed[0]) == len(keys)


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
