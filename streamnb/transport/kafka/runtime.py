"""What the Kafka transport takes from its surroundings, as one object that a simulation can replace."""

import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any

from streamnb.config.kafka import KafkaSettings
from streamnb.transport.kafka.background import Result, in_background
from streamnb.transport.kafka.clients import connect
from streamnb.transport.kafka.clients.checked import CheckedClient
from streamnb.transport.kafka.clients.protocol import Client


class Runtime:
    """The system's clocks, threads, random ids and Kafka clients.

    Code above `clients` tells the time, waits and starts work only through this. A wait that went around it,
    such as `Future.result()` on unfinished work, would hang a simulation.
    """

    def time(self) -> float:
        """Epoch seconds."""
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def spawn(self, work: Callable[[], Result]) -> Future[Result]:
        """Run `work` in the background."""
        return in_background(work)

    def wait(self, future: Future[Any], timeout_seconds: float | None = None) -> bool:
        """Wait for the future, and say whether it is done."""
        return bool(wait([future], timeout_seconds).done)

    def new_id(self) -> str:
        """32 hexadecimal digits that no other replica will draw."""
        return uuid.uuid4().hex

    def connect(self, servers: Sequence[str], settings: KafkaSettings) -> Client:
        return CheckedClient(self.open_client(servers, settings), self, settings)

    def open_client(self, servers: Sequence[str], settings: KafkaSettings) -> Client:
        """The library's own client, whose answers are not checked."""
        return connect(servers, settings)


SYSTEM = Runtime()
