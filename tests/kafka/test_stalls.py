"""Whatever keeps a replica from working is named within 30 s."""

import math

import pytest

from tests.kafka.clients import in_memory, on_real_clients
from tests.kafka.rig import event, label, labelled
from tests.kafka.watching import watch


def hang(replica, call):
    process = replica.runtime
    process.on_call = lambda name: process.sleep(math.inf) if name == call else None


@in_memory
def test_an_idle_replica_and_one_that_stands_by_do_not_stall(rig):
    rig.start_sharing({}, {})
    assert watch(rig, 90) == {}


@pytest.mark.parametrize(
    ("call", "cause", "named"),
    [
        ("join the group", "kafka", "to finish a read"),
        ("start a producer", "restore", "the group's offsets"),
        ("open a reader", "restore", "a snapshot from"),
    ],
)
@in_memory
def test_a_call_that_never_returns_at_the_start_is_named(rig, caplog, call, cause, named):
    caplog.set_level("INFO")
    rig.run()
    replica = rig.start()
    hang(replica, call)
    replica.run_in_background()
    stalls = watch(rig, 30)
    replica.kill()
    assert (list(stalls), named in caplog.text) == ([cause], True)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("fetch", "to finish a read"),
        ("write", "to finish a commit"),
        ("commit", "to finish a commit"),
        ("list offsets", ": no answer"),
    ],
)
@in_memory
def test_a_call_that_never_returns_while_serving_is_named(rig, caplog, call, named):
    replica = rig.start().ready()
    hang(replica, call)
    rig.produce([event(0)])
    replica.run_in_background()
    stalls = watch(rig, 30)
    replica.kill()
    assert (list(stalls), named in caplog.text) == (["kafka"], True)


@in_memory
def test_a_commit_that_never_returns_passes_its_limit(rig):
    replica = rig.start().ready()
    hang(replica, "commit")
    rig.produce([event(0)])
    replica.run_in_background()
    began = rig.runtime.monotonic()
    stalls = watch(rig, 400)
    replica.kill()
    assert "a commit" in stalls["hung"]
    assert rig.runtime.monotonic() - began == pytest.approx(360, abs=3)


@in_memory
def test_a_silent_broker_is_a_stall_until_it_answers(rig, caplog):
    replica = rig.start().ready().run_in_background()
    rig.cluster.kill()
    assert list(watch(rig, 30)) == ["kafka"]
    assert f"waiting for Kafka at {rig.cluster.servers}" in caplog.text
    rig.cluster.start()
    rig.produce(labelled(range(3)))
    replica.until(lambda: replica.records == 3)
    assert watch(rig, 15) == {}


@pytest.mark.parametrize("role", ["input", "labels"])
@in_memory
def test_an_open_transaction_is_lag_and_a_stall_until_it_ends(make_rig, caplog, role):
    rig = make_rig(label_partitions=1)
    topic, message = getattr(rig, role), event(0) if role == "input" else label(0, "spam")
    rig.cluster.produce(topic, [message])
    replica = rig.start().drain().run_in_background()
    producer = rig.cluster.open_transaction(topic, message)
    rig.cluster.produce(topic, [message] * 5)
    assert list(watch(rig, 15)) == ["open_transaction"]
    assert f"open transaction on {topic}:0 at offset 1, which hides 6 records" in caplog.text
    assert replica.listener.lags[topic, 0] == 6
    producer.abort_transaction()
    assert watch(rig, 15) == {}
    assert (replica.records, sum(replica.listener.lags.values())) == (6, 0)


@in_memory
def test_short_transactions_that_overlap_without_end_are_no_stall(rig, caplog):
    def produce():
        older = rig.cluster.open_transaction(rig.input, event(0))
        while True:
            rig.runtime.sleep(3)
            newer = rig.cluster.open_transaction(rig.input, event(0))
            older.commit_transaction()
            older = newer

    rig.start().ready().run_in_background()
    rig.runtime.spawn(produce)
    assert (watch(rig, 40), "stalled" in caplog.text) == ({}, False)


@on_real_clients
def test_markers_and_aborted_records_are_no_lasting_lag(rig):
    replica = rig.start().ready()
    producer = rig.cluster.open_transaction(rig.input, event(0), event(1))
    replica.until(lambda: replica.listener.lags[rig.input, 0] == 2)
    producer.abort_transaction()
    replica.until(lambda: replica.listener.lags[rig.input, 0] == 0)
    assert replica.records == 0
