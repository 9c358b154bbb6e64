"""`streamnb evaluate`: test, then train, on a file."""

import argparse

from streamnb.cli.analysis_options import add_trial_arguments, open_reading, write_report
from streamnb.cli.options import add_option

MAX_LABEL_DELAY_ROWS = 10**7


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


def run(args: argparse.Namespace) -> None:
    from streamnb.analysis.evaluate.evaluation import evaluate
    from streamnb.analysis.evaluate.evaluation_findings import evaluation_findings, evaluation_json
    from streamnb.analysis.findings import print_findings, print_json
    from streamnb.analysis.report.reports import evaluation_report

    with open_reading(args) as reading:
        result = evaluate(reading, args.label_delay, compare=args.compare, words=bool(args.report))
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
