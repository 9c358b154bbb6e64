"""The log-loss of a model that gains residual counts or a forest midway, over what it would have been."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.scoring import columns_of, config_for, naive_bayes_alone, steps_of
from benchmarks.accuracy.streams import Stream, tuned_on
from streamnb.model.model import Model
from streamnb.model.steps import Floats, Steps

WINDOW = 1000
SHARES = (0.02, 0.1, 0.25, 0.45, 0.75)


class Upgrade(NamedTuple):
    """The ratios of log-loss after one upgrade."""

    at: int  # the rows that came before it
    worst: float  # over any `WINDOW` events in a row
    in_all: float


def _window_sums(losses: Floats) -> Floats:
    sums: Floats = np.lib.stride_tricks.sliding_window_view(losses, WINDOW).sum(axis=1)
    return sums


def upgrades(stream: Stream, shares: Sequence[float] = SHARES) -> Iterator[Upgrade]:
    """Upgrade after each of these shares of the rows that a whole window can follow."""
    config, columns, steps = config_for(stream), columns_of(stream), steps_of(stream)

    def losses(model: Model, rows: slice) -> Floats:
        own = Steps(*(each[rows] for each in steps))
        answers = model.run(columns, own._replace(epochs=own.epochs + model.epoch)).probabilities
        found: Floats = -np.log(answers[np.arange(len(answers)), own.labels])
        return found

    with naive_bayes_alone():
        old = Model(config)
    points, states, parts = [int(share * (len(stream.rows) - WINDOW)) for share in shares], [], []
    for start, end in pairwise([0, *points, None]):
        parts.append(losses(old, slice(start, end)))
        states.append(old.dump())
    for at, state in zip(points, states, strict=False):
        now, then = losses(Model.load(config, state), slice(at, None)), np.concatenate(parts)[at:]
        yield Upgrade(at, (_window_sums(now) / _window_sums(then)).max(), now.sum() / then.sum())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy.upgrade", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), metavar="FOLDER")
    folder = parser.parse_args().data
    print(f"Cells are the ratio over the worst {WINDOW:,} events / over all, by where the upgrade was.\n")
    print(f"| Stream | {' | '.join(f'{share:.0%}' for share in SHARES)} |\n{'|---' * (1 + len(SHARES))}|")
    for stream in tuned_on(folder):
        cells = (f"{each.worst:.3f} / {each.in_all:.3f}" for each in upgrades(stream))
        print(f"| {stream.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
