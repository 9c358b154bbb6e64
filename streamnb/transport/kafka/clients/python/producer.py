"""Writing and transactions, through kafka-python."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, UnknownError

from streamnb.errors import StreamnbError
from streamnb.transport.kafka.background import in_background
from streamnb.transport.kafka.clients.failures import failure
from streamnb.transport.kafka.clients.protocol import CommittedOffset, OffsetRange, Partition, Write
from streamnb.transport.kafka.clients.python.batches import Run, append_after
from streamnb.transport.kafka.clients.python.calls import attempt, within
from streamnb.transport.kafka.clients.python.record_format import without_nulls
from streamnb.transport.kafka.clients.settings import CLOSE_SECONDS


class PythonProducer:
    """The `Producer` on kafka-python."""

    def __init__(
        self, producer: Any, topics: Collection[str], seconds: float, is_transactional: bool
    ) -> None:
        self._producer = producer
        self._seconds = seconds
        self._in_transaction = False
        try:
            with attempt("start a producer"):
                # All at once, since the library leaves 0.1 s between requests for metadata.
                lookups = [in_background(partial(producer.partitions_for, topic)) for topic in topics]
                for lookup in lookups:
                    lookup.result()
                # Only now, with a connection idle. Otherwise it asks a broker at random, which may be frozen.
                if is_transactional:
                    producer.init_transactions()
        except StreamnbError:
            self.close()
            raise

    def begin(self) -> None:
        with attempt("begin a transaction"):
            self._producer.begin_transaction()
        self._in_transaction = True

    def deliver(self, writes: Sequence[Write]) -> list[OffsetRange]:
        with attempt(f"write to {', '.join(sorted({write.topic for write in writes}))}"):
            deliveries = [self._send(write) for write in writes]
            with suppress(UnknownError):  # all that it says of a batch that was split
                self._producer.flush(self._seconds)
        # Neither the flush nor the commit fails for a batch that has passed its delivery timeout.
        for write, runs in zip(writes, deliveries, strict=True):
            for run in runs:
                if (fault := run.fault) is not None:
                    raise failure(f"write to {write.topic}", fault)
        return [OffsetRange(runs[0].offsets.first, runs[-1].offsets.last) for runs in deliveries]

    def commit(self, positions: Mapping[Partition, CommittedOffset], group_metadata: object) -> None:
        offsets = {TopicPartition(*key): OffsetAndMetadata(*position) for key, position in positions.items()}

        def finish() -> None:
            self._producer.send_offsets_to_transaction(offsets, group_metadata)
            self._producer.commit_transaction()

        within(self._seconds, "commit a transaction", finish)
        self._in_transaction = False

    def close(self) -> None:
        if self._in_transaction:
            with suppress(StreamnbError):
                within(CLOSE_SECONDS, "abort", self._producer.abort_transaction)
        try:
            self._producer.close(timeout=0)
        except KafkaError:  # it flushes first, and if that fails it leaves its thread retrying for ever
            self._producer._sender.force_close()
            self._producer._closed = True

    def _send(self, write: Write) -> list[Run]:
        """Send a record, append those after it to its batch until that is full, and so on."""
        count = len(write.values)
        columns = write.values, write.keys or [None] * count, write.headers or [()] * count
        records = list(zip(*columns, strict=True))
        runs, done = [], 0
        while done < count:
            value, key, headers = records[done]
            sent = self._producer.send(write.topic, value, key, without_nulls(headers), write.partition)
            following = range(done + 1, 0 if write.partition is None else count)
            runs.append(append_after(self._producer, sent, map(records.__getitem__, following)))
            done += 1 + runs[-1].appended
        return runs
