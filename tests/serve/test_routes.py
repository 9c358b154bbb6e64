import gzip
import json
import os
from contextlib import closing

import pytest

from streamnb.cli.review import open_review
from streamnb.cli.run_options import RunOptions
from streamnb.cli.wiring import open_pipeline, read_addresses
from streamnb.config import parse_config
from streamnb.engine import Engine
from streamnb.monitor.http.api import bodies
from streamnb.monitor.observer import Monitor
from tests.monitor import support
from tests.monitor.support import SPAM_AND_HAM, labelled_events
from tests.serve.support import Client, as_if_killed, daemon, eventually, serving
from tests.support import batch_of

SPAM = {"id": "a", "text": "win cash prize"}
ACCEPTED = {"accepted": True}


def test_posted_events_get_the_predictions_of_a_stream(state):
    events = labelled_events(60)
    expected = Engine(parse_config({})).process(batch_of(events, [1.0] * 60)).predictions
    with serving(state) as server:
        answers = [server.post("events", event).json for event in events[:20]]
        answers += server.post("events", events[20:]).json
    assert answers == list(map(json.loads, expected))


def test_a_label_corrects_and_a_null_one_withdraws(server):
    published, before = server.post("events", SPAM).json, server.monitor.engine.model.counts_digest()
    reply = server.post("labels", {"id": "a", "label": "HAM"})
    assert (reply.status, reply.json) == (202, ACCEPTED)
    shown = server.event("a").json
    assert (shown["event"], shown["label"], shown["assumed"]) == ({"text": SPAM["text"]}, "ham", False)
    assert shown["prediction"] == published
    assert shown["explanation"] == server.post("predict?explain=tokens", SPAM).json
    assert shown["explanation"]["probabilities"]["spam"] < published["probabilities"]["spam"]
    server.post("labels", {"id": "a", "label": None})
    assert server.event("a").json["label"] is None
    assert server.monitor.engine.model.counts_digest() == before


def test_an_explanation_is_not_silently_left_out(server):
    assert "output.explain" in server.post("events?explain=tokens", SPAM).json["detail"]


def test_a_retry_doubles_nothing(server):
    for _ in range(3):
        server.post("events", [SPAM, {"id": "b", "text": "lunch", "label": "ham"}])
        server.post("labels", {"id": "a", "label": "spam"})
    assert server.monitor.engine.model.learned == 102
    assert server.ids("limit=3") == ["b", "a", "99"]


def test_a_retry_after_a_crash_doubles_nothing_and_its_label_is_the_latest(state):
    settings = {"input": {"id": "$key", "tenant": "$header.account"}, "fields": {"$": "email"}}
    event = {"$key": "a", "$header.account": "acme", "$": "Subject: win\n\ncash", "label": "spam"}
    with serving(state, settings) as server:
        first = server.post("events", event).json
        server.post("labels", {"id": "a", "label": "ham"})
        killed = as_if_killed(state)
    with serving(killed, settings) as server:
        server.post("events", [event, event | {"$header.account": "other", "$": "Subject: hi\n\n"}])
        (shown,) = server.get("/v1/events").json
        assert server.monitor.engine.model.class_counts() == {"spam": 1, "ham": 0}
    assert (shown["tenant"], shown["label"], shown["prediction"]) == ("acme", "spam", first)
    assert shown["event"]["$"]["subject"] == "win"


@pytest.mark.parametrize("route", ["predict", "events"])
def test_a_refused_event_has_its_refusal_in_its_place(server, route):
    reply = server.post(route, b'[{"text": 5}, {"id": 7, "text": "win", "x": NaN}, 3, {}, {"text": "\xff"}]')
    assert reply.status == 200
    reasons = ["wrong_type", None, "not_an_object", "no_fields", "not_utf8"]
    assert [each.get("reason") for each in reply.json] == reasons
    assert (reply.json[1]["id"], reply.json[1]["prediction"]) == (7, "spam")
    assert server.post(route, {"text": 5}).status == 400
    assert server.post(route, []).status == {"predict": 400, "events": 200}[route]
    assert server.post(route, b"[" * 100_000).json["reason"] == "too_deep"
    assert server.post(route, [1] * (bodies.MAX_LIST_ITEMS + 1)).status == 413


@pytest.mark.parametrize("route", ["predict", "events", "labels"])
def test_a_file_may_be_posted_as_it_was_saved_or_the_cause_is_named(server, route):
    message = json.dumps(SPAM | {"label": "spam"})
    assert "reason" not in server.post(route, message.encode("utf-8-sig")).json
    assert "reason" not in server.post(route, f"[{message}]\r\n".encode("utf-8-sig")).json[0]
    assert "one JSON list" in server.post(route, f"{message}\n{message}\n".encode()).json["detail"]
    assert "gzip" in server.post(route, gzip.compress(message.encode())).json["detail"]
    assert {server.post(route, body).status for body in (b"", b"null", b'""')} == {400}
    assert all("reason" in each for each in server.post(route, [None, "", [], {}]).json)


