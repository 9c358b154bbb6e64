"""Snapshots in Kafka: keeping them, falling back, importing and rolling back."""

import time

import pytest

from streamnb.engine import Engine
from streamnb.errors import StateError, UsageError
from streamnb.state.framing import LaterFormatError
from streamnb.state.snapshot import restore_model, take_snapshot
from streamnb.transport.kafka.state import formats, snapshot_topic
from streamnb.transport.kafka.state.snapshot_topic import SnapshotTopic
from tests.kafka.clients import (
    on_every_client,
)
from tests.kafka.cluster import Record
from tests.kafka.rig import event, ids, label, labelled
from tests.support import batch_of

DAY = 86400


@pytest.fixture
def snapshots(rig):
    rig.create_internal_topics()
    with rig.connect() as client:
        yield SnapshotTopic(client, rig.internal)


def trained(rig, numbers, taken_at=None):
    engine = Engine(rig.config())
    engine.process(batch_of(labelled(numbers)))
    return take_snapshot(rig.config(), engine.model, taken_at or rig.runtime.time())


def overwrite_manifest(rig, stored, value):
    rig.cluster.produce(rig.internal.snapshots, [Record(value, stored.key, partition=0)])


@on_every_client
def test_a_snapshot_is_split_into_chunks_and_the_furthest_counts_not_the_latest(rig, snapshots, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 500)
    further = snapshots.write(trained(rig, range(20)), era=0, journal_offset=7)
    later = snapshots.write(trained(rig, range(10)), era=0, journal_offset=3)
    assert further.manifest.chunks > 2
    assert snapshots.listing(rig.callbacks()).current == [further, later]
    model = restore_model(rig.config(), snapshots.read(further, rig.callbacks()))
    assert model.counts_digest() == rig.undisturbed(labelled(range(20)))[0]


def test_old_and_abandoned_snapshots_are_deleted_but_never_the_last(rig, snapshots):
    now = time.time()
    oldest, superseded_lately, newest = (
        snapshots.write(trained(rig, [1], now - age * DAY), 0, 0) for age in (30, 20, 3)
    )
    abandoned = snapshots.write(trained(rig, [1], now - DAY), 0, 0)
    abandoned.manifest.chunk_offsets = None
    overwrite_manifest(rig, abandoned, formats.encode(abandoned.manifest))
    snapshots.prune(snapshots.listing(rig.callbacks()), now, keep_seconds=7 * DAY)
    assert snapshots.listing(rig.callbacks()) == ([superseded_lately, newest], [], 0)
    emptied = {record.key for record in rig.cluster.read(rig.internal.snapshots) if record.value is None}
    assert emptied == {key for each in (oldest, abandoned) for key in (each.key.encode(), *each.chunk_keys)}
    snapshots.prune(snapshots.listing(rig.callbacks()), now + 100 * DAY, keep_seconds=7 * DAY)
    assert snapshots.listing(rig.callbacks()).finished == [newest]


def test_the_journal_is_trimmed_only_so_far_that_a_damaged_snapshot_can_be_done_without(
    rig, snapshots, monkeypatch
):
    monkeypatch.setattr(snapshot_topic, "JOURNAL_GRACE_SECONDS", 0)
    for numbers in (range(10), range(10, 20)):
        rig.produce(labelled(numbers))
        rig.run()
    newest, older, _ = snapshots.listing(rig.callbacks()).current
    assert min(offset for offset, _ in rig.journal_entries()) >= older.manifest.journal_offset > 0
    newest.manifest.chunk_offsets = older.manifest.chunk_offsets  # as if its own chunks were gone
    overwrite_manifest(rig, newest, formats.encode(newest.manifest))
    replica = rig.start().ready()
    assert replica.digest == rig.undisturbed(labelled(range(20)))[0]
    replica.crash()
    rig.cluster.delete_records(rig.internal.journal, 0, before=-1)
    for stored in snapshots.listing(rig.callbacks()).current:
        if stored.manifest.journal_offset > older.manifest.journal_offset:
            overwrite_manifest(rig, stored, formats.encode(stored.manifest)[:-1] + b"?")
    with pytest.raises(StateError, match=r"no snapshot .* can be restored.*streamnb model rollback"):
        rig.run()
    with rig.store() as store:
        store.replace(store.read(older.name))
        assert store.read(None).learned == 10


@pytest.mark.parametrize("harm", [lambda data: data[:-9], lambda data: data[:-9] + b"scribbled"])
def test_a_truncated_or_damaged_snapshot_is_passed_over_for_the_one_before(rig, snapshots, caplog, harm):
    snapshots.write(trained(rig, range(5)), 0, 0)
    newer = snapshots.write(trained(rig, range(9)), 0, 0)
    [chunk] = [
        record for record in rig.cluster.read(rig.internal.snapshots) if record.key in newer.chunk_keys
    ]
    rig.cluster.produce(rig.internal.snapshots, [Record(harm(chunk.value), chunk.key, partition=1)])
    newer.manifest.chunk_offsets = (chunk.offset + 1, chunk.offset + 1)
    overwrite_manifest(rig, newer, formats.encode(newer.manifest))
    assert rig.start().ready().model.learned == 5
    assert f"passing over the snapshot {newer.name}" in caplog.text


def test_a_snapshot_of_a_later_release_is_not_passed_over(rig, snapshots):
    snapshots.write(trained(rig, [1]), 0, 0)
    newer = snapshots.write(trained(rig, [1, 2]), 0, 0)
    sealed = formats.encode(newer.manifest)
    overwrite_manifest(rig, newer, sealed[:8] + b"\x63" + sealed[9:])
    with pytest.raises(LaterFormatError, match="upgrade streamnb"):
        rig.run()


def test_a_model_can_be_imported_into_a_group_that_has_never_run(rig):
    with rig.store() as store:
        assert store.snapshots() == []
        with pytest.raises(UsageError, match="has no model"):
            store.read(None)
        store.replace(trained(rig, range(40)))
    rig.produce([event(300)])
    rig.run()
    assert [(each["prediction"], each["learned"]) for each in rig.predictions()] == [("spam", 40)]


def test_a_rollback_moves_no_offset_and_the_poison_stays_out(rig, snapshots):
    rig.produce(labelled(range(30)))
    good = rig.run().counts_digest()
    rig.produce([event(number, "poison") for number in range(30, 40)])
    rig.start().drain().crash()  # so that the poison is in the journal alone
    with rig.store() as store:
        store.replace(store.read(store.snapshots()[-1].name))
        assert [info.learned for info in store.snapshots()] == [0, 30, 40, 30]
    rig.produce(
        [label(31, "poison"), label(32, None), label(3, None)]
    )  # a replay, and what was never counted
    assert rig.run().counts_digest() == good
    assert rig.ids() == ids(range(40))
    for stored in snapshots.listing(rig.callbacks()).current:
        overwrite_manifest(rig, stored, b"damaged")
    with pytest.raises(StateError, match="no snapshot"):  # it does not fall back to before the rollback
        rig.run()


def test_a_running_group_can_be_read_but_not_replaced(rig):
    rig.produce(labelled(range(10)))
    rig.start().drain()
    with rig.store(kafka={"session_timeout_seconds": 1}) as store:
        assert store.read(None).learned == 10
        with pytest.raises(UsageError, match="has no snapshot 'yesterday'"):
            store.read("yesterday")
        with pytest.raises(UsageError, match=r"is running \(replicas: 1\); stop it first"):
            store.replace(store.read(None))
