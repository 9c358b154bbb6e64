"""A long window without Kafka: what memory holds, and what a state folder does."""

import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from benchmarks.speed import streams
from benchmarks.speed.bench import QUIET, Bench, Row, streamnb_of
from benchmarks.speed.watched import OLDEST_EVENTS, Watched, folder_bytes, wait_until, watching

_PIPE_BYTES = 2**20


def in_memory(bench: Bench) -> Iterator[Row]:
    """The events that the default cap holds with no disk, after more than that have come."""
    held = {}
    for name, python in bench.pythons().items():
        with _on_a_pipe(python) as daemon:
            _fill(daemon, streams.unrepeated(bench.messages), bench.events(2_500_000))
            held[name] = daemon.remembered_events(), daemon.peak_bytes
    figures = [
        f"{events:,.0f}, at {peak_bytes / 1e6:.0f} MB resident" for events, peak_bytes in held.values()
    ]
    yield Row("SMS-sized events remembered with no disk", *figures)


def short_texts(bench: Bench) -> Iterator[Row]:
    return _in_a_state_folder(bench, "SMS-sized", bench.events(20_000_000), None)


def long_texts(bench: Bench) -> Iterator[Row]:
    return _in_a_state_folder(bench, "5 KB", bench.events(1_000_000), 5000)


def _in_a_state_folder(bench: Bench, size: str, events: int, characters: int | None) -> Iterator[Row]:
    work, folder = f"{events:,} {size} events with `--state`", bench.folder / "state"
    with _on_a_pipe(None, "--state", folder) as daemon:
        _fill(daemon, streams.unrepeated(bench.messages, characters), events)
        yield from size_rows(work, daemon, folder / "remembered")
        peak_bytes = daemon.peak_bytes
        daemon.process.terminate()
        while daemon.process.poll() is None:  # the last save counts too
            peak_bytes = max(peak_bytes, daemon.peak_bytes)
            time.sleep(0.05)
    yield Row(f"{work}: peak with the last save", f"{peak_bytes / 1e6:.0f} MB resident")

    def seconds_to_score() -> float:
        started = time.perf_counter()
        with _on_a_pipe(None, "--state", folder, stdout=subprocess.PIPE) as daemon:
            _send(daemon, [{"id": "next", "text": "hello"}])
            if not (daemon.process.stdout and daemon.process.stdout.readline()):
                raise RuntimeError("the daemon did not score again")
            return time.perf_counter() - started

    yield Row(
        f"{work}: restart", f"{bench.interleaved_medians({'restart': seconds_to_score})['restart']:.1f} s"
    )
    labels = [{"id": each, "label": "ham"} for each in streams.oldest_ids(OLDEST_EVENTS)]
    with _on_a_pipe(None, "--state", folder) as daemon:
        yield daemon.oldest_labels_row(work, lambda: _send(daemon, labels))
        yield Row(f"{work}: peak after a restart", f"{daemon.peak_bytes / 1e6:.0f} MB resident")


def size_rows(work: str, daemon: Watched, folder: Path) -> Iterator[Row]:
    events = daemon.remembered_events()
    yield Row(f"{work}: remembered", f"{events:,.0f}")
    yield Row(f"{work}: peak", f"{daemon.peak_bytes / 1e6:.0f} MB resident")
    counted = f"{daemon.metric('remembered_disk_bytes') / events:,.0f} bytes against the cap"
    yield Row(
        f"{work}: disk for each", counted, result=f"{folder_bytes(folder) / events:,.0f} in named files"
    )


def _on_a_pipe(
    python: Path | None, *options: str | Path, stdout: int = subprocess.DEVNULL
) -> AbstractContextManager[Watched]:
    command = [*streamnb_of(python), "run", "--input", "-", "--output", "-", *QUIET, *options]
    return watching(command, stdin=subprocess.PIPE, stdout=stdout, pipesize=_PIPE_BYTES, bufsize=_PIPE_BYTES)


def _fill(daemon: Watched, messages: Iterator[dict[str, str]], events: int) -> None:
    _send(daemon, (message for _, message in streams.first_events(streams.late_labels(messages), events)))
    wait_until(lambda: daemon.metric("predictions_total") >= events)


def _send(daemon: Watched, messages: Iterable[streams.Event]) -> None:
    assert daemon.process.stdin
    daemon.process.stdin.writelines(msgspec.json.encode(message) + b"\n" for message in messages)
    daemon.process.stdin.flush()
