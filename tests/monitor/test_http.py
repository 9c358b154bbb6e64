import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from streamnb.errors import StreamnbError, UsageError
from streamnb.monitor.http import connections, pacing
from streamnb.monitor.http.api import batching, bodies
from streamnb.monitor.http.server import HttpServer
from streamnb.monitor.observer import FIRST_ITERATION_WITHIN_SECONDS, STALLED_AFTER_SECONDS
from tests.monitor.support import SPAM_AND_HAM, Rig, Scrape, labelled_events, request, serving

PREDICT = "/v1/predict"
EVENT = {"id": "a1", "text": "win cash prize"}
LIMIT_BYTES = 10_000


@pytest.fixture
def rig():
    rig = Rig(SPAM_AND_HAM | {"limits": {"message_bytes": LIMIT_BYTES}})
    rig.feed(labelled_events(200))
    return rig


@pytest.fixture
def port(rig):
    with serving(rig) as port:
        yield port


def connect(port, sent):
    client = socket.create_connection(("127.0.0.1", port), timeout=60)
    client.sendall(sent)
    return client


def head_of_post(length):
    return f"POST {PREDICT} HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n\r\n".encode()


def test_predict_answers_as_the_stream_would_and_learns_nothing(rig, port):
    digest = rig.engine.model.counts_digest()
    reply = request(port, PREDICT, EVENT | {"label": "ham"})
    assert rig.engine.model.counts_digest() == digest
    scrape = Scrape(request(port, "/metrics").text)
    assert (scrape("predictions_total"), scrape("predict_requests_total", code="200")) == (200, 1)
    rig.feed([EVENT])
    assert (reply.status, reply.json) == (200, rig.predictions[-1])


def test_explain(port):
    assert "cash" in json.dumps(request(port, f"{PREDICT}?explain=tokens", EVENT).json["tokens"])
    assert "tokens" not in request(port, f"{PREDICT}?explain=sensors", EVENT).json
    refusal = request(port, f"{PREDICT}?explain=all", EVENT)
    assert (refusal.status, refusal.json["detail"]) == (400, "explain must be one of none, sensors, tokens")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"", "invalid_json"),
        (b'{"text": ', "invalid_json"),
        (b'{"text": "\xff"}', "not_utf8"),
        (b"[]", "not_an_object"),
        (b"[{},", "invalid_json"),
        (b'{"text": 5}', "wrong_type"),
        (b'{"id": 1, "label": "spam"}', "no_fields"),
    ],
)
def test_a_bad_event_gets_its_reason(port, body, reason):
    reply = request(port, PREDICT, body)
    assert (reply.status, reply.json["reason"]) == (400, reason)


def test_the_body_limit(port):
    full = json.dumps(EVENT).encode().ljust(LIMIT_BYTES)
    assert request(port, PREDICT, full).status == 200
    assert request(port, PREDICT, full + b" ").json["reason"] == "too_large"
    assert request(port, PREDICT, iter([full, b" "])).status == 413  # chunked, with no length given
    with connect(port, head_of_post(10**12)) as client:  # refused before any of the body has come
        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_readiness_follows_the_engine(rig, port):
    assert request(port, "/readyz").status == 200
    rig.monitor.engine_changed(None)
    assert request(port, "/readyz").status == 503
    reply = request(port, PREDICT, EVENT)
    assert (reply.status, reply.json["reason"], reply.headers["Retry-After"]) == (503, "not_ready", "1")
    assert request(port, "/healthz").status == request(port, "/metrics").status == 200


def test_health_follows_the_loop(rig, port):
    rig.now += FIRST_ITERATION_WITHIN_SECONDS - 1
    assert request(port, "/healthz").status == 200
    rig.monitor.alive()
    rig.now += STALLED_AFTER_SECONDS
    assert request(port, "/healthz").status == 503
    rig.monitor.alive()
    assert request(port, "/healthz").status == 200


def test_the_token_guards_predictions_alone(tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    with serving(Rig({"http": {"token_file": str(tmp_path / "token")}})) as port:
        for wrong in ("", "s3cret", "Bearer s3cre", "Basic s3cret", "Bearer s3crét"):
            reply = request(port, PREDICT, EVENT, {"Authorization": wrong})
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert request(port, PREDICT, EVENT, {"Authorization": "bearer s3cret"}).status == 200
        for path in ("/", "/summary.json", "/metrics", "/healthz", "/readyz"):
            reply = request(port, path)
            assert reply.status == 200
            assert "s3cret" not in reply.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"token": "a", "token_file": "b"}, "not both"),
        ({"token_file": "no-such-file"}, "cannot read `http.token_file`"),
        ({"token": " "}, "one line of ASCII"),
        ({"token": "two\nlines"}, "one line of ASCII"),
    ],
)
def test_a_bad_token_setting_is_refused(settings, message):
    rig = Rig({"http": settings})
    with pytest.raises(UsageError, match=message):
        HttpServer(rig.monitor, rig.config, "127.0.0.1", 0)


