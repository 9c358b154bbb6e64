"""Writing and transactions, through confluent-kafka."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import islice, repeat
from typing import Any

from confluent_kafka import KafkaError, Message, Producer, TopicPartition

from streamnb.errors import StreamnbError
from streamnb.transport.kafka.clients.confluent.calls import attempt, describe, within
from streamnb.transport.kafka.clients.failures import failure
from streamnb.transport.kafka.clients.protocol import CommittedOffset, OffsetRange, Partition, Write
from streamnb.transport.kafka.clients.settings import CLOSE_SECONDS

_BY_KEY = -1


class _DeliveryReport:
    """The offsets and the first error that the brokers reported for one write."""

    def __init__(self) -> None:
        self.offsets: list[Any] = []
        self.error: KafkaError | None = None

    def add(self, error: KafkaError | None, message: Message) -> None:
        self.offsets.append(message.offset())
        if self.error is None:
            self.error = error


class ConfluentProducer:
    """The `Producer` on confluent-kafka."""

    def __init__(
        self, producer: Producer, topics: Collection[str], seconds: float, is_transactional: bool
    ) -> None:
        self._producer = producer
        self._seconds = seconds
        self._in_transaction = False
        with attempt("start a producer"):
            for topic in topics:
                producer.list_topics(topic, seconds)  # or the first write would wait for its next round
        if is_transactional:
            within(seconds, "start a producer", lambda: producer.init_transactions(seconds))

    def begin(self) -> None:
        with attempt("begin a transaction"):
            self._producer.begin_transaction()
        self._in_transaction = True

    def deliver(self, writes: Sequence[Write]) -> list[OffsetRange]:
        doing = f"write to {', '.join(sorted({write.topic for write in writes}))}"
        with attempt(doing):
            deliveries = [self._send(write) for write in writes]
            if self._producer.flush(self._seconds):
                raise failure(doing, "no answer in time")
        for write, delivery in zip(writes, deliveries, strict=True):
            if delivery.error is not None:
                raise failure(f"write to {write.topic}", describe(delivery.error))
        return [OffsetRange(delivery.offsets[0], delivery.offsets[-1]) for delivery in deliveries]

    def commit(self, positions: Mapping[Partition, CommittedOffset], group_metadata: object) -> None:
        offsets = [TopicPartition(*partition, *position) for partition, position in positions.items()]

        def finish() -> None:
            self._producer.send_offsets_to_transaction(offsets, group_metadata, self._seconds)
            self._producer.commit_transaction(self._seconds)

        within(self._seconds, "commit a transaction", finish)
        self._in_transaction = False

    def close(self) -> None:
        """Drop unsent records and abort. The library's own `close` would wait for a broker that is gone."""
        with suppress(StreamnbError), attempt("abort"):
            # Version 2.16 inverts this flag. With False it holds the GIL for as long as a DNS lookup takes.
            self._producer.purge(blocking=True)
            if self._in_transaction:
                within(CLOSE_SECONDS, "abort", lambda: self._producer.abort_transaction(CLOSE_SECONDS))

    def _send(self, write: Write) -> _DeliveryReport:
        delivery = _DeliveryReport()
        produce, topic = self._producer.produce, write.topic
        partition = _BY_KEY if write.partition is None else write.partition
        rows: Any = zip(write.values, write.keys or repeat(None), write.headers or repeat(()), strict=False)
        # A report costs as much as the record, and a transaction cannot commit without all its records.
        unreported = max(len(write.values) - 2, 0) if self._in_transaction else 0
        for count, report in ((1, delivery.add), (unreported, None), (None, delivery.add)):
            for value, key, headers in islice(rows, count):
                produce(topic, value, key, partition, report, None, 0, headers or None)
        return delivery
