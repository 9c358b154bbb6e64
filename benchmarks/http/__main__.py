"""The command that prints the table of docs/http.md: `python -m benchmarks.http`."""

import argparse
import gc
import gzip
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from statistics import quantiles
from typing import NamedTuple

import msgspec
import psutil

from benchmarks.http.load import post
from benchmarks.speed.streams import Event, Messages, sms

LABELLED_ONE_IN = 10


class Case(NamedTuple):
    """A row of the table."""

    name: str
    connections: int
    events_in_request: int = 1
    rate: float | None = None


CASES = (
    Case("Single events, 2,000 a second", 64, rate=2000),
    Case("Single events, no limit", 32),
    Case("Lists of 100, no limit", 8, 100),
    Case("One client, one event at a time", 1),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.http", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), metavar="FOLDER")
    parser.add_argument("--folder", type=Path, help="for the state: on a real disk, since syncs are measured")
    parser.add_argument("--seconds", type=float, default=10.0, help="of each row")
    args = parser.parse_args()
    with gzip.open(args.data / "sms_spam.jsonl.gz") as lines:
        messages = list(map(msgspec.json.decode, lines))
    gc.disable()  # its pauses would count as the server's
    print("| Load | Server | Events a second | p50, ms | p99, ms | Server's CPU for an event, µs |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=args.folder or Path.cwd()) as state:
        commands = {
            "streamnb": ["streamnb", "serve", "--log-level", "warning", "--state", state, "--http"],
            "river": ["benchmarks.http.peer"],
        }
        for name, command in commands.items():
            with _running(command) as (port, process):
                _measure(name, port, process, messages, args.seconds)


def _measure(name: str, port: int, process: psutil.Process, messages: Messages, seconds: float) -> None:
    with closing(HTTPConnection("127.0.0.1", port)) as training:
        history = [each | {"id": f"history-{number}"} for number, each in enumerate(messages)]
        training.request("POST", "/v1/events", msgspec.json.encode(history))
        if training.getresponse().status != 200:
            raise SystemExit(f"{name} refused its training")
    events = sms(messages, LABELLED_ONE_IN)
    for case in CASES:
        before = sum(process.cpu_times()[:2])
        load = post(port, _bodies(events, case.events_in_request), case.connections, seconds, case.rate)
        cpu_seconds, count = (
            sum(process.cpu_times()[:2]) - before,
            load.statuses[200] * case.events_in_request,
        )
        if set(load.statuses) != {200} or load.refused_items:
            raise SystemExit(f"{name} answered {dict(load.statuses)}, and refused {load.refused_items} items")
        cuts = quantiles(load.latencies_seconds, n=100)
        print(
            f"| {case.name} | {name} | {count / load.seconds:,.0f} | {cuts[49] * 1e3:,.1f} | "
            f"{cuts[98] * 1e3:,.1f} | {cpu_seconds / count * 1e6:,.0f} |",
            flush=True,
        )


def _bodies(events: Iterator[Event], size: int) -> Iterator[bytes]:
    while True:
        yield msgspec.json.encode(next(events) if size == 1 else list(islice(events, size)))


@contextmanager
def _running(command: list[str]) -> Iterator[tuple[int, psutil.Process]]:
    """Start a module whose last argument is its port, and wait until it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, "-m", *command, str(port)]) as process:
        try:
            while not _is_ready(port):
                if process.poll() is not None:
                    raise SystemExit(f"{command[0]} has ended")
                time.sleep(0.2)
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


def _is_ready(port: int) -> bool:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port)) as client:
        client.request("GET", "/readyz")
        return client.getresponse().status == 200
    return False


if __name__ == "__main__":
    main()
