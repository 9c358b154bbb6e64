"""What was acknowledged survives a crash, and what cannot be stored is refused."""

import errno
import json
import os
import random
import shutil
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from streamnb.cli import main
from streamnb.errors import StateError, StreamnbError
from streamnb.monitor.http import event_loop
from streamnb.state import folder, request_log
from streamnb.state.folder import StateFolder
from streamnb.transport.http import pipeline
from tests.engine.test_failing_records import fail_in
from tests.monitor.support import SPAM_AND_HAM, labelled_events
from tests.serve.support import as_if_killed, eventually, serving
from tests.support import STREAMNB, free_port, missing


def learned(state):
    return StateFolder(state).read(None).learned


def test_with_curl_alone_a_correction_survives_kill_9(state):
    if not shutil.which("curl"):
        missing("curl")
    address = f"127.0.0.1:{free_port()}"

    def curl(path, *body):
        command = ["curl", "-sf", "--noproxy", "*", f"http://{address}{path}", *body]
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout

    @contextmanager
    def until_killed():
        with subprocess.Popen([*STREAMNB, "serve", "--state", state, "--http", address]) as process:
            try:
                eventually(lambda: curl("/readyz") or process.poll() is not None)
                yield
            finally:
                process.kill()

    event = '{"id": "m/1", "text": "win cash prize"}'
    with until_killed():
        curl("/v1/events", "-d", json.dumps(labelled_events(100)))
        published = json.loads(curl("/v1/events", "-d", event))
        assert curl("/v1/labels", "-d", '{"id": "m/1", "label": "ham"}') == '{"accepted":true}'
        corrected = json.loads(curl("/v1/predict", "-d", event))
    with until_killed():
        shown = json.loads(curl("/v1/events/m/1"))
        assert (shown["label"], shown["prediction"]["prediction"]) == ("ham", "spam")
        assert json.loads(curl("/v1/predict", "-d", event)) == corrected
    assert corrected["probabilities"]["ham"] > published["probabilities"]["ham"]


@pytest.mark.parametrize("log_bytes", [pipeline.MAX_LOG_BYTES, 4000])
def test_recovery_gives_the_same_model_and_events(state, monkeypatch, log_bytes):
    monkeypatch.setattr(pipeline, "MAX_LOG_BYTES", log_bytes)
    settings = {"fields": {"text": "text", "size": "number", "vec": "vector"}, "limits": {"classes": 3}}
    settings["input"] = {"tenant": "account"}
    draw = random.Random(0)
    with serving(state, settings) as server:
        for first in range(0, 200, 8):
            events = [
                {key: value for key, value in event.items() if draw.random() < 0.7}
                | {"size": draw.choice([0, 1.5, 9, "x"]), "vec": [1, 2, draw.random()][draw.random() < 0.1 :]}
                | {"account": draw.choice(["a", 7, None])}
                for event in labelled_events(8, first, first)
            ]
            server.post("events", events)
            names = ["ham", "spam", "eggs", "bacon", None, ""]
            server.post(
                "labels", [{"id": draw.randrange(250), "label": draw.choice(names)} for _ in range(5)]
            )
        with server.paused():
            expected = server.model(), server.get("/v1/events?limit=1000").json, server.monitor.engine.sizes()
            killed = as_if_killed(state)
    assert len((killed / "requests").read_bytes().rstrip(b"\0")) < log_bytes
    with serving(killed, settings) as server:
        assert server.model() == expected[0]
        assert server.get("/v1/events?limit=1000").json == expected[1]
        assert server.monitor.engine.sizes().waiting_labels == expected[2].waiting_labels > 0
    assert not (state / "requests").exists()


def test_labels_that_were_assumed_while_idle_are_replayed_in_their_place(state):
    settings = {"labels": {"assume": "ham", "assume_after_seconds": 0.05}}
    with serving(state, settings) as server:
        server.post("events", [{"id": number, "text": f"lunch {number}"} for number in range(5)])
        eventually(lambda: len(server.ids("labelled=true")) == 5)
        assert server.event(1).json["assumed"]
        server.post("labels", {"id": 1, "label": "spam"})
        expected, killed = server.model(), as_if_killed(state)
    with serving(killed, settings) as server:
        assert server.model() == expected


