"""Tenants in a group: the simulated chaos run, and `forget-tenant`."""

import pytest

from streamnb.engine.table import TENANT
from streamnb.errors import StreamnbError, UsageError
from streamnb.state.snapshot import restore_model
from streamnb.transport.kafka.state import erasing, formats
from streamnb.transport.kafka.state.formats import ChangelogChunk, EntryAssembler, decode
from tests.kafka.clients import on_every_client
from tests.kafka.memory.chaos import SimulatedChaos
from tests.kafka.rig import digests_of
from tests.kafka.tenants import remembered
from tests.tenants.support import events, label_of, unlabelled, unpacked

TENANTS = {"input": {"tenant": "tenant"}}
STREAM = [each | {"text": f"{each['text']} of-{each['tenant']}"} for each in events(300)]
OWN = [each for each in STREAM if each["tenant"] == "strict"]
OTHERS = [each for each in STREAM if each["tenant"] != "strict"]


@pytest.mark.usefixtures("compiled_kernels")
@pytest.mark.parametrize("seed", range(3))
def test_the_simulated_chaos_run_with_tenants(seed):
    SimulatedChaos(seed, tenants=4).run()


def text_in(rig, topic):
    assemblers, found = {}, b""
    for record in rig.cluster.read(topic):
        assembler = assemblers.setdefault(record.partition, EntryAssembler())
        found += unpacked(assembler.add(decode(ChangelogChunk, record.value, topic), topic) or b"")
    return found


@on_every_client
def test_a_forgotten_tenant_leaves_the_model_the_topics_and_the_cache(make_rig, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 1000)
    rig, cache = make_rig(partitions=2, limits={"remembered_bytes": 2**19}, **TENANTS), str(tmp_path)
    rig.produce([*map(unlabelled, STREAM), *map(label_of, STREAM)])
    before = rig.run(cache=cache)
    assert b"of-strict" in text_in(rig, rig.internal.pending)
    with rig.store() as store:
        with pytest.raises(UsageError, match="no layer and no remembered events"):
            store.forget_tenant("Strict")
        assert store.forget_tenant("strict") == (len(OWN), len(OWN))
    kept = text_in(rig, rig.internal.pending) + text_in(rig, rig.internal.journal)
    assert b"strict" not in kept and b"of-inverted" in kept

    rig.produce([label_of(OWN[0], label="ham"), *(label_of(each, label=None) for each in OTHERS)])
    after = rig.run(cache=cache)
    assert after.sizes().tenants.tenants == 0 and after.learned == len(OWN) < before.learned
    assert len(rig.ids()) == len(STREAM)
    assert digests_of(rig.run()) == digests_of(after)
    assert not any(b"strict" in unpacked(path.read_bytes()) for path in tmp_path.rglob("*") if path.is_file())


def test_transfers_that_were_still_on_their_way_are_erased_too(make_rig):
    rig = make_rig(partitions=2, **TENANTS)
    rig.produce(STREAM[:20])
    one, other = rig.start_sharing({}, {})
    other.pipeline._active._owned.shards.receive = lambda: None  # it joins no more transfers
    rig.produce(STREAM[20:])
    rig.cluster.wait_for(rig.has_read_all, "the events to be read")
    for replica in (other, one):
        replica.crash()
    assert not rig.has_joined_transfers()
    with rig.store() as store:
        assert store.forget_tenant("strict").events == len(OWN)
    assert b"strict" not in text_in(rig, rig.internal.pending)
    model = rig.run()
    assert sum(each.labels for each in model.tenants.largest(9)) == sum(
        bool(each["tenant"]) for each in OTHERS
    )
    assert sum(len(list(filter(None, table.column(TENANT)))) for _, table in remembered(rig)[1]) == sum(
        bool(each["tenant"]) for each in OTHERS
    )


def test_forgetting_that_is_cut_short_harms_nothing_and_can_be_repeated(make_rig, monkeypatch):
    rig = make_rig(partitions=2, **TENANTS)
    rig.produce(STREAM)
    before, encode, calls = rig.run(), erasing.to_offset_metadata, []

    def fail_on_the_second_shard(checkpoint):
        calls.append(checkpoint)
        if len(calls) == 2:
            raise StreamnbError("cut short")
        return encode(checkpoint)

    monkeypatch.setattr(erasing, "to_offset_metadata", fail_on_the_second_shard)
    with rig.store() as store, pytest.raises(StreamnbError, match="cut short"):
        store.forget_tenant("strict")
    rig.produce([label_of(OTHERS[0], label=None)])
    assert rig.run().learned == before.learned - 1
    with rig.store() as store:
        assert 0 < store.forget_tenant("strict").events < len(OWN)
        assert restore_model(rig.config(), store.read(None)).tenants.facts("strict") is None
    assert b"strict" not in text_in(rig, rig.internal.pending)


def test_forgetting_is_refused_while_the_group_runs_or_has_lost_its_checkpoints(make_rig):
    rig = make_rig(**TENANTS)
    rig.produce(STREAM[:50])
    (replica,) = rig.start_sharing({})
    with rig.store() as store:
        with pytest.raises(UsageError, match="stop it first"):
            store.forget_tenant("a")
        replica.stop()
        rig.reset_offsets()
        with pytest.raises(UsageError, match="run the group"):
            store.forget_tenant("a")


def test_a_group_gains_tenants_and_loses_them_with_its_model_kept(make_rig):
    rig = make_rig()
    rig.produce(STREAM[:50])
    first = rig.run()
    rig.produce(STREAM[50:])
    replica = rig.start(rig.config(**TENANTS)).drain()
    model = replica.model
    replica.crash()
    with rig.store() as store:
        snapshot = store.read(None)
    assert digests_of(restore_model(snapshot.config, snapshot)) == digests_of(model)
    assert model.sizes().tenants.withheld_labels and rig.run().counts_digest() == model.counts_digest()
    rig.produce([label_of(each, label=None) for each in STREAM[50:]])
    assert rig.run().counts_digest() == first.counts_digest()
