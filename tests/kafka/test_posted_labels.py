"""Labels that are posted beside Kafka, and lookups among replicas."""

import json
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from streamnb.cli.review import open_review
from streamnb.cli.wiring import Addresses
from streamnb.errors import ReadOnlyError, UnavailableError
from streamnb.monitor.http.server import HttpServer
from streamnb.monitor.observer import Monitor
from tests.kafka.clients import in_memory, on_real_clients
from tests.kafka.memory.simulation import LOST_RESPONSE
from tests.kafka.rig import RecordingListener, event, ids, keyed, label
from tests.registry.server import StandInRegistry
from tests.serve.support import Client, compile_for_review

REVIEW = {"http": {"review": True}, "model": {"classes": ["ham", "spam"]}}


def review_of(rig, listener, runtime):
    addresses = Addresses(*(t and rig.address(t) for t in (rig.input, rig.output, rig.labels, rig.dead)))
    return open_review(rig.config(), addresses, listener, runtime)


@contextmanager
def posting(rig):
    """The intake without HTTP, whose thread a simulation cannot have."""
    listener, runtime = RecordingListener(), rig.cluster.new_process()

    def post(*labels):
        answers = intake.labels([json.dumps(each).encode() for each in labels])
        assert runtime.wait(answers, 600)
        return [getattr(each, "reason", "accepted") for each in answers.result()]

    with review_of(rig, listener, runtime) as (intake, _):
        yield SimpleNamespace(post=post, listener=listener, runtime=runtime)


@contextmanager
def http_of(rig, replica):
    compile_for_review(rig.config())
    monitor = Monitor(rig.config())
    monitor.engine_changed(replica.pipeline.engine)
    with review_of(rig, monitor, rig.runtime) as (intake, _):
        server = HttpServer(monitor, rig.config(), "127.0.0.1", 0, intake)
        try:
            yield Client(server.start(), monitor)
        finally:
            server.stop()


@pytest.mark.parametrize(
    ("keys", "record"),
    [
        ({}, (b"e1", {"id": "e1", "label": "spam"}, [])),
        ({"id": "data.id", "label": "data.is"}, (b"e1", {"data": {"id": "e1", "is": "spam"}}, [])),
        ({"id": "$key", "label": "$header.is"}, (b"e1", {}, [("is", b"spam")])),
        ({"id": "$key.id", "label": "is"}, (b'{"id":"e1"}', {"is": "spam"}, [])),
    ],
)
def test_a_label_is_written_in_the_shape_that_the_config_reads(make_rig, keys, record):
    rig = make_rig(label_partitions=3, labels=keys, **REVIEW)
    rig.produce(keyed([event(1), event(2)]))
    replica = rig.start().drain()
    with posting(rig) as poster:
        answers = poster.post(label(1, "spam"), label(2, "eggs"), {"id": None, "label": "ham"}, 5)
        assert answers == ["accepted", "unknown_class", "no_id", "not_an_object"]
        assert [(each.key, each.json, list(each.headers or ())) for each in rig.cluster.read(rig.labels)] == [
            record
        ]
        replica.until(lambda: replica.model.learned == 1)
        assert poster.post(label(1, None)) == ["accepted"]
        replica.until(lambda: replica.model.learned == 0)
    assert rig.dead_letters() == []


@in_memory
def test_a_write_that_the_broker_did_not_acknowledge_is_refused_and_may_be_retried(make_rig):
    rig = make_rig(label_partitions=1, **REVIEW)
    rig.produce([event(1)])
    with posting(rig) as poster:
        poster.post(label(1, "ham"))
        poster.runtime.on_call = lambda _: LOST_RESPONSE
        with pytest.raises(UnavailableError, match="labels cannot be written"):
            poster.post(label(1, "spam"))
        assert rig.labels in poster.listener.write_refusal
        poster.runtime.on_call = lambda _: None
        assert poster.post(label(1, "spam")) == ["accepted"]
        assert poster.listener.write_refusal is None
    assert rig.run().class_counts() == {"ham": 0, "spam": 1}


def test_no_json_goes_into_a_topic_that_has_a_schema(make_rig):
    with closing(StandInRegistry()) as registry:
        rig = make_rig(label_partitions=1, registry={"url": registry.url}, **REVIEW)
        registry.subjects[f"{rig.labels}-value"] = [1]
        with posting(rig) as poster:
            with pytest.raises(ReadOnlyError, match="has a schema"):
                poster.post(label(1, "ham"))
            assert rig.cluster.read(rig.labels) == []
            registry.subjects.clear()
            assert poster.post(label(1, "ham")) == ["accepted"]


@in_memory
def test_each_replica_shows_its_own_events_and_says_which_it_lacks(make_rig):
    rig = make_rig(partitions=4, **REVIEW)
    rig.produce(keyed(map(event, range(30))))
    shown = []
    for replica in rig.start_sharing({}, {}):
        with http_of(rig, replica) as server:
            own, pages = server.ids(), [server.get("/v1/events?limit=4")]
            while link := pages[-1].headers["Link"]:
                pages.append(server.get(f"/v1/events{link[1:].partition('>')[0]}"))
            assert [each["id"] for page in pages for each in page.json] == own
            assert pages[0].headers["Streamnb-Shards"] == "2/4"
            for each in ids(range(30)):
                reply = server.event(each)
                assert (reply.status, reply.json.get("reason")) == (
                    (200, None) if each in own else (421, "other_replica")
                )
            refusal = server.post("labels", label(1, "ham"))
            assert refusal.status == 409 and "--labels kafka://" in refusal.json["detail"]
            assert server.get("/capabilities.json").json["labels_refusal"] == refusal.json["detail"]
        shown += own
    assert sorted(shown) == sorted(ids(range(30)))


@on_real_clients
def test_a_posted_label_is_in_the_topic_when_it_is_acknowledged(make_rig):
    rig = make_rig(label_partitions=2, **REVIEW)
    rig.produce([event(1)])
    replica = rig.start().drain()
    with http_of(rig, replica) as server:
        assert server.post("labels", label(1, "spam")).status == 202
        assert [each.json for each in rig.cluster.read(rig.labels)] == [label(1, "spam")]
        replica.until(lambda: replica.model.learned == 1)
        assert server.event("e1").json["label"] == "spam"
