"""Where labels go that are posted to `streamnb run`, under `[http] review = true`."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from streamnb.cli.wiring import Addresses
from streamnb.config import Config
from streamnb.monitor.http.service import Intake
from streamnb.transport.addresses import KafkaAddress
from streamnb.transport.http.requests import RequestQueue
from streamnb.transport.kafka.runtime import SYSTEM, Runtime
from streamnb.transport.protocol import PipelineListener

NO_LABELS_TOPIC = (
    "this daemon has no labels topic to write to: start it with --labels kafka://HOST:PORT/TOPIC, "
    "and with `labels.inline = true` if labels come on the input too"
)

log = logging.getLogger(__name__)


@contextmanager
def open_review(
    config: Config, addresses: Addresses, listener: PipelineListener, runtime: Runtime = SYSTEM
) -> Iterator[tuple[Intake, RequestQueue | None]]:
    """The HTTP server's intake, and the queue that the pipeline must read if the labels go to no topic."""
    if not config.http.review:
        yield Intake(), None
    elif isinstance(addresses.labels, KafkaAddress):
        from streamnb.transport.kafka.io.label_writer import LabelWriter

        with closing(LabelWriter(addresses.labels, config, listener, runtime)) as writer:
            yield Intake(labels=writer.submit), None
    elif isinstance(addresses.input, KafkaAddress):
        # The input topic is its producers', and its other consumers expect events alone.
        log.warning("events can be looked up, but no label can be posted: %s", NO_LABELS_TOPIC)
        yield Intake(labels_refusal=NO_LABELS_TOPIC), None
    else:
        posted = RequestQueue(config)
        yield Intake(labels=posted.submit_labels), posted
