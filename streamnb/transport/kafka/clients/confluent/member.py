"""Group membership, through confluent-kafka."""

import logging
import struct
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from streamnb.transport.kafka.clients.confluent.calls import attempt, close_in_time
from streamnb.transport.kafka.clients.protocol import Assignment, Partition

log = logging.getLogger(__name__)

_JOIN_POLL_SECONDS = 0.02
_UNSUBSCRIBE_SECONDS = 0.5
_GROUP_METADATA = struct.Struct("=7si")  # how librdkafka's serialised form begins: a tag, and the generation


class ConfluentMember:
    """The `Member` on confluent-kafka.

    A static member has `registered_id`, which asks the coordinator what member id goes with its instance now.
    """

    def __init__(
        self,
        open_consumer: Callable[[], Consumer],
        topics: Sequence[str],
        registered_id: Callable[[], str | None] | None,
    ) -> None:
        self._open_consumer, self._registered_id = open_consumer, registered_id
        self._consumer = open_consumer()
        self._is_in_close = False
        self._member_id: str | None = None  # at the last assignment
        self._fatal_error: KafkaError | None = None  # the library reports it only once
        self._assignment: Assignment | None = None
        self._topics = list(topics)
        self.rejoin()

    def rejoin(self) -> None:
        with attempt("join the group"):
            self._consumer.subscribe(self._topics, on_assign=self._assigned, on_revoke=self._revoked)

    def poll(self, join_seconds: float) -> Assignment | None:
        deadline = time.monotonic() + join_seconds
        self._serve(0)
        while self._assignment is None and time.monotonic() < deadline:
            self._serve(_JOIN_POLL_SECONDS)
        return self._assignment

    def close(self) -> None:
        close_in_time(self._release)

    def _release(self) -> None:
        """End the consumer, and let no rebalance callback return into the library's `close`.

        The library would then ask the group's handler, which may be ending, and wait for the answer for good
        with the GIL held. That freezes the whole process.
        """
        if self._registered_id is None:
            self._leave()
        del self._consumer  # the only reference; the library's destructor calls nothing back

    def _leave(self) -> None:
        deadline = time.monotonic() + _UNSUBSCRIBE_SECONDS
        with suppress(KafkaException):
            self._consumer.unsubscribe()  # so that the revocation is served here
            while time.monotonic() < deadline:
                if self._consumer.poll(_JOIN_POLL_SECONDS) is None and not self._consumer.memberid():
                    break
        self._is_in_close = True
        self._consumer.close()  # during a join, nothing else sends the request to leave

    def _block_if_in_close(self) -> None:
        """Give up this background thread, if a callback has come in the instant before `close`."""
        if self._is_in_close:
            threading.Event().wait()

    def _serve(self, seconds: float) -> None:
        with attempt("join the group"):
            event = self._consumer.poll(seconds)
            if event is not None and (error := event.error()) is not None:
                if error.code() != KafkaError._FATAL:
                    raise KafkaException(error)
                self._fatal_error = error
            if self._fatal_error is not None:
                if not self._has_fenced_itself():
                    raise KafkaException(self._fatal_error)
                self._reopen()

    def _has_fenced_itself(self) -> bool:
        """Whether the fatal error is the library's own doing (its issue 3437).

        When a session times out it forgets its member id, and heartbeats without one until it is polled. A
        coordinator that still has the old id takes that for a second member with the same instance.
        """
        if self._registered_id is None or self._consumer.memberid():
            return False
        return self._registered_id() in (self._member_id, None)

    def _reopen(self) -> None:
        log.warning("the session timed out with no answer from the group's coordinator; joining again")
        ended, self._consumer = [self._consumer], self._open_consumer()
        self._assignment = self._fatal_error = None
        close_in_time(ended.clear)  # the destructor may be slow
        self.rejoin()

    def _assigned(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        self._block_if_in_close()
        group_metadata = consumer.consumer_group_metadata()
        consumer.assign([])
        self._member_id = consumer.memberid()
        _, generation = _GROUP_METADATA.unpack_from(group_metadata)
        partitions = frozenset(Partition(entry.topic, entry.partition) for entry in assigned)
        # After a stall the generation is -1, which a broker would take for a commit from outside any group.
        self._assignment = Assignment(partitions, group_metadata, generation) if generation > 0 else None

    def _revoked(self, consumer: Consumer, revoked: list[TopicPartition]) -> None:
        self._block_if_in_close()
        self._assignment = None
