"""Routes and copied keys, from Kafka."""

import random

import pytest

from streamnb.engine.packing import unpack
from streamnb.errors import UsageError
from streamnb.transport.kafka.state.formats import ChangelogChunk, decode
from tests.kafka.clients import in_memory, on_every_client
from tests.kafka.cluster import Record
from tests.kafka.memory.simulation import LOST_RESPONSE
from tests.kafka.rig import event, labelled


def add_routes(rig, copy=("text",), **topic_settings):
    quarantine, review = (rig.cluster.topic(name, **topic_settings) for name in ("quarantine", "review"))
    to_review = dict.fromkeys(["unsure", "warming_up"], rig.cluster.url(review))
    routes = {"class": {"Spam": rig.cluster.url(quarantine)}, "status": to_review}
    rig.tables["output"] = {"copy": copy, "routes": routes, "thresholds": {"ham": 0.99}}
    return quarantine, review


def assert_routed_once(rig, quarantine, review, events):
    published = rig.predictions(events)
    spam = [each for each in published if (each["prediction"], each["status"]) == ("spam", "ok")]
    doubtful = [each for each in published if each["status"] in ("unsure", "warming_up")]
    assert len(published) == events and spam and doubtful
    assert (rig.cluster.read_json(quarantine), rig.cluster.read_json(review)) == (spam, doubtful)


@on_every_client
def test_keyed_feedback_trains_and_a_failed_transaction_routes_nothing(make_rig):
    rig = make_rig(label_partitions=1, labels={"id": "$header.ce_subject", "label": "verdict"})
    quarantine, review = add_routes(rig, ["text", "$key"])
    rig.produce([Record(event(number), key="ann") for number in range(60)])
    replica = rig.start(instance="one").drain()
    rig.produce_labels(
        Record({"verdict": each["label"]}, key="bob", headers=[("ce_subject", each["id"].encode())])
        for each in labelled(range(60))
    )
    replica.until(lambda: replica.model.learned == 60)
    rig.produce([Record(event(number), key="ann") for number in range(60, 70)])
    held = replica.hold_batch()
    rig.fence("one")
    assert not replica.commit(*held)
    replica.drain()
    assert_routed_once(rig, quarantine, review, 70)
    first = rig.cluster.read(quarantine)[0]
    assert (first.key, first.json["event"]) == (b"ann", {"text": event(60)["text"], "$key": "ann"})


@in_memory
@pytest.mark.parametrize("fault", [LOST_RESPONSE, "kill"])
def test_a_fault_at_any_call_routes_each_prediction_once(make_rig, fault):
    def run(faulty_call):
        rig = make_rig()
        topics = add_routes(rig)
        rig.produce(labelled(range(60)))
        replica = rig.start()
        calls = replica.inject_fault(fault, faulty_call)
        replica.run_in_background()
        rig.cluster.wait_for(lambda: replica.is_closed or rig.has_read_all(), "the batch")
        replica.crash()
        rig.run()
        assert_routed_once(rig, *topics, 60)
        return calls

    calls = run(None)
    last_commit = len(calls) - calls[::-1].index("commit")
    for number in range(last_commit - 6, last_commit + 1):
        run(number)


def test_copied_text_that_is_too_large_for_a_route_is_cut_there_alone(rig, caplog):
    _, review = add_routes(rig, config={"max.message.bytes": "5000"})
    text = random.Random(0).randbytes(10_000).hex()
    rig.produce([event(0, text=text), event(1)])
    rig.run()
    cut, whole = rig.cluster.read_json(review)
    assert cut["truncated"] and text.startswith(cut["event"]["text"]) and len(cut["event"]["text"]) > 3000
    assert ("truncated" not in whole, rig.predictions()[0]["event"]) == (True, {"text": text})
    assert "cut to fit" in caplog.text and not rig.dead_letters()


def test_a_record_whose_headers_overfill_a_route_is_a_dead_letter(rig):
    _, review = add_routes(rig, config={"max.message.bytes": "5000"})
    rig.produce([Record(event(0), headers=[("trace", b"x" * 6000)]), event(1)])
    rig.run()
    (letter,) = rig.dead_letters()
    assert letter["reason"] == "output_too_large" and review in letter["detail"]
    assert rig.ids() == [each["id"] for each in rig.cluster.read_json(review)] == ["e1"]


def test_copied_keys_reach_no_internal_topic(rig):
    add_routes(rig, ["*"])
    rig.produce([event(number, "ham", phone="555-0100") for number in range(5)])
    rig.run()
    stored = [
        repr(unpack(object, data, topic))
        for topic in (rig.internal.pending, rig.internal.journal)
        for record in rig.cluster.read(topic)
        if (data := decode(ChangelogChunk, record.value, topic).data)
    ]
    assert rig.predictions()[0]["event"]["phone"] == "555-0100"
    assert len(stored) > 1 and "lunch" in stored[-1] and "555-0100" not in "".join(stored)


def test_copies_count_towards_the_bytes_of_a_transaction(make_rig):
    def largest_batch(rig):
        rig.produce([event(number, text="a" * 1000) for number in range(100)])
        return max(len(batch.values) for batch in rig.start().drain().batches)

    plain, routed = (make_rig(kafka={"batch_bytes": 40_000}) for _ in range(2))
    add_routes(routed)
    assert largest_batch(routed) == largest_batch(plain) // 3


def test_a_route_to_another_cluster_is_written_before_the_commit(rig, other_cluster):
    review = other_cluster.topic("review")
    rig.tables["output"] = {"routes": {"status": {"warming_up": other_cluster.url(review)}}}
    rig.produce([event(0)])
    replica = rig.start(instance="one")
    held = replica.hold_batch()
    rig.fence("one")
    assert not replica.commit(*held)
    replica.drain()
    assert (rig.ids(), [each["id"] for each in other_cluster.read_json(review)]) == (["e0"], ["e0", "e0"])


@pytest.mark.parametrize("topic", ["absent", "input", "output", "dead", "journal"])
def test_a_route_needs_a_topic_of_its_own(rig, topic):
    name = rig.internal.journal if topic == "journal" else getattr(rig, topic, topic)
    rig.tables["output"] = {"routes": {"class": {"spam": rig.cluster.url(name)}}}
    cause = "does not exist" if topic == "absent" else "`output.routes.class.spam` are the same topic"
    with pytest.raises(UsageError, match=cause):
        rig.start()
