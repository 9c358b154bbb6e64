"""What the residual counts and the forest cost, in processor time, against other models in the same run."""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.json import encode

from benchmarks.accuracy.scoring import columns_of, model_for, naive_bayes_alone, steps_of
from benchmarks.accuracy.streams import Stream, numeric, read_stream
from streamnb.config import parse_config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Origin

ROUNDS = 5
TABLE_ROWS = 30_000
BATCH_ROWS = 1000


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _with_and_without(prepare: Callable[[], Callable[[], object]]) -> tuple[float, float]:
    """The least time of the prepared work, with the default sensors and with Naive Bayes alone."""
    default = alone = math.inf
    for _ in range(ROUNDS):
        default = min(default, _seconds(prepare()))
        with naive_bayes_alone():
            alone = min(alone, _seconds(prepare()))
    return default, alone


def _model_run(stream: Stream) -> Callable[[], object]:
    return partial(model_for(stream).run, columns_of(stream), steps_of(stream))


def _engine_run(stream: Stream) -> Callable[[], object]:
    """From JSON to JSON, as the daemon does it."""
    engine = Engine(parse_config({"fields": stream.fields, "model": {"classes": stream.classes}}))
    messages, batches = [encode(row | {"id": number}) for number, row in enumerate(stream.rows)], []
    for start in range(0, len(messages), BATCH_ROWS):
        own = messages[start : start + BATCH_ROWS]
        batches.append(Batch(own, [Origin("")] * len(own), range(len(own)), [1.0] * len(own), 1.0))
    return lambda: list(map(engine.process, batches))


def _river_forest(examples: list[Any]) -> None:
    from river.forest import ARFClassifier

    model: Any = ARFClassifier(seed=0)
    for values, label in examples:
        model.predict_proba_one(values)
        model.learn_one(values, label)


def main() -> None:
    from river.datasets import synth

    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy.sensor_costs", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), metavar="FOLDER")
    folder = parser.parse_args().data
    print("| Text | The model's time, over that without residual counts | The engine's |\n|---|---|---|")
    for stream in (read_stream(folder, name) for name in ("sms_spam", "airline_tweets", "ag_news")):
        pairs = [_with_and_without(partial(run, stream)) for run in (_model_run, _engine_run)]
        print(f"| {stream.name} | {' | '.join(f'{default / alone:.2f}' for default, alone in pairs)} |")
    generators: Any = synth
    examples = list(generators.RandomRBF(1, 2, n_features=10).take(TABLE_ROWS))
    table = numeric("table", examples)
    peer = min(_seconds(partial(_river_forest, examples)) for _ in range(ROUNDS))
    times = {"river's forest": peer}
    for name, run in (("The model", _model_run), ("The engine, from JSON to JSON", _engine_run)):
        times[name], times[f"{name}, without its forest"] = _with_and_without(partial(run, table))
    print("\n| Ten numbers | Events a second | Over river's forest |\n|---|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {TABLE_ROWS / seconds:,.0f} | {peer / seconds:.1f} |")


if __name__ == "__main__":
    main()
