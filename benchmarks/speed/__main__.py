"""The command that prints the table of speeds: `python -m benchmarks.speed`."""

import argparse
import gzip
import json
import os
import platform
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.speed import (
    endurance,
    files,
    formats,
    kafka,
    kafka_latency,
    kafka_window,
    pipes,
    replicas,
    window,
)
from benchmarks.speed.bench import Bench, Row

PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "files": files.throughput,
    "kafka": kafka.late_labels,
    "kafka-inline": kafka.inline_labels,
    "kafka-latency": kafka_latency.latency,
    "formats": formats.registry_formats,
    "restart": kafka.restart,
    "pipe": pipes.latency,
    "endurance": endurance.endurance,
    "start-up": pipes.start_up,
    "scaling": files.scaling,
    "replicas": replicas.processor_time,
    "rebalance": replicas.rebalance,
    "window-memory": window.in_memory,
    "window-short": window.short_texts,
    "window-long": window.long_texts,
    "window-kafka": kafka_window.long_window,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed", description="Print the table of speeds."
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=3, help="runs of each program (default: 3)")
    parser.add_argument("--scale", type=float, default=1.0, help="shorten or lengthen every stream")
    parser.add_argument("--sms", type=Path, default=Path("../shared/data/sms_spam.jsonl.gz"), metavar="FILE")
    parser.add_argument(
        "--baseline", type=Path, metavar="PYTHON", help="also run the streamnb that this Python has"
    )
    args = parser.parse_args()
    messages = _read_messages(args.sms)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | streamnb | Beside | Result |\n|---|---|---|---|")
    for name in args.only:
        with tempfile.TemporaryDirectory(prefix="streamnb-benchmark-") as folder:
            for row in PARTS[name](Bench(Path(folder), messages, args.rounds, args.scale, args.baseline)):
                print(row, flush=True)


def _read_messages(path: Path) -> list[dict[str, str]]:
    """The SMS Spam Collection, from gzipped JSON Lines or else through river's loader."""
    if path.exists():
        with gzip.open(path) as lines:
            return [json.loads(line) for line in lines]
    from river import datasets

    return [{"text": x["body"], "label": "spam" if is_spam else "ham"} for x, is_spam in datasets.SMSSpam()]


if __name__ == "__main__":
    main()
