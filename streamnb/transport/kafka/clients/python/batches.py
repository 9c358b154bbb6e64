"""Reading and filling kafka-python's record batches whole, through its private attributes.

The library builds several objects for each record, which costs more than scoring it. Only that step is
replaced. Checksums, compression, aborted transactions, sequence numbers and retries remain the library's.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

from streamnb.transport.kafka.clients.protocol import OffsetRange
from streamnb.transport.kafka.clients.python.record_format import (
    FetchedRecord,
    OutgoingRecord,
    decode_records,
    encode_records,
)


class Run(NamedTuple):
    """Consecutive records of one batch. Unless it was split, they share the outcome of the first."""

    first: Any  # the future that `send` returned
    batch_future: Any
    appended: int = 0  # records after the first

    @property
    def fault(self) -> str | None:
        """Why the broker may not have all the records, or None if it has."""
        has_succeeded = self.first.succeeded()  # asked first, since after that the batch cannot be split
        if self.first._produce_future is not self.batch_future:
            return "batch size too large"  # the library has split it, and tracks only the records it knows
        return None if has_succeeded else str(self.first.exception or "no answer in time")

    @property
    def offsets(self) -> OffsetRange:
        first = self.first.value.offset  # -1 if the broker had the batch already, and no longer knows where
        return OffsetRange(first, first if first < 0 else first + self.appended)


def append_after(producer: Any, sent: Any, records: Iterable[OutgoingRecord]) -> Run:
    """Append as many records as fit to the batch that ends in `sent`, the future of the latest `send`."""
    accumulator, batch_future = producer._accumulator, sent._produce_future
    partition = batch_future.topic_partition
    with accumulator._tp_lock(partition):
        waiting = accumulator._batches[partition]
        if not waiting or waiting[-1].produce_future is not batch_future or waiting[-1].records.is_full():
            return Run(sent, batch_future)  # a batch that has been sent once counts as full
        batch = waiting[-1].records
        builder = batch._builder
        timestamp_delta_ms = builder._max_timestamp - builder._first_timestamp
        room_bytes = builder._batch_size - builder.size()
        encoded = encode_records(records, batch.next_offset(), timestamp_delta_ms, room_bytes)
        builder._buffer += b"".join(encoded)
        builder._num_records += len(encoded)
        builder._last_offset += len(encoded)
        batch.skip(len(encoded))
    return Run(sent, batch_future, len(encoded))


def poll_whole_batches(consumer: Any) -> None:
    """Have `poll` return one item for each record batch. `unpack` turns the items into records."""
    consumer._fetcher.PartitionRecords = _FetchedPartition


def unpack(polled: Sequence[Any]) -> list[FetchedRecord]:
    records: list[FetchedRecord] = []
    for item in polled:
        if isinstance(item.value, list):
            records += item.value
        else:
            records.append((item.offset, item.timestamp, item.key, item.value, item.headers))
    return records


class _FetchedPartition(Fetcher.PartitionRecords):  # type: ignore[misc]
    """One partition of a fetch response, whose batches are read whole."""

    def _unpack_records(self, partition: Any, records: Any, *deserializers: Any) -> Any:
        return super()._unpack_records(partition, _Batches(records, self.fetch_offset), *deserializers)


class _Batches(NamedTuple):
    """A response's batches. Markers, older formats and a batch that is entered midway stay as they are."""

    records: Any
    fetch_offset: int

    def next_batch(self) -> Any:
        batch = self.records.next_batch()
        is_data = isinstance(batch, DefaultRecordBatch) and not batch.is_control_batch
        if is_data and batch.base_offset >= self.fetch_offset:
            batch.__class__ = _WholeBatch
        return batch


class _WholeBatch(DefaultRecordBatch):  # type: ignore[misc]
    """A batch that iterates as one record, with its last record's offset and all its records as the value."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        self._maybe_uncompress()
        data = bytes(memoryview(self._buffer)[self._pos :])
        try:
            records = decode_records(data, self.records_count, self.base_offset, self.first_timestamp)
        except (ValueError, IndexError):
            return self  # the library reads up to the fault, and names it
        if self.timestamp_type == self.LOG_APPEND_TIME:
            records = [(offset, self.max_timestamp, *rest) for offset, _, *rest in records]  # type: ignore[misc]
        if not records:  # compaction has removed them all
            return iter(())
        offset, timestamp_ms = records[-1][:2]
        return iter([DefaultRecord(len(data), offset, timestamp_ms, self.timestamp_type, None, records, ())])
