"""Whatever keeps a replica from working is named within 30 s."""

import math

import pytest

from tests.kafka.clients import in_memory
from tests.kafka.rig import event, labelled
from tests.kafka.watching import watch

pytestmark = in_memory


def hang(replica, call):
    process = replica.runtime
    process.on_call = lambda name: process.sleep(math.inf) if name == call else None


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
def test_a_call_that_never_returns_while_serving_is_named(rig, caplog, call, named):
    replica = rig.start().ready()
    hang(replica, call)
    rig.produce([event(0)])
    replica.run_in_background()
    stalls = watch(rig, 30)
    replica.kill()
    assert (list(stalls), named in caplog.text) == (["kafka"], True)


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


def test_a_silent_broker_is_a_stall_until_it_answers(rig, caplog):
    replica = rig.start().ready().run_in_background()
    rig.cluster.kill()
    assert list(watch(rig, 30)) == ["kafka"]
    assert f"waiting for Kafka at {rig.cluster.servers}" in caplog.text
    rig.cluster.start()
    rig.produce(labelled(range(3)))
    replica.until(lambda: replica.records == 3)
    assert watch(rig, 15) == {}