def test_nothing_is_acknowledged_before_it_is_synced(server, state, monkeypatch):
    on_disk = []
    monkeypatch.setattr(
        request_log, "_sync_data", lambda _: on_disk.append((state / "requests").read_bytes())
    )
    server.post("labels", {"id": "new", "text": "hello", "label": "ham"})
    (as_if_killed(state) / "requests").write_bytes(on_disk[-1])
    assert learned(state.with_name("killed")) == 101


@pytest.mark.parametrize("tear", ["cut", "zeros", "no header"])
def test_a_torn_last_write_is_left_out(server, state, tear, caplog):
    server.post("events", labelled_events(10, first_id=100))
    log = as_if_killed(state) / "requests"
    data = log.read_bytes()
    start = data.rindex(b"STREAMNB")
    torn = {
        "cut": data[: start + 60],
        "zeros": data[: start + 60] + bytes(40) + data[start + 100 :],
        "no header": data[:start] + bytes(40) + data[start + 40 :],
    }
    log.write_bytes(torn[tear])
    with serving(log.parent, SPAM_AND_HAM) as restarted:
        assert restarted.ids("limit=1") == ["99"]
        restarted.post("labels", {"id": "new", "text": "hello", "label": "ham"})
        assert learned(as_if_killed(log.parent, "again")) == 101
    assert "unfinished write" in caplog.text


@pytest.mark.parametrize("is_missing", [False, True])
def test_a_damaged_log_is_refused_with_a_remedy_that_works(server, state, is_missing):
    server.post("labels", {"id": 1, "label": None})
    log = as_if_killed(state) / "requests"
    log.write_bytes(log.read_bytes()[:100] + b"damage" + log.read_bytes()[106:])
    if is_missing:
        log.unlink()
    with pytest.raises(StateError, match="requests: ") as refusal, serving(log.parent, SPAM_AND_HAM):
        pass
    assert main(str(refusal.value).split("`")[1].split()[1:]) == 0
    with serving(log.parent, SPAM_AND_HAM) as restarted:
        assert restarted.post("events", {"text": "hi"}).status == 200


