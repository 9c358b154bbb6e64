"""Framed records through a group, and a registry that fails."""

import base64
import json
import logging
import math
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka.serialization import MessageField

from streamnb.transport.kafka.io.standalone import KafkaSource
from streamnb.transport.registry.framing import prefix
from streamnb.waits import current_waits
from tests.kafka.clients import in_memory
from tests.kafka.cluster import Record
from tests.kafka.rig import event, ids, label, labelled, truth
from tests.registry.server import DROP
from tests.registry.writers import avro, record_schema, sms_writers

LABEL = record_schema("Label", id="string", label=["null", "string"])


@pytest.fixture
def rig_with(make_rig, registry):
    return lambda **tables: make_rig(registry={"url": registry.url}, **tables)


def original(letter):
    return (
        letter["original"].encode() if "original" in letter else base64.b64decode(letter["original_base64"])
    )


def waits():
    return [wait.what for wait in current_waits() if wait.cause == "registry"]


def run_for(replica, seconds):
    end = replica.runtime.monotonic() + seconds
    replica.until(lambda: replica.runtime.monotonic() > end, 2 * seconds)


@pytest.mark.parametrize("kind", ["avro", "protobuf"])
def test_a_schema_change_and_a_restore_with_no_registry(rig_with, registry, kind):
    rig, messages = rig_with(), labelled(range(90))
    first, second = sms_writers(registry, kind)
    rig.produce(map(first, messages[:30]))
    replica = rig.start().drain()
    rig.produce(map(second, messages[30:60]))
    replica.drain().crash()
    registry.fault, registry.requests = DROP, []
    rig.produce(messages[60:])
    assert (rig.run().counts_digest(), rig.predictions()) == rig.undisturbed(messages)
    assert (registry.requests, rig.dead_letters()) == ([], [])


FAULTS = {
    "dropped": (DROP, "not a schema registry's"),
    "5xx": ((500, {"error_code": 50001, "message": "Error in the backend data store"}), "HTTP 500"),
    "refused": ((401, {"error_code": 40101, "message": "Unauthorized"}), "credentials"),
    "forbidden": ((403, {"error_code": 40301, "message": "Denied"}), "HTTP 403"),
    "a proxy's 404": ((404, b"<html>no such route</html>"), "check `registry.url`"),
    "a wrong path": ((404, {"error_code": 404, "message": "HTTP 404 Not Found"}), "check `registry.url`"),
    "a login page": ((200, b"<html>log in</html>"), "not a schema registry's"),
    "no schema": ((200, {"status": "ok"}), "not a schema registry's"),
    "not a schema": ((200, {"schema": "garbage"}), "cannot be parsed"),
}


@in_memory
@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_registry_pauses_the_stream_and_loses_nothing(rig_with, registry, caplog, fault):
    rig, messages = rig_with(kafka={"outage_seconds": 4}), labelled(range(20))
    write, _ = sms_writers(registry, "avro")
    rig.produce([*map(write, messages[:10]), *messages[10:]])
    registry.fault, cause = FAULTS[fault]
    replica = rig.start().ready()
    run_for(replica, 6)
    assert not replica.records and not replica.pipeline.caught_up()
    assert sum(replica.listener.lags.values()) == 20
    (wait,) = waits()
    (warning,) = [each.message for each in caplog.records if each.levelno >= logging.WARNING]
    assert cause in wait and registry.url in wait and wait in warning
    registry.fault = None
    assert (replica.drain().digest, rig.predictions()) == rig.undisturbed(messages)
    assert (waits(), rig.dead_letters(), replica.listener.rebalances, replica.listener.restores) == (
        [],
        [],
        1,
        1,
    )


@in_memory
def test_no_time_passes_for_events_whose_labels_wait_for_the_registry(rig_with, registry):
    labels = {"window_seconds": 4, "assume": "ham", "assume_after_seconds": 2}
    rig = rig_with(label_partitions=1, labels=labels)
    report = avro(registry, LABEL)(label(0, "spam"))
    registry.fault = DROP
    rig.produce([event(0)])
    rig.produce_labels([report])
    replica = rig.start().ready()
    run_for(replica, 10)
    registry.fault = None
    assert replica.drain().label_outcomes == {"applied": 1}


