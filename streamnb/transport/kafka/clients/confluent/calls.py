"""Calling confluent-kafka so that a failure names its cause."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from streamnb.config.kafka import KafkaSettings
from streamnb.transport.kafka.background import in_background
from streamnb.transport.kafka.clients.failures import (
    NO_ANSWER,
    DebugLogHandler,
    connection_failure,
    failure,
    fatal_cause,
)
from streamnb.transport.kafka.clients.settings import CLOSE_SECONDS

_POLL_SECONDS = 0.25
GRACE_SECONDS = 1.0  # past a timeout, for the library's own error, which says more

library_log = logging.Logger("librdkafka")
library_log.addHandler(DebugLogHandler("librdkafka"))


class ConnectionErrors(logging.Handler):
    """Why the library cannot connect, which it tells a callback or, of a hang-up, only its log."""

    def __init__(self) -> None:
        super().__init__()
        self._latest = NO_ANSWER
        self.log = logging.Logger("librdkafka")
        self.log.parent = library_log
        self.log.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if self._latest == NO_ANSWER and "Disconnected" in record.getMessage():
            self._latest = "the connection was closed by the other side"

    def record(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN and not fatal_cause(self._latest):
            self._latest = error.str()

    def await_connection(self, admin: AdminClient, servers: str, settings: KafkaSettings) -> None:
        """Wait for any broker's metadata. An admin request would go to one broker, which may be frozen."""
        deadline = time.monotonic() + settings.connect_seconds
        while time.monotonic() < deadline and not fatal_cause(self._latest):
            with suppress(KafkaException):
                admin.cluster_id(_POLL_SECONDS)
                return
            admin.poll(0)
        raise connection_failure(servers, settings.security_protocol, self._latest)


def describe(error: KafkaError) -> str:
    return f"{error.name()}: {error.str()}"


@contextmanager
def attempt(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise failure(doing, describe(error.args[0])) from None
    except (SystemError, UnicodeDecodeError) as error:  # the library goes on with an exception already set
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        text = describe(cause.args[0]) if isinstance(cause, KafkaException) else type(cause).__name__
        raise failure(doing, text) from None


def within(seconds: float, doing: str, call: Callable[[], object]) -> None:
    """Make a call that has this timeout, and abandon it if it overruns. It may yet take effect.

    When a coordinator dies, the library's transactional calls can wait for it without end.
    """

    def run() -> None:
        with attempt(doing):
            call()

    try:
        in_background(run).result(seconds + GRACE_SECONDS)
    except TimeoutError:
        raise failure(doing, f"no answer in {seconds:g} s") from None


def close_in_time(close: Callable[[], None]) -> None:
    """End a consumer, for which the library takes no timeout. An overrun goes on in the background."""
    wait([in_background(close)], CLOSE_SECONDS)
