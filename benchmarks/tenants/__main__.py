"""The command that prints the tables of docs/tenants.md: `python -m benchmarks.tenants`."""

import argparse
from pathlib import Path

from benchmarks.tenants import accuracy, scale

PARTS = ("disputes", "agreements", "scale")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.tenants", description="Measure `input.tenant`."
    )
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}; by default all"
    )
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), metavar="FOLDER")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--label-delay", type=int, default=0, metavar="ROWS")
    parser.add_argument("--tenants", type=int, default=100_000, help="for scale")
    parser.add_argument("--rounds", type=int, default=1, help="for scale; the median is taken")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    if not (args.data / "sms_spam.jsonl.gz").exists():
        parser.error(f"{args.data} lacks sms_spam.jsonl.gz: see docs/accuracy.md")
    tables = {
        "disputes": accuracy.disputes(args.data, args.seed, args.label_delay),
        "agreements": accuracy.agreements(args.data, args.seed, args.label_delay),
        "scale": scale.table(args.data, args.tenants, args.rounds),
    }
    for part in args.parts or PARTS:
        header = next(tables[part])
        print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for row in tables[part]:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
