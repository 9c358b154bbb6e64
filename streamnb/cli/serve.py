"""`streamnb serve`: the daemon, with HTTP as its only transport."""

import argparse
import gc
import logging
import threading
from contextlib import ExitStack

from streamnb.cli.options import add_option, config_from, host_and_port
from streamnb.cli.run import ALLOCATIONS_PER_COLLECTION, DEFAULT_HTTP, compile_kernels, start_http
from streamnb.cli.signals import stopping_on_signals
from streamnb.monitor.stalls.watchdog import Watchdog
from streamnb.waits import waiting_for

_REJECTS_HINT = "streamnb_rejected_total counts them all, by reason"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Post events to /v1/events and labels to /v1/labels. /openapi.json describes every route."
    add_option(parser, "--state", metavar="DIR", required=True, help="keeps the model and remembered events")
    add_option(parser, "--config", metavar="FILE", help="TOML (default: one field, text)")
    add_option(
        parser,
        "--http",
        metavar="HOST:PORT",
        type=host_and_port,
        help="where to listen (default: {}:{}); off loopback it needs a token".format(*DEFAULT_HTTP),
    )


def run(args: argparse.Namespace) -> None:
    stop = threading.Event()
    # From before the slow imports, so that an early SIGTERM also exits 0.
    with Watchdog(getattr(args, "owns_process", False)) as watchdog, stopping_on_signals(stop, watchdog):
        _serve(args, stop, watchdog)


def _serve(args: argparse.Namespace, stop: threading.Event, watchdog: Watchdog) -> None:
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    from streamnb.daemon import run_daemon
    from streamnb.monitor.http.service import Intake
    from streamnb.monitor.observer import Monitor
    from streamnb.transport.http.pipeline import HttpPipeline
    from streamnb.transport.http.requests import RequestQueue

    config = config_from(args).with_review()
    if config.output.routes or config.output.format != "json":
        log.warning("`serve` ignores `output.routes` and `output.format`: a prediction goes to its request")
    monitor = Monitor(config, log_rejects=True, rejects_hint=_REJECTS_HINT, stalls=watchdog.stalls)
    requests = RequestQueue(config)
    with ExitStack() as stack:
        # Always this port or none, since clients could not find a free one.
        address = args.http or DEFAULT_HTTP
        intake = Intake(requests.submit_events, requests.submit_labels, server_failed=requests.fail)
        start_http(stack, monitor, config, address, intake)
        compile_kernels(config, watchdog)
        with waiting_for("startup", f"the stored state in {args.state}"):
            pipeline = HttpPipeline(config, requests, args.state, monitor)
        gc.freeze()
        log.info("ready for events at /v1/events, and for labels at /v1/labels")
        run_daemon(pipeline, monitor, stop)
        monitor.close()
