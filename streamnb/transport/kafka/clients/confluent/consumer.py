"""Reading records and committed offsets, through confluent-kafka."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import closing
from itertools import groupby

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from streamnb.transport.kafka.clients.confluent.calls import attempt, close_in_time, describe
from streamnb.transport.kafka.clients.failures import failure
from streamnb.transport.kafka.clients.protocol import CommittedOffset, OnWait, Partition, Records

_FETCH_RECORDS = 20_000
_OFFSETS_WAIT_SECONDS = 1.0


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
        close_in_time(self._consumer.close)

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