def test_a_port_in_use_is_named_and_stopping_frees_it(rig):
    with serving(rig) as port:
        request(port, "/healthz")
        second = HttpServer(rig.monitor, rig.config, "127.0.0.1", port)
        with pytest.raises(StreamnbError, match=f"127.0.0.1:{port}: address already in use"):
            second.start()
    assert second.start() == port
    second.stop()


def test_a_malformed_request_is_not_logged(port, caplog):
    with connect(port, b"GET / HTTP/1.1\r\nAuthorization : Bearer s3cret\r\n\r\n") as client:
        assert b" 400 " in client.recv(100)
    assert request(port, "/healthz").status == 200
    assert not caplog.records


def test_a_body_that_never_comes_times_out(port, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_WITHIN_SECONDS", 0.05)
    with connect(port, head_of_post(50) + b"{") as client:
        assert client.recv(100).startswith(b"HTTP/1.1 408")


def test_stuck_clients_hold_up_nobody(rig, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 32)
    with serving(rig) as port, ExitStack() as stack:
        stuck = []
        for number in range(52):
            stuck.append(stack.enter_context(connect(port, head_of_post(50) if number % 2 else b"GET /")))
            if number % 20 == 0:
                assert request(port, "/healthz").status == 200
        rig.feed([EVENT])
        assert request(port, PREDICT, EVENT).json == rig.predictions[-1]
        assert stuck[0].recv(100).startswith(b"HTTP/1.1 503")  # the oldest gave way


def test_a_busy_engine_holds_up_no_scrape_and_predictions_give_up(rig, port, monkeypatch):
    entered, release, run = threading.Event(), threading.Event(), rig.engine.model.run

    def slow_run(*args, **options):
        entered.set()
        release.wait(60)
        return run(*args, **options)

    monkeypatch.setattr(rig.engine.model, "run", slow_run)
    with ThreadPoolExecutor(1) as stream, monkeypatch.context() as impatient:
        impatient.setattr(batching, "ANSWER_WITHIN_SECONDS", 0.05)
        stream.submit(rig.feed, [EVENT])
        try:
            assert entered.wait(60)
            assert request(port, PREDICT, EVENT).json["reason"] == "busy"
            assert {request(port, path).status for path in ("/metrics", "/summary.json", "/healthz")} == {200}
        finally:
            release.set()
    assert request(port, PREDICT, EVENT).status == 200


@pytest.mark.parametrize(("busy", "share"), [(True, pacing.SHARE_WHILE_BUSY), (False, 1)])
def test_a_flood_is_held_to_its_share_while_the_stream_has_work(busy, share):
    now, requests, cost_seconds = 0.0, 50_000, 0.001
    budget = pacing.CpuBudget(lambda: busy, lambda: now)
    for _ in range(requests):
        now += cost_seconds
        budget.spend(cost_seconds)
        now += budget.wait_seconds()
    assert requests * cost_seconds / now == pytest.approx(share, rel=0.02)


def test_requests_draw_on_the_budget(rig, port, monkeypatch):
    spenders = set()
    monkeypatch.setattr(pacing.CpuBudget, "spend", lambda *_: spenders.add(threading.current_thread().name))
    request(port, PREDICT, EVENT)
    assert spenders == {"http", "predict_0"}


def test_slow_imports_wait_for_the_first_client():
    program = """
import sys
from streamnb.config import Config
from streamnb.monitor.http.server import HttpServer, Monitor
server = HttpServer(Monitor(Config()), Config(), "127.0.0.1", 0)
server.start()
server.stop()
print(*{"aiohttp", "jinja2", "prometheus_client", "river.base"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"


@pytest.mark.parametrize("has_ipv6", [True, False])
def test_every_host_means_both_families_or_ipv4_alone(rig, monkeypatch, has_ipv6):
    """Loopback stands in for both wildcards. Only a dual-stack socket can take IPv4 on an IPv6 address."""
    if has_ipv6 and not socket.has_dualstack_ipv6():
        pytest.skip("this system has no IPv6")
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: has_ipv6)
    monkeypatch.setattr("streamnb.monitor.http.server._ANY_IPV6", "::ffff:127.0.0.1")
    monkeypatch.setattr("streamnb.monitor.http.server._ANY_IPV4", "127.0.0.1")
    server = HttpServer(rig.monitor, rig.engine.config, "*", 0)
    with server._listen() as listener:
        assert listener.family == (socket.AF_INET6 if has_ipv6 else socket.AF_INET)
        socket.create_connection(("127.0.0.1", listener.getsockname()[1]), timeout=60).close()
