"""Reading and group membership, through confluent-kafka."""

import struct
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import wait
from contextlib import closing, suppress
from itertools import groupby

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from streamnb.transport.kafka.background import in_background
from streamnb.transport.kafka.clients.confluent.calls import attempt, describe
from streamnb.transport.kafka.clients.failures import failure
from streamnb.transport.kafka.clients.protocol import Assignment, CommittedOffset, OnWait, Partition, Records
from streamnb.transport.kafka.clients.settings import CLOSE_SECONDS

_FETCH_RECORDS = 20_000
_JOIN_POLL_SECONDS = 0.02
_UNSUBSCRIBE_SECONDS = 0.5
_OFFSETS_WAIT_SECONDS = 1.0
_GROUP_METADATA = struct.Struct("=7si")  # how librdkafka's serialised form begins: a tag, and the generation


class ConfluentReader:
    """The `Reader` on confluent-kafka."""

    def __init__(self, consumer: Consumer, offsets: Mapping[Partition, int], timeout_seconds: float) -> None:
        self._consumer = consumer
        self._positions = dict(offsets)
        topics = sorted({partition.topic for partition in offsets})
        self._doing = f"read {', '.join(topics)}"
        with attempt(self._doing):
            for topic in topics:
                consumer.list_topics(topic, timeout_seconds)  # or it would ask only at its next round
            consumer.assign([TopicPartition(*partition, offset) for partition, offset in offsets.items()])

    def fetch(self, timeout_seconds: float) -> Mapping[Partition, Records]:
        with attempt(self._doing):
            # Asked for many, the library waits until it has them all.
            messages = self._consumer.consume(1, timeout_seconds)
            if messages:
                messages += self._consumer.consume(_FETCH_RECORDS, 0)
        if any(map(Message.error, messages)):
            messages = list(filter(self._is_record, messages))
        grouped: defaultdict[Partition, list[Message]] = defaultdict(list)
        for topic, of_topic in groupby(messages, Message.topic):
            for number, run in groupby(of_topic, Message.partition):
                grouped[_partition(topic, number)] += run
        fetched = {partition: self._columns(run) for partition, run in grouped.items()}
        for partition, records in fetched.items():
            self._advance(partition, records.offsets[-1] + 1)
        return fetched

    def position(self, partition: Partition) -> int:
        return self._positions[partition]

    def pause(self, partitions: Collection[Partition]) -> None:
        self._consumer.pause([TopicPartition(*partition) for partition in partitions])

    def resume(self, partitions: Collection[Partition]) -> None:
        self._consumer.resume([TopicPartition(*partition) for partition in partitions])

    def close(self) -> None:
        _close(self._consumer.close)

    def _columns(self, messages: list[Message]) -> Records:
        with attempt(self._doing):
            headers = [found or () for found in map(Message.headers, messages)]
        return Records(
            list(map(Message.offset, messages)),  # type: ignore[arg-type]
            [stamp for _, stamp in map(Message.timestamp, messages)],
            list(map(Message.key, messages)),
            list(map(Message.value, messages)),
            headers,  # type: ignore[arg-type]
        )

    def _is_record(self, message: Message) -> bool:
        if (error := message.error()) is None:
            return True
        if error.code() == KafkaError._PARTITION_EOF:  # the only sign of markers and aborted records
            self._advance(_partition(message.topic(), message.partition()), message.offset() or 0)
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # a reader has no use for its group
            raise failure(self._doing, describe(error))
        return False

    def _advance(self, partition: Partition, offset: int) -> None:
        self._positions[partition] = max(self._positions[partition], offset)


class ConfluentMember:
    """The `Member` on confluent-kafka."""

    def __init__(self, consumer: Consumer, topics: Sequence[str], is_static: bool) -> None:
        self._consumer = consumer
        self._is_static = is_static
        self._is_in_close = False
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
        _close(self._release)

    def _release(self) -> None:
        """End the consumer, and let no rebalance callback return into the library's `close`.

        The library would then ask the group's handler, which may be ending, and wait for the answer for good
        with the GIL held. That freezes the whole process.
        """
        if not self._is_static:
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
            if event is not None and event.error() is not None:
                raise KafkaException(event.error())

    def _assigned(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        self._block_if_in_close()
        group_metadata = consumer.consumer_group_metadata()
        consumer.assign([])
        _, generation = _GROUP_METADATA.unpack_from(group_metadata)
        partitions = frozenset(Partition(entry.topic, entry.partition) for entry in assigned)
        # After a stall the generation is -1, which a broker would take for a commit from outside any group.
        self._assignment = Assignment(partitions, group_metadata, generation) if generation > 0 else None

    def _revoked(self, consumer: Consumer, revoked: list[TopicPartition]) -> None:
        self._block_if_in_close()
        self._assignment = None


def stable_offsets(
    consumer: Consumer, partitions: Collection[Partition], on_wait: OnWait
) -> dict[Partition, CommittedOffset]:
    request = [TopicPartition(*partition) for partition in partitions]
    with closing(consumer), attempt("read the group's offsets"):
        while (answers := _committed(consumer, request)) is None:
            on_wait()
    return {
        Partition(answer.topic, answer.partition): CommittedOffset(answer.offset, answer.metadata or "")
        for answer in answers
        if answer.offset >= 0
    }


def _committed(consumer: Consumer, request: list[TopicPartition]) -> list[TopicPartition] | None:
    """None if there is no answer yet."""
    try:
        answers = consumer.committed(request, _OFFSETS_WAIT_SECONDS)
        for answer in answers:
            if answer.error is not None:
                raise KafkaException(answer.error)
    except KafkaException as error:
        if error.args[0].code() in (KafkaError._TIMED_OUT, KafkaError.UNSTABLE_OFFSET_COMMIT):
            return None
        raise
    return answers


def _partition(topic: str | None, number: int | None) -> Partition:
    assert topic is not None and number is not None
    return Partition(topic, number)


def _close(close: Callable[[], None]) -> None:
    wait([in_background(close)], CLOSE_SECONDS)  # the library takes no timeout for it
