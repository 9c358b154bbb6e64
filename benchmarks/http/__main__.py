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
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import islice
from operator import sub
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
    length: int = 1  # times `--seconds`


class Server(NamedTuple):
    """A running server, and the events that it has yet to get."""

    name: str
    port: int
    process: psutil.Process
    events: Iterator[Event]


CASES = (
    Case("Single events, 2,000 a second", 64, rate=2000, length=4),  # long enough to meet a save
    Case("Single events, no limit", 32),
    Case("Lists of 100, no limit", 8, 100),
    Case("One client, one event at a time", 1),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.http", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), metavar="FOLDER")
    parser.add_argument("--folder", type=Path, help="for the state: on a real disk, since syncs are measured")
    parser.add_argument(
        "--seconds", type=float, default=10.0, help="of a row; the first takes four times as long"
    )
    args = parser.parse_args()
    with gzip.open(args.data / "sms_spam.jsonl.gz") as lines:
        messages = list(map(msgspec.json.decode, lines))
    gc.disable()  # its pauses would count as the server's
    print("| Load | Server | Events a second | p50, ms | p99, ms | Longest, ms | CPU each, µs | Other load |")
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=args.folder or Path.cwd()) as state, ExitStack() as stack:
        commands = {
            "streamnb": ["streamnb", "serve", "--log-level", "warning", "--state", state, "--http"],
            "river": ["benchmarks.http.peer"],
        }
        servers = [
            Server(name, *stack.enter_context(_running(command)), sms(messages, LABELLED_ONE_IN))
            for name, command in commands.items()
        ]
        for server in servers:
            _train(server, messages)
        for case in CASES:  # a row's servers follow each other, so that they meet the same machine
            for server in servers:
                _measure(server, case, args.seconds * case.length)


def _train(server: Server, messages: Messages) -> None:
    with closing(HTTPConnection("127.0.0.1", server.port)) as training:
        history = [each | {"id": f"history-{number}"} for number, each in enumerate(messages)]
        training.request("POST", "/v1/events", msgspec.json.encode(history))
        if training.getresponse().status != 200:
            raise SystemExit(f"{server.name} refused its training")


def _measure(server: Server, case: Case, seconds: float) -> None:
    before = _cpu_seconds(server)
    bodies = _bodies(server.events, case.events_in_request)
    load = post(server.port, bodies, case.connections, seconds, case.rate)
    own_seconds, other_seconds = map(sub, _cpu_seconds(server), before)
    if set(load.statuses) != {200} or load.refused_items:
        raise SystemExit(
            f"{server.name} answered {dict(load.statuses)}, and refused {load.refused_items} items"
        )
    count, cuts = (
        load.statuses[200] * case.events_in_request,
        quantiles(load.latencies_seconds, n=100, method="inclusive"),
    )
    latencies = [f"{each * 1e3:,.1f}" for each in (cuts[49], cuts[98], max(load.latencies_seconds))]
    costs = [f"{own_seconds / count * 1e6:,.0f}", f"{max(other_seconds, 0) / load.seconds:.1f}"]
    print(
        "|",
        " | ".join([case.name, server.name, f"{count / load.seconds:,.0f}", *latencies, *costs]),
        "|",
        flush=True,
    )


def _cpu_seconds(server: Server) -> tuple[float, float]:
    """The processor time so far of the server, and of all else on the machine but this process."""
    own, machine = sum(server.process.cpu_times()[:2]), psutil.cpu_times()
    busy = machine.user + machine.nice + machine.system + getattr(machine, "steal", 0.0)
    return own, busy - own - time.process_time()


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
