"""Reading and group membership, through kafka-python."""

import sys
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from kafka import ConsumerRebalanceListener, TopicPartition
from kafka.errors import KafkaTimeoutError
from kafka.structs import MemberState

from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Assignment, CommittedOffset, OnWait, Partition, Records
from streamnb.transport.kafka.clients.python.batches import poll_whole_batches, unpack
from streamnb.transport.kafka.clients.python.calls import attempt, within
from streamnb.transport.kafka.clients.settings import CLOSE_SECONDS, milliseconds

_JOIN_POLL_MS = 100
_OFFSETS_WAIT_MS = 1000


class PythonReader:
    """The `Reader` on kafka-python."""

    def __init__(self, consumer: Any, offsets: Mapping[Partition, int]) -> None:
        self._consumer = consumer
        self._partitions = {partition: TopicPartition(*partition) for partition in offsets}
        self._positions = dict(offsets)
        self._doing = f"read {', '.join(sorted({partition.topic for partition in offsets}))}"
        poll_whole_batches(consumer)
        consumer.assign(list(self._partitions.values()))
        for partition, offset in offsets.items():
            consumer.seek(self._partitions[partition], offset)

    def fetch(self, timeout_seconds: float) -> Mapping[Partition, Records]:
        # Take all: a partition with records left over is kept out of the next request, which then waits.
        with attempt(self._doing):
            fetched = self._consumer.poll(milliseconds(timeout_seconds), max_records=sys.maxsize)
        columns = {
            Partition(*partition): Records(*zip(*unpack(polled), strict=True))
            for partition, polled in fetched.items()
        }
        self._positions |= {partition: records.offsets[-1] + 1 for partition, records in columns.items()}
        return columns

    def position(self, partition: Partition) -> int:
        with attempt(self._doing):
            offset = self._consumer.position(self._partitions[partition], timeout_ms=0)
        if offset is not None and offset >= 0:  # or the library is looking for it anew
            self._positions[partition] = offset
        return self._positions[partition]

    def pause(self, partitions: Collection[Partition]) -> None:
        self._consumer.pause(*(self._partitions[partition] for partition in partitions))

    def resume(self, partitions: Collection[Partition]) -> None:
        self._consumer.resume(*(self._partitions[partition] for partition in partitions))

    def close(self) -> None:
        self._consumer.close()


class PythonMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """The `Member` on kafka-python. Its callbacks run on the library's I/O thread, and may not block."""

    def __init__(self, consumer: Any, topics: Sequence[str], timeout_seconds: float) -> None:
        self._consumer = consumer
        self._assignment: Assignment | None = None
        consumer.subscribe(topics, listener=self)
        # A leader without the topics' metadata would assign nothing, and then start the join over.
        try:
            within(timeout_seconds, "list topics", consumer.topics)
        except ClientError:
            self.close()
            raise

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self._assignment = None

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)  # or it would look for a position
        partitions = frozenset(Partition(*partition) for partition in assigned)
        group_metadata = self._consumer.group_metadata()
        self._assignment = Assignment(partitions, group_metadata, group_metadata.generation_id)

    def poll(self, join_seconds: float) -> Assignment | None:
        deadline = time.monotonic() + join_seconds
        with attempt("join the group"):
            if self._current() is not None and not self._consumer._coordinator._heartbeat_enabled:
                self.rejoin()  # a fenced member's heartbeats just stop; its join is refused, with the reason
            self._consumer.poll(0)
            # A join that ends between two polls starts over, so do nothing else meanwhile.
            while self._current() is None and time.monotonic() < deadline:
                if (coordinator := self._consumer._coordinator).rejoining:
                    # Or a join that new partitions began, and that outlasts a poll, would never be finished.
                    coordinator.request_rejoin()
                self._consumer.poll(_JOIN_POLL_MS)
        return self._current()

    def rejoin(self) -> None:
        self._consumer._coordinator.request_rejoin()

    def close(self) -> None:
        with suppress(ClientError):
            within(
                2 * CLOSE_SECONDS, "leave", lambda: self._consumer.close(False, milliseconds(CLOSE_SECONDS))
            )

    def _current(self) -> Assignment | None:
        """The assignment, if still valid. After a stall the generation is -1, which no broker refuses."""
        assignment, now = self._assignment, self._consumer.group_metadata()
        is_member = now.generation_id > 0 and now.state == MemberState.STABLE
        return assignment if assignment and is_member and assignment.group_metadata == now else None


def stable_offsets(
    consumer: Any, partitions: Collection[Partition], on_wait: OnWait
) -> dict[Partition, CommittedOffset]:
    positions, unanswered = {}, list(partitions)
    with closing(consumer), attempt("read the group's offsets"):
        while unanswered:
            on_wait()
            with suppress(KafkaTimeoutError):
                found = consumer.committed(TopicPartition(*unanswered[-1]), True, _OFFSETS_WAIT_MS)
                partition = unanswered.pop()
                if found is not None:
                    positions[partition] = CommittedOffset(found.offset, found.metadata or "")
    return positions
