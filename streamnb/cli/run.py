"""`streamnb run`: the daemon."""

import argparse
import gc
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from streamnb.cli.options import (
    add_file_options,
    add_option,
    config_from,
    file_options,
    host_and_port,
    seconds,
)
from streamnb.cli.run_options import RunOptions
from streamnb.cli.signals import stopping_on_signals
from streamnb.errors import BadMessageError, StreamnbError
from streamnb.monitor.stalls.watchdog import Watchdog
from streamnb.waits import waiting_for

if TYPE_CHECKING:
    from streamnb.config import Config
    from streamnb.monitor.http.service import Intake
    from streamnb.monitor.observer import Monitor
    from streamnb.transport.protocol import Start

__all__ = ["DEFAULT_HTTP", "RunOptions", "add_arguments", "run", "serve"]

DEFAULT_HTTP = ("127.0.0.1", 9464)
# Imports, restores and batches make many objects and few cycles, so frequent collections only cost time.
ALLOCATIONS_PER_COLLECTION = 100_000


log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A SOURCE or SINK is a path, -, or kafka://HOST:PORT[,HOST:PORT]/TOPIC. "
        "Each flag has a variable, such as STREAMNB_DEAD_LETTER for --dead-letter."
    )
    add_option(parser, "--input", metavar="SOURCE", required=True, help="events, and perhaps their labels")
    add_option(parser, "--output", metavar="SINK", required=True, help="a prediction for each event")
    add_option(parser, "--labels", metavar="SOURCE", help="labels; those on the input are then ignored")
    add_option(parser, "--dead-letter", metavar="SINK", help="messages that cannot be used (default: logged)")
    add_option(parser, "--config", metavar="FILE", help="TOML (default: one field, text or a mail)")
    add_option(parser, "--group", metavar="NAME", help="the consumer group, which Kafka input needs")
    add_option(parser, "--instance", metavar="NAME", help="this replica's lasting name in its group")
    add_option(
        parser,
        "--start",
        metavar="earliest|latest|TIME",
        type=_start,
        default="earliest",
        help="where a new group begins (default: earliest)",
    )
    add_option(
        parser, "--until-idle", metavar="SECONDS", type=seconds, help="end once caught up and so long idle"
    )
    add_option(
        parser, "--state", metavar="DIR", help="keep the model and remembered events between file runs"
    )
    add_option(
        parser,
        "--cache",
        metavar="DIR",
        help="keep a Kafka group's remembered events on disk, for a long window",
    )
    add_option(
        parser, "--no-learn", action="store_true", help="freeze the model; labels only measure quality"
    )
    add_option(
        parser,
        "--http",
        metavar="HOST:PORT",
        type=host_and_port,
        help="serve metrics, probes and the status page (default with Kafka input: {}:{})".format(
            *DEFAULT_HTTP
        ),
    )
    add_file_options(parser)


def run(args: argparse.Namespace) -> None:
    stop = threading.Event()
    # From before the slow imports, so that an early SIGTERM also exits 0.
    with Watchdog(getattr(args, "owns_process", False)) as watchdog, stopping_on_signals(stop, watchdog):
        flags = {name: getattr(args, name) for name in RunOptions._fields if name != "files"}
        serve(_config(args), RunOptions(**flags, files=file_options(args)), stop=stop, watchdog=watchdog)


def serve(
    config: "Config",
    options: RunOptions,
    watch: "Callable[[Monitor, int | None], None] | None" = None,
    stop: threading.Event | None = None,
    watchdog: Watchdog | None = None,
) -> None:
    """Run the daemon to its end. `watch` is given the monitor and the HTTP port before the first record."""
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    from streamnb.cli.review import open_review
    from streamnb.cli.wiring import open_pipeline, read_addresses
    from streamnb.daemon import run_daemon
    from streamnb.monitor.observer import Monitor
    from streamnb.transport.addresses import KafkaAddress

    addresses = read_addresses(options)
    with ExitStack() as stack:
        watchdog = watchdog or stack.enter_context(Watchdog())
        if stop is None:
            stack.enter_context(stopping_on_signals(stop := threading.Event(), watchdog))
        monitor = Monitor(config, log_rejects=addresses.dead_letter is None, stalls=watchdog.stalls)
        port = posted = None
        if options.http or isinstance(addresses.input, KafkaAddress):
            intake, posted = stack.enter_context(open_review(config, addresses, monitor))
            port = start_http(stack, monitor, config, options.http, intake)
        elif config.http.review:
            log.warning("`http.review` does nothing here: for file input, --http turns the server on")
        # Before joining a group, whose other members would wait for it.
        compile_kernels(config, watchdog, has_http=port is not None)
        places = ", ".join(f"{flag} {address}" for flag, address in addresses.by_flag().items())
        with waiting_for("startup", f"the stored state, and for these to open: {places}"):
            pipeline = open_pipeline(config, options, addresses, monitor, posted=posted)
        if not isinstance(addresses.input, KafkaAddress):  # a group loses nothing by a forced end
            watchdog.fail_if_forced()
        if watch is not None:
            watch(monitor, port)
        gc.freeze()
        run_daemon(pipeline, monitor, stop, options.until_idle)
        monitor.close()


def compile_kernels(config: "Config", watchdog: Watchdog, has_http: bool = True) -> None:
    from streamnb.engine import warm_up
    from streamnb.engine.lookup import warm_up as warm_up_lookups
    from streamnb.model.model import warm_up_explanations

    with waiting_for("startup", "the kernels to be compiled, and the model's files to be loaded"):
        warm_up(config)
        if has_http:  # within a request, compiling would spend a minute of the server's `CpuBudget`
            warm_up_explanations()
        if config.http.review:
            warm_up_lookups()
        watchdog.start_backstop()


def _config(args: argparse.Namespace) -> "Config":
    """The config. With no file, the default field is `raw` for an input of mail."""
    from msgspec.structs import replace

    from streamnb.fields.email import EmailField
    from streamnb.transport.addresses import FileAddress, parse_address
    from streamnb.transport.files import MAIL_KEY, is_mail_source

    config = config_from(args)
    if args.config or config.fields != type(config)().fields:
        return config
    source = parse_address(args.input)
    reads_mail = isinstance(source, FileAddress) and is_mail_source(source)
    return replace(config, fields={MAIL_KEY: EmailField()}) if reads_mail else config


def start_http(
    stack: ExitStack, monitor: "Monitor", config: "Config", asked: tuple[str, int] | None, intake: "Intake"
) -> int:
    """Start the HTTP server, and return its port."""
    from streamnb.monitor.http.server import HttpServer

    host, port = asked or DEFAULT_HTTP
    server = HttpServer(monitor, config, host, port, intake)
    try:
        port = server.start()
    except StreamnbError as error:
        if asked:
            raise
        log.warning("%s; taking a free port, as --http was not given", error)  # a second replica on this host
        server = HttpServer(monitor, config, host, 0, intake)
        port = server.start()
    stack.callback(server.stop)
    return port


def _start(text: str) -> "Start":
    if text == "earliest":
        return "earliest"
    if text == "latest":
        return "latest"
    from streamnb.cli.moments import read_typed_time

    try:
        return read_typed_time(text)
    except BadMessageError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not earliest or latest, and {error.detail}") from None
