import resource
import signal
import subprocess
import time
from contextlib import closing, suppress

import pytest

from streamnb.config import parse_config
from streamnb.errors import StateError, StreamnbError, UsageError
from streamnb.state.folder import StateFolder
from tests.state.running import labelled, lines_of, pipeline_for, run, stored_model
from tests.support import STREAMNB, wait_for

EVENTS = [{"id": each["id"], "text": each["text"]} for each in labelled(60)]
LABELS = [{"id": each["id"], "label": each["label"]} for each in labelled(60)]
# Late, early, changed and withdrawn labels.
STREAM = [
    *LABELS[50:],
    *(message for pair in zip(EVENTS[10:50], LABELS[:40], strict=True) for message in pair),
    {"id": "e12", "label": "ham"},
    {"id": "e13", "label": None},
    *EVENTS[:10],
    *EVENTS[50:],
]


@pytest.mark.parametrize("cut", [0, 5, 51, 91, len(STREAM)])
def test_a_run_split_in_two_equals_one_run(tmp_path, cut):
    whole = run(tmp_path, STREAM, state=None)
    assert whole[-1]["learned"] > 40
    assert run(tmp_path, STREAM[:cut]) + run(tmp_path, STREAM[cut:]) == whole


@pytest.mark.parametrize("step", [10, -10])
def test_labels_with_no_time_do_not_run_ahead_and_expire(tmp_path, step):
    config = parse_config({"input": {"time": "at"}, "labels": {"window_seconds": 900}})
    events = [event | {"at": 300 * number} for number, event in enumerate(EVENTS)]
    run(tmp_path, events[:50], config, [{"id": "never", "label": "ham"}, *LABELS[:49][::step]])
    assert stored_model(tmp_path / "state").learned == 5
    run(tmp_path, events[50:], config, [LABELS[59], LABELS[49]])  # one is for the earlier run
    assert stored_model(tmp_path / "state").learned == 7


def test_a_labels_file_keeps_step_with_the_events(tmp_path):
    predictions = run(tmp_path, EVENTS, labels=LABELS, state=None)
    assert [each["learned"] for each in predictions] == list(range(60))


def test_a_labels_file_follows_the_configured_time(tmp_path):
    events = [event | {"at": 10 * number} for number, event in enumerate(EVENTS[:6])]
    labels = [label | {"at": 10 * number + 25} for number, label in enumerate(LABELS[:6])]
    predictions = run(tmp_path, events, parse_config({"input": {"time": "at"}}), labels)
    assert [each["learned"] for each in predictions] == [0, 0, 0, 1, 2, 3]
    assert stored_model(tmp_path / "state").learned == 6


def test_only_a_changed_model_adds_a_snapshot_and_no_snapshot_holds_a_message(tmp_path):
    run(tmp_path, labelled(4))
    run(tmp_path, [{"id": "new", "text": "a private matter"}])
    assert len(StateFolder(tmp_path / "state").snapshots()) == 1
    run(tmp_path, [{"id": "e0", "label": "ham"}])
    snapshots = list((tmp_path / "state" / "snapshots").iterdir())
    assert len(snapshots) == 2
    assert not any(b"private" in path.read_bytes() for path in snapshots)
    assert not any(
        b"private" in array.tobytes()
        for array in StateFolder(tmp_path / "state").read(None).model.arrays.values()
    )


def test_old_snapshots_are_deleted(tmp_path):
    config = parse_config({"snapshots": {"keep_seconds": 1e-6}})
    for start in range(4):
        run(tmp_path, labelled(1, start), config)
    assert [info.learned for info in StateFolder(tmp_path / "state").snapshots()] == [3, 4]


def test_a_failed_run_saves_nothing_and_keeps_the_old_output(tmp_path):
    run(tmp_path, labelled(4))
    output = (tmp_path / "out.jsonl").read_bytes()
    pipeline = pipeline_for(tmp_path, labelled(4, 4))
    pipeline.engine.process(pipeline.poll())
    pipeline.close(clean=False)
    assert stored_model(tmp_path / "state").learned == 4
    assert (tmp_path / "out.jsonl").read_bytes() == output
    assert run(tmp_path, []) == []


def test_a_second_process_may_read_but_not_write(tmp_path):
    run(tmp_path, labelled(4))
    first = pipeline_for(tmp_path, [])
    with pytest.raises(UsageError, match="in use by another process"):
        pipeline_for(tmp_path, [])
    with closing(StateFolder(tmp_path / "state")) as folder, pytest.raises(UsageError, match="in use"):
        folder.replace(folder.read(None))
    first.close(clean=True)
    assert run(tmp_path, EVENTS[:1])[0]["learned"] == 4


