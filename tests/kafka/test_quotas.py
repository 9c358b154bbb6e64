"""Under a producer quota, transactions shrink until they pass, and grow again afterwards."""

import random

import pytest

from tests.kafka.clients import in_memory, on_real_clients
from tests.kafka.rig import ids, truth

KIB = 2**10


def large_events(numbers):
    """About a kilobyte each, which hardly compresses. One in ten has a label."""
    chance = random.Random(numbers[0])
    return [
        {"id": f"e{number}", "text": chance.randbytes(440).hex(" ", 4)}
        | ({} if number % 10 else {"label": truth(number)})
        for number in numbers
    ]


@in_memory
@pytest.mark.parametrize(("quota_bytes", "count"), [(32 * KIB, 3000), (128 * KIB, 6000)])
def test_a_backlog_is_published_at_the_quotas_rate_with_its_snapshots(make_rig, caplog, quota_bytes, count):
    rig = make_rig(snapshots={"every_seconds": 15})
    rig.produce(large_events(range(count)))
    replica = rig.start().ready()
    rig.cluster.set_quota(quota_bytes)
    began_at = rig.runtime.monotonic()
    replica.until(lambda: replica.records == count, seconds=600)
    least_seconds = sum(rig.cluster.transaction_bytes().values()) / quota_bytes
    assert rig.runtime.monotonic() - began_at < 2 * least_seconds
    assert rig.ids() == ids(range(count))
    assert 1 <= replica.aborts <= 3
    assert replica.listener.throttled_seconds > 10 and replica.listener.batch_limit_bytes < 1024 * KIB
    assert caplog.text.count("the brokers throttle this replica") == 1
    replica.until(lambda: len(set(replica.listener.snapshots)) > 1)


@in_memory
def test_the_limit_falls_for_a_slow_broker_and_grows_back(make_rig):
    rig = make_rig(kafka={"batch_bytes": 256 * KIB})
    replica = rig.start().ready()
    process = replica.runtime
    process.on_call = lambda name: process.sleep(7) if name == "commit" else None
    rig.produce(large_events(range(300)))
    replica.until(lambda: replica.listener.batch_limit_bytes <= 64 * KIB)
    process.on_call = lambda name: None
    rig.produce(large_events(range(300, 900)))
    assert replica.drain().until(lambda: replica.listener.batch_limit_bytes == 256 * KIB).aborts == 0


@on_real_clients
def test_a_real_quota_is_reported(make_rig, cluster, client, caplog):
    name = cluster.unique("limited")
    rig = make_rig(kafka={"common": {"client.id" if client == "confluent" else "client_id": name}})
    cluster.set_quota(16 * KIB, name)
    rig.produce(large_events(range(250)))  # a little over the ten seconds' worth that a quota lets through
    replica = rig.start().drain()
    replica.until(lambda: replica.listener.throttled_seconds > 0)
    assert rig.ids() == ids(range(250))
    assert "the brokers throttle this replica" in caplog.text
    cluster.set_quota(None, name)
