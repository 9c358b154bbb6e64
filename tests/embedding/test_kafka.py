import time

from streamnb.embedding import SentenceModel
from streamnb.state.snapshot import restore_model
from tests.analysis.support import without
from tests.embedding.hub import NAME
from tests.embedding.tiny import embedding, reviews
from tests.kafka.clients import in_memory, on_a_real_client
from tests.kafka.cluster import Record


@in_memory
def test_each_text_is_embedded_once_by_two_replicas_and_a_restore(make_rig, folder, embedded):
    rig, rows = make_rig(partitions=2, label_partitions=2, fields=embedding(folder)), reviews(40)
    replicas = rig.start_sharing({}, {})
    rig.produce([Record(row, partition=n % 2) for n, row in enumerate(without(rows, "label"))])
    rig.settle(*replicas)
    rig.produce_labels(
        [Record(row, partition=n // 2 % 2) for n, row in enumerate(without(rows[:20], "text"))]
    )
    rig.settle(*replicas)
    assert replicas[0].digest == replicas[1].digest
    for replica in replicas:
        replica.crash()
    rig.produce_labels([Record(row, partition=0) for row in without(rows[20:], "text")])
    digest = rig.run().counts_digest()
    assert sorted(embedded) == sorted(row["text"] for row in rows)
    assert digest == rig.undisturbed(rows)[0]


@in_memory
def test_a_revision_is_stored_before_anything_is_learned_with_it(make_rig, hub):
    rig, commit = make_rig(), hub.publish(0)
    rig.run()
    rig.produce(list(map(Record, reviews(10))))
    replica = rig.start(config := rig.config(fields=embedding(NAME))).drain()
    digest = replica.digest
    replica.crash()
    hub.publish(1)
    with rig.store() as store:
        assert restore_model(config, store.read(None)).counts_digest() == digest
    assert rig.run(config).sentence_models["text"].revision == commit


@on_a_real_client
def test_a_slow_model_outlasts_neither_the_session_nor_the_transaction(make_rig, folder, monkeypatch):
    network = SentenceModel._run
    monkeypatch.setattr(SentenceModel, "_run", lambda *given: time.sleep(0.02) or network(*given))
    rig = make_rig(fields=embedding(folder), kafka={"transaction_timeout_seconds": 2})
    rig.produce(list(map(Record, rows := reviews(120))))
    replica = rig.start().drain()
    assert max(len(batch.values) for batch in replica.batches) <= 16  # a tenth of the timeout, and a few more
    assert (rig.ids(120), replica.aborts) == ([row["id"] for row in rows], 0)