def test_a_field_may_be_added_but_not_retyped(tmp_path):
    run(tmp_path, labelled(4))
    with pytest.raises(UsageError, match=r"text.*category"):
        run(tmp_path, EVENTS[:1], parse_config({"fields": {"text": "category"}}))
    assert (
        run(tmp_path, EVENTS[:1], parse_config({"fields": {"text": "text", "n": "number"}}))[0]["learned"]
        == 4
    )


DAMAGE = {
    "emptied": lambda data: b"",
    "cut in the model": lambda data: data[:100],
    "cut between frames": lambda data: data[: data.rindex(b"STREAMNB")],
    "changed in the events": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "deleted": None,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_loud_and_its_remedy_works(tmp_path, damage):
    run(tmp_path, labelled(4))
    current = tmp_path / "state" / "current"
    if DAMAGE[damage]:
        current.write_bytes(DAMAGE[damage](current.read_bytes()))
    else:
        current.unlink()
    with pytest.raises(StateError, match=r"current: .*(truncated|damaged|missing).*model rollback") as error:
        run(tmp_path, [])
    with closing(StateFolder(tmp_path / "state")) as folder:
        folder.replace(folder.read(str(error.value).split()[-1].strip("`")))
    assert run(tmp_path, EVENTS[:1])[0]["learned"] == 4


def test_a_later_format_is_refused_and_never_replaced(tmp_path):
    run(tmp_path, labelled(4))
    snapshot, current = StateFolder(tmp_path / "state").read(None), tmp_path / "state" / "current"
    current.write_bytes(current.read_bytes().replace(b"STREAMNB\2", b"STREAMNB\7"))
    with pytest.raises(StateError, match="format 7"):
        run(tmp_path, [])
    with closing(StateFolder(tmp_path / "state")) as folder, pytest.raises(StateError, match="format 7"):
        folder.replace(snapshot)


def test_a_write_that_runs_out_of_room_leaves_the_old_state(tmp_path):
    run(tmp_path, labelled(4))
    before = {path: path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()}
    pipeline = pipeline_for(tmp_path, labelled(4, 4))
    pipeline.engine.process(pipeline.poll())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(StreamnbError, match=r"cannot write .*current: File too large"):
            pipeline.close(clean=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()} == before


def start_daemon(folder, every_seconds):
    (folder / "config.toml").write_text(f"[snapshots]\nevery_seconds = {every_seconds}")
    flags = ["--input", "-", "--output", "out.jsonl", "--state", "state", "--config", "config.toml"]
    (folder / "out.jsonl").write_text("")
    return subprocess.Popen([*STREAMNB, "run", *flags], cwd=folder, stdin=subprocess.PIPE, bufsize=0)


def published(folder):
    return (folder / "out.jsonl").read_text().count("\n")


def test_sigterm_on_a_quiet_pipe_saves(tmp_path):
    with start_daemon(tmp_path, every_seconds=3600) as daemon:
        daemon.stdin.write(lines_of(labelled(5)).encode())
        wait_for(lambda: published(tmp_path) == 5, "five predictions")
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(60) == 0
    assert stored_model(tmp_path / "state").learned == 5


def test_kill_9_among_constant_saves_leaves_state_readable_and_not_ahead_of_the_output(tmp_path):
    learned = sent = 0
    for _ in range(3):
        with suppress(BrokenPipeError), start_daemon(tmp_path, every_seconds=1e-6) as daemon:
            while published(tmp_path) < 2000:
                daemon.stdin.write(lines_of(labelled(50, sent)).encode())
                sent += 50
            daemon.kill()
        assert daemon.returncode == -signal.SIGKILL
        before, learned = learned, StateFolder(tmp_path / "state").load().snapshot.learned
        assert before <= learned <= before + published(tmp_path)
    assert learned > 0


def test_a_config_with_none_of_the_learned_fields_is_refused(tmp_path):
    config = parse_config({"fields": {"body": "text"}})
    run(tmp_path, [])  # nothing learned, so nothing to lose
    run(tmp_path, [{"body": "win cash", "label": "spam"}], config)
    before = (tmp_path / "state" / "current").read_bytes()
    with pytest.raises(UsageError, match=r"\['body'\].*\['text'\].*--config"):
        run(tmp_path, labelled(1))
    assert (tmp_path / "state" / "current").read_bytes() == before


def test_a_run_of_one_event_assumes_the_labels_that_have_fallen_due_since_the_last(tmp_path, monkeypatch):
    config, now = parse_config({"labels": {"assume": "ham"}}), time.time()
    for day in range(3):
        monkeypatch.setattr(time, "time", lambda day=day: now + day * 86_400)
        assert run(tmp_path, [{"id": day, "text": "hello"}], config)[0]["learned"] == day
