"""Time on Kafka: held back for records that are yet to come, and caught up with in bounded transactions."""

import random

import pytest

from tests.kafka.clients import in_memory, on_every_client
from tests.kafka.cluster import Record
from tests.kafka.rig import event, keyed, label

HOUR = 3600
ASSUMING = {"window_seconds": 600, "assume": "ham", "assume_after_seconds": 300}


def dated(messages, start, step_seconds=1):
    return [Record(each, each["id"], timestamp=start + step_seconds * n) for n, each in enumerate(messages)]


@on_every_client
@pytest.mark.parametrize("restarts", [False, True], ids=["running", "restarted"])
def test_labels_that_an_open_transaction_hid_for_hours_still_join(make_rig, restarts):
    rig = make_rig(label_partitions=1, labels=ASSUMING)
    start = rig.runtime.time() - 5 * HOUR
    hidden = dated([label(number, "spam") for number in range(5)], start + 60, step_seconds=60)
    upstream = rig.cluster.open_transaction(rig.labels, *hidden)
    rig.produce(dated(map(event, range(180)), start, step_seconds=60))
    replica = rig.start().drain()
    assert (replica.records, replica.model.learned) == (180, 0)
    if restarts:
        replica.stop()
    upstream.commit_transaction()
    rig.cluster.read(rig.labels, at_least=5)
    replica = rig.start() if restarts else replica
    if restarts:  # it goes on from the held time, until more records move that
        rig.produce(dated(map(event, range(180, 200)), start + 3 * HOUR))
    replica.until(lambda: replica.label_outcomes["assumed"] >= 165)
    assert (replica.label_outcomes["applied"], replica.label_outcomes["changed"]) == (5, 0)
    assert rig.dead_letters() == []


@in_memory
@pytest.mark.parametrize("obstacle", ["an open transaction", "a frozen reader"])
def test_every_shard_waits_for_the_labels_that_another_replica_has_yet_to_read(make_rig, obstacle):
    rig = make_rig(
        partitions=2,
        label_partitions=1,
        labels={"window_seconds": 10},
        kafka={"session_timeout_seconds": 60},
    )
    replicas = rig.start_sharing({}, {})
    [reader] = [each for each in replicas if (rig.labels, 0) in each.listener.lags]
    rig.produce(keyed(map(event, range(40))))
    rig.settle(*replicas)
    labels = [label(number, "spam") for number in range(40)]
    if obstacle == "a frozen reader":
        reader.runtime.freeze(40)
        rig.produce_labels(labels)
    else:
        upstream = rig.cluster.open_transaction(rig.labels, *labels)
    for number in range(40, 80):
        rig.produce(keyed([event(number)]))
        rig.runtime.sleep(1)
    if obstacle == "an open transaction":
        upstream.commit_transaction()
    for replica in replicas:
        replica.until(lambda replica=replica: replica.pipeline.engine.sizes().remembered_events == 0)
    assert [each.model.learned for each in replicas] == [40, 40]


@in_memory
@pytest.mark.parametrize("replicas", [1, 2])
def test_the_work_of_a_jump_in_time_is_spread_over_bounded_transactions(make_rig, replicas):
    limit_bytes, count, chance = 40_000, 3000, random.Random(0)
    rig = make_rig(partitions=2, labels=ASSUMING, kafka={"batch_bytes": limit_bytes})
    start = rig.runtime.time() - 3 * HOUR
    events = [event(number, text=chance.randbytes(100).hex()) for number in range(count)]
    strays = [label(f"-{number}", "spam") | {"note": "x" * 200} for number in range(500)]
    rig.produce(dated(events + strays, start, step_seconds=0.01))
    running = rig.start_sharing(*[{}] * replicas)
    assert running[0].model.learned == 0
    before = rig.cluster.transaction_bytes()
    rig.produce(dated(map(event, range(count, count + 40)), start + 2 * HOUR))
    for replica in running:
        replica.until(lambda replica=replica: replica.model.learned == count)
    assert len(rig.dead_letters(at_least=500)) == 500
    sizes_bytes = rig.cluster.transaction_bytes() - before
    assert sum(sizes_bytes.values()) > 10 * limit_bytes
    assert max(sizes_bytes.values()) < 2.5 * limit_bytes  # a dead letter is twice its label
