"""A running daemon, with its metrics and its use of the machine."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.speed.bench import Command, Row, running
from tests.support import free_port

OLDEST_EVENTS = 1000

_TIMEOUT_SECONDS = 3600
_GAUGE_SECONDS = 6  # longer than the gauges of sizes can be behind


class Watched:
    """A daemon that serves its metrics on a port of this machine."""

    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self.process = process
        self._url = f"http://127.0.0.1:{port}/metrics"

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels; 0 until the daemon listens."""
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.process.args!r} ended with status {self.process.returncode}")
        try:
            with urlopen(self._url) as response:
                families = list(text_string_to_metric_families(response.read().decode()))
        except OSError:
            return 0
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"streamnb_{name}" and labels.items() <= sample.labels.items()
        )

    @property
    def processor_seconds(self) -> float:
        times = psutil.Process(self.process.pid).cpu_times()
        return float(times.user + times.system)

    @property
    def peak_bytes(self) -> int:
        """The highest resident size so far, mapped files included, as Linux counts it."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status)))  # none as the process ends

    def remembered_events(self) -> float:
        time.sleep(_GAUGE_SECONDS)
        return self.metric("remembered_events")

    def oldest_labels_row(self, work: str, send_labels: Callable[[], None]) -> Row:
        """Send a label for each of the oldest events, and count those that join."""
        applied, early = (self.metric("labels_total", fate=fate) for fate in ("applied", "early"))
        send_labels()

        def counts() -> tuple[float, float]:
            joined = self.metric("labels_total", fate="applied") - applied
            return joined, self.metric("labels_total", fate="early") - early

        wait_until(lambda: sum(counts()) >= OLDEST_EVENTS)
        return Row(f"{work}: labels for the oldest", f"{counts()[0]:,.0f} of {OLDEST_EVENTS:,} join")


@contextmanager
def watching(command: Command, **options: Any) -> Iterator[Watched]:
    """Run a daemon, and end it with `kill -9`."""
    port = free_port()
    with running([*command, "--http", f"127.0.0.1:{port}"], **options) as process:
        yield Watched(process, port)


def wait_until(condition: Callable[[], object], every_seconds: float = 1.0) -> None:
    """Ask seldom, since a scrape costs the daemon some milliseconds."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError("the daemon did not get there in time")
        time.sleep(every_seconds)


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
