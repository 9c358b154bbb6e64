"""Limits on how long a Kafka fault may last before the daemon exits and names it."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from streamnb.errors import StreamnbError
from streamnb.transport.kafka.background import Result
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import OnWait
from streamnb.transport.kafka.runtime import Runtime

log = logging.getLogger(__name__)

_SILENT_SECONDS = 2.0  # without progress, which an idle replica too makes at every poll
_READY_SECONDS = 30.0
_READY_POLL_SECONDS = 0.05


def retry_until_ready(runtime: Runtime, ask: Callable[[], Result]) -> Result:
    """Retry `ask` until it works: a new topic, or a new cluster's coordinator, takes a moment to appear."""
    deadline = runtime.monotonic() + _READY_SECONDS
    while True:
        try:
            return ask()
        except ClientError:
            if runtime.monotonic() > deadline:
                raise
            runtime.sleep(_READY_POLL_SECONDS)


class ReadCallbacks(NamedTuple):
    """What a long read calls after each fetch, empty or not. Either callback may end the read by raising."""

    waiting: OnWait
    advanced: OnWait


class OutageDeadline:
    """A deadline that passes when there has been no progress, or only failures, for `limit_seconds`."""

    def __init__(self, runtime: Runtime, limit_seconds: float, servers: tuple[str, ...]) -> None:
        self._runtime = runtime
        self._limit_seconds = limit_seconds
        self._servers = ",".join(servers)
        self._progress_at = self._runtime.monotonic()
        self._failing_since: float | None = None
        self._cause = "no answer"
        self._logged: set[str] = set()  # an outage's causes may alternate, and each is logged once

    @property
    def callbacks(self) -> ReadCallbacks:
        return ReadCallbacks(self.check, self.record_progress)

    @property
    def is_failing(self) -> bool:
        return self._failing_since is not None

    @property
    def is_silent(self) -> bool:
        return self._runtime.monotonic() - self._progress_at > _SILENT_SECONDS

    @property
    def description(self) -> str:
        return f"Kafka at {self._servers}: {self._cause}"

    def record_progress(self) -> None:
        """Extend the deadline, because a restore has come further. It may yet fail."""
        self._progress_at = self._runtime.monotonic()

    def record_success(self) -> None:
        """End the outage, if there was one."""
        self.record_progress()
        self._failing_since, self._cause = None, "no answer"
        self._logged.clear()

    def record_failure(self, cause: str) -> None:
        """Log the cause, and raise if failures have gone on for too long."""
        if cause not in self._logged:
            self._logged.add(cause)
            log.warning("%s; trying again", cause)
        self._cause = cause
        self._failing_since = self._failing_since or self._runtime.monotonic()
        self._check_since(self._failing_since)

    def check(self) -> None:
        """Raise if there has been no progress for too long."""
        self._check_since(self._progress_at)

    def _check_since(self, moment: float) -> None:
        if self._runtime.monotonic() - moment > self._limit_seconds:
            raise StreamnbError(
                f"no progress with Kafka at {self._servers} for {self._limit_seconds:g} s "
                f"(`kafka.outage_seconds`): {self._cause}"
            )
