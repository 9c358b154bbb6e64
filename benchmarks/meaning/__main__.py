"""The command that prints the tables of docs/embeddings.md: `python -m benchmarks.meaning`."""

import argparse
import os
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the daemon does, before numpy is imported


def main() -> None:
    from benchmarks.meaning import accuracy, speed

    parser = argparse.ArgumentParser(prog="python -m benchmarks.meaning", description=__doc__)
    parser.add_argument("table", choices=["accuracy", "speed"])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), metavar="FOLDER")
    parser.add_argument("--embed", default="Xenova/all-MiniLM-L6-v2", metavar="MODEL")
    parser.add_argument("--embed-file", metavar="FILE")
    parser.add_argument("--vectors", type=Path, metavar="FOLDER", help="keep the vectors here between runs")
    args = parser.parse_args()
    if args.table == "speed":
        speed.print_table()
    else:
        accuracy.print_tables(args.data, {"embed": args.embed, "embed_file": args.embed_file}, args.vectors)


if __name__ == "__main__":
    main()
