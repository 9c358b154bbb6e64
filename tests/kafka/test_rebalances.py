"""What a replica keeps and what it loads when partitions move, are added, or have their offsets reset."""

import pytest

from streamnb.transport.kafka.state import formats
from streamnb.transport.kafka.state.shard_loading import ShardLoader
from tests.kafka.clients import in_memory, on_a_real_client, on_every_client
from tests.kafka.cluster import Record
from tests.kafka.rig import event, ids, keyed, label, truth

QUICK = {"session_timeout_seconds": 4}
EVENTS = [event(number) for number in range(120)]
LABELS = [label(number, truth(number)) for number in range(120)]


def shards_of(replica):
    return replica.pipeline.engine.store.shards


def await_counts(rig, replicas, messages):
    digest = rig.undisturbed(messages)[0]
    for replica in replicas:
        replica.until(lambda replica=replica: replica.digest == digest)


@on_every_client
def test_a_replica_keeps_its_model_and_its_shards_when_another_joins_and_leaves(make_rig):
    rig = make_rig(partitions=2, label_partitions=2, kafka=QUICK)
    rig.produce(keyed(EVENTS))
    [staying] = rig.start_sharing({})
    engine, before = staying.pipeline.engine, shards_of(staying)
    passing = rig.start().run_in_background()
    rig.settle(staying, passing)
    [(number, kept)] = shards_of(staying).items()
    rig.produce_labels(LABELS[:60])
    passing.stop()
    rig.produce_labels(LABELS[60:])
    await_counts(rig, [staying], EVENTS + LABELS)
    assert before[number] is kept is shards_of(staying)[number]
    assert staying.pipeline.engine is engine and (staying.listener.restores, staying.aborts) == (1, 0)


@in_memory
def test_scoring_goes_on_while_a_gained_shard_is_loaded(make_rig, monkeypatch):
    rig = make_rig(partitions=2, label_partitions=2)
    staying, leaving = rig.start_sharing({}, {})
    rig.produce(keyed(EVENTS[:60]))
    rig.settle(staying, leaving)
    load = ShardLoader.load
    monkeypatch.setattr(ShardLoader, "load", lambda *args: args[0].runtime.sleep(30) or load(*args))
    leaving.stop()
    stopped_at = rig.runtime.monotonic()
    rig.produce(keyed(EVENTS[60:]))
    rig.produce_labels(LABELS)
    assert sorted(rig.ids(at_least=120)) == sorted(ids(range(120)))
    assert rig.runtime.monotonic() - stopped_at < 2 and staying.listener.shards_loading == 1
    await_counts(rig, [staying], EVENTS + LABELS)
    assert staying.listener.shards_loading == 0


@in_memory
@pytest.mark.parametrize("was_replaced", [False, True])
def test_a_replica_that_missed_a_generation_restores_only_if_another_had_its_partitions(
    make_rig, was_replaced
):
    rig = make_rig(kafka=QUICK)
    rig.produce(EVENTS)
    frozen = rig.start().drain()
    frozen.runtime.freeze(30)
    rig.runtime.sleep(10)
    if was_replaced:
        rig.produce(LABELS[:60])
        rig.run()
    rig.runtime.sleep(30)
    frozen.until(lambda: frozen.listener.rebalances == 2)
    rig.produce(LABELS)
    await_counts(rig, [frozen], EVENTS + LABELS)
    assert frozen.listener.restores == 1 + was_replaced


@on_a_real_client
def test_partitions_that_are_added_to_a_running_group_need_no_restore(make_rig, client):
    age = "topic.metadata.refresh.interval.ms" if client == "confluent" else "metadata_max_age_ms"
    rig = make_rig(partitions=2, label_partitions=1, kafka=QUICK | {"consumer": {age: 300}})
    rig.produce(keyed(EVENTS[:60]))
    replicas = rig.start_sharing({}, {})
    restores = [each.listener.restores for each in replicas]
    rig.cluster.add_partitions(rig.input, 5)
    rig.cluster.add_partitions(rig.labels, 3)
    rig.settle(*replicas)  # a commit that meets the rebalance is refused, and that costs a restore
    rig.produce([Record(each, partition=number % 5) for number, each in enumerate(EVENTS[60:])])
    rig.produce_labels([Record(each, partition=number % 3) for number, each in enumerate(LABELS)])
    await_counts(rig, replicas, EVENTS + LABELS)
    assert sorted(rig.ids(at_least=120)) == sorted(ids(range(120)))
    assert [each.listener.restores for each in replicas] == restores
    assert rig.cluster.partitions(rig.internal.pending) == 2


@pytest.mark.parametrize("offset", [None, 0], ids=["to-current", "to-earliest"])
def test_offsets_that_an_operator_resets_keep_the_model_and_all_that_is_remembered(
    make_rig, tmp_path, offset
):
    rig = make_rig(partitions=3, label_partitions=2, kafka=QUICK)
    replicas = rig.start_sharing({"cache": tmp_path}, {})
    said = [label(0, "ham"), *LABELS[1:30], *LABELS[90:]]
    rig.produce(keyed(EVENTS[:90]))
    rig.produce_labels(keyed([*said, LABELS[0]]))
    rig.settle(*replicas)
    for replica in replicas:
        replica.stop()
    rig.reset_offsets(offset)
    replicas = rig.start_sharing({"cache": tmp_path}, {})
    rig.produce(keyed(EVENTS[90:]))
    rig.produce_labels(LABELS[30:90])
    await_counts(rig, replicas, EVENTS + LABELS)
    scored = [*range(120), *(range(90) if offset == 0 else ())]
    assert (sorted(rig.ids(len(scored))), rig.dead_letters()) == (sorted(ids(scored)), [])


def test_a_reset_passes_over_an_entry_whose_first_chunks_have_been_trimmed(rig, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 100)
    for events in (EVENTS[:60], EVENTS[60:]):
        rig.produce(events)
        rig.run()
    rig.cluster.delete_records(rig.internal.pending, 0, before=1)
    rig.reset_offsets()
    rig.produce(LABELS)
    assert rig.start().drain().label_outcomes == {"early": 60, "applied": 60}
