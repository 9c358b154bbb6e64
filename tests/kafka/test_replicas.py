"""Several replicas in one group."""

import pytest

from streamnb.errors import StreamnbError
from streamnb.state.snapshot import restore_model
from streamnb.transport.kafka.group import unassigned
from streamnb.transport.kafka.state.snapshot_topic import SnapshotTopic
from tests.kafka.clients import (
    on_every_client,
    poll_interval,
)
from tests.kafka.cluster import Record
from tests.kafka.rig import event, ids, keyed, label, labelled, truth

QUICK = {"session_timeout_seconds": 4}  # and so a heartbeat, and word of a rebalance, every 0.4 s


def sharing(rig, count, each):
    replicas = [rig.start().run_in_background() for _ in range(count)]
    for replica in replicas:
        replica.until(lambda replica=replica: replica.pipeline.engine and len(replica.listener.lags) == each)
    return replicas


@on_every_client
def test_replicas_share_the_scoring_and_each_learns_every_label(make_rig):
    rig = make_rig(partitions=2, label_partitions=2, kafka=QUICK)
    events, labels = [event(n) for n in range(200)], [label(n, truth(n)) for n in range(200)]
    corrections = [label(n, "ham" if n % 2 else None) for n in range(0, 200, 3)]
    first, second = sharing(rig, 2, each=2)
    for replica in (first, second):  # the same partition number of both topics
        assert len({number for _, number in replica.listener.lags}) == 1
    rig.produce(keyed(events))
    rig.produce_labels(keyed(labels))
    digest = rig.undisturbed(events + labels)[0]
    first.until(lambda: first.digest == second.digest == digest and first.records + second.records == 400)
    assert min(first.records, second.records) > 100
    first.stop()
    rig.produce_labels(keyed(corrections))  # also of the events that the other replica scored
    digest = rig.undisturbed(events + labels + corrections)[0]
    second.until(lambda: second.digest == digest)
    assert sorted(rig.ids()) == sorted(ids(range(200)))


def test_snapshots_are_prefixes_of_the_journal_while_all_keep_learning(make_rig):
    rig = make_rig(partitions=2, kafka=QUICK | {"batch_records": 5}, snapshots={"every_seconds": 0.05})
    replicas, sent = sharing(rig, 2, each=1), []
    with rig.store() as store:
        while len({info.learned for info in store.snapshots()}) < 4:
            rig.produce(keyed(more := labelled(range(len(sent), len(sent) + 200))))
            sent.extend(more)
            rig.cluster.wait_for(
                lambda: len(sent) - sum(each.records for each in replicas) < 150, "the replicas to go on"
            )
        rig.predictions(at_least=len(sent))
        for replica in replicas:
            replica.crash()
        assert restore_model(rig.config(), store.read(None)).counts_digest() == rig.undisturbed(sent)[0]
    with rig.connect() as client:
        listing = SnapshotTopic(client, rig.internal).listing(rig.callbacks())
    entries = rig.journal_entries()
    for stored in listing.finished:
        below = [count for offset, count in entries if offset < stored.manifest.journal_offset]
        assert stored.manifest.learned == sum(below)


def test_a_replica_with_no_partition_stands_by_with_the_model(make_rig):
    rig = make_rig(kafka=QUICK)
    replicas = [rig.start().run_in_background() for _ in range(2)]
    rig.produce(labelled(range(30)))
    digest = rig.undisturbed(labelled(range(30)))[0]
    for replica in replicas:
        replica.until(lambda replica=replica: replica.digest == digest)
    assert rig.ids(at_least=30) == ids(range(30))


@on_every_client
def test_a_replica_that_stalled_past_its_poll_interval_cannot_commit(make_rig, client):
    """Its library has left the group by itself, and would offer a generation that no broker fences."""
    rig = make_rig(kafka={"session_timeout_seconds": 2})
    rig.produce(labelled(range(10)))
    stalled = rig.start(rig.config(kafka={"consumer": poll_interval(client, 2000)}))
    held = stalled.hold_batch()
    successor = rig.start()
    successor.until(lambda: successor.records == 10).stop()
    assert not stalled.commit(*held)
    rig.produce(labelled([10]))
    assert stalled.drain().model.learned == 11
    assert rig.ids() == ids(range(11))


