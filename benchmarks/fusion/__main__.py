"""The command that switches off each heuristic in turn: `python -m benchmarks.fusion`."""

import argparse
from multiprocessing import get_context
from pathlib import Path

from benchmarks.accuracy.streams import NINE
from benchmarks.fusion.heuristics import HEURISTICS, switch_off
from benchmarks.fusion.trials import all_losses

SHOWN = 3


def _losses(folder: Path, heuristic: str | None) -> dict[str, float]:
    if heuristic:
        switch_off(heuristic)
    return dict(all_losses(folder))


def _largest(changes: dict[str, float], sign: int) -> str:
    names = sorted(changes, key=lambda name: -sign * changes[name])[:SHOWN]
    return "; ".join(f"{name} {changes[name]:+.0%}" for name in names if sign * changes[name] >= 0.005)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.fusion", description="Print how log-loss changes without each heuristic."
    )
    parser.add_argument("heuristics", nargs="*", default=list(HEURISTICS), metavar="HEURISTIC")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), metavar="FOLDER")
    args = parser.parse_args()
    if unknown := [name for name in args.heuristics if name not in HEURISTICS]:
        parser.error(f"{unknown[0]!r} is none of: {', '.join(HEURISTICS)}")
    if absent := [name for name in NINE if not (args.data / f"{name}.jsonl.gz").exists()]:
        parser.error(f"{args.data} lacks {absent[0]}.jsonl.gz: see docs/accuracy.md")
    print("| Without | Worse | Better |\n|---|---|---|")
    with get_context("fork").Pool(1, maxtasksperchild=1) as fresh_process:
        usual = fresh_process.apply(_losses, (args.data, None))
        for heuristic in args.heuristics:
            losses = fresh_process.apply(_losses, (args.data, heuristic))
            changes = {name: loss / usual[name] - 1 for name, loss in losses.items()}
            print(f"| {heuristic} | {_largest(changes, 1)} | {_largest(changes, -1)} |", flush=True)


if __name__ == "__main__":
    main()
