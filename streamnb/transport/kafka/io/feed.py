"""The records of a set of partitions, as batches: large ones from a backlog, and a trickle at once."""

import math
from collections.abc import Mapping

from streamnb.config.kafka import KafkaSettings
from streamnb.engine.records import Batch, Origin
from streamnb.transport.kafka.clients.protocol import Client, Partition, Records
from streamnb.transport.kafka.clients.settings import SHORT_WAIT_SECONDS
from streamnb.transport.kafka.io.end_offsets import (
    PROBE_VALID_SECONDS,
    EndOffsets,
    HiddenRecords,
    OpenTransactionWait,
)
from streamnb.transport.kafka.io.merge import OwnTimes, PartitionBuffer, merge
from streamnb.transport.kafka.io.schemas import Schemas
from streamnb.transport.kafka.io.source_identity import SourceIdentity
from streamnb.transport.kafka.io.transcoding import TranscodingReader
from streamnb.transport.kafka.outage import OutageDeadline
from streamnb.transport.kafka.runtime import Runtime

PARTITION_FETCH_BYTES = 2**20
BUFFERED_BYTES = 64 * 2**20  # fetched and waiting, beyond which the partitions that are ahead are paused
BACKLOG_RECORDS = 1000  # a fetch this large may well run past what the last probe saw


