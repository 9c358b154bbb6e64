"""A stalled `streamnb run` names its cause and ends on SIGTERM. The watchdog's times are cut short."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import urlopen

from streamnb.state.folder import StateFolder
from tests.support import free_port, wait_for

PROGRAM = """
import re, signal, sys, time
from streamnb.cli import main
from streamnb.engine import Engine
from streamnb.monitor.stalls import backstop, tracker, watchdog
tracker.STALL_SECONDS = backstop.HELD_SECONDS = watchdog.STOP_SECONDS = 0.5
watchdog.SAVE_SECONDS = {save_seconds}
{fault}
sys.exit(main())
"""


def lines(count):
    return "".join(json.dumps({"id": n, "text": "win cash", "label": "spam"}) + "\n" for n in range(count))


@contextmanager
def running(folder, *flags, fault="", save_seconds=0.5, **streams):
    """The process, on standard input and with JSON logs, and a function that waits for a log message."""
    path = folder / "log"

    def logged(text):
        def find():
            messages = (json.loads(line)["message"] for line in path.read_text().split("\n")[:-1])
            return next((message for message in messages if text in message), None)

        return wait_for(find, f"{text!r} in the log")

    program = PROGRAM.format(fault=fault, save_seconds=save_seconds)
    command = [sys.executable, "-c", program, "run", "--input", "-", "--log-format", "json", *map(str, flags)]
    with path.open("w") as log:
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log} | streams
        with subprocess.Popen(command, text=True, **streams) as process:
            try:
                yield process, logged
            finally:
                process.kill()


def send(process, count):
    process.stdin.write(lines(count))
    process.stdin.flush()


def terminate(process):
    process.send_signal(signal.SIGTERM)
    return process.wait(30)


def test_an_output_that_nobody_reads_is_logged_exported_and_ended(tmp_path):
    port = free_port()
    with running(tmp_path, "--output", "-", "--http", f"127.0.0.1:{port}") as (process, logged):
        send(process, 1200)
        assert "FileSink._write_all" in logged("waiting for the reader of standard output")
        with urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
            samples = dict(line.rsplit(" ", 1) for line in answer.read().decode().splitlines())
        assert float(samples['streamnb_stalled_seconds{cause="output"}']) >= 0.5
        assert float(samples['streamnb_stalls_total{cause="output"}']) >= 1
        assert float(samples['streamnb_stalled_seconds{cause="kafka"}']) == 0
        assert terminate(process) == 1
        assert "the reader of standard output" in logged("told to stop")


def test_a_slow_reader_gets_its_batch_and_the_state_is_saved(tmp_path):
    events, state = tmp_path / "events", tmp_path / "state"
    events.write_text(lines(3000))
    flags = ("--input", events, "--output", "-", "--state", state)
    with running(tmp_path, *flags, save_seconds=30) as (process, _):
        output = process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        for _ in range(8):  # past the deadline, and with more left than a pipe holds
            time.sleep(0.25)
            output += process.stdout.read(2**14)
        output += process.stdout.read()
        assert process.wait(60) == 0
    assert StateFolder(state).load().snapshot.learned == output.count("\n") == 3000


def test_a_slow_save_is_waited_for_and_a_blocked_one_leaves_the_folder_as_it_was(tmp_path):
    state = tmp_path / "state"
    flags = ("--output", "-", "--state", state)
    slow = """
from streamnb.state import folder
def encode_slowly(snapshot, encode=folder.encode_snapshot):
    signal.raise_signal(signal.SIGTERM)
    until = time.monotonic() + 2
    while time.monotonic() < until: pass
    return encode(snapshot)
folder.encode_snapshot = encode_slowly
watchdog._WORKING_SHARE = 0.01
"""
    with running(tmp_path, *flags, fault=slow, save_seconds=30) as (process, _):
        send(process, 1)
        process.stdin.close()
        assert process.wait(120) == 0
    os.mkfifo(state / "current.unfinished")  # opening it blocks, as a dead disk would
    with running(tmp_path, *flags) as (process, logged):
        send(process, 1)
        process.stdin.close()
        logged("waiting for the state to be saved")
        assert terminate(process) == 1
        assert f"the state to be saved in {state}" in logged("told to stop")
    (state / "current.unfinished").unlink()
    assert StateFolder(state).load().snapshot.learned == 1


def test_a_computation_that_holds_the_interpreter_is_logged_and_ended(tmp_path):
    fault = """
def process(self, batch, process=Engine.process, **options):
    if batch.values and b"win cash" in bytes(batch.values[0]):
        print("begun", flush=True)
        re.match("(a*)*b", "a" * 100)
    return process(self, batch, **options)
Engine.process = process
"""
    with running(tmp_path, "--output", "-", fault=fault) as (process, logged):
        send(process, 1)
        assert process.stdout.readline() == "begun\n"
        logged("waiting for a computation that has let no other code run")
        assert terminate(process) == 1
        assert "a computation" in logged("told to stop")


def test_a_blocked_log_does_not_keep_the_process_from_ending(tmp_path):
    fault = """
import os
def block(self, batch, outcome):
    print("begun", flush=True)
    os.write(2, bytes(2**20))
from streamnb.transport.local import LocalPipeline
LocalPipeline.commit = block
"""
    with running(tmp_path, "--output", "-", fault=fault, stderr=subprocess.PIPE) as (process, _):
        assert process.stdout.readline() == "begun\n"
        assert terminate(process) == 1


def test_a_wait_past_its_limit_ends_the_process():
    program = """
import time
from streamnb.monitor.stalls import tracker, watchdog
from streamnb.waits import waiting_for
tracker.STALL_SECONDS = 0
with watchdog.Watchdog(), waiting_for("kafka", "a commit", limit_seconds=0.1):
    time.sleep(100)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (result.returncode, "hung for over 0.1 s, waiting for a commit" in result.stderr) == (1, True)
