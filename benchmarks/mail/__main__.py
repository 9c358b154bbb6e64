"""Test, then train, on a corpus of raw mail, beside bogofilter. docs/accuracy.md has the method."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from benchmarks.accuracy.scoring import figures
from benchmarks.mail.corpus import Mail, by_date, read_corpus, shuffled
from benchmarks.mail.filters import Bogofilter, Streamnb
from streamnb.model.steps import Floats

FALSE_POSITIVE_RATE = 0.001

Filters = dict[str, Streamnb | Bogofilter]


def measures(probabilities: Floats, mails: list[Mail]) -> list[float]:
    """The area above the ROC curve and the spam caught, both in percent, the errors at 0.5, and the ECE."""
    is_spam = np.array([mail.is_spam for mail in mails])
    with np.errstate(divide="ignore"):
        scores = np.log(probabilities[:, 1]) - np.log(probabilities[:, 0])
    spam, ham = int(is_spam.sum()), int((~is_spam).sum())
    area = (rankdata(scores)[is_spam].sum() - spam * (spam + 1) / 2) / (spam * ham)
    threshold = np.sort(scores[~is_spam])[-1 - int(FALSE_POSITIVE_RATE * ham)]
    caught, errors = (scores[is_spam] > threshold).mean(), ((scores > 0) != is_spam).sum()
    calibration_error = figures(probabilities, is_spam.astype(int).tolist()).calibration_error
    return [100 * (1 - area), 100 * caught, errors, calibration_error]


def print_accuracy(filters: Filters, mails: list[Mail], shuffles: int) -> None:
    orders = {
        f"{shuffles} shuffles": [shuffled(mails, seed) for seed in range(shuffles)],
        "By date": [by_date(mails)],
    }
    print(
        "| Order | Filter | Area above the ROC curve | Spam caught at 0.1% false positives | Errors | ECE |"
    )
    print("|---|---|---|---|---|---|")
    for order, plays in orders.items():
        for name, each in filters.items():
            area, caught, errors, ece = np.mean([measures(each.play(play), play) for play in plays], axis=0)
            print(
                f"| {order} | {name} | {area:.3f}% | {caught:.1f}% | {errors:.0f} | {ece:.3f} |", flush=True
            )
    print()


def print_speed(filters: Filters, mails: list[Mail]) -> None:
    """Each learns all the mails and then scores them, at its best of three tries."""
    for name, each in filters.items():
        each.train(mails)
        seconds = min(each.scoring_seconds(mails) for _ in range(3))
        print(f"{name} scores {len(mails) / seconds:,.0f} mails a second of processor time", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mail", description=__doc__)
    parser.add_argument("corpus", type=Path, help="with a folder of messages for each of spam* and the rest")
    parser.add_argument("--shuffles", type=int, default=10)
    parser.add_argument("--only", choices=["accuracy", "speed"], help="speed takes under a minute")
    parser.add_argument("--bogofilter", default=shutil.which("bogofilter"), help="the program")
    parser.add_argument("--no-peer", action="store_true", help="leave bogofilter out")
    args = parser.parse_args()
    if not (args.bogofilter or args.no_peer):
        parser.error("bogofilter is not installed: apt-get install bogofilter, or give --no-peer")
    if not (mails := read_corpus(args.corpus)):
        parser.error(f"there is no mail in the folders of {args.corpus}")
    print(f"{len(mails):,} mails, {sum(mail.is_spam for mail in mails):,} of them spam\n")
    with tempfile.TemporaryDirectory() as scratch:
        filters: Filters = {"streamnb": Streamnb(mails)}
        if not args.no_peer:
            filters["bogofilter"] = Bogofilter(args.bogofilter, Path(scratch))
        if args.only != "speed":
            print_accuracy(filters, mails, args.shuffles)
        if args.only != "accuracy":
            print_speed(filters, shuffled(mails, 0))


if __name__ == "__main__":
    main()