def test_a_mail_may_be_a_json_string_alone_or_in_a_list(state):
    with serving(state, {"fields": {"$": "email"}}) as server:
        mail = "Subject: caf\u00e9\n\nat noon?"
        answers = [server.post("events", body).json for body in (mail.encode(), mail)]
        answers += server.post("events", [mail]).json
        raw, quoted, listed = (server.event(each["id"]).json["event"] for each in answers)
    assert raw == quoted == listed and raw["$"]["subject"] == "caf\u00e9"


def test_a_list_is_predicted_as_its_events_are_alone(state):
    settings = {"fields": {"text": "text", "vec": "vector"}, "output": {"copy": ["text"]}}
    events = [event | {"vec": [1, event["id"] % 3]} for event in labelled_events(300)]
    with serving(state, settings) as server:
        server.post("events", events[:30])
        events[280]["vec"] = [1, 2, 3]
        answers = server.post("predict?explain=tokens", events).json
        assert answers[279:283] == [server.post("predict?explain=tokens", e).json for e in events[279:283]]
        assert answers[280]["reason"] == "bad_value"
        assert server.event(1).json["event"]["vec"] == pytest.approx([0.7071, 0.7071], abs=1e-4)


def test_refused_labels_are_answered_logged_and_counted(server, caplog):
    labels = [{"id": 1, "label": "eggs"}, {"id": 1}, {"label": "ham"}, {"id": 1, "label": "ham"}]
    reply = server.post("labels", labels)
    assert reply.status == 202
    assert [each.get("reason") for each in reply.json] == ["unknown_class", "no_label", "no_id", None]
    assert server.post("labels", labels[0]).status == 400
    eventually(lambda: server.metric("rejected_total", reason="unknown_class") == 2)
    assert "'eggs' is not in model.classes" in caplog.text


def test_an_event_without_an_id_gets_one_that_a_restart_does_not_reuse(state):
    ids = []
    for _ in range(2):
        with serving(state) as server:
            ids += [each["id"] for each in server.post("events", [{"text": "a"}, {"text": "b"}]).json]
            server.post("labels", {"id": ids[0], "label": "ham"})
            assert server.event(ids[0]).json["label"] == "ham"
    assert len(set(ids)) == 4


@pytest.mark.parametrize(
    "keys",
    [
        {"id": "data.message_id", "label": "data.verdict"},
        {"id": "$key", "label": "$header.verdict"},
        {"id": "after.id", "label": "after.class"},
    ],
)
def test_a_label_may_be_plain_or_in_the_configs_shape(state, keys):
    with serving(state, {"labels": keys | {"aliases": {"junk": "spam"}}}) as server:
        server.post("events", [SPAM, SPAM | {"id": "b"}])
        labels = [{"id": "a", "label": "junk"}, {keys["id"]: "b", keys["label"]: "ham"}]
        assert server.post("labels", labels).json == [ACCEPTED] * 2
        assert [event["label"] for event in server.get("/v1/events").json] == ["ham", "spam"]


def test_time_passes_in_an_idle_server(state, caplog):
    labels = {"window_seconds": 1, "assume": "ham", "assume_after_seconds": 0.1}
    with serving(state, {"labels": labels}) as server:
        server.post("events", SPAM)
        server.post("labels", {"id": "never", "label": "spam"})
        eventually(lambda: server.metric("rejected_total", reason="unmatched_label"))
        assert server.metric("learned_total", label="ham") == 1
        assert server.event("a").json["reason"] == "unknown_event"
    assert "(unmatched_label)" in caplog.text


def test_under_run_the_new_routes_are_off():
    rig = support.Rig()
    with support.serving(rig) as port:
        client = Client(port, rig.monitor)
        replies = [client.post("events", SPAM), client.post("labels", SPAM), client.event("a")]
        assert {(each.status, each.json["reason"]) for each in replies} == {(404, "not_enabled")}
        assert "review = true" in client.get("/v1/events").json["detail"]
        assert not client.get("/capabilities.json").json["lookups"]


def test_a_run_on_an_idle_pipe_takes_labels_and_saves_them_first(state):
    config = parse_config(SPAM_AND_HAM | {"http": {"review": True}})
    reading, writing = os.pipe()
    options = RunOptions(f"/dev/fd/{reading}", os.devnull, state=str(state))
    addresses, monitor = read_addresses(options), Monitor(config)
    with (
        closing(os.fdopen(reading)),
        os.fdopen(writing, "w", 1) as pipe,
        open_review(config, addresses, monitor) as (intake, posted),
        daemon(
            config, monitor, intake, lambda: open_pipeline(config, options, addresses, monitor, posted=posted)
        ) as server,
    ):
        print(json.dumps(SPAM), json.dumps({"id": "b", "text": "hi", "label": "ham"}), sep="\n", file=pipe)
        eventually(lambda: server.ids("labelled=true") == ["b"])
        assert server.post("labels", {"id": "a", "label": "spam"}).status == 202
        assert server.post("labels", {"id": "a", "label": "eggs"}).status == 400
        assert server.post("events", SPAM).status == 404
        killed = as_if_killed(state)
    with serving(killed, SPAM_AND_HAM) as server:
        assert server.event("a").json["label"] == "spam"
