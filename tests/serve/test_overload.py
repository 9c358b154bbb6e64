"""Many clients at once: they are batched, and each gets an answer."""

import http.client
import json
import socket
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

import pytest

from streamnb.monitor.http import connections
from streamnb.monitor.http.api import batching, bodies, handlers
from tests.monitor import support
from tests.serve.support import eventually, serving

CLIENTS = 200


@contextmanager
def clients_that_have_posted(port, route, count=CLIENTS, text="win cash"):
    with ExitStack() as stack:
        clients = []
        for number in range(count):
            clients.append(
                stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)))
            )
            clients[-1].request("POST", f"/v1/{route}", json.dumps({"id": number, "text": text}))
        yield clients


def replies(clients):
    return [
        (reply.status, json.load(reply), reply.headers) for reply in (each.getresponse() for each in clients)
    ]


@pytest.mark.parametrize("limit", [connections.MAX_CONNECTIONS, 128])
def test_under_run_every_client_gets_its_own_prediction(monkeypatch, limit):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", limit)
    with support.serving(support.Rig()) as port, clients_that_have_posted(port, "predict") as clients:
        assert [(status, body["id"]) for status, body, _ in replies(clients)] == [
            (200, n) for n in range(CLIENTS)
        ]


def test_concurrent_requests_share_a_commit_and_those_past_the_queue_get_429(server, monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAITING_ITEMS", 150)
    with ExitStack() as stack:
        with server.monitor.engine.lock:
            clients = stack.enter_context(clients_that_have_posted(server.port, "events"))
            eventually(lambda: server.metric("http_requests_total", route="events", code="429") == 50)
        answers = replies(clients)
    assert Counter(status for status, _, _ in answers) == {200: 150, 429: 50}
    for number, (status, body, headers) in enumerate(answers):
        assert body["id"] == number if status == 200 else headers["Retry-After"] == "1"
    eventually(lambda: server.metric("records_total") == 250)
    assert server.metric("commits_total") <= 3


def test_bodies_that_wait_are_bounded_and_their_room_is_given_back(state, monkeypatch):
    monkeypatch.setattr(bodies, "LEAST_HELD_BYTES", 0)
    monkeypatch.setattr(bodies, "SMALL_BODY_BYTES", 100)
    with serving(state, {"limits": {"message_bytes": 1000}}) as server:
        for refused in (6, 12):
            with ExitStack() as stack:
                with server.monitor.engine.lock:
                    clients = stack.enter_context(
                        clients_that_have_posted(server.port, "events", 70, "a" * 975)
                    )
                    eventually(lambda n=refused: server.metric("http_requests_total", code="429") == n)
                    assert server.post("labels", []).status == 202  # a small body still has room
                assert Counter(status for status, _, _ in replies(clients)) == {200: 64, 429: 6}


def test_a_request_that_times_out_in_the_queue_has_no_effect(server, monkeypatch):
    with monkeypatch.context() as impatient, server.paused():
        impatient.setattr(batching, "ANSWER_WITHIN_SECONDS", 0.05)
        reply = server.post("events", {"id": "late", "text": "hi"})
    assert (reply.status, reply.json["reason"], reply.headers["Retry-After"]) == (503, "busy", "1")
    assert server.post("events", {"id": "next", "text": "hi"}).status == 200
    assert server.ids("limit=2") == ["next", "99"]


def test_a_list_that_is_being_embedded_has_time_for_each_text(state, monkeypatch):
    monkeypatch.setattr(handlers, "embedded_fields", lambda config: ["text"])
    with serving(state) as server:
        process = server.monitor.engine.process
        server.monitor.engine.process = lambda batch, screen: (
            time.sleep(0.002 * len(batch.values)) or process(batch, screen)
        )
        monkeypatch.setattr(batching, "ANSWER_WITHIN_SECONDS", 0.2)
        assert server.post("events", [{"text": "hi"}] * 200).status == 200


def test_answers_that_nobody_reads_are_bounded(state, monkeypatch, caplog):
    monkeypatch.setattr(connections, "MAX_UNREAD_BYTES", 20_000_000)
    settings = {"output": {"copy": ["big"]}, "limits": {"message_bytes": 10_000_000}}
    body = json.dumps({"text": "hi", "big": "a" * 8_000_000})
    with serving(state, settings) as server, ExitStack() as stack:
        clients = []
        for number in range(1, 4):
            client = stack.enter_context(
                closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60))
            )
            client.connect()
            client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
            client.request("POST", "/v1/predict", body)
            eventually(
                lambda n=number: server.metric("http_requests_total", route="predict", code="200") == n
            )
            clients.append(client)
        assert [len(answer["event"]["big"]) for _, answer, _ in replies(clients[1:])] == [8_000_000] * 2
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            replies(clients[:1])
    assert caplog.text.count("did not read") == 1
