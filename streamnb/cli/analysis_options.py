"""The arguments that `init`, `evaluate` and `audit` share: the input file, its config, and the report."""

import argparse
import os
import sys
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from streamnb.cli.options import add_file_options, add_option, config_from, file_options
from streamnb.errors import UsageError

if TYPE_CHECKING:
    from streamnb.analysis.data.example_file import ExampleFile
    from streamnb.config import Config


def add_file_argument(parser: argparse.ArgumentParser, more: str = "") -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help=f"JSON Lines, a JSON array, CSV, TSV, Parquet or mail; - is standard input{more}",
    )
    add_file_options(parser)


def add_trial_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `evaluate` and `audit`."""
    add_file_argument(parser)
    add_option(parser, "--config", metavar="FILE", help="default: what `streamnb init` would propose")
    add_option(parser, "--json", action="store_true", help="print one JSON object in place of the tables")
    add_option(
        parser, "--report", metavar="FILE.html", type=Path, help="also write a self-contained HTML report"
    )


def file_path(args: argparse.Namespace) -> str:
    """The FILE argument, which must not be a Kafka address."""
    path: str = args.file
    if path.startswith("kafka://"):
        raise UsageError("only `init` reads a topic: save some of its messages to a file, a message a line")
    return path


def open_reading(args: argparse.Namespace) -> AbstractContextManager["ExampleFile"]:
    """Open the file under `--config`, or else under the config that `init` would propose."""
    from streamnb.analysis.data.example_file import read_by_config, read_by_proposal

    if args.report:
        _check_report(args.report, [args.file, args.config])
    if args.config:
        return read_by_config(file_path(args), file_options(args), config_from(args))

    def load(path: Path) -> "Config":
        return config_from(argparse.Namespace(config=path))

    return read_by_proposal(file_path(args), file_options(args), asked_label(args), load)


def asked_label(args: argparse.Namespace) -> str | None:
    """The label's key, if a flag or a variable names one."""
    return args.label_field or os.environ.get("STREAMNB_INPUT_LABEL")


def write_report(path: Path, page: str) -> None:
    path.write_text(page, encoding="utf-8")
    print(f"Wrote {path}", file=sys.stderr)


def _check_report(report: Path, inputs: list[str | None]) -> None:
    """Refuse a report path that is unusable or is an input, before work that may take minutes."""
    if str(report) == "-":
        raise UsageError("--report needs the name of a file")
    if report.is_dir() or not report.parent.is_dir():
        problem = "it is a folder" if report.is_dir() else f"there is no folder {report.parent}"
        raise UsageError(f"cannot write the report {report}: {problem}")
    for name in filter(None, inputs):
        with suppress(OSError):  # one of the two does not exist
            if os.path.samestat(report.stat(), os.fstat(0) if name == "-" else Path(name).stat()):
                raise UsageError(
                    f"--report {report} would overwrite a file that is being read: choose another name"
                )
