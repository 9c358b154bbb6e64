"""The latest records of a topic, read with no group, so that nothing on the cluster changes."""

import logging
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice

from streamnb.config import Config
from streamnb.engine.records import Batch, Headers, Origin, Unreadable
from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.addresses import KafkaAddress
from streamnb.transport.kafka.clients.protocol import Client, Partition, Records
from streamnb.transport.kafka.clients.settings import SHORT_WAIT_SECONDS
from streamnb.transport.kafka.outage import retry_until_ready
from streamnb.transport.kafka.runtime import SYSTEM, Runtime
from streamnb.transport.kafka.topics import partitions_of, require_topic
from streamnb.transport.registry import open_transcoder
from streamnb.transport.registry.framing import KEY_HEADER, VALUE_HEADER, find_frames

SAMPLED_RECORDS = 20_000  # shared evenly among the partitions
WAIT_SECONDS = 30.0
_PARTITION_BYTES = 256 * 2**10
_DECODED_AT_ONCE = 64  # a small record can stand for a large one

log = logging.getLogger(__name__)


def sample_topic(address: KafkaAddress, config: Config, runtime: Runtime = SYSTEM) -> Iterator[Batch]:
    """Yield the latest committed records of every partition, as JSON if the config has a registry."""
    transcoder = open_transcoder(config)

    def as_json(
        column: Sequence[bytes | None], headers: Sequence[Headers], header: str
    ) -> Iterator[bytes | Unreadable | None]:
        if transcoder is None:
            return iter(column)
        frames = find_frames(column, headers, header)
        return transcoder.decode(column, frames, transcoder.look_up(frames.schema_ids(), runtime.sleep))

    with closing(runtime.connect(address.servers, config.kafka)) as client:
        for partition, records in _latest_records(runtime, client, address):
            values = as_json(records.values, records.headers, VALUE_HEADER)
            keys = as_json(records.keys, records.headers, KEY_HEADER)
            for start in range(0, len(records.offsets), _DECODED_AT_ONCE):
                rows = slice(start, start + _DECODED_AT_ONCE)
                offsets = records.offsets[rows]
                yield Batch(
                    list(islice(values, len(offsets))),
                    [Origin(*partition)] * len(offsets),
                    offsets,
                    keys=[key if isinstance(key, bytes) else None for key in islice(keys, len(offsets))],
                    headers=records.headers[rows],
                )


def _latest_records(
    runtime: Runtime, client: Client, address: KafkaAddress
) -> Iterator[tuple[Partition, Records]]:
    partitions = partitions_of(address.topic, require_topic(client.admin, address))
    firsts = retry_until_ready(runtime, lambda: client.admin.offsets(partitions, "earliest"))
    ends = retry_until_ready(runtime, lambda: client.admin.offsets(partitions, "stable"))
    share = max(SAMPLED_RECORDS // len(partitions), 1)
    starts = {partition: max(firsts[partition], ends[partition] - share) for partition in partitions}
    deadline = runtime.monotonic() + WAIT_SECONDS
    found = yield from _read(runtime, client, starts, ends, share, deadline)
    if not found:  # the latest offsets may all be of aborted records and transactions' markers
        found = yield from _read(runtime, client, firsts, starts, share, deadline)
    if runtime.monotonic() > deadline:
        if not found:
            raise StreamnbError(f"{address} gave no records in {WAIT_SECONDS:g} s")
        log.warning("%s: the sample is the %d records that came in %g s", address, found, WAIT_SECONDS)
    if not found:
        raise UsageError(f"the topic {address.topic} is empty: it has no committed records to sample")


def _read(
    runtime: Runtime,
    client: Client,
    starts: Mapping[Partition, int],
    ends: Mapping[Partition, int],
    share: int,
    deadline: float,
) -> Generator[tuple[Partition, Records], None, int]:
    """Read each partition to its end or until it has given its share, and return the number of records."""
    unread = {partition: start for partition, start in starts.items() if start < ends[partition]}
    counts = dict.fromkeys(unread, 0)
    if not unread:
        return 0
    with closing(client.reader(dict(unread), _PARTITION_BYTES)) as reader:
        while unread and runtime.monotonic() <= deadline:
            for partition, records in reader.fetch(SHORT_WAIT_SECONDS).items():
                counts[partition] += len(records.offsets)
                yield partition, records
            for partition in list(unread):
                if counts[partition] >= share or reader.position(partition) >= ends[partition]:
                    reader.pause([partition])
                    del unread[partition]
    return sum(counts.values())
