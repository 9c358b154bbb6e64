"""Every fault ends in recovery or in a loud exit."""

from pathlib import Path

import pytest

from streamnb.errors import StateError, StreamnbError, UsageError
from streamnb.transport.addresses import FileAddress, KafkaAddress
from tests.kafka.clients import (
    REAL,
    in_memory,
    on_every_client,
)
from tests.kafka.cluster import Record
from tests.kafka.daemons import Daemon, write_config
from tests.kafka.memory.simulation import LOST_REQUEST, LOST_RESPONSE
from tests.kafka.rig import Rig, event, ids, label, labelled
from tests.support import free_port, missing


@on_every_client
def test_a_failed_transaction_is_done_again_and_counted_once(rig):
    rig.produce(labelled(range(10)))
    replica = rig.start(instance="one").drain()
    rig.produce([*labelled(range(10, 20)), label(3, None), b"broken"])
    held = replica.hold_batch()
    rig.fence("one")
    assert not replica.commit(*held)
    assert replica.pipeline.engine is None
    digest, predictions = rig.undisturbed([*labelled(range(20)), label(3, None)])
    assert (replica.drain().digest, rig.predictions()) == (digest, predictions)
    assert len(rig.dead_letters()) == 1


@in_memory
@pytest.mark.parametrize("fault", [LOST_REQUEST, LOST_RESPONSE])
def test_a_commit_whose_outcome_is_unknown_is_counted_once_either_way(rig, fault):
    rig.produce(labelled(range(10)))
    replica = rig.start()
    held = replica.hold_batch()
    replica.runtime.fail_next("commit", fault)
    assert not replica.commit(*held)
    assert (replica.drain().digest, rig.predictions()) == rig.undisturbed(labelled(range(10)))
    assert replica.records == (10 if fault == LOST_REQUEST else 0)


@in_memory
@pytest.mark.parametrize("fault", [LOST_REQUEST, LOST_RESPONSE, "kill"])
def test_a_fault_at_any_call_of_a_restore_or_a_batch_changes_nothing(make_rig, fault):
    def run(faulty_call):
        rig = make_rig()
        rig.produce([event(0), *labelled(range(1, 5))])
        rig.start().drain().crash()
        rig.produce([label(0, "spam"), label(1, None), *labelled(range(5, 10))])
        replica = rig.start()
        calls = replica.inject_fault(fault, faulty_call)
        replica.run_in_background()
        rig.cluster.wait_for(lambda: replica.is_closed or rig.position().offset == 12, "the batch")
        replica.crash()
        assert (rig.run().counts_digest(), rig.ids()) == (expected(rig), ids(range(10))), calls[:faulty_call]
        return len(calls)

    def expected(rig):
        return rig.undisturbed(labelled([0, *range(2, 10)]))[0]

    count = run(faulty_call=None)
    assert count > 20
    for number in range(1, count + 1):
        run(number)


@in_memory
def test_a_replica_that_was_frozen_past_its_session_cannot_commit(rig):
    rig.produce(labelled(range(10)))
    frozen = rig.start()
    held = frozen.hold_batch()
    frozen.runtime.freeze(60)
    rig.run()
    rig.runtime.sleep(60)
    assert not frozen.commit(*held)
    assert (frozen.drain().digest, rig.predictions()) == rig.undisturbed(labelled(range(10)))


@in_memory
def test_an_outage_is_outlasted_up_to_its_limit_and_then_named(rig):
    replica = rig.start().ready().run_in_background()
    rig.cluster.kill()
    rig.runtime.sleep(280)
    rig.cluster.start()
    rig.produce(labelled(range(10)))
    replica.until(lambda: replica.records == 10)
    rig.cluster.kill()
    with pytest.raises(StreamnbError, match=f"no progress with Kafka at {rig.cluster.servers} for 300 s"):
        replica.until(lambda: False, seconds=320)


@in_memory
def test_the_group_is_described_once_while_its_partitions_stay_the_same(rig):
    """librdkafka can abort the process on that request while the coordinator changes."""
    replica, calls = rig.start().ready(), []
    replica.runtime.on_call = calls.append
    replica.run_in_background()
    rig.runtime.sleep(50)
    assert calls.count("describe a group") == 1


def test_offsets_that_aged_out_stop_the_group_until_they_are_reset(rig):
    rig.produce([event(0), *labelled(range(1, 5))])
    rig.run()
    rig.produce(labelled(range(5, 10)))
    rig.cluster.delete_records(rig.input, 0, before=8)
    replica = rig.start()
    with pytest.raises(StateError, match=f"3 records have aged out of {rig.input}:0 unread.*--reset-offsets"):
        replica.ready()
    replica.crash()
    rig.set_offset(8)
    rig.produce([label(0, "spam")])  # the remembered events are still there
    assert rig.run().learned == 7
    assert rig.ids() == ids([0, 1, 2, 3, 4, 8, 9])


def test_a_group_whose_offsets_are_gone_does_not_start_over(rig):
    rig.produce(labelled(range(5)))
    rig.run()
    rig.cluster.delete_group(rig.group)
    with pytest.raises(StateError, match="has run before, but has no offset"):
        rig.run()
    assert len(rig.ids()) == 5


@pytest.mark.parametrize(
    ("topic", "cause"), [("journal", "needs .* from offset 0"), ("pending", "some were deleted")]
)
def test_a_gap_in_the_state_is_found(rig, topic, cause):
    rig.produce(labelled(range(5)))
    rig.start().drain().crash()
    rig.cluster.delete_records(getattr(rig.internal, topic), 0, before=1)
    with pytest.raises(StateError, match=cause):
        rig.run()


