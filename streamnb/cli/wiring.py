"""The building of a pipeline from the addresses on the command line."""

import logging
import os
import stat
import sys
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from streamnb.cli.run_options import RunOptions
from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.errors import UsageError
from streamnb.model.model import Model
from streamnb.transport.addresses import Address, FileAddress, KafkaAddress, parse_address
from streamnb.transport.files import FileOptions, FileSource, open_file_sink, open_file_source
from streamnb.transport.files.table_sink import TableSink, is_table
from streamnb.transport.http.requests import RequestQueue
from streamnb.transport.kafka.io.schemas import SchemaRegistration, open_schemas
from streamnb.transport.kafka.runtime import SYSTEM, Runtime
from streamnb.transport.local import LocalPipeline
from streamnb.transport.posted import with_inline_labels
from streamnb.transport.protocol import Pipeline, PipelineListener, Sink, Source
from streamnb.transport.publishing import Encoders
from streamnb.transport.routing import route_roles

log = logging.getLogger(__name__)


class Addresses(NamedTuple):
    """The parsed sources and sinks of a run."""

    input: Address
    output: Address
    labels: Address | None
    dead_letter: Address | None

    def by_flag(self) -> dict[str, Address]:
        """The addresses that were given, by the name of their flag."""
        named = self._asdict().items()
        return {"--" + name.replace("_", "-"): address for name, address in named if address is not None}


def read_addresses(options: RunOptions) -> Addresses:
    """Parse the addresses, and refuse those that cannot work together, before anything is opened."""
    addresses = Addresses(
        parse_address(options.input),
        parse_address(options.output),
        None if options.labels is None else parse_address(options.labels),
        None if options.dead_letter is None else parse_address(options.dead_letter),
    )
    _refuse_overlap(_places(options, addresses))
    if isinstance(addresses.input, KafkaAddress):
        if not options.group:
            raise UsageError("Kafka input needs --group NAME, under which its offsets and its model are kept")
        if options.state:
            raise UsageError(
                "--state is for file input. Kafka holds a group's state: see `streamnb model import`"
            )
    elif options.group or options.instance:
        log.warning("--group and --instance do nothing unless the input is Kafka")
    if options.cache and not isinstance(addresses.input, KafkaAddress):
        raise UsageError("--cache is for Kafka input. For files, --state DIR keeps remembered events on disk")
    return addresses


def open_pipeline(
    config: Config,
    options: RunOptions,
    addresses: Addresses,
    listener: PipelineListener,
    runtime: Runtime = SYSTEM,
    posted: RequestQueue | None = None,
) -> Pipeline:
    """Open a group pipeline for Kafka input, or else a local one, which also reads `posted` labels."""
    files = options.files or FileOptions()
    routes = route_roles(config)
    _refuse_overlap(_places(options, addresses) | routes)
    if "-" in (options.output, options.dead_letter, *map(str, routes.values())) and sys.stdout.isatty():
        files = replace(files, progress=False)  # the bar would run into the lines

    def make_engine(model: Model | None, track_changes: bool) -> Engine:
        separate = addresses.labels is not None or posted is not None
        own = with_inline_labels(config) if separate and addresses.labels is None else config
        learn = not options.no_learn
        return Engine(own, model, learn=learn, separate_labels=separate, track_changes=track_changes)

    def open_sink(address: Address) -> Sink:
        if isinstance(address, FileAddress):
            # A group goes on from its offsets, so what an earlier run wrote would not be written again.
            append = isinstance(addresses.input, KafkaAddress)
            if address in routes.values() and is_table(address):
                return TableSink(address, append, config.output.copy)
            return open_file_sink(address, append)
        from streamnb.transport.kafka.io.standalone import KafkaSink

        return KafkaSink(address, config, runtime)

    def open_labels_file(address: FileAddress) -> FileSource:
        return open_file_source(
            address, config.for_labels(), replace(files, progress=False, columns=None), True
        )

    def open_labels(address: Address) -> Source:
        if isinstance(address, FileAddress):
            return open_labels_file(address)
        from streamnb.transport.kafka.io.standalone import KafkaSource

        return KafkaSource(address, config, options.start, True, runtime)

    source, output, labels, dead_letter = addresses
    if isinstance(source, FileAddress):
        if any(isinstance(address, KafkaAddress) for address in (*addresses, *routes.values())):
            from streamnb.transport.kafka.topology import refuse_shared_topics

            refuse_shared_topics((addresses.by_flag() | routes).items(), config.kafka, runtime)
        schemas = open_schemas(runtime, config, output) if config.output.format == "avro" else None
        return LocalPipeline(
            config,
            make_engine,
            open_file_source(source, config, files),
            None if labels is None else open_labels(labels),
            open_sink(output),
            None if dead_letter is None else open_sink(dead_letter),
            options.state,
            listener,
            {address: open_sink(address) for address in routes.values()},
            Encoders() if schemas is None else schemas.encoders,
            None if schemas is None else SchemaRegistration(schemas),
            posted,
        )
    from streamnb.transport.kafka.group.pipeline import GroupOptions, GroupPipeline

    assert options.group
    labels_topic = labels if isinstance(labels, KafkaAddress) else None
    group = GroupOptions(
        source,
        output,
        labels_topic,
        dead_letter,
        options.group,
        options.instance,
        options.start,
        options.cache,
    )
    labels_file = open_labels_file(labels) if isinstance(labels, FileAddress) else None
    return GroupPipeline(config, make_engine, group, open_sink, labels_file, listener, runtime)


def _places(options: RunOptions, addresses: Addresses) -> dict[str, Address]:
    return addresses.by_flag() | ({"--config": FileAddress(options.config)} if options.config else {})


def _refuse_overlap(addresses: dict[str, Address]) -> None:
    places = {
        flag: (address, _identities(address, is_source=flag in ("--input", "--labels", "--config")))
        for flag, address in addresses.items()
    }
    for (one, (address, first)), (other, (_, second)) in combinations(places.items(), 2):
        if first & second:
            raise UsageError(f"{one} and {other} are the same place ({address}); give each its own")


def _identities(address: Address, is_source: bool) -> set[object]:
    """The names of the place behind an address. Two addresses are one place if they share any."""
    if isinstance(address, KafkaAddress):
        return {
            (server.lower().replace("localhost:", "127.0.0.1:"), address.topic) for server in address.servers
        }
    stream = sys.stdin if is_source else sys.stdout
    name = stream if address.is_standard else os.path.realpath(address.path)
    try:
        status = os.fstat(stream.fileno()) if address.is_standard else Path(address.path).stat()
    except OSError:
        return {name}
    if stat.S_ISREG(status.st_mode):  # through links and the shell's redirections too
        return {name, (status.st_dev, status.st_ino)}
    return set() if name == os.devnull else {name}