@on_every_client
def test_offsets_that_were_refused_are_not_committed_by_a_later_transaction(make_rig, client):
    """Nor does a partition that comes back keep the position that it had."""
    rig = make_rig(kafka={"session_timeout_seconds": 2})
    rig.produce(labelled(range(10)))
    stalled = rig.start(rig.config(kafka={"consumer": poll_interval(client, 2000)}))
    held = stalled.hold_batch()
    rig.start().ready().crash()  # it is given the partition, and reads nothing
    assert not stalled.commit(*held)
    stalled.ready()
    assert rig.position().offset == 0
    assert stalled.drain().model.learned == 10
    assert rig.ids() == ids(range(10))


@on_every_client
def test_a_join_that_waits_for_a_busy_member_ends(make_rig):
    rig = make_rig(partitions=2, kafka=QUICK)
    busy = rig.start().ready()
    joining = rig.start()
    for _ in range(3):
        joining.step()
    assert joining.pipeline.engine is None
    busy.run_in_background()
    joining.until(lambda: len(joining.listener.lags) == len(busy.listener.lags) == 1)


@on_every_client
def test_a_restore_waits_for_what_is_committed_behind_an_open_transaction(rig):
    first = rig.start().ready()
    undecided = rig.cluster.open_transaction(rig.internal.journal, b"never committed")
    rig.produce(labelled(range(10)))
    first.drain().crash()
    second = rig.start()
    second.until(lambda: second.listener.rebalances)
    for _ in range(6):
        second.step()
    assert second.pipeline.engine is None
    undecided.abort_transaction()
    assert second.ready().model.learned == 10


@on_every_client
@pytest.mark.parametrize("label_partitions", [1, 3])
def test_labels_join_by_id_whatever_their_key_and_partition_count(make_rig, label_partitions):
    rig = make_rig(partitions=2, label_partitions=label_partitions, kafka=QUICK)
    early, late = [label(n, "spam") for n in range(20)], [label(n, truth(n)) for n in range(10, 200)]
    events = [event(n) for n in range(200)]
    rig.produce_labels([Record(message, key=f"user{n}") for n, message in enumerate(early)])
    rig.start().drain().crash()
    first, second = [rig.start().run_in_background() for _ in range(2)]
    first.until(lambda: all(0 < len(each.listener.lags) < 2 + label_partitions for each in (first, second)))
    rig.produce(keyed(events))
    rig.produce_labels([Record(message, key=f"user{n % 7}") for n, message in enumerate(late)])
    digest = rig.undisturbed(early + events + late)[0]
    first.until(lambda: first.digest == second.digest == digest)
    assert sorted(rig.ids(at_least=200)) == sorted(ids(range(200)))


@on_every_client
def test_of_two_replicas_with_one_name_the_older_exits(rig):
    older = rig.start(instance="one").ready()
    newer = rig.start(instance="one").ready().run_in_background()
    rig.produce(labelled(range(5)))
    with pytest.raises(StreamnbError, match="another replica runs under the same --instance"):
        older.until(lambda: False)
    newer.until(lambda: newer.records == 5)
    assert rig.ids() == ids(range(5))


@on_every_client
def test_added_partitions_are_read_though_a_named_replica_has_restarted(make_rig, monkeypatch):
    monkeypatch.setattr(unassigned, "SEARCH_SECONDS", 0.5)
    rig = make_rig()
    rig.produce([event(0)])
    rig.run(instance="a")
    rig.cluster.add_partitions(rig.input, 2)
    rig.produce([Record(event(1), partition=1)])
    rig.start(instance="a").until(lambda: len(rig.ids()) == 2)
    assert sorted(rig.ids()) == ids([0, 1])


def test_added_partitions_need_no_operator(make_rig):
    rig = make_rig(label_partitions=1)
    rig.produce([event(0)])
    rig.run()
    for topic in (rig.input, rig.labels):
        rig.cluster.add_partitions(topic, 2)
    rig.produce([Record(event(1), partition=1)])
    rig.produce_labels([Record(label(number, "ham"), partition=1 - number) for number in (0, 1)])
    assert rig.run(start="latest").class_counts() == {"ham": 2}
    assert sorted(rig.ids()) == ids([0, 1])
