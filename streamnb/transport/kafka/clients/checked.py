"""The client as the transport sees it: every offset is checked, and questions outlast a change of leader.

Only calls that are safe to repeat are tried again. A failed write or commit still ends in a restore.
"""

import logging
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, Protocol

from streamnb.config.kafka import KafkaSettings
from streamnb.transport.kafka.background import Result
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.offsets import check_listed, check_offset
from streamnb.transport.kafka.clients.protocol import (
    Admin,
    Client,
    CommittedOffset,
    Member,
    OffsetQuery,
    OffsetRange,
    OnWait,
    Partition,
    Producer,
    Reader,
    SizeLimits,
    TopicDescription,
    Write,
)
from streamnb.waits import waiting_for

log = logging.getLogger(__name__)

RETRY_SECONDS = 30.0  # a stock cluster replaces a dead leader after 9 s, and later if the controller died too
_OUTAGE_SHARE = 0.25  # so that the outage's deadline learns of the cause before it passes
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1.0
_QUIET_SECONDS = 1.0  # a miss that is over sooner, as with a topic just made, is not worth a warning


class Clock(Protocol):
    """The part of the runtime that retries need."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...


class _Retries:
    """Repeats a call after a retriable failure, with growing pauses, for a limited time."""

    def __init__(self, clock: Clock, limit_seconds: float) -> None:
        self._clock, self._limit_seconds = clock, limit_seconds
        self._logged: set[str] = set()  # since the last success, as several threads may meet one fault

    def __call__(self, call: Callable[[], Result], on_wait: OnWait = lambda: None) -> Result:
        began_at = self._clock.monotonic()
        try:
            return call()
        except ClientError as error:
            miss = error
        pause_seconds = _FIRST_PAUSE_SECONDS
        with waiting_for("kafka", f"Kafka: {miss}"):
            while (waited_seconds := self._clock.monotonic() - began_at) < self._limit_seconds:
                doing = str(miss).partition(":")[0]  # the rest changes from try to try
                if waited_seconds >= _QUIET_SECONDS and doing not in self._logged:
                    self._logged.add(doing)
                    log.warning("%s; asking again", miss)
                on_wait()
                self._clock.sleep(pause_seconds)
                pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)
                try:
                    result = call()
                except ClientError as error:
                    miss = error
                else:
                    self._logged.clear()
                    return result
        raise miss


class _Wrapper:
    """An object that passes on whatever it does not define itself."""

    def __init__(self, inner: object) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


class CheckedClient(_Wrapper):
    """A `Client` around a library's."""

    _inner: Client

    def __init__(self, client: Client, clock: Clock, settings: KafkaSettings) -> None:
        super().__init__(client)
        self._retry = _Retries(clock, min(RETRY_SECONDS, _OUTAGE_SHARE * settings.outage_seconds))
        self.admin: Admin = _CheckedAdmin(client.admin, self._retry)

    def reader(self, offsets: Mapping[Partition, int], partition_bytes: int) -> Reader:
        for partition, offset in offsets.items():  # to a library, a negative one means the start or the end
            check_offset("open a reader", partition, offset)
        return self._retry(lambda: self._inner.reader(offsets, partition_bytes))

    def member(self, group: str, instance: str | None, topics: Sequence[str]) -> Member:
        return self._retry(lambda: self._inner.member(group, instance, topics))

    def producer(self, topics: Collection[str], limits: SizeLimits, transactional_id: str | None) -> Producer:
        return _CheckedProducer(self._retry(lambda: self._inner.producer(topics, limits, transactional_id)))

    def committed(
        self, group: str, partitions: Collection[Partition], on_wait: OnWait
    ) -> dict[Partition, CommittedOffset]:
        def ask(asked: Collection[Partition]) -> dict[Partition, CommittedOffset]:
            found = self._inner.committed(group, asked, on_wait)
            for partition, position in found.items():
                check_offset("read the group's offsets", partition, position.offset)
            return found

        found = self._retry(lambda: ask(partitions), on_wait)
        # "None committed" and "invalid" are one value to the libraries, so it is believed the second time.
        if absent := [partition for partition in partitions if partition not in found]:
            found |= self._retry(lambda: ask(absent), on_wait)
        return found


class _CheckedAdmin(_Wrapper):
    """An `Admin` whose questions are asked again after a miss."""

    _inner: Admin

    def __init__(self, admin: Admin, retry: _Retries) -> None:
        super().__init__(admin)
        self._retry = retry

    def identity(self) -> Hashable:
        return self._retry(self._inner.identity)

    def describe(self, topic: str) -> TopicDescription | None:
        return self._retry(lambda: self._inner.describe(topic))

    def settings(self, topic: str) -> dict[str, str]:
        return self._retry(lambda: self._inner.settings(topic))

    def offsets(self, partitions: Collection[Partition], query: OffsetQuery) -> dict[Partition, int]:
        def ask() -> dict[Partition, int]:
            found = self._inner.offsets(partitions, query)
            check_listed(found, partitions, query)
            return found

        return self._retry(ask)

    def members(self, group: str) -> int:
        return self._retry(lambda: self._inner.members(group))

    def committed_partitions(self, group: str) -> frozenset[Partition]:
        return self._retry(lambda: self._inner.committed_partitions(group))


class _CheckedProducer(_Wrapper):
    """A `Producer` that fails if a write is acknowledged without its offsets, as a repeated one may be."""

    _inner: Producer

    def deliver(self, writes: Sequence[Write]) -> list[OffsetRange]:
        ranges = self._inner.deliver(writes)
        for write, written in zip(writes, ranges, strict=True):
            for offset in written if write.needs_offsets else ():
                check_offset(f"write to {write.topic}", "a record", offset)
        return ranges
