"""Groups of several partitions and replicas, as each format left them: opened, upgraded, and gone on with."""

import logging
from itertools import takewhile

import pytest

from streamnb.engine.join import format_1, store
from streamnb.transport.kafka.clients.failures import failure
from streamnb.transport.kafka.group.owned_shards import OwnedShards
from streamnb.transport.kafka.state.formats import TRANSFER_KEY, encode_entry
from tests.kafka.clients import IS_EXHAUSTIVE, in_memory
from tests.kafka.cluster import Record
from tests.kafka.memory.client import MemoryAdmin
from tests.kafka.memory.simulation import LOST_RESPONSE
from tests.kafka.stored_groups import FORMAT_1, FORMAT_2, StoredGroup
from tests.kafka.workload import Message, check, produce

CENTURY = {"window_seconds": 100 * 365 * 86400}  # however old the stored groups are


@pytest.fixture
def put_back(make_rig):
    def put_back(path):
        stored = StoredGroup(path)
        rig = make_rig(partitions=stored.partitions, label_partitions=stored.partitions, labels=CENTURY)
        rig.runtime.sleep(max(stored.stopped_at + 1 - rig.runtime.time(), 0))
        stored.put_back(rig)
        return rig, stored

    return put_back


def go_on(rig, stored, replicas, more=()):
    running = rig.start_sharing(*[{}] * replicas)
    produce(rig, [*stored.unsent, *more])
    rig.settle(*running)
    check(rig, [*stored.sent, *stored.unsent, *more], [each.digest for each in running])
    assert not any(each.pipeline.engine.sizes().waiting_labels for each in running)


def corrections(stored):
    return [
        Message(True, {"id": each.id, "label": "new"}, None, each.id) for each in stored.sent if each.is_label
    ]


@pytest.mark.parametrize("path", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
@pytest.mark.parametrize("replicas", [1, 2, 4])
def test_a_stored_group_goes_on(put_back, path, replicas):
    go_on(*put_back(path), replicas)


def test_the_upgrade_joins_the_labels_that_waited_in_another_partition_than_their_event(put_back):
    rig, stored = put_back(FORMAT_1)
    with rig.store() as model_store:
        before = model_store.read(None).learned
    model = rig.run()
    assert model.counts_digest() == rig.undisturbed([each.body for each in stored.sent])[0]
    assert model.learned > before + 10
    assert any(record.key == TRANSFER_KEY for record in rig.cluster.read(rig.internal.pending))


@in_memory
def test_a_correction_that_overtakes_such_a_label_stands(put_back, monkeypatch):
    rig, stored = put_back(FORMAT_1)
    with monkeypatch.context() as slow_inbox:
        for name in ("receive", "await_owed"):
            slow_inbox.setattr(OwnedShards, name, lambda *_: None)
        produce(rig, later := corrections(stored))
        replica = rig.start().until(rig.has_read_all)
    check(rig, stored.sent + later, [replica.drain().digest])
    assert replica.label_outcomes["superseded"] > 10


@in_memory
@pytest.mark.parametrize("fault", ["kill", LOST_RESPONSE])
def test_an_upgrade_that_is_cut_short_at_any_commit_begins_again(put_back, monkeypatch, caplog, fault):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(store, "_LONGEST_PERIOD_BYTES", 12_000)  # so that it takes several transactions

    def upgrades_begun(faulty_commit):
        (rig, stored), commits = put_back(FORMAT_1), []
        caplog.clear()
        replica = rig.start(instance="a")

        def on_call(name):
            commits.extend([name] * (name == "commit"))
            if name == "commit" and len(commits) == faulty_commit:
                return replica.kill() if fault == "kill" else fault
            return None

        replica.runtime.on_call = on_call
        replica.run_in_background()
        rig.cluster.wait_for(lambda: len(commits) >= faulty_commit, "the fault")
        replica.crash()
        rig.runtime.sleep(100)  # for its session and its transaction to time out
        go_on(rig, stored, replicas=2, more=corrections(stored))
        return caplog.text.count("upgrading the group")

    # Ordinarily the two faults take the commits in turn.
    commits = range(1, 20) if IS_EXHAUSTIVE else range(1 if fault == "kill" else 2, 20, 2)
    cut_short = list(takewhile(lambda number: upgrades_begun(number) > 1, commits))
    assert 1 <= len(cut_short) < len(commits)


@in_memory
def test_an_upgrade_that_holds_a_few_records_at_a_time_gives_the_same(put_back, monkeypatch):
    monkeypatch.setattr(format_1, "_HELD_BYTES", 5000)
    reads, decode = [], format_1._decode
    monkeypatch.setattr(format_1, "_decode", lambda parts: reads.append(parts) or decode(parts))
    rig, stored = put_back(FORMAT_1)
    go_on(rig, stored, replicas=2, more=corrections(stored))
    assert len(reads) > 8


@in_memory
@pytest.mark.parametrize("may_delete", [True, False])
def test_the_upgrade_empties_the_partitions_that_no_shard_has_or_says_that_it_cannot(
    put_back, monkeypatch, caplog, may_delete
):
    def refuse(*_):
        raise failure("delete old records", "TOPIC_AUTHORIZATION_FAILED")

    rig, stored = put_back(FORMAT_1)
    rig.cluster.add_partitions(rig.internal.pending, 4)
    rig.cluster.add_partitions(rig.labels, 4)
    rig.cluster.set_offset(rig.group, rig.labels, 0, "", number=3)
    rig.cluster.produce(
        rig.internal.pending, [Record(each, partition=3) for each in encode_entry("w", b"\x90")]
    )
    if not may_delete:
        monkeypatch.setattr(MemoryAdmin, "delete_before", refuse)
    go_on(rig, stored, replicas=1)
    assert rig.cluster.earliest(rig.internal.pending, 3) == may_delete
    assert ("pending:3, which hold users' text" in caplog.text) != may_delete
