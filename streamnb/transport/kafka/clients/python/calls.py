"""Calling kafka-python so that a call ends in time, and a failure names its cause."""

import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager
from typing import Any

from kafka.errors import KafkaConfigurationError, KafkaError

from streamnb.errors import UsageError
from streamnb.transport.kafka.background import Result, in_background
from streamnb.transport.kafka.clients.failures import (
    DebugLogHandler,
    connection_failure,
    failure,
    fatal_cause,
)

_POLL_SECONDS = 0.05
# The library drops a refusal that it reads together with the hang-up. What is left to go by is that the
# broker told its version and then hung up, and did so more often than a restart would explain.
_HUNG_UP = re.compile(r"broker_version=\(\d.*Connection lost.*socket disconnected")
_HANG_UPS_OF_A_REFUSAL = 3


class _ConnectionWarnings(logging.Handler):
    """A handler for the library's warnings, the only place where it says why it could not connect."""

    def __init__(self, logs_in: bool) -> None:
        super().__init__()
        self._older_threads = set(threading.enumerate())  # theirs are about other clients
        self._logs_in = logs_in
        self._hang_ups = 0
        self.latest = ""

    def emit(self, record: logging.LogRecord) -> None:
        if threading.current_thread() in self._older_threads or fatal_cause(self.latest):
            return
        if (text := record.getMessage()).startswith(("Connection failed", "Bootstrap conn")):
            self.latest = text
        elif self._logs_in and _HUNG_UP.search(text):
            self._hang_ups += 1
            if self._hang_ups >= _HANG_UPS_OF_A_REFUSAL:
                self.latest = "the broker hangs up at the login"


_library_log = logging.getLogger("kafka")
_library_log.addHandler(DebugLogHandler("kafka-python"))
_library_log.propagate = False
_library_log.setLevel(logging.WARNING)  # at DEBUG it logs its settings, passwords included
logging.getLogger("kafka.protocol.parser").disabled = True  # it logs bytes that may hold messages


def bootstrap(kind: Any, settings: Mapping[str, Any]) -> Any:
    """Make one of the library's clients. It would retry a wrong password until its timeout."""
    warnings = _ConnectionWarnings(logs_in=settings["security_protocol"].startswith("SASL"))
    _library_log.addHandler(warnings)
    opening = in_background(lambda: kind(**settings))
    while not opening.done() and not fatal_cause(warnings.latest):
        wait([opening], _POLL_SECONDS)
    _library_log.removeHandler(warnings)
    try:
        return opening.result(timeout=0)
    except (KafkaConfigurationError, ValueError, TypeError) as error:
        raise UsageError(f"config: kafka-python refuses the [kafka] settings: {error}") from None
    except (KafkaError, OSError) as error:
        servers, cause = ",".join(settings["bootstrap_servers"]), warnings.latest or str(error)
        raise connection_failure(servers, settings["security_protocol"], cause) from None


@contextmanager
def attempt(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise failure(doing, str(error)) from None
    except UnicodeDecodeError as error:
        raise failure(doing, f"UnicodeDecodeError: {error.reason}") from None


def within(seconds: float, doing: str, call: Callable[[], Result]) -> Result:
    """Call something that takes no timeout. A call that overruns is abandoned, and may yet take effect."""
    with attempt(doing):
        try:
            return in_background(call).result(seconds)
        except TimeoutError:
            raise failure(doing, f"no answer in {seconds:g} s") from None