def test_a_damaged_journal_entry_is_named(rig):
    rig.run()
    rig.cluster.produce(rig.internal.journal, [b"scribble"])
    with pytest.raises(StateError, match=f"{rig.internal.journal}:0:0: this is not streamnb's"):
        rig.run()


def test_a_changed_config_is_refused_by_name_even_before_a_snapshot_was_due(rig):
    rig.produce(labelled(range(10)))
    rig.start().drain().crash()
    with pytest.raises(UsageError, match="text"):
        rig.start(rig.config(fields={"text": "category"}))
    widened = rig.config(fields={"text": "text", "source": "category"})
    assert rig.run(widened).learned == 10
    with rig.store() as store:
        assert store.read(None).config.fields == widened.fields


@on_every_client
def test_a_prediction_too_large_for_its_topic_is_a_dead_letter_or_a_loud_exit(rig):
    small = {"max.message.bytes": 2000}
    rig.output, rig.dead = rig.cluster.topic(config=small), rig.cluster.topic(config=small)
    long_id = event(0) | {"id": "x" * 3000}
    rig.produce(
        [*labelled(range(50)), Record(long_id, b"k" * 500), Record(event(1), headers=[("h", b"y" * 3000)])]
    )
    rig.produce([Record(b"z" * 5000, b"k" * 500), event(50)])
    without = rig.start(dead_letter=None)
    with pytest.raises(
        StreamnbError, match=f"{rig.input}:0:50: .*too large for the output topic.*--dead-letter"
    ):
        without.drain()
    without.crash()
    rig.run()
    assert rig.ids() == ids(range(51))
    letters = {
        each.json["position"][-2:]: (each.json["reason"], each.key) for each in rig.cluster.read(rig.dead)
    }
    assert letters == {
        "50": ("output_too_large", b"k" * 500),
        "51": ("output_too_large", None),
        "52": ("invalid_json", b"k" * 500),
    }


@on_every_client
def test_a_compacted_output_that_refuses_a_record_is_a_loud_exit(rig):
    rig.output = rig.cluster.topic(config={"cleanup.policy": "compact"})
    rig.produce([Record(event(0), "key"), event(1), Record(event(2), "key")])
    with pytest.raises(StreamnbError, match="a compacted topic takes none without a key"):
        rig.run()


def test_a_full_disk_under_the_output_loses_nothing(rig):
    if not Path("/dev/full").exists():
        missing("/dev/full stands in for a full disk")
    rig.produce(labelled(range(5)))
    full = rig.start(output=FileAddress("/dev/full"))
    with pytest.raises(StreamnbError, match="No space left"):
        full.drain()
    full.crash()
    assert rig.run().learned == 5
    assert rig.ids() == ids(range(5))


@on_every_client
def test_an_unreachable_broker_is_named(rig):
    nowhere = f"127.0.0.1:{free_port()}"
    with pytest.raises(StreamnbError, match=f"cannot connect to Kafka at {nowhere}.*(refused|REFUSED)"):
        rig.start(rig.config(kafka={"connect_seconds": 1}), input=KafkaAddress((nowhere,), "events"))


@pytest.mark.usefixtures("compiled_kernels")
def test_an_outage_ends_in_recovery_or_a_loud_exit_and_sigterm_is_heard_meanwhile(own_broker, tmp_path):
    """All in one, for both clients, since restarting a broker is slow."""
    timeouts = {"transaction_timeout_seconds": 3, "session_timeout_seconds": 3, "connect_seconds": 5}
    patient, hasty, stopped = ([Rig(own_broker, name, kafka=timeouts) for name in REAL] for _ in range(3))
    named = [Rig(own_broker, name, kafka=timeouts | {"session_timeout_seconds": 6}) for name in REAL]
    daemons = []
    try:
        for rig in stopped:
            (folder := tmp_path / rig.group).mkdir()
            daemons.append(
                Daemon(rig, folder / "log", "--config", write_config(folder, rig.tables), "--until-idle", 900)
            )
        for rig in patient:
            rig.produce(labelled(range(10)))
        survivors = [rig.start() for rig in patient]
        held = [replica.hold_batch() for replica in survivors]
        for daemon in daemons:
            daemon.await_log("restored")
        quitters = [
            rig.start(rig.config(kafka={"outage_seconds": 10})).ready().run_in_background() for rig in hasty
        ]
        sleepers = [rig.start(instance="a").ready() for rig in named]  # as if held in a call all the while
        own_broker.kill()
        try:
            for replica, batch in zip(survivors, held, strict=True):
                assert not replica.commit(*batch)
                replica.run_in_background()
            for daemon in daemons:
                daemon.await_log("trying again")
                assert daemon.stop() == 0 and "Traceback" not in daemon.log
            for replica in quitters:
                with pytest.raises(
                    StreamnbError, match=f"no progress with Kafka at {own_broker.servers} for 10 s"
                ):
                    replica.until(lambda: False)
        finally:
            own_broker.start()
        for rig in named:
            rig.produce(labelled(range(10)))
        for rig, replica in zip(patient + named, survivors + sleepers, strict=True):
            replica.until(lambda replica=replica: replica.records == 10)
            assert (replica.digest, rig.predictions(10)) == rig.undisturbed(labelled(range(10)))
    finally:
        for daemon in daemons:
            daemon.kill()
        for rig in patient + hasty + named:
            rig.close()
