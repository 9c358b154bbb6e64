"""One event at a time through a pipe: latency, start-up, and the cost of waiting."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec
import psutil

from benchmarks.speed import streams
from benchmarks.speed.bench import STREAMNB, Bench, Command, Row, peer, percentile, running, seconds_to_run
from benchmarks.speed.files import streamnb_program

IDLE_SECONDS = 10
_ON_PIPES = streamnb_program(None)(Path("-"), Path("-"))


def latency(bench: Bench) -> Iterator[Row]:
    river = peer("file_peers", "river-pipe", "/dev/stdin", "/dev/stdout")
    p99 = bench.interleaved_medians(
        {"ours": lambda: _p99_seconds(bench, _ON_PIPES), "river": lambda: _p99_seconds(bench, river)}
    )
    ratio = p99["ours"] / p99["river"]
    figures = f"p99 {p99['ours'] * 1e3:.2f} ms", f"river {p99['river'] * 1e3:.2f} ms"
    yield Row("Pipe, one event at a time", *figures, f"{ratio:.2f} ×")


def start_up(bench: Bench) -> Iterator[Row]:
    def uncached() -> float:
        return _first_answer_seconds({"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=bench.folder)})

    _first_answer_seconds({})
    seconds = bench.interleaved_medians(
        {
            "`--help`": lambda: seconds_to_run([*STREAMNB, "--help"]),
            "First prediction, kernels cached": lambda: _first_answer_seconds({}),
            "First prediction, kernels not cached": uncached,
        }
    )
    for work, taken in seconds.items():
        yield Row(work, f"{taken:.2f} s")
    with running(_ON_PIPES, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        _ask(process, b'{"text": "hello"}\n')
        yield idle_row("Idle, on a pipe", process.pid)


def idle_row(work: str, pid: int) -> Row:
    process = psutil.Process(pid)
    time.sleep(IDLE_SECONDS / 2)  # for what was started in the background to end
    share = process.cpu_percent(IDLE_SECONDS)
    return Row(work, f"{share:.1f}% of a core")


def _p99_seconds(bench: Bench, command: Command) -> float:
    events = islice(streams.sms(bench.messages), bench.events(20_000))
    lines = [msgspec.json.encode(event) + b"\n" for event in events]
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        _ask(process, lines[0])  # its start-up is not latency
        return percentile([_ask(process, line) for line in lines[1:]], 99)


def _first_answer_seconds(environ: dict[str, str]) -> float:
    started = time.perf_counter()
    with running(
        _ON_PIPES, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | environ
    ) as process:
        _ask(process, b'{"text": "hello", "label": "ham"}\n')
        return time.perf_counter() - started


def _ask(process: subprocess.Popen[bytes], line: bytes) -> float:
    assert process.stdin and process.stdout
    started = time.perf_counter()
    process.stdin.write(line)
    process.stdin.flush()
    if not process.stdout.readline():
        raise RuntimeError(f"{process.args!r} gave no answer")
    return time.perf_counter() - started
