"""Replicas whose configs differ: rolling changes, and the replicas that must stay out."""

import pytest

from streamnb.engine import Engine
from streamnb.errors import UsageError
from streamnb.model.model import Model
from streamnb.state.snapshot import restore_model, take_snapshot
from streamnb.transport.kafka.group.peers import ConfigConflictError
from streamnb.transport.kafka.state import snapshot_topic
from streamnb.transport.kafka.state.snapshot_topic import SnapshotTopic
from tests.kafka.clients import in_memory, on_every_client
from tests.kafka.cluster import Record
from tests.kafka.rig import event, label, labelled, truth
from tests.support import batch_of

QUICK = {"session_timeout_seconds": 4}
OFTEN = {"every_seconds": 0.2}
WIDE = {"text": "text", "source": "category"}


def sourced(numbers):
    return [event(number, truth(number), source=f"s{number % 3}") for number in numbers]


def produce(rig, messages, partition=0):
    rig.produce([Record(message, partition=partition) for message in messages])


def digest_after_adding(rig, before, after):
    """The counts of one engine that is given the field `source` between two lists of messages."""
    old = Engine(rig.config())
    old.process(batch_of(before))
    config = rig.config(fields=WIDE)
    new = Engine(config, Model.load(config, old.model.dump()))
    new.process(batch_of(after))
    return new.model.counts_digest()


def stored_digest(rig):
    with rig.store() as store:
        return restore_model(rig.config(fields=WIDE), store.read(None)).counts_digest()


def newest_snapshot(rig):
    with rig.connect() as client:
        topic = SnapshotTopic(client, rig.internal)
        return topic.read(topic.listing(rig.callbacks()).current[0], rig.callbacks())


def await_snapshot(rig, learned):
    rig.cluster.wait_for(lambda: newest_snapshot(rig).learned == learned, "a snapshot")
    return newest_snapshot(rig)


def await_learned(replica, learned):
    replica.until(lambda: (engine := replica.pipeline.engine) and engine.model.learned == learned)


def await_sharing(*replicas):
    for replica in replicas:
        replica.until(lambda replica=replica: replica.pipeline.engine and len(replica.listener.lags) == 1)


def partition_of(replica):
    [(_, number)] = replica.listener.lags
    return number


def start_old_and_new(rig, before, old_name="a", new_name="b"):
    """The names decide which of the two gets the first partition."""
    produce(rig, before)
    old = rig.start(instance=old_name).run_in_background()
    await_learned(old, len(before))
    new = rig.start(rig.config(fields=WIDE), instance=new_name).run_in_background()
    await_sharing(old, new)
    return old, new


@on_every_client
def test_a_rolling_restart_adds_a_field_and_keeps_its_counts(make_rig):
    rig = make_rig(partitions=2, kafka=QUICK, snapshots=OFTEN)
    before, during, after = sourced(range(20)), sourced(range(20, 50)), sourced(range(50, 60))
    old, new = start_old_and_new(rig, before)
    assert partition_of(old) == 0  # so the snapshots would be its job
    old.until(lambda: old.listener.difference)
    assert '`fields` is ["text"] here and ["text", "source"] on the replica b' in old.listener.difference
    produce(rig, during, partition_of(new))
    await_learned(old, 50)
    assert list(await_snapshot(rig, 50).config.fields) == list(WIDE)
    old.stop()
    assert stored_digest(rig) == digest_after_adding(rig, before, during)
    renewed = rig.start(rig.config(fields=WIDE), instance="a").run_in_background()
    produce(rig, after)
    digest = digest_after_adding(rig, before, during + after)
    renewed.until(lambda: renewed.digest == new.digest == digest)
    new.until(lambda: new.listener.difference is None)


def test_the_counts_outlast_snapshots_that_the_old_replica_takes_while_the_new_is_away(make_rig, caplog):
    rig = make_rig(partitions=2, kafka=QUICK, snapshots=OFTEN)
    before, during, meanwhile = sourced(range(20)), sourced(range(20, 50)), labelled(range(50, 60))
    old, new = start_old_and_new(rig, before)
    produce(rig, during, partition_of(new))
    await_learned(old, 50)
    new.crash()
    produce(rig, meanwhile)
    assert list(await_snapshot(rig, 60).config.fields) == ["text"]
    assert "no running replica has the sensors" in caplog.text
    back = rig.start(rig.config(fields=WIDE), instance="b").ready()
    assert back.digest == stored_digest(rig) == digest_after_adding(rig, before, during + meanwhile)


def test_a_field_that_comes_back_too_late_starts_empty_and_withdraws_nothing(make_rig, monkeypatch):
    monkeypatch.setattr(snapshot_topic, "JOURNAL_GRACE_SECONDS", 0)
    rig = make_rig()
    messages = sourced(range(40))
    for start, config in zip((0, 10, 20, 30), (None, rig.config(fields=WIDE), None, None), strict=True):
        produce(rig, messages[start : start + 10])
        rig.run(config)
    produce(rig, [label(15, None)])
    expected = digest_after_adding(rig, [*messages, label(15, None)], [])
    assert rig.run(rig.config(fields=WIDE)).counts_digest() == expected


