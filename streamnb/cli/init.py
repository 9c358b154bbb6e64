"""`streamnb init`: a commented config that fits a sample."""

import argparse
import logging
import sys

from streamnb.cli.analysis_options import add_file_argument, asked_label, file_path
from streamnb.cli.options import file_options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_argument(parser)


def run(args: argparse.Namespace) -> None:
    from streamnb.analysis.init.config_text import config_text
    from streamnb.analysis.init.proposal import propose
    from streamnb.transport.files import iter_rows

    proposal = propose(iter_rows(file_path(args), file_options(args)), asked_label(args))
    sys.stdout.buffer.write(config_text(proposal).encode())  # TOML is UTF-8, whatever the locale
    for warning in proposal.warnings() + ([] if proposal.label else [proposal.no_label_message()]):
        log.warning("%s", warning)
