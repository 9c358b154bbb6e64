"""The records of a set of partitions, as batches: large ones from a backlog, and a trickle at once."""

import math
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial

from streamnb.config.kafka import KafkaSettings
from streamnb.engine.records import Batch, Origin
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Admin, Client, Partition
from streamnb.transport.kafka.clients.settings import SHORT_WAIT_SECONDS
from streamnb.transport.kafka.io.merge import OwnTimes, PartitionBuffer, merge
from streamnb.transport.kafka.outage import OutageDeadline
from streamnb.transport.kafka.runtime import Runtime

PARTITION_FETCH_BYTES = 2**20
BUFFERED_BYTES = 64 * 2**20  # fetched and waiting, beyond which the partitions that are ahead are paused
PROBE_EVERY_SECONDS = 1.0
PROBE_VALID_SECONDS = 3.0
BACKLOG_RECORDS = 1000  # a fetch this large may well run past what the last probe saw


class EndOffsets:
    """The partitions' last stable offsets, probed in the background. A probe also shows an outage."""

    def __init__(
        self, runtime: Runtime, admin: Admin, partitions: list[Partition], outage: OutageDeadline
    ) -> None:
        self._runtime = runtime
        self._ask = partial(admin.offsets, partitions, "stable")
        self._outage = outage
        self._asked_at = self.known_at = self._runtime.monotonic()
        self._probe: Future[dict[Partition, int]] | None = None
        self.offsets = self._ask()

    @property
    def are_fresh(self) -> bool:
        return self._runtime.monotonic() - self.known_at < PROBE_VALID_SECONDS

    def refresh(self, at_once: bool = False) -> None:
        self._collect()
        if self._probe is None and (
            at_once or self._runtime.monotonic() - self._asked_at > PROBE_EVERY_SECONDS
        ):
            self._asked_at, self._probe = self._runtime.monotonic(), self._runtime.spawn(self._ask)
        if self._probe is not None and (at_once or not self.are_fresh):
            self._runtime.wait(self._probe, PROBE_EVERY_SECONDS if at_once else SHORT_WAIT_SECONDS)
            self._collect()

    def _collect(self) -> None:
        if self._probe is not None and self._probe.done():
            probe, self._probe = self._probe, None
            try:
                self.offsets, self.known_at = probe.result(), self._asked_at
            except ClientError as error:
                self._outage.record_failure(str(error))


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
        own_times: OwnTimes | None = None,
    ) -> None:
        # Events first, so that one goes before a label of the same millisecond.
        ordered = sorted(offsets, key=lambda partition: (partition.topic == labels_topic, partition.number))
        self._buffers = {
            key: PartitionBuffer(Origin(key.topic, key.number, key.topic == labels_topic)) for key in ordered
        }
        self._runtime = runtime
        self._settings = settings
        self._outage = outage
        self._own_times = own_times if len(offsets) > 1 else None
        self._fetched = dict(offsets)
        self._paused: set[Partition] = set()
        self._idle_since: float | None = None
        self._ends = EndOffsets(runtime, client.admin, ordered, outage)
        self._reader = client.reader(offsets, PARTITION_FETCH_BYTES) if offsets else None

    def read(self, timeout_seconds: float) -> Batch:
        self._fetch(timeout_seconds)
        limits = self._settings.batch_records, self._settings.batch_bytes
        batch = merge(list(self._buffers.values()), self._behind(), *limits)
        batch.now = self._runtime.time()
        idle_since, now = self._idle_since, self._runtime.monotonic()
        self._idle_since = now if self.caught_up() else None
        if not batch.values and self._idle_since is not None:
            self._outage.record_success()
            if idle_since is not None and now - idle_since < PROBE_VALID_SECONDS + timeout_seconds:
                batch.idle_seconds = now - idle_since
        return batch

    def caught_up(self) -> bool:
        return self._ends.are_fresh and not self._behind() and not any(self._buffers.values())

    def confirm_caught_up(self) -> bool:
        """Whether all has been read as of now, and not as of the last probe."""
        now = self._runtime.monotonic()
        self._ends.refresh(at_once=True)
        return self._ends.known_at >= now and self.caught_up()

    def positions(self) -> dict[Partition, int]:
        """The offsets below which every record has been returned in a batch."""
        return {
            key: buffer.first_offset if buffer else self._fetched[key]
            for key, buffer in self._buffers.items()
        }

    def lag(self) -> dict[tuple[str, int], int]:
        return {
            key: max(self._ends.offsets[key], self._fetched[key]) - position
            for key, position in self.positions().items()
        }

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()

    def _behind(self) -> list[PartitionBuffer]:
        return [
            buffer for key, buffer in self._buffers.items() if self._fetched[key] < self._ends.offsets[key]
        ]

    def _fetch(self, timeout_seconds: float) -> None:
        self._ends.refresh()
        if self._reader is None:
            self._runtime.sleep(timeout_seconds)
            return
        behind = self._behind()
        if not all(behind):
            timeout_seconds = min(timeout_seconds, SHORT_WAIT_SECONDS)
        elif any(self._buffers.values()):
            if min(map(len, behind), default=math.inf) >= self._settings.batch_records:
                return  # a whole batch is at hand
            timeout_seconds = 0
        self._pause_those_ahead()
        fetched, now = self._reader.fetch(timeout_seconds), self._runtime.time()
        for partition, records in fetched.items():
            self._buffers[partition].extend(records, now, self._own_times)
        self._fetched = {partition: self._reader.position(partition) for partition in self._buffers}
        is_backlog = sum(len(records.offsets) for records in fetched.values()) >= BACKLOG_RECORDS
        if is_backlog and len(self._buffers) > max(1, len(self._behind())):
            self._ends.refresh(at_once=True)

    def _pause_those_ahead(self) -> None:
        assert self._reader is not None
        buffered = {key: int(buffer.sizes_bytes.sum()) for key, buffer in self._buffers.items() if buffer}
        share_bytes = BUFFERED_BYTES // len(self._buffers)
        paused = {key for key in self._paused if buffered.get(key, 0) > share_bytes // 2}
        if sum(buffered.values()) > BUFFERED_BYTES:
            paused |= {key for key, size_bytes in buffered.items() if size_bytes > share_bytes}
        if paused != self._paused:
            self._reader.pause(paused - self._paused)
            self._reader.resume(self._paused - paused)
            self._paused = paused
