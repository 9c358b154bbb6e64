"""Reading an internal topic up to a known offset."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

from streamnb.transport.kafka.clients.protocol import Client, Partition, Reader, Tick
from streamnb.transport.kafka.clients.settings import FETCH_BYTES

# Short, because a fetch that finds only a transaction's marker moves the position and yet goes on waiting.
SHORT_WAIT_SECONDS = 0.02


class Record(NamedTuple):
    partition: Partition
    offset: int
    timestamp_ms: int
    key: bytes | None
    value: bytes | None

    @property
    def where(self) -> str:
        return f"{self.partition}:{self.offset}"


class Progress(NamedTuple):
    """Whom a long read tells that it goes on. Either call may end it, by raising."""

    waiting: Tick
    advanced: Tick


def fetch_records(reader: Reader, timeout_seconds: float) -> list[Record]:
    return [
        Record(partition, *row)
        for partition, records in reader.fetch(timeout_seconds).items()
        for row in zip(records.offsets, records.timestamps_ms, records.keys, records.values, strict=True)
    ]


def read_until(reader: Reader, ends: Mapping[Partition, int], progress: Progress) -> Iterator[Record]:
    """It goes by position, since markers take up offsets. Records past the ends may come too."""
    while any(reader.position(partition) < end for partition, end in ends.items()):
        records = fetch_records(reader, SHORT_WAIT_SECONDS)
        yield from records
        (progress.advanced if records else progress.waiting)()


def read_range(
    client: Client, starts: Mapping[Partition, int], ends: Mapping[Partition, int], progress: Progress
) -> Iterator[Record]:
    unread = {partition: start for partition, start in starts.items() if start < ends[partition]}
    if unread:
        with closing(client.reader(unread, FETCH_BYTES)) as reader:
            yield from read_until(reader, {partition: ends[partition] for partition in unread}, progress)
