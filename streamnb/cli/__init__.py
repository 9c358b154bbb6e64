"""The command line, with a module for each command. Slow imports wait until the command runs."""

import argparse
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence

import streamnb
from streamnb.cli.options import add_option
from streamnb.errors import StreamnbError

COMMANDS = {
    "run": "score a stream and learn from its labels",
    "serve": "score events and take labels over HTTP, with no broker",
    "demo": "run the daemon on bundled data, with no broker and no network",
    "init": "print a commented config that fits a sample",
    "evaluate": "measure the model on a file, testing each example before it is learned",
    "audit": "check whether dependence between sensors changes decisions",
    "model": "show, export, import, list and roll back stored models",
}

log = logging.getLogger("streamnb")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    arguments = sys.argv[1:] if argv is None else list(argv)
    logging_args, arguments = _logging_parser().parse_known_args(arguments)  # wherever they stand
    args = _parser(arguments[0] if arguments else None).parse_args(arguments)
    args.owns_process = argv is None  # and is not a call from another program
    # The kernels use no BLAS, whose idle threads would take memory and spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from streamnb.monitor.logs import configure_logging

    configure_logging(logging_args.log_format, logging_args.log_level)
    try:
        args.command_main(args)
        sys.stdout.flush()
    except StreamnbError as error:
        log.error("%s", error)
        return error.exit_code
    except OSError as error:
        if isinstance(error, BrokenPipeError):  # or Python would complain again as it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        log.error("%s", error)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """Build the parser. Only the chosen command's module is imported."""
    parser = argparse.ArgumentParser(
        prog="streamnb",
        description="An online Naive Bayes classifier for files, HTTP and Kafka streams.",
        epilog="Flags override STREAMNB_* variables, which override the config file.",
    )
    parser.add_argument("--version", action="version", version=f"streamnb {streamnb.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, parents=[_logging_parser()]
        )
        if name == chosen:
            module = importlib.import_module(f"streamnb.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(command_main=module.run)
    return parser


def _logging_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="streamnb", add_help=False)
    add_option(parser, "--log-format", choices=["text", "json"], default="text", help="default: text")
    levels = ["debug", "info", "warning", "error"]
    add_option(parser, "--log-level", choices=levels, default="info", help="default: info")
    return parser