class Feed:
    """A reader of source partitions, which buffers each and merges them into batches in time order."""

    def __init__(
        self,
        runtime: Runtime,
        client: Client,
        offsets: Mapping[Partition, int],
        labels_topic: str | None,
        settings: KafkaSettings,
        outage: OutageDeadline,
        topic_ids: Mapping[str, int],
        own_times: OwnTimes | None = None,
        schemas: Schemas | None = None,
    ) -> None:
        # Events first, so that one goes before a label of the same millisecond.
        ordered = sorted(offsets, key=lambda partition: (partition.topic == labels_topic, partition.number))
        self._buffers = {
            key: PartitionBuffer(Origin(key.topic, key.number, key.topic == labels_topic)) for key in ordered
        }
        self._runtime = runtime
        self._settings = settings
        self._outage = outage
        self._own_times = own_times
        self._fetched = dict(offsets)
        self._paused: set[Partition] = set()
        self._idle_since: float | None = None
        self._put_back = Batch()
        self._put_back_offsets: dict[Origin, int] = {}
        self._lead_seconds = -math.inf  # of the last fetch's latest merge time over the clock
        self._ends = EndOffsets(runtime, client.admin, ordered, outage)
        self._identity = SourceIdentity(
            runtime, client.admin, {key.topic: topic_ids[key.topic] for key in ordered}, outage
        )
        self._open_transaction = OpenTransactionWait()
        self._hidden = HiddenRecords(self._ends.last)
        self.hold_time = self._hold_time()  # of the last batch
        self._reader = client.reader(offsets, PARTITION_FETCH_BYTES) if offsets else None
        self._transcoding: TranscodingReader | None = None
        if self._reader is not None and schemas is not None:
            self._reader = self._transcoding = TranscodingReader(self._reader, schemas, labels_topic)

    @property
    def hides_records(self) -> bool:
        """Whether an open transaction hides the next records of a partition, or those are still to come."""
        return bool(self._hidden.partitions)

    @property
    def awaits_schemas(self) -> bool:
        return self._transcoding is not None and self._transcoding.is_waiting

    def read(self, timeout_seconds: float, most_bytes: int | None = None) -> Batch:
        """The next batch, of at most `kafka.batch_bytes` unless `most_bytes` is given."""
        if self._put_back.values:
            return self._read_again()
        if not self._identity.is_in_doubt:
            self._fetch(timeout_seconds)
        self._identity.check()
        if self._identity.is_in_doubt:
            return Batch(now=self._runtime.time(), hold_time=self.hold_time)
        # Before and after: the batch that brings the hidden records is held too, as it has yet to be joined.
        hold_time = self._hold_time()
        limits = self._settings.batch_records, most_bytes or self._settings.batch_bytes
        batch = merge(list(self._buffers.values()), self._behind(), *limits)
        self.hold_time = min(hold_time, self._hold_time())
        batch.now, batch.hold_time = self._runtime.time(), self.hold_time
        self._open_transaction.update(self._ends.last, self._buffered_positions())
        idle_since, now, is_caught_up = self._idle_since, self._runtime.monotonic(), self.caught_up()
        # A wait for the schema registry is no outage of Kafka's, as long as that answers.
        if (is_caught_up or (self.awaits_schemas and self._ends.are_fresh)) and not batch.values:
            self._outage.record_success()
        self._idle_since = now if is_caught_up and not self.hides_records else None
        waited_seconds = math.inf if idle_since is None or self._idle_since is None else now - idle_since
        if waited_seconds < PROBE_VALID_SECONDS + timeout_seconds and batch.hold_time == math.inf:
            batch.idle_seconds = waited_seconds
        return batch

    def put_back(self, batch: Batch, taken: int) -> None:
        """Take back all but the first `taken` records of the batch just read. The next read returns them."""
        if taken >= len(batch.values):
            return
        assert batch.keys is not None and batch.headers is not None
        rest = self._put_back = Batch(
            batch.values[taken:],
            batch.origins[taken:],
            batch.offsets[taken:],
            batch.times[taken:],
            keys=batch.keys[taken:],
            headers=batch.headers[taken:],
        )
        self._put_back_offsets = dict(zip(reversed(rest.origins), reversed(rest.offsets), strict=True))
        self._idle_since = None

    def caught_up(self) -> bool:
        has_records = self._put_back.values or any(self._buffers.values()) or self.awaits_schemas
        return (
            self._ends.are_fresh and not self._identity.is_in_doubt and not has_records and not self._behind()
        )

    def confirm_caught_up(self) -> bool:
        """Whether all has been read as of now, and not as of the last probe."""
        now = self._runtime.monotonic()
        self._ends.refresh(at_once=True)
        return self._ends.known_at >= now and self.caught_up()

    def positions(self) -> dict[Partition, int]:
        """The offsets below which every record has been returned in a batch, and not put back."""
        return {
            key: self._put_back_offsets.get(self._buffers[key].origin, offset)
            for key, offset in self._buffered_positions().items()
        }

    def lag(self) -> dict[tuple[str, int], int]:
        """Up to the high watermark, and so with what an open transaction hides."""
        return {
            key: max(self._ends.last.latest[key], self._ends.last.stable[key], self._fetched[key]) - position
            for key, position in self.positions().items()
        }

    def close(self) -> None:
        self._open_transaction.close()
        if self._reader is not None:
            self._reader.close()

    def _read_again(self) -> Batch:
        batch, self._put_back, self._put_back_offsets = self._put_back, Batch(), {}
        self._ends.refresh()
        if self._ends.are_fresh:
            self._outage.record_progress()
        self.hold_time = min(self.hold_time, self._hold_time())
        batch.now, batch.hold_time = self._runtime.time(), self.hold_time
        return batch

    def _buffered_positions(self) -> dict[Partition, int]:
        return {
            key: buffer.first_offset if buffer else self._fetched[key]
            for key, buffer in self._buffers.items()
        }

    def _hold_time(self) -> float:
        """Find the partitions that hide records, and return the earliest time that they have reached."""
        self._hidden.take_probe(self._ends.last, [key for key, buffer in self._buffers.items() if buffer])
        self._hidden.update(self._buffered_positions())
        return min((self._buffers[key].handed_time for key in self._hidden.partitions), default=math.inf)

    def _behind(self) -> list[PartitionBuffer]:
        ends = self._ends.last.stable
        return [buffer for key, buffer in self._buffers.items() if self._fetched[key] < ends[key]]

    def _fetch(self, timeout_seconds: float) -> None:
        self._ends.refresh()
        if self._reader is None:
            self._runtime.sleep(timeout_seconds)
            return
        least_settled = min((buffer.settled for buffer in self._behind()), default=math.inf)
        if not least_settled:
            timeout_seconds = min(timeout_seconds, SHORT_WAIT_SECONDS)
        elif any(self._buffers.values()):
            if least_settled >= self._settings.batch_records:
                return  # a whole batch is at hand
            timeout_seconds = 0
        self._pause_those_ahead()
        fetched, now = self._reader.fetch(timeout_seconds), self._runtime.time()
        self._identity.fetched(fetched)
        for partition, records in fetched.items():
            self._buffers[partition].extend(records, now, self._own_times, self._transcoding is not None)
        self._fetched = {partition: self._reader.position(partition) for partition in self._buffers}
        if fetched and self._outruns_probe(fetched, now) and len(self._buffers) > max(1, len(self._behind())):
            self._ends.refresh(at_once=True)

    def _outruns_probe(self, fetched: Mapping[Partition, Records], now: float) -> bool:
        """Whether the records are so many, or so much later, that a quiet partition may have earlier ones."""
        lead_seconds = max(self._buffers[key].merge_times[-1] for key in fetched) - now
        has_jumped = lead_seconds > self._lead_seconds + PROBE_VALID_SECONDS
        self._lead_seconds = lead_seconds
        return has_jumped or sum(len(records.offsets) for records in fetched.values()) >= BACKLOG_RECORDS

    def _pause_those_ahead(self) -> None:
        assert self._reader is not None
        # One with nothing settled is never paused, since the merge may be waiting for its next records.
        buffered = {key: int(each.sizes_bytes.sum()) for key, each in self._buffers.items() if each.settled}
        share_bytes = BUFFERED_BYTES // len(self._buffers)
        paused = {key for key in self._paused if buffered.get(key, 0) > share_bytes // 2}
        if sum(buffered.values()) > BUFFERED_BYTES:
            paused |= {key for key, size_bytes in buffered.items() if size_bytes > share_bytes}
        if paused != self._paused:
            self._reader.pause(paused - self._paused)
            self._reader.resume(self._paused - paused)
            self._paused = paused
