"""`streamnb run` from file to file, in this process, so that starting up is not timed."""

import json
import time
from itertools import cycle, islice
from pathlib import Path

from benchmarks.accuracy.streams import Stream
from benchmarks.speed.bench import QUIET
from benchmarks.speed.streams import write_lines
from streamnb.cli import main


def rates(stream: Stream, events: int, rounds: int, folder: Path) -> tuple[float, float]:
    """Events for each second of processor time, plain and explained: the best of the rounds."""
    rows = (row | {"id": number} for number, row in enumerate(islice(cycle(stream.rows), events)))
    source, output, config = write_lines(folder / "in.jsonl", rows), folder / "out.jsonl", folder / "c.toml"
    fields = "".join(f"{json.dumps(name)} = {json.dumps(kind)}\n" for name, kind in stream.fields.items())
    seconds = dict.fromkeys(("none", "tokens"), float("inf"))
    for _ in range(rounds):
        for explain in seconds:
            config.write_text(f'[fields]\n{fields}[output]\nexplain = "{explain}"\n')
            output.unlink(missing_ok=True)
            started = time.process_time()
            if main(
                ["run", "--config", str(config), "--input", str(source), "--output", str(output), *QUIET]
            ):
                raise RuntimeError(f"the run on {stream.name} failed")
            seconds[explain] = min(seconds[explain], time.process_time() - started)
    return events / seconds["none"], events / seconds["tokens"]
