"""Memory and rate with very many tenants, beside the same file without `input.tenant`."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.json import encode

from benchmarks.accuracy.streams import Row, read_stream

STREAMNB = [sys.executable, "-m", "streamnb"]
LABELS_EACH = 20
MODEL_BYTES = 2**30
DISPUTED_WORDS = ("call", "love", "home", "later", "sorry", "today")


class Usage(NamedTuple):
    """What one process took."""

    cpu_seconds: float
    peak_bytes: int


def events(messages: list[Row], tenants: int, disagree: bool) -> Iterator[Row]:
    """Each tenant's labels, spread out. If they disagree, a third take the SMS with some word for spam."""
    draw = random.Random(0)
    owners = [*range(tenants)] * LABELS_EACH
    draw.shuffle(owners)
    for number, tenant in enumerate(owners):
        row = draw.choice(messages)
        word = DISPUTED_WORDS[tenant // 3 % len(DISPUTED_WORDS)]
        label = "spam" if disagree and tenant % 3 == 1 and word in row["text"].lower() else row["label"]
        yield {"id": f"e{number}", "text": row["text"], "tenant": f"customer-{tenant}", "label": label}


def _run(source: Path, config: Path, *flags: str | Path) -> Usage:
    command = [*STREAMNB, "run", "--input", source, "--output", os.devnull, "--config", config, *flags]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def table(data: Path, tenants: int, rounds: int) -> Iterator[list[str]]:
    """Rates are by CPU time, less that of starting. The peak is of a further run, which saves its state."""
    yield [
        f"{tenants:,} tenants",
        "Events a second: without",
        "With",
        "Layers",
        "Peak of the process",
        "Evicted",
    ]
    messages = read_stream(data, "sms_spam").rows
    for disagree in (False, True):
        with tempfile.TemporaryDirectory() as name:
            source, first, plain, layered, state = (
                Path(name, each)
                for each in ("all.jsonl", "first.jsonl", "plain.toml", "layered.toml", "state")
            )
            for path, count in ((source, tenants), (first, 1)):
                with path.open("wb") as file:
                    file.writelines(encode(each) + b"\n" for each in events(messages, count, disagree))
            plain.write_text(f"[limits]\nmodel_bytes = {MODEL_BYTES}\n")
            layered.write_text(f'{plain.read_text()}[input]\ntenant = "tenant"\n')
            _run(first, layered)  # compiles the kernels
            seconds = [
                [_run(source, each).cpu_seconds - _run(first, each).cpu_seconds for each in (plain, layered)]
                for _ in range(rounds)
            ]
            peak_bytes = _run(source, layered, "--state", state).peak_bytes
            show = [*STREAMNB, "model", "show", "--json", "--state", str(state)]
            kept = json.loads(subprocess.run(show, capture_output=True, check=True).stdout)["tenants"]
        without, rate = (
            tenants * LABELS_EACH / statistics.median(each) for each in zip(*seconds, strict=True)
        )
        yield [
            "A third disagree" if disagree else "All agree",
            f"{without:,.0f}",
            f"{rate:,.0f} ({rate / without:.0%})",
            f"{kept['size_bytes'] / 1e6:,.0f} MB",
            f"{peak_bytes / 1e6:,.0f} MB",
            f"{tenants - kept['count']:,}",
        ]