def test_a_field_starts_in_a_new_epoch_even_if_the_old_replica_knew_of_no_other(rig):
    messages = sourced(range(20))
    for part, config in ((messages[:10], None), (messages[10:], rig.config(fields=WIDE))):
        produce(rig, part)
        rig.run(config)
    old = Engine(rig.config())  # as one that followed the journal, and never loaded the field's snapshot
    old.process(batch_of(messages))
    produce(rig, [label(1, None)])
    rig.start().drain().crash()
    old.process(batch_of([label(1, None)]))
    with rig.connect() as client:
        journal = rig.internal.journal_partition
        end = client.admin.offsets([journal], "latest")[journal]
        snapshot = take_snapshot(rig.config(), old.model, rig.runtime.time())
        SnapshotTopic(client, rig.internal).write(snapshot, 0, end)
    rig.cluster.delete_records(rig.internal.journal, 0, before=-1)
    produce(rig, [label(15, None)])  # which was learned with the field, whose counts are gone
    model = rig.run(rig.config(fields=WIDE))
    assert model.epoch == 2
    assert model.counts_digest() == digest_after_adding(rig, [*messages, label(1, None), label(15, None)], [])


def test_a_rolling_restart_removes_a_field(make_rig):
    rig = make_rig(partitions=2, kafka=QUICK, snapshots=OFTEN)
    narrow, wide = start_old_and_new(rig, sourced(range(20)))
    wide.stop()
    produce(rig, sourced(range(20, 30)))
    assert list(await_snapshot(rig, 30).config.fields) == ["text"]
    assert narrow.listener.difference is None


@pytest.mark.parametrize(
    ("tables", "named"),
    [
        ({"fields": {"text": "text", "source": "text"}}, r"`fields.source.type` was \"category\""),
        ({"fields": {"text": "text", "other": "category"}}, "only this one has the sensors .*other.*source"),
        ({"model": {"half_life_examples": 50}}, "`model.half_life_examples` is 50 here and not set on"),
        ({"model": {"classes": ["ham", "spam", "news"]}}, "`model.classes`"),
        ({"input": {"id": "key"}}, '`input.id` is "key" here and "id" on the replica a'),
    ],
)
def test_an_incompatible_replica_stays_out_and_the_other_sees_no_rebalance(rig, tables, named):
    produce(rig, sourced(range(10)))
    running = rig.start(rig.config(fields=WIDE), instance="a").drain().run_in_background()
    with pytest.raises(UsageError, match=named):
        rig.start(rig.config(**{"fields": WIDE} | tables))
    produce(rig, sourced(range(10, 20)))
    await_learned(running, 20)
    assert (running.listener.rebalances, running.listener.difference) == (1, None)


def test_a_stopped_group_changes_any_setting_without_waiting(rig, caplog):
    caplog.set_level("INFO")
    produce(rig, sourced(range(10)))
    rig.run(rig.config(fields=WIDE))
    changed = rig.config(fields={"text": "text", "other": "category"}, model={"half_life_examples": 50})
    assert rig.run(changed).learned == 10
    assert newest_snapshot(rig).config.model == changed.model
    assert "waiting to see" not in caplog.text and "configs differ" not in caplog.text


@in_memory
def test_a_killed_replica_holds_up_a_conflicting_one_for_a_session_timeout(rig):
    rig.start().ready().kill()
    began = rig.runtime.monotonic()
    replica = rig.start(rig.config(model={"half_life_examples": 50}))
    assert 0 < rig.runtime.monotonic() - began - rig.config().kafka.session_timeout_seconds < 5
    assert replica.ready().listener.difference is None


@in_memory
def test_a_killed_replica_with_more_fields_does_not_hold_up_snapshots_for_ever(make_rig):
    rig = make_rig(partitions=2, kafka=QUICK, snapshots=OFTEN)
    old, new = start_old_and_new(rig, sourced(range(20)))
    old.until(lambda: old.listener.difference)
    new.kill()
    produce(rig, sourced(range(20, 30)))
    assert list(await_snapshot(rig, 30).config.fields) == ["text"]
    assert old.listener.difference is None


@in_memory
def test_a_replica_that_was_given_up_for_dead_leaves_if_a_conflicting_one_has_started(rig):
    frozen = rig.start().ready().run_in_background()
    frozen.runtime.freeze(30)
    successor = rig.start(rig.config(model={"half_life_examples": 50})).ready().run_in_background()
    assert rig.runtime.wait(frozen.loop, 60)
    assert isinstance(frozen.loop.exception(), ConfigConflictError)
    assert not successor.loop.done()


@in_memory
def test_of_two_conflicting_replicas_that_start_together_one_runs(rig):
    rig.create_internal_topics()
    configs = [rig.config(model={"half_life_examples": examples}) for examples in (50, 60)]
    processes = [rig.cluster.new_process() for _ in configs]
    starts = [
        process.spawn(lambda config=config, process=process: rig.start(config, runtime=process))
        for config, process in zip(configs, processes, strict=True)
    ]
    assert all(rig.runtime.wait(start, 60) for start in starts)
    assert {type(start.exception()) for start in starts} == {type(None), ConfigConflictError}
