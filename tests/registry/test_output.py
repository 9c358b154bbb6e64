"""Predictions as Avro."""

import json

import pytest

from streamnb.cli.run_options import RunOptions
from streamnb.cli.wiring import open_pipeline, read_addresses
from streamnb.errors import UsageError
from tests.kafka.clients import in_memory
from tests.kafka.rig import RecordingListener, event, ids, labelled
from tests.registry.server import DROP
from tests.registry.test_streams import run_for, waits
from tests.registry.writers import read_avro

ABSENT = {"prior": None, "sensors": None, "tokens": None, "reasons": None, "event": None, "truncated": False}


@pytest.fixture
def avro_rig(make_rig, registry):
    return lambda **output: make_rig(registry={"url": registry.url}, output={"format": "avro", **output})


def read(rig, registry, topic):
    return read_avro(registry, topic, rig.cluster.read(topic))


@pytest.mark.parametrize("output", [{}, {"explain": "tokens", "copy": ["*"]}])
def test_avro_has_all_that_json_has(avro_rig, registry, output):
    rig, messages = avro_rig(**output), [*labelled(range(40)), event(1, id=2**63, n=10**30)]
    rig.produce([*messages, b"junk"])
    rig.run()
    found, (_, expected) = read(rig, registry, rig.output), rig.undisturbed(messages)
    for each in found:
        each["event"] = each["event"] and json.loads(each["event"])
    assert found == [ABSENT | each | {"id": str(each["id"])} for each in expected]
    assert list(registry.subjects) == [f"{rig.output}-value"]
    assert [each["reason"] for each in rig.dead_letters()] == ["invalid_json"]


def test_routes_are_avro_on_kafka_and_json_in_files_and_are_cut_to_fit(avro_rig, cluster, registry, tmp_path):
    small, file = cluster.topic("small", config={"max.message.bytes": 2000}), tmp_path / "ok.jsonl"
    rig = avro_rig(copy=["text"], routes={"class": {"spam": cluster.url(small)}, "status": {"ok": str(file)}})
    rig.produce([*labelled(range(60)), event(60, text="win cash prize " * 500)])
    rig.run()
    *routed, long = read(rig, registry, small)
    *flagged, whole = [
        each
        for each in read(rig, registry, rig.output)
        if (each["prediction"], each["status"]) == ("spam", "ok")
    ]
    assert routed and routed == flagged
    assert (long["truncated"], whole["truncated"]) == (True, False)
    assert 500 < len(json.loads(long["event"])["text"]) < 2000
    assert json.loads(file.read_text().splitlines()[-1])["id"] == "e60"
    assert set(registry.subjects) == {f"{rig.output}-value", f"{small}-value"}


@in_memory
def test_a_replica_restores_and_then_waits_until_its_schema_is_registered(avro_rig, registry):
    rig = avro_rig()
    rig.produce(labelled(range(5)))
    registry.fault, registry.incompatible = DROP, {f"{rig.output}-value"}
    replica = rig.start(rig.config(kafka={"outage_seconds": 4})).ready()
    run_for(replica, 6)
    registry.fault = None
    replica.until(lambda: "not compatible" in waits()[0])
    assert not replica.records
    registry.incompatible = set()
    replica.drain().stop()
    registry.requests = []
    rig.run()
    assert registry.requests == [("POST", f"/subjects/{rig.output}-value")]  # a look-up, and no write
    assert [each["id"] for each in read(rig, registry, rig.output)] == ids(range(5))


def test_from_a_file_to_a_topic(avro_rig, registry, tmp_path):
    rig, file = avro_rig(), tmp_path / "events.jsonl"
    file.write_text('{"text": "hi"}\n{"id": 7.0, "text": "hi"}\n')
    options, registry.fault = RunOptions(str(file), rig.cluster.url(rig.output)), DROP
    pipeline = open_pipeline(rig.config(), options, read_addresses(options), RecordingListener(), rig.runtime)
    try:
        assert not pipeline.poll().values and waits() and not pipeline.caught_up()
        registry.fault = None
        while (batch := pipeline.poll()) is not None:
            pipeline.commit(batch, pipeline.engine.process(batch))
    finally:
        pipeline.close(True)
    assert [each["id"] for each in read(rig, registry, rig.output)] == ["1", "7"]


def test_avro_needs_a_registry(make_rig):
    with pytest.raises(UsageError, match=r"needs `registry\.url`"):
        make_rig(output={"format": "avro"}).start()
