"""`streamnb audit`: how the sensors depend on each other, and whether another config does better."""

import argparse

from streamnb.cli.analysis_options import add_trial_arguments, open_reading, write_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trial_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from msgspec.structs import replace

    from streamnb.analysis.audit.audit import audit
    from streamnb.analysis.audit.audit_findings import audit_findings, audit_json
    from streamnb.analysis.findings import print_findings, print_json
    from streamnb.analysis.report.reports import audit_report

    with open_reading(args) as reading:
        result = audit(reading)
    findings = audit_findings(result, reading)
    if args.report:
        write_report(args.report, audit_report(args.file, result, findings))
    if args.json:
        print_json(audit_json(result), replace(findings, advice=[findings.headline, *findings.advice]))
    else:
        print_findings(findings)
