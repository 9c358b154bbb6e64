"""How long a fault may last before it ends in a loud exit."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamnb.errors import StreamnbError
from streamnb.transport.kafka.background import Result
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.io.reading import Progress

log = logging.getLogger(__name__)

_WATCHDOG_GRACE_SECONDS = 60.0  # so that an orderly exit, which knows the cause, comes first
_SETTLE_SECONDS = 30.0
_SETTLE_GLANCE_SECONDS = 0.05


def once_settled(ask: Callable[[], Result]) -> Result:
    """Ask again until it works: a new topic, or a new cluster's coordinator, takes a moment to be there."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    while True:
        try:
            return ask()
        except ClientError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_SETTLE_GLANCE_SECONDS)


class OutageDeadline:
    """Runs out when nothing has moved for the limit, or when failures have gone on for as long."""

    def __init__(self, limit_seconds: float, servers: tuple[str, ...]) -> None:
        self._limit_seconds = limit_seconds
        self._servers = ",".join(servers)
        self._moved_at = time.monotonic()
        self._failing_since: float | None = None
        self._cause = "no answer"
        self._told: set[str] = set()  # an outage's causes take turns, and each is logged once

    @property
    def progress(self) -> Progress:
        return Progress(self.check, self.moved)

    def moved(self) -> None:
        """A restore has come further, though it may yet fail."""
        self._moved_at = time.monotonic()

    def all_is_well(self) -> None:
        self.moved()
        self._failing_since, self._cause = None, "no answer"
        self._told.clear()

    def failed(self, cause: str) -> None:
        if cause not in self._told:
            self._told.add(cause)
            log.warning("%s; trying again", cause)
        self._cause = cause
        self._failing_since = self._failing_since or time.monotonic()
        self._check_since(self._failing_since)

    def check(self) -> None:
        self._check_since(self._moved_at)

    def _check_since(self, moment: float) -> None:
        if time.monotonic() - moment > self._limit_seconds:
            raise StreamnbError(
                f"no progress with Kafka at {self._servers} for {self._limit_seconds:g} s "
                f"(`kafka.outage_seconds`): {self._cause}"
            )


class Watchdog:
    """The last resort, for a call that never returns: it ends the process."""

    def __init__(self, limit_seconds: float) -> None:
        self._limit_seconds = limit_seconds + _WATCHDOG_GRACE_SECONDS
        self._watched: tuple[str, float] | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._keep_watch, name="streamnb-watchdog", daemon=True).start()

    @contextmanager
    def watching(self, doing: str) -> Iterator[None]:
        self._watched = (doing, time.monotonic())
        try:
            yield
        finally:
            self._watched = None

    def close(self) -> None:
        self._closed.set()

    def _keep_watch(self) -> None:
        while not self._closed.wait(min(self._limit_seconds / 10, _WATCHDOG_GRACE_SECONDS)):
            watched = self._watched
            if watched and time.monotonic() - watched[1] > self._limit_seconds:
                log.critical("%s has hung for over %g s; exiting", watched[0], self._limit_seconds)
                os._exit(StreamnbError.exit_code)
