"""Reading an internal topic up to a known offset."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

from streamnb.transport.kafka.clients.protocol import Client, Partition, Reader
from streamnb.transport.kafka.clients.settings import FETCH_BYTES, SHORT_WAIT_SECONDS
from streamnb.transport.kafka.outage import ReadCallbacks


class Record(NamedTuple):
    """One record of an internal topic."""

    partition: Partition
    offset: int
    timestamp_ms: int
    key: bytes | None
    value: bytes | None

    @property
    def where(self) -> str:
        return f"{self.partition}:{self.offset}"


def fetch_records(reader: Reader, timeout_seconds: float) -> list[Record]:
    return [
        Record(partition, *row)
        for partition, records in reader.fetch(timeout_seconds).items()
        for row in zip(records.offsets, records.timestamps_ms, records.keys, records.values, strict=True)
    ]


def read_until(reader: Reader, ends: Mapping[Partition, int], callbacks: ReadCallbacks) -> Iterator[Record]:
    """Yield records until the positions reach `ends`, as markers take up offsets. Later ones may come too."""
    while any(reader.position(partition) < end for partition, end in ends.items()):
        records = fetch_records(reader, SHORT_WAIT_SECONDS)
        yield from records
        (callbacks.advanced if records else callbacks.waiting)()


def read_range(
    client: Client, starts: Mapping[Partition, int], ends: Mapping[Partition, int], callbacks: ReadCallbacks
) -> Iterator[Record]:
    unread = {partition: start for partition, start in starts.items() if start < ends[partition]}
    if unread:
        with closing(client.reader(unread, FETCH_BYTES)) as reader:
            yield from read_until(reader, {partition: ends[partition] for partition in unread}, callbacks)