def test_a_labels_topic_beside_a_file_holds_time_while_it_waits(rig_with, registry):
    rig = rig_with()
    rig.produce([avro(registry, LABEL)(label(0, "spam"))])
    registry.fault = DROP
    with closing(KafkaSource(rig.address(rig.input), rig.config(), "earliest", True, rig.runtime)) as source:
        rig.cluster.wait_for(lambda: not source.read(0.1).values and waits(), "the pause")
        assert source.read(0.1).hold_time == -math.inf
        registry.fault = None
        (value,) = rig.cluster.wait_for(lambda: source.read(0.1).values, "the label")
    assert json.loads(value) == label(0, "spam")


@in_memory
def test_a_replica_that_stops_while_paused_leaves_the_records_to_the_next(rig_with, registry):
    rig = rig_with()
    rig.produce(map(sms_writers(registry, "avro")[0], labelled(range(5))))
    registry.fault = DROP
    rig.start().until(waits).stop()
    assert not waits()
    registry.fault = None
    rig.run()
    assert rig.ids() == ids(range(5))


def test_dead_letters_keep_the_original_bytes(rig_with, registry):
    rig = rig_with(labels={"window_seconds": 10})
    write, now = sms_writers(registry, "avro")[0], time.time()
    good = write(event(0)).value
    bad = {
        "unknown_schema": prefix(99) + good[5:],
        "bad_record": good[:-3],
        "wrong_type": avro(registry, record_schema("A", text="double"))({"text": 1.5}).value,
        "unmatched_label": avro(registry, LABEL)(label(777, "spam")).value,
    }
    rig.produce([Record(each, timestamp=now - 100) for each in bad.values()])
    rig.produce([write(event(number), timestamp=now - 100 + number) for number in range(80)])
    rig.run()
    assert {each["reason"]: original(each) for each in rig.dead_letters()} == bad
    assert rig.ids() == ids(range(80))


@in_memory
def test_a_schema_is_unknown_only_for_the_records_read_before_the_answer(rig_with, registry):
    rig = rig_with()
    rig.produce([prefix(1) + b"junk"])
    replica = rig.start().drain()
    rig.produce([sms_writers(registry, "avro")[0](event(1))])
    replica.drain()
    assert ([each["reason"] for each in rig.dead_letters()], rig.ids()) == (["unknown_schema"], ["e1"])


@in_memory
def test_a_follower_that_is_a_moment_late_with_a_schema_costs_no_record(rig_with, registry):
    rig = rig_with()
    rig.produce([sms_writers(registry, "avro")[0](event(1))])
    registry.fault, registry.requests = (404, {"error_code": 40403, "message": "Schema not found"}), []
    replica = rig.start().until(lambda: registry.requests)
    registry.fault = None
    replica.drain()
    assert (rig.dead_letters(), rig.ids()) == ([], ["e1"])


def test_a_prediction_does_not_claim_its_events_schema(rig_with, registry):
    rig = rig_with()
    record = avro(registry, record_schema("A", id="string", text="string"), in_header=True)(event(1))
    rig.produce([record._replace(headers=[("trace", b"1"), *record.headers])])
    rig.run()
    (prediction,) = rig.cluster.read(rig.output)
    assert prediction.json["id"] == "e1"
    assert list(prediction.headers) == [("trace", b"1"), ("original__value_schema_id", record.headers[0][1])]


def test_a_timestamp_orders_the_topics_as_input_time(rig_with, registry):
    rig = rig_with(label_partitions=1, input={"time": "at", "time_unit": "milliseconds"})
    at = {"type": "long", "logicalType": "timestamp-micros"}
    write = avro(registry, record_schema("A", id="string", text="string", at=at))
    report = avro(registry, record_schema("B", id="string", label="string", at=at))
    rig.produce([write(event(n, at=datetime.fromtimestamp(1e9 + n, UTC))) for n in range(30)])
    rig.produce_labels(
        [report(label(n, truth(n)) | {"at": datetime.fromtimestamp(1e9 + n + 0.5, UTC)}) for n in range(30)]
    )
    rig.run()
    assert [each["learned"] for each in rig.predictions()] == list(range(30))