def test_a_crash_between_a_save_and_the_emptying_of_the_log_replays_nothing(state, monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_REPLAY_SECONDS", 1e-9)
    monkeypatch.setattr(request_log.RequestLog, "clear", lambda _: None)
    with serving(state, {"input": {"id": "none"}}) as server:
        server.post("labels", [{"text": "a", "label": "ham"}] * 3)  # with no id, a repeat would be learned
        eventually(lambda: len(list((state / "snapshots").glob("*learned3*"))))
        assert learned(as_if_killed(state)) == 3


def test_other_commands_go_on_from_a_killed_server_and_it_from_them(server, state, tmp_path, capsys):
    for_run, for_show, for_drop = (as_if_killed(state, name) for name in ("run", "show", "drop"))
    labels = tmp_path / "labels.jsonl"
    labels.write_text('{"id": 5, "label": "eggs"}\n')
    assert main(["run", "--input", str(labels), "--output", os.devnull, "--state", str(for_run)]) == 0
    assert main(["model", "show", "--json", "--state", str(for_show)]) == 0
    assert json.loads(capsys.readouterr().out)["counts_digest"] == server.monitor.engine.model.counts_digest()
    assert main(["model", "drop-class", "spam", "--into", "junk", "--state", str(for_drop)]) == 0
    with serving(for_run) as other:
        assert (other.event(5).json["label"], other.monitor.engine.model.learned) == ("eggs", 100)
    with serving(for_drop) as other:
        assert {event["label"] for event in other.get("/v1/events").json} == {"ham", "junk"}


def test_the_log_is_replayed_under_the_config_that_wrote_it(state):
    with serving(state, {"labels": {"window_seconds": 0.01}}) as server:
        server.post("events", labelled_events(5))
        eventually(lambda: not server.ids())
        server.post("labels", {"id": 1, "label": None})  # too late, though not for the next config
        killed = as_if_killed(state)
    with serving(killed, {"fields": {"text": "text", "size": "number"}}) as server:
        assert server.monitor.engine.model.learned == 5


def test_the_log_has_no_attachment_and_no_other_key(state):
    mail = (
        b"Subject: invoice\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nplease pay\n--b\n"
        b"Content-Type: application/pdf\nContent-Disposition: attachment; filename=a.pdf\n\nSECRET\n--b--\n"
    )
    with serving(state, {"fields": {"$": "email"}}) as server:
        mail_id = server.post("events", mail).json["id"]
        server.post("events", {"id": 2, "$": "Subject: hi\n\nhi", "card": "SECRET", "label": "ham"})
        assert server.event(mail_id).json["event"]["$"]["subject"] == "invoice"
        killed = as_if_killed(state)
    logged = repr(list(request_log.read_log(killed / "requests", StateFolder(killed)._read_checkpoint().log)))
    assert "please pay" in logged and "SECRET" not in logged


@pytest.mark.parametrize("labels", [{}, {"with_fields": False}])
def test_the_log_has_no_mail_that_a_label_brought(state, labels):
    mail = "Content-Type: application/pdf\n\n" + "SECRET" * 100
    with serving(state, {"fields": {"raw": "email"}, "labels": labels}) as server:
        posted = [{"id": key, "label": "spam", key: mail} for key in ("raw", "original")]
        assert server.post("labels", posted).json == [{"accepted": True}] * 2
        killed = as_if_killed(state)
    logged = repr(list(request_log.read_log(killed / "requests", StateFolder(killed)._read_checkpoint().log)))
    assert "original" in logged and "SECRET" not in logged


def test_a_server_whose_http_thread_fails_ends(state, monkeypatch):
    monkeypatch.setattr(event_loop, "serve_until_stopped", _no_space)
    with pytest.raises(StreamnbError, match="without the HTTP server"), serving(state) as server:
        server.running.result(60)


def _no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("cause", ["little space", "failed write", "failed saves"])
def test_a_full_disk_is_a_refusal_until_there_is_room(server, state, monkeypatch, caplog, cause):
    event = {"id": "a", "text": "win " * 100_000, "label": "spam"}
    with monkeypatch.context() as full:
        if cause == "little space":
            full.setattr(pipeline, "shutil", SimpleNamespace(disk_usage=lambda _: SimpleNamespace(free=9000)))
        elif cause == "failed write":
            event["text"] *= 2
            full.setattr(os, "pwrite", _no_space)
        else:
            real = folder.write_atomically
            full.setattr(folder, "write_atomically", lambda path, *rest: real(path / "unwritable", *rest))
            full.setattr(pipeline, "RETRY_SAVE_SECONDS", 0.0)
            full.setattr(pipeline, "MAX_LOG_BYTES", 1)
            eventually(lambda: "the state is not saved" in caplog.text)
        reply = server.post("events", event)
        assert (reply.status, reply.json["reason"], reply.headers["Retry-After"]) == (503, "disk_full", "1")
        assert (server.event("a").status, server.post("predict", {"text": "win"}).status) == (404, 200)
        assert server.metric("warning_active", warning="writes_refused") == 1
        assert "posted events and labels are refused" in caplog.text
    assert server.post("events", event).status == 200
    assert server.metric("warning_active", warning="writes_refused") == 0
    assert learned(as_if_killed(state)) == 101


def test_a_failed_sync_is_not_acknowledged_and_ends_the_daemon(state, monkeypatch):
    with pytest.raises(StreamnbError, match=r"cannot write .*requests"), serving(state) as server:
        server.post("events", labelled_events(3))
        monkeypatch.setattr(request_log, "_sync_data", _no_space)
        assert server.post("events", {"text": "hi"}).status == 503
    assert learned(state) == 3


def test_an_event_that_makes_the_engine_fail_costs_only_itself(server, state, monkeypatch):
    fail_in(monkeypatch, "scoring")
    events = [{"id": name, "text": name, "label": "ham"} for name in ("before", "poison", "after")]
    assert [each.get("reason") for each in server.post("events", events).json] == [
        None,
        "internal_error",
        None,
    ]
    assert server.monitor.engine.model.learned == learned(as_if_killed(state)) == 102
