"""`streamnb demo`: the real daemon, fed through a pipe by a thread of the same process."""

import argparse
import logging
import math
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from streamnb.cli.options import add_option, host_and_port
from streamnb.cli.run import DEFAULT_HTTP, RunOptions, serve
from streamnb.demo.datasets import DATASETS, Dataset

if TYPE_CHECKING:
    from streamnb.config import Config
    from streamnb.monitor.observer import Monitor

UNSURE_UNDER = 0.9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_option(
        parser,
        "--dataset",
        choices=list(DATASETS),
        default="bundled",
        help="bundled: model-written messages (default); sms-spam and phishing: real, the first a download",
    )
    add_option(
        parser,
        "--rate",
        metavar="N",
        type=_rate,
        help="events a second; 0 is no limit (default: no limit, but slow enough to watch on a terminal)",
    )
    add_option(parser, "--stay", action="store_true", help="keep the status page up afterwards, until Ctrl-C")
    add_option(
        parser,
        "--http",
        metavar="HOST:PORT",
        type=host_and_port,
        help="the status page's address (default: {}:{}, or a free port)".format(*DEFAULT_HTTP),
    )


def run(args: argparse.Namespace) -> None:
    from streamnb.demo.runner import DemoRunner
    from streamnb.monitor.http.server import ListenError, page_url

    if args.log_level == "info":  # the screen tells the same
        logging.getLogger("streamnb").setLevel(logging.WARNING)
    dataset = DATASETS[args.dataset]()
    host, port = args.http or DEFAULT_HTTP
    config = _config_for(dataset, host)
    demo = DemoRunner(dataset, args.rate, args.stay, config.http.review)
    options = RunOptions(demo.feeder.input_path, demo.feeder.output_path, http=(host, port))
    running: list[Future[None]] = []

    def watch(monitor: "Monitor", bound_port: int | None) -> None:
        running.append(thread.submit(demo.run, monitor, page_url(host, bound_port or port)))

    demo.introduce()
    with ThreadPoolExecutor(max_workers=1) as thread:
        try:
            serve(config, options, watch)
        except ListenError:
            if args.http:
                raise
            serve(config, options._replace(http=(host, 0)), watch)
        finally:
            demo.feeder.close_daemon_ends()
    for future in running:
        future.result()


def _config_for(dataset: Dataset, host: str) -> "Config":
    """The demo's config. Of the `STREAMNB_*` settings only the token applies, to guard an exposed page."""
    from msgspec.structs import replace

    from streamnb.config import load_config, parse_config
    from streamnb.monitor.http.server import is_loopback

    output = {"thresholds": dict.fromkeys(dataset.classes, UNSURE_UNDER)}
    config = parse_config({"fields": dataset.fields, "model": {"classes": dataset.classes}, "output": output})
    http = load_config(None).http
    review = bool(http.token or http.token_file) or is_loopback(host)
    return replace(config, http=replace(http, review=review))


def _rate(text: str) -> float:
    try:
        if 0 <= (rate := float(text)) < math.inf:
            return rate
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of events a second")
