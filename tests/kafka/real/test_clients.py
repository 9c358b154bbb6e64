"""The libraries' traps that show without a group. Those of rebalances are in test_replicas.py."""

from contextlib import closing

import pytest

from streamnb.config import parse_config
from streamnb.transport.kafka.clients import confluent, connect, python
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import SizeLimits, Write
from tests.kafka.clients import (
    on_real_clients,
)
from tests.kafka.cluster import unique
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