@pytest.mark.parametrize(
    ("path", "schema", "key"),
    [
        ("$key", {"type": "string"}, "7"),
        ("$key", {"type": "long"}, 7),
        ("$key.id", record_schema("Key", id="long"), {"id": 7}),
    ],
)
def test_an_id_in_a_framed_key(rig_with, registry, path, schema, key):
    rig, framed = rig_with(input={"id": path}), avro(registry, schema, field=MessageField.KEY)(key).value
    rig.produce([Record({"text": "hi"}, framed), Record({"text": "hi"}, prefix(99) + b"\2a")])
    rig.run()
    (prediction,), (letter,) = rig.cluster.read(rig.output), rig.cluster.read(rig.dead)
    assert (str(prediction.json["id"]), prediction.key) == ("7", framed)
    assert (letter.json["reason"], json.loads(letter.json["original"])) == ("bad_value", {"text": "hi"})


@pytest.mark.parametrize(
    "tables", [{"labels": {"id": "$key"}}, {"output": {"copy": ["$key"]}}, {"labels": {"id": "after.id"}}]
)
def test_an_event_is_not_lost_to_a_key_that_it_does_not_need(rig_with, tables):
    rig = rig_with(**tables)
    rig.produce([Record(event(1), (7).to_bytes(8))])
    rig.run()
    assert (rig.ids(), rig.dead_letters()) == (["e1"], [])


def test_a_key_that_the_config_does_not_name_is_not_decoded(rig_with, registry):
    rig = rig_with()
    rig.produce([Record(event(1), prefix(99) + b"\2a")])
    rig.run()
    assert (rig.ids(), registry.requests) == (["e1"], [])


def test_debeziums_envelope_inserts_changes_and_withdraws_labels(rig_with, registry):
    rig = rig_with(label_partitions=1, labels={"id": "after.id", "label": "after.label"})
    row = record_schema("Value", id="string", label="string") | {"connect.name": "db.reviews.Value"}
    source = record_schema("Source", db="string", ts_ms="long")
    write = avro(
        registry,
        record_schema("Envelope", before=["null", row], after=["null", "Value"], source=source, op="string"),
    )
    changes = [("c", None, label(n, "spam")) for n in range(4)]
    changes += [("u", label(1, "spam"), label(1, "ham")), ("d", label(2, "spam"), None)]
    rig.produce([event(n) for n in range(4)])
    origin = {"db": "shop", "ts_ms": 1}
    records = [write({"op": op, "before": old, "after": new, "source": origin}) for op, old, new in changes]
    key = avro(registry, record_schema("Key", id="string"), field=MessageField.KEY)({"id": "e3"}).value
    by_key = Record(write({"op": "d", "before": None, "after": None, "source": origin}).value, key)
    rig.produce_labels([*records, None, by_key])
    assert rig.run().counts_digest() == rig.undisturbed([event(0, "spam"), event(1, "ham")])[0]
    assert rig.dead_letters() == []


@in_memory
def test_small_records_that_stand_for_much_are_decoded_a_part_at_a_time(rig_with, registry, monkeypatch):
    monkeypatch.setattr("streamnb.transport.kafka.io.transcoding.DECODED_BYTES", 20_000)
    rig = rig_with(partitions=2)
    write = avro(
        registry, record_schema("A", id="string", text="string", gaps={"type": "array", "items": "null"})
    )
    rig.produce([write(event(n, gaps=[None] * 1000), partition=n // 30) for n in range(60)])
    replica = rig.start().drain()
    assert rig.ids() == ids(range(60))
    assert max(len(batch.values) for batch in replica.batches) < 45
