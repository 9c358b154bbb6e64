"""Memory and rate far past the limits, with new words and ids arriving all the time."""

import os
import subprocess
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import psutil

from benchmarks.speed import streams
from benchmarks.speed.bench import Bench, Row
from benchmarks.speed.files import streamnb_program

# The default limit on every vocabulary, and these on remembered events, are reached in the first tenth.
LIMITS = f"[limits]\nremembered_bytes = {32 * 2**20}\nremembered_disk_bytes = {100 * 2**20}\n"
STREAM_EVENTS = 600_000
NEW_WORDS_AN_EVENT = 2
TENTHS = 10


def endurance(bench: Bench) -> Iterator[Row]:
    tenth = bench.events(STREAM_EVENTS)
    events = streams.with_new_words(streams.sms(bench.messages), NEW_WORDS_AN_EVENT)
    source = streams.write_lines(bench.folder / "endless.jsonl", islice(events, TENTHS * tenth))
    rates, resident_bytes, peak_bytes = _watch(bench.write("limits.toml", LIMITS), source, tenth)
    source.unlink()
    work = f"{TENTHS * tenth:,} events with new words and ids"
    growth = resident_bytes[-1] / resident_bytes[1]
    second, last = (f"{resident_bytes[index] / 1e6:.0f} MB" for index in (1, -1))
    yield Row(f"{work}: memory", f"last tenth {last}", f"second tenth {second}", f"{growth:.2f} ×")
    yield Row(f"{work}: peak", f"{peak_bytes / 1e6:.0f} MB")
    ratio = rates[-1] / rates[0]
    figures = f"last tenth {rates[-1]:,.0f}/s", f"first tenth {rates[0]:,.0f}/s"
    yield Row(f"{work}: rate", *figures, f"{ratio:.2f} ×")


def _watch(config: Path, source: Path, tenth: int) -> tuple[list[float], list[int], int]:
    """Each tenth's rate and highest resident size, and the kernel's own figure for the peak."""
    command = streamnb_program(config)(source, Path("-"))
    with_snapshot = ("--state", str(source.parent / "state"))  # which is taken at the end, and is in the peak
    process = subprocess.Popen([*command, *with_snapshot], stdout=subprocess.PIPE)
    assert process.stdout
    gauge = psutil.Process(process.pid)
    answered, times = [0], []
    resident_bytes = [0] * TENTHS
    while block := os.read(process.stdout.fileno(), 2**20):
        part = min(answered[-1] // tenth, TENTHS - 1)
        resident_bytes[part] = max(resident_bytes[part], gauge.memory_info().rss)
        answered.append(answered[-1] + block.count(b"\n"))
        times.append(time.perf_counter())
    _, status, usage = os.wait4(process.pid, 0)
    if status or answered[-1] != TENTHS * tenth:
        raise RuntimeError(f"the run ended with status {status} after {answered[-1]} events")
    ends = np.interp(np.arange(TENTHS + 1) * tenth, answered[1:], times)
    return (tenth / np.diff(ends)).tolist(), resident_bytes, usage.ru_maxrss * 1024
