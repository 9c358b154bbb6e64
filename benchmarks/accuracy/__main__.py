"""The command that prints the accuracy tables: `python -m benchmarks.accuracy`."""

import argparse
import inspect
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import numpy as np
from joblib import Memory

from benchmarks.accuracy import peers
from benchmarks.accuracy.scoring import Figures, figures, naive_bayes_alone, streamnb
from benchmarks.accuracy.streams import NINE, Stream, held_out, long_runs, tuned_on
from streamnb.model.features import normalise

PEER_CACHE = Path(__file__).with_name("__pycache__")

OWN_COLUMNS = ["Stream", "Rows", "Majority", "Last label", "streamnb", "ECE"]
OWN_COLUMNS += ["Without recent labels", "Without residuals or forest"]
PEER_COLUMNS = ["river Naive Bayes", "river's forest", "river, best", "Vowpal Wabbit, best"]


def _best(runs: list[Figures]) -> str:
    """Each measure from the run that did best on it."""
    return f"{max(run.accuracy for run in runs):.4f} / {min(run.log_loss for run in runs):.3f}"


def _baselines(labels: list[int]) -> list[str]:
    """Of the class that has been the commonest so far, and of the one that came last."""
    each = np.eye(max(labels) + 1)[labels]
    majority = (each.cumsum(axis=0) - each).argmax(axis=1) == labels
    return [f"{majority.mean():.3f}", f"{np.count_nonzero(np.diff(labels) == 0) / len(labels):.3f}"]


def _peer_cells(stream: Stream, _made_with: tuple[str, ...]) -> list[str]:
    river = [figures(answers, stream.labels) for answers in peers.river(stream)]
    vowpal_wabbit = [figures(answers, stream.labels) for answers in peers.vowpal_wabbit(stream)]
    forest = _best(river[-1:]) if "number" in stream.fields.values() else ""
    return [_best(river[:1]), forest, _best(river), _best(vowpal_wabbit)]


def _cached_peer_cells(stream: Stream) -> list[str]:
    """Worked out again only if the stream, the peers' versions, their settings or their tokens change."""
    sources = map(inspect.getsource, (peers, normalise))
    cached = Memory(PEER_CACHE, verbose=0).cache(_peer_cells)
    return list(cached(stream, (version("river"), version("vowpalwabbit"), *sources)))


def _cells(stream: Stream, with_peers: bool, label_delay: int) -> list[str]:
    labels = stream.labels
    own = figures(streamnb(stream, label_delay), labels)
    timeless = figures(streamnb(stream, label_delay, recent_labels=False), labels)
    with naive_bayes_alone():
        alone = figures(streamnb(stream, label_delay), labels)
    cells = [stream.name, f"{len(labels):,}", *_baselines(labels)]
    cells += [_best([own]), f"{own.calibration_error:.3f}", _best([timeless]), _best([alone])]
    return cells + (_cached_peer_cells(stream) if with_peers else [])


def _print_table(streams: Iterable[Stream], with_peers: bool, label_delay: int) -> None:
    columns = OWN_COLUMNS + (PEER_COLUMNS if with_peers else [])
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for stream in streams:
        print(f"| {' | '.join(_cells(stream, with_peers, label_delay))} |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.accuracy", description="Print the tables of accuracy / log-loss."
    )
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), metavar="FOLDER")
    parser.add_argument("--no-peers", action="store_true", help="streamnb alone, which takes seconds")
    parser.add_argument("--label-delay", type=int, default=0, metavar="ROWS", help="implies --no-peers")
    args = parser.parse_args()
    if args.label_delay < 0:
        parser.error("--label-delay cannot be negative")
    if absent := [name for name in NINE if not (args.data / f"{name}.jsonl.gz").exists()]:
        parser.error(f"{args.data} lacks {absent[0]}.jsonl.gz: see docs/accuracy.md")
    for streams in (tuned_on(args.data), held_out(args.data), long_runs()):
        _print_table(streams, not (args.no_peers or args.label_delay), args.label_delay)


if __name__ == "__main__":
    main()
