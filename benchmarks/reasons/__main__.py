"""The rate of a run with `explain = "tokens"` beside the plain one, and the faithfulness of the reasons."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.accuracy.streams import Stream, read_stream
from benchmarks.mail.corpus import read_corpus, shuffled
from benchmarks.reasons.faithfulness import removals
from benchmarks.reasons.speed import rates

# The events of a timed run, which take a fraction of a second each.
TIMED = {
    "sms_spam": 30_000,
    "airline_tweets": 14_000,
    "zh_waimai": 24_000,
    "ag_news": 7600,
    "noaa_weather": 18_000,
    "mushroom": 16_000,
}
TEXTS = ("sms_spam", "youtube_spam", "sentiment_sentences", "airline_tweets", "ag_news")
MAILS = 600


def mail_stream(folder: Path) -> Stream:
    mails = shuffled(read_corpus(folder), 0)[:MAILS]
    rows = [{"raw": mail.raw.decode("latin-1"), "label": "spam" if mail.is_spam else "ham"} for mail in mails]
    return Stream("mail", {"raw": "email"}, rows)


def print_speed(arguments: argparse.Namespace) -> None:
    streams = [(read_stream(arguments.data, name), TIMED[name]) for name in TIMED if name in arguments.only]
    if "sms_spam" in arguments.only:
        sms = streams[0][0]
        rows = [row if number % 10 == 0 else {"text": row["text"]} for number, row in enumerate(sms.rows * 3)]
        streams.insert(1, (Stream("sms_spam, a tenth labelled", sms.fields, rows), TIMED["sms_spam"]))
    streams += [(mail_stream(arguments.mail), MAILS)] if arguments.mail else []
    print("| Stream | Plain | Explained | Cost |\n|---|---|---|---|")
    for stream, events in streams:
        with tempfile.TemporaryDirectory() as folder:
            plain, explained = rates(stream, events, arguments.rounds, Path(folder))
        print(
            f"| `{stream.name}` | {plain:,.0f}/s | {explained:,.0f}/s | {plain / explained:.1f} |", flush=True
        )


def print_faithfulness(arguments: argparse.Namespace) -> None:
    print("| Stream | Moved as said | Correlation | Move ÷ weight, median |\n|---|---|---|---|")
    for name in TEXTS:
        if name in arguments.only:
            found = removals(read_stream(arguments.data, name))
            print(f"| `{name}` | {found.agreed:.1%} | {found.correlation:.2f} | {found.median_ratio:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reasons", description=__doc__)
    parser.add_argument("part", choices=["speed", "faithfulness"])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), metavar="FOLDER")
    parser.add_argument("--mail", type=Path, metavar="FOLDER", help="also time the mails in FOLDER/*/*")
    parser.add_argument("--only", nargs="*", default=[*TIMED, *TEXTS], metavar="STREAM")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    (print_speed if arguments.part == "speed" else print_faithfulness)(arguments)


if __name__ == "__main__":
    main()
