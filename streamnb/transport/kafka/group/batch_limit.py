"""How much goes into one transaction: `kafka.batch_bytes`, or less while the brokers are slow to take it."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager

from streamnb.config import Config
from streamnb.engine.records import Batch, Outcome
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Client
from streamnb.transport.kafka.io.merge import batch_size_bytes
from streamnb.transport.kafka.runtime import Runtime

log = logging.getLogger(__name__)

LEAST_BYTES = 4096
THROTTLED_FOR_SECONDS = 60.0  # after the last pause, since a quota lets bursts through in between
LOG_EVERY_SECONDS = 600.0
# Shares of the transaction's timeout. A quota's pauses come unevenly, so they get more room.
_SLOW_SHARE, _SLOW_SHARE_THROTTLED = 0.6, 0.25
_GROWTH, _GROWTH_THROTTLED = 2.0, 1.125
_CUT_AFTER_TIMEOUT = 8  # it is not known by how much the transaction was too large


class BatchLimit:
    """The limit on a batch's bytes. It falls when a transaction is slow, and rises when a full one is quick.

    It outlasts restores, or a batch that is too large to be written in time would be tried for ever.
    """

    def __init__(self, runtime: Runtime, client: Client, config: Config) -> None:
        self._most_bytes = max(1, config.kafka.batch_bytes // config.output.writes_of_an_event)
        self.size_bytes = self._most_bytes
        self._runtime, self._client = runtime, client
        self._timeout_seconds = config.kafka.transaction_timeout_seconds
        self._paused_seconds = client.throttled_seconds
        self._paused_at = self._logged_at = -math.inf

    @contextmanager
    def adapting(self, batch: Batch, outcome: Outcome) -> Iterator[None]:
        """A context for the batch's transaction."""
        began_at = self._runtime.monotonic()
        try:
            yield
        except ClientError:
            self._failed(batch, self._runtime.monotonic() - began_at)
            raise
        self._committed(batch, self._runtime.monotonic() - began_at, outcome.has_work_left)

    def _committed(self, batch: Batch, seconds: float, has_work_left: bool) -> None:
        is_throttled = self._check_throttling()
        slow_seconds = self._timeout_seconds * (_SLOW_SHARE_THROTTLED if is_throttled else _SLOW_SHARE)
        if seconds > slow_seconds:
            self._cut(batch, 2)
        elif seconds < slow_seconds / 2 and self._is_in_the_way(batch, has_work_left):
            growth = _GROWTH_THROTTLED if is_throttled else _GROWTH
            self.size_bytes = min(round(growth * self.size_bytes), self._most_bytes)

    def _is_in_the_way(self, batch: Batch, has_work_left: bool) -> bool:
        is_lowered = self.size_bytes < self._most_bytes
        return is_lowered and (has_work_left or 2 * batch_size_bytes(batch) >= self.size_bytes)

    def _failed(self, batch: Batch, seconds: float) -> None:
        """A quick failure, such as a refusal after a rebalance, says nothing about the size."""
        if self._check_throttling() or seconds > self._timeout_seconds * _SLOW_SHARE:
            self._cut(batch, _CUT_AFTER_TIMEOUT)
            log.info("the next transaction takes at most %s bytes of input", f"{self.size_bytes:,}")

    def _cut(self, batch: Batch, divisor: int) -> None:
        used_bytes = min(batch_size_bytes(batch) or self.size_bytes, self.size_bytes)
        self.size_bytes = min(max(used_bytes // divisor, LEAST_BYTES), self._most_bytes)

    def _check_throttling(self) -> bool:
        """Whether a broker has imposed a pause lately. That is logged now and then."""
        now, paused_seconds = self._runtime.monotonic(), self._client.throttled_seconds
        if paused_seconds > self._paused_seconds:
            self._paused_seconds, self._paused_at = paused_seconds, now
            if now - self._logged_at >= LOG_EVERY_SECONDS:
                self._logged_at = now
                log.warning(
                    "the brokers throttle this replica, for %.1f s so far: it is over a quota. "
                    "Transactions are made as small as they must be",
                    paused_seconds,
                )
        return now - self._paused_at < THROTTLED_FOR_SECONDS
