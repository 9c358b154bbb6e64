"""Rates from a JSON Lines file to another."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.speed import streams
from benchmarks.speed.bench import (
    QUIET,
    STREAMNB,
    WORDS_CONFIG,
    Bench,
    Command,
    Row,
    peer,
    seconds_to_run,
    versus,
)
from benchmarks.speed.streams import Event

Program = Callable[[Path, Path], Command]
Writer = Callable[[Path, Iterable[Event]], Path]


def throughput(bench: Bench) -> Iterator[Row]:
    def on_sms(
        name: str, program: Program, events: int, write: Writer = streams.write_lines
    ) -> Callable[[], float]:
        return rate_of(bench, name, program, streams.sms(bench.messages), bench.events(events), write)

    rates = bench.interleaved_medians(
        {
            "words": on_sms("words", streamnb_program(bench.write("words.toml", WORDS_CONFIG)), 1_000_000),
            "river": on_sms("river", partial(peer, "file_peers", "river"), 50_000),
            "vw": on_sms("vw", _vowpal_wabbit, 1_000_000, _write_for_vowpal_wabbit),
            "default": on_sms("default", streamnb_program(None), 1_000_000),
            "sklearn": on_sms("sklearn", partial(peer, "file_peers", "sklearn"), 300_000),
        }
    )
    words, default = "File, Multinomial and Bernoulli on words", "File, default model"
    yield versus(words, rates["words"], "river", rates["river"])
    yield versus(words, rates["words"], "Vowpal Wabbit", rates["vw"])
    yield versus(default, rates["default"], "river", rates["river"])
    yield versus(default, rates["default"], "scikit-learn", rates["sklearn"])


def scaling(bench: Bench) -> Iterator[Row]:
    """The cost of a unit of work should stay level or fall as there are more of them."""
    messages = bench.messages
    cases: list[tuple[str, int, Iterator[Event], int, Path | None]] = [
        ("character", 2_000, streams.long_texts(messages, 2_000), 30_000, None),
        ("character", 100_000, streams.long_texts(messages, 100_000), 1_500, None),
        ("numeric field", 10, streams.readings(10), 200_000, _numeric_config(bench, 10)),
        ("numeric field", 100, streams.readings(100), 20_000, _numeric_config(bench, 100)),
        ("numeric field", 2_000, streams.readings(2_000), 1_000, _numeric_config(bench, 2_000)),
        ("class", 2, streams.many_classes(messages, 2), 300_000, None),
        ("class", 10, streams.many_classes(messages, 10), 200_000, None),
        ("class", 100, streams.many_classes(messages, 100), 40_000, None),
    ]
    for unit, size, events, length, config in cases:
        work = f"File, default model, {size:,} {unit}{'es' if unit == 'class' else 's'}"
        measure = rate_of(bench, "scaling", streamnb_program(config), events, bench.events(length))
        rate = bench.interleaved_medians({work: measure})[work]
        yield Row(work, f"{rate:,.0f}/s", result=f"{1e6 / rate / size:.3f} µs a {unit}")


def streamnb_program(config: Path | None) -> Program:
    options: Command = [] if config is None else ["--config", config]
    return lambda source, sink: [*STREAMNB, "run", "--input", source, "--output", sink, *QUIET, *options]


def rate_of(
    bench: Bench,
    name: str,
    program: Program,
    events: Iterator[Event],
    length: int,
    write: Writer = streams.write_lines,
) -> Callable[[], float]:
    """Events a second over a whole process, less the time that it takes on a file of one event."""
    short = write(bench.folder / f"{name}-short.jsonl", islice(events, 1))
    long = write(bench.folder / f"{name}-long.jsonl", islice(events, length))
    answers = bench.folder / "answers.jsonl"
    seconds_to_run(program(short, answers))  # fills the caches

    def measure() -> float:
        answers.unlink()
        start_up_seconds = seconds_to_run(program(short, answers))
        seconds = seconds_to_run(program(long, answers)) - start_up_seconds
        with answers.open("rb") as lines:
            if (answered := sum(1 for _ in lines)) != length:
                raise RuntimeError(f"{name} answered {answered} of {length} events")
        return length / seconds

    return measure


def _numeric_config(bench: Bench, fields: int) -> Path:
    return bench.write(f"{fields}.toml", "[fields]\n" + "".join(f'x{n} = "number"\n' for n in range(fields)))


def _vowpal_wabbit(source: Path, sink: Path) -> Command:
    logistic = ["--loss_function", "logistic", "--link", "logistic", "--quiet"]
    return [sys.executable, "-m", "vowpalwabbit", "--data", source, "--predictions", sink, *logistic]


def _write_for_vowpal_wabbit(path: Path, events: Iterable[Event]) -> Path:
    words = re.compile(r"\w+")
    with path.open("w") as file:
        for event in events:
            tokens = " ".join(words.findall(event["text"].lower()))
            file.write(f"{1 if event['label'] == 'spam' else -1} '{event['id']}| {tokens}\n")
    return path
