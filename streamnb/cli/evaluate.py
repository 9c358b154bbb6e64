"""`streamnb evaluate`: test, then train, on a file."""

import argparse
from contextlib import suppress

from streamnb.cli.analysis_options import add_trial_arguments, open_reading, write_report
from streamnb.cli.options import add_option

MAX_LABEL_DELAY_ROWS = 10**7
LEAST_RATE = 1e-9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trial_arguments(parser)
    add_option(
        parser, "--label-delay", metavar="N", type=_rows, default=0, help="deliver each label N rows late"
    )
    add_option(
        parser,
        "--compare",
        action="store_true",
        help="also run Gaussian, Multinomial, Bernoulli and Categorical models side by side",
    )
    add_option(
        parser,
        "--false-positive-rate",
        metavar="RATE",
        type=_rate,
        help="print the config line that holds this rate, such as 0.001 or 0.1%%",
    )


def run(args: argparse.Namespace) -> None:
    from streamnb.analysis.evaluate.evaluation import evaluate
    from streamnb.analysis.evaluate.evaluation_findings import evaluation_findings, evaluation_json
    from streamnb.analysis.findings import print_findings, print_json
    from streamnb.analysis.report.reports import evaluation_report

    with open_reading(args) as reading:
        result = evaluate(
            reading,
            args.label_delay,
            compare=args.compare,
            words=bool(args.report),
            false_positive_rate=args.false_positive_rate,
        )
    findings = evaluation_findings(result, reading)
    if args.report:
        write_report(args.report, evaluation_report(args.file, result, findings))
    if args.json:
        print_json(evaluation_json(result), findings)
    else:
        print_findings(findings)


def _rows(text: str) -> int:
    if not text.isdecimal() or int(text) > MAX_LABEL_DELAY_ROWS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of rows from 0 to {MAX_LABEL_DELAY_ROWS}")
    return int(text)


def _rate(text: str) -> float:
    with suppress(ValueError):
        rate = float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
        if LEAST_RATE <= rate < 1:
            return rate
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a rate from {LEAST_RATE:g} to under 1: write one in a thousand as 0.001 or 0.1%"
    )
