"""What all the measurements share: a scratch folder, rounds, medians and the rows of the table."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

Command = Sequence[str | Path]

STREAMNB = [sys.executable, "-m", "streamnb"]
QUIET = ["--log-level", "error"]
WORDS_CONFIG = """
[fields]
text = { type = "text", models = ["multinomial", "bernoulli"] }
[model]
fusion = "plain"
"""


class Row(NamedTuple):
    """One row of the printed table."""

    work: str
    ours: str
    peer: str = ""
    result: str = ""

    def __str__(self) -> str:
        return f"| {self.work} | {self.ours} | {self.peer} | {self.result} |"


@dataclass
class Bench:
    """The settings and the scratch folder of one part of the benchmark."""

    folder: Path
    messages: list[dict[str, str]]  # the SMS texts and their labels
    rounds: int
    scale: float  # of every stream's length
    baseline: Path | None = None  # the Python of another installed streamnb, to run as a peer

    def events(self, full_size: int) -> int:
        return max(100, round(full_size * self.scale))

    def pythons(self) -> dict[str, Path | None]:
        """Ours, which is None, and the baseline's if there is one."""
        return {"ours": None} | ({"baseline": self.baseline} if self.baseline else {})

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text)
        return path

    def interleaved_medians(self, measurements: Mapping[str, Callable[[], float]]) -> dict[str, float]:
        """Each measurement's median. They alternate, so that a slow spell of the machine falls on all."""
        figures: dict[str, list[float]] = {name: [] for name in measurements}
        for _ in range(self.rounds):
            for name, measure in measurements.items():
                figures[name].append(measure())
                print(f"  {name}: {figures[name][-1]:,.4f}", file=sys.stderr)
        return {name: statistics.median(values) for name, values in figures.items()}


def streamnb_of(python: Path | None) -> Command:
    # Without -P, another Python would import the working folder's streamnb and not its own.
    return STREAMNB if python is None else [python, "-Pm", "streamnb"]


def peer(module: str, *arguments: str | Path) -> Command:
    return [sys.executable, "-m", f"benchmarks.speed.{module}", *arguments]


def versus(work: str, rate: float, peer_name: str, peer_rate: float) -> Row:
    ratio = rate / peer_rate
    return Row(work, f"{rate:,.0f}/s", f"{peer_name} {peer_rate:,.0f}/s", f"{ratio:.2f} ×")


def seconds_to_run(command: Command, environ: Mapping[str, str] | None = None) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env={**os.environ, **(environ or {})})
    return time.perf_counter() - started


@contextmanager
def running(command: Command, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def percentile(values: Sequence[float], percent: int) -> float:
    return statistics.quantiles(values, n=100)[percent - 1]
