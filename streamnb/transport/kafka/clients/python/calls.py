"""Calling kafka-python so that a call ends in time, and a failure names its cause."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kafka.errors import KafkaError

from streamnb.transport.kafka.background import Result, in_background
from streamnb.transport.kafka.clients.failures import DebugLogHandler, failure

library_log = logging.getLogger("kafka")
library_log.addHandler(DebugLogHandler("kafka-python"))
library_log.propagate = False
library_log.setLevel(logging.WARNING)  # at DEBUG it logs its settings, passwords included
logging.getLogger("kafka.protocol.parser").disabled = True  # it logs bytes that may hold messages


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
