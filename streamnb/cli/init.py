"""`streamnb init`: a commented config that fits a sample."""

import argparse
import logging
import sys
from typing import TYPE_CHECKING

from streamnb.cli.analysis_options import add_file_argument, asked_label
from streamnb.cli.options import add_option, file_options

if TYPE_CHECKING:
    from streamnb.analysis.init.sample import MessageSample
    from streamnb.config import Config
    from streamnb.transport.addresses import Address
    from streamnb.transport.files import FileOptions

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_argument(parser, "; or kafka://HOST:PORT/TOPIC")
    # No variable: one that is set for `run` would change what `init FILE` reads.
    parser.add_argument("--labels", metavar="SOURCE", help="also sample this file or topic of feedback")
    add_option(parser, "--config", metavar="FILE", help="its [kafka] and [registry] say how to read a topic")


def run(args: argparse.Namespace) -> None:
    from msgspec.structs import replace

    from streamnb.analysis.init.config_text import config_text
    from streamnb.analysis.init.proposal import propose
    from streamnb.analysis.wording import count
    from streamnb.config import Config, load_config
    from streamnb.transport.addresses import KafkaAddress, parse_address

    source, feedback = parse_address(args.file), None if args.labels is None else parse_address(args.labels)
    reads_topic = isinstance(source, KafkaAddress) or isinstance(feedback, KafkaAddress)
    connection, options = load_config(args.config) if reads_topic else Config(), file_options(args)
    sample = _sample(source, options, connection)
    labels = None if feedback is None else _sample(feedback, replace(options, columns=None), connection)
    proposal = propose(sample, asked_label(args), labels)
    if sample.unreadable:
        proposal.faults.append(f"{count(sample.unreadable, 'row')} cannot be read ({sample.first_fault}).")
    sys.stdout.buffer.write(config_text(proposal, connection).encode())  # TOML is UTF-8, whatever the locale
    has_label = proposal.label or proposal.feedback
    for warning in proposal.warnings() + ([] if has_label else [proposal.no_label_message()]):
        log.warning("%s", warning)


def _sample(address: "Address", options: "FileOptions", connection: "Config") -> "MessageSample":
    from streamnb.analysis.init.sample import sample_file, sample_records
    from streamnb.transport.addresses import FileAddress

    if isinstance(address, FileAddress):
        return sample_file(address.path, options)
    from streamnb.transport.kafka.io.sampling import sample_topic

    return sample_records(address.topic, sample_topic(address, connection))
