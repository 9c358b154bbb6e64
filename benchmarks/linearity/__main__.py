"""The command that looks for super-linear inputs: `python -m benchmarks.linearity`.

An input is a prefix, two runs of repeated pieces, and a suffix. One whose CPU time more than doubles with its
size, through several doublings, is printed, as is one that raises. The exit code is 1 if there was any.
"""

import argparse
import logging
import math
import random
import time
from typing import NamedTuple

from benchmarks.linearity.targets import Target, targets

FIRST_CHARACTERS = 16_000
MOST_CHARACTERS = 512_000
SUSPECT_GROWTH = 2.4  # for each doubling; linear is 2 and quadratic 4
PROVEN_GROWTH = 3.0
PROVEN_SECONDS = 0.5  # under this, caches and page faults explain as much


class Pattern(NamedTuple):
    """An input that can be made in any size."""

    prefix: str
    first: str
    second: str
    suffix: str

    @classmethod
    def draw(cls, pieces: list[str], chance: random.Random) -> "Pattern":
        sizes = chance.randint(0, 2), *chance.choices([1, 1, 2, 3], k=2), chance.randint(0, 2)
        return cls(*("".join(chance.choices(pieces, k=size)) for size in sizes))

    def text(self, characters: int) -> str:
        runs = (run * (characters // 2 // len(run)) for run in (self.first, self.second))
        return self.prefix + "".join(runs) + self.suffix


def _seconds(target: Target, pattern: Pattern, characters: int) -> float:
    text, started = pattern.text(characters), time.process_time()
    target.run(text)
    return time.process_time() - started


def _finding(target: Target, pattern: Pattern) -> str | None:
    """Double the input for as long as its cost grows too fast."""
    characters, seconds = FIRST_CHARACTERS, _seconds(target, pattern, FIRST_CHARACTERS)
    while characters < MOST_CHARACTERS:
        characters, before = 2 * characters, seconds
        seconds = _seconds(target, pattern, characters)
        if seconds < SUSPECT_GROWTH * before:
            return None
        if seconds > PROVEN_SECONDS and _seconds(target, pattern, characters) > PROVEN_GROWTH * before:
            power = math.log2(seconds / before)
            return f"{seconds:.1f} s for {characters:,} characters, growing as the power {power:.1f}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.linearity", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TARGET", help="only those whose names begin so")
    parser.add_argument("--seconds", type=float, default=3.0, help="of CPU for each target")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    logging.disable()
    found = 0
    for target in targets():
        if args.names and not target.name.startswith(tuple(args.names)):
            continue
        target.run("a")  # loads the kernels
        chance, tried = random.Random(f"{args.seed} {target.name}"), 0
        end = time.process_time() + args.seconds
        while time.process_time() < end:
            pattern, tried = Pattern.draw(target.pieces, chance), tried + 1
            try:
                finding = _finding(target, pattern)
            except Exception as error:
                finding = ascii(error)[:300]
            if finding:
                found += 1
                print(f"  FOUND in {target.name}: {pattern!a}: {finding}", flush=True)
        print(f"{target.name}: {tried} inputs", flush=True)
    return int(found > 0)


if __name__ == "__main__":
    raise SystemExit(main())
