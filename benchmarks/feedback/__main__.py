"""The command that prints the table of docs/feedback.md: `python -m benchmarks.feedback`."""

import argparse
from pathlib import Path

from benchmarks.accuracy.streams import read_stream
from benchmarks.feedback.mail import read_mail
from benchmarks.feedback.playing import TRAINED, results
from benchmarks.feedback.regimes import REGIMES


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.feedback",
        description="Print spam caught / ham blocked / log-loss under each regime of feedback.",
    )
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), metavar="FOLDER")
    parser.add_argument("--mail", type=Path, metavar="FOLDER", help="the SpamAssassin corpus, as */*.txt")
    parser.add_argument("--trained", type=int, default=TRAINED, metavar="ROWS")
    parser.add_argument("--only", default="", metavar="WORD", help="the regimes whose name has this word")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not (args.data / "sms_spam.jsonl.gz").exists():
        parser.error(f"{args.data} lacks sms_spam.jsonl.gz: see docs/accuracy.md")
    streams = [read_stream(args.data, "sms_spam"), *([read_mail(args.mail)] if args.mail else [])]
    for stream in streams:
        if not 0 < args.trained < len(stream.rows):
            parser.error(f"--trained must leave some of the {len(stream.rows):,} rows of {stream.name}")
    regimes = [regime for regime in REGIMES if args.only.lower() in regime.name.lower()]
    columns = ["Feedback", "`[labels]`", *(stream.name for stream in streams)]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in zip(*(results(stream, regimes, args.trained, args.seed) for stream in streams), strict=True):
        cells = [f"{caught:.1%} / {blocked:.2%} / {loss:.3f}" for _, (caught, blocked, loss) in row]
        print(f"| {' | '.join([row[0][0].name, row[0][0].setting, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
