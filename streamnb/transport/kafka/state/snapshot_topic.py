"""The snapshots topic: manifests in one partition and chunks in the other, so that a listing is cheap.

A snapshot is written without a transaction, which would hold up every restore if its writer died: first a
manifest that announces it, then the chunks, then the manifest that makes it count. Its writer need not be
fenced either, since a snapshot is true of its journal offset whoever wrote it, and whenever.
"""

import logging
import re
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from streamnb.errors import StateError
from streamnb.state.framing import LaterFormatError
from streamnb.state.snapshot import Snapshot, decode_snapshot, encode_snapshot
from streamnb.state.store import SnapshotInfo, expired, snapshot_name
from streamnb.transport.kafka.clients.protocol import Client, Producer, SizeLimits, Write
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.state.formats import Manifest, decode, encode, split_into_chunks
from streamnb.transport.kafka.state.reading import read_range
from streamnb.transport.kafka.state.replica_settings import SensorIds, snapshot_sensor_ids
from streamnb.transport.kafka.topics import RECORD_BYTES, InternalTopics

log = logging.getLogger(__name__)

ABANDONED_SECONDS = 3600.0  # after which a snapshot that is still unfinished is deleted
JOURNAL_GRACE_SECONDS = 600.0  # for a replica that is restoring from a snapshot just superseded
# Under a quota, the pause that a chunk earns falls on the daemon's transactions too, and must fit in one.
_CHUNK_BYTES, _CHUNK_BYTES_THROTTLED = 128 * 2**10, 32 * 2**10
_REST_PER_PAUSE = 2  # which leaves the transactions at least half of a quota

_KEY = re.compile(rb"(\d{1,9})/([0-9T.Z]+)")


class StoredSnapshot(NamedTuple):
    """A snapshot in the topic, known by its key and its manifest."""

    era: int  # counts imports and rollbacks, each of which supersedes all before it
    name: str
    manifest: Manifest

    @property
    def key(self) -> str:
        return f"{self.era}/{self.name}"

    @property
    def chunk_keys(self) -> list[bytes]:
        return [f"{self.key}/{index}".encode() for index in range(self.manifest.chunks)]

    def has_sensors(self, sensors: SensorIds) -> bool:
        return self.manifest.sensors is None or sensors <= self.manifest.sensors

    @property
    def info(self) -> SnapshotInfo:
        manifest = self.manifest
        return SnapshotInfo(
            self.name, manifest.taken_at, manifest.size_bytes, manifest.learned, manifest.epoch
        )


class SnapshotListing(NamedTuple):
    """All the snapshots that the topic has manifests for."""

    finished: list[StoredSnapshot]  # by era and journal offset, and not by when they were written
    unfinished: list[StoredSnapshot]
    era: int | None  # the latest, even if its manifest is damaged; None if there is no snapshot

    @property
    def current(self) -> list[StoredSnapshot]:
        """The snapshots of the latest era, which the journal leads on from; the furthest first."""
        return [stored for stored in reversed(self.finished) if stored.era == self.era]


class SnapshotTopic:
    """The reader and writer of a group's snapshots."""

    def __init__(self, client: Client, topics: InternalTopics) -> None:
        self._client = client
        self._topics = topics

    def listing(self, callbacks: ReadCallbacks) -> SnapshotListing:
        admin, partitions = self._client.admin, [self._topics.manifests]
        starts, ends = admin.offsets(partitions, "earliest"), admin.offsets(partitions, "latest")
        latest = {record.key: record for record in read_range(self._client, starts, ends, callbacks)}
        finished: list[StoredSnapshot] = []
        unfinished: list[StoredSnapshot] = []
        eras = []
        for key, record in latest.items():
            if record.value is None or (match := _KEY.fullmatch(key or b"")) is None:
                continue
            try:
                stored = StoredSnapshot(
                    int(match[1]), match[2].decode(), decode(Manifest, record.value, record.where)
                )
            except LaterFormatError:
                raise
            except StateError as error:
                log.warning("passing over the snapshot %s: %s", match[2].decode(), error)
                eras.append(int(match[1]))
            else:
                (finished if stored.manifest.chunk_offsets else unfinished).append(stored)
        finished.sort(key=lambda stored: (stored.era, stored.manifest.journal_offset, stored.name))
        return SnapshotListing(
            finished, unfinished, max(eras + [stored.era for stored in finished], default=None)
        )

    def read(self, stored: StoredSnapshot, callbacks: ReadCallbacks) -> Snapshot:
        assert stored.manifest.chunk_offsets
        partition, (first, last) = self._topics.chunks, stored.manifest.chunk_offsets
        earliest, end = (self._client.admin.offsets([partition], query) for query in ("earliest", "latest"))
        starts, ends = (
            {partition: max(first, earliest[partition])},
            {partition: min(last + 1, end[partition])},
        )
        chunks = dict.fromkeys(stored.chunk_keys, b"")
        for record in read_range(self._client, starts, ends, callbacks):
            if record.key in chunks and record.offset <= last:
                chunks[record.key] = record.value or b""
        return decode_snapshot(b"".join(chunks.values()))

    def write(
        self, snapshot: Snapshot, era: int, journal_offset: int, rest: Callable[[float], object] = id
    ) -> StoredSnapshot:
        """`rest` is called with the seconds to wait after a chunk that was throttled."""
        chunk_bytes = _CHUNK_BYTES_THROTTLED if self._client.throttled_seconds else _CHUNK_BYTES
        chunks = split_into_chunks(encode_snapshot(snapshot), chunk_bytes)
        size_bytes = sum(map(len, chunks))
        manifest = Manifest(
            snapshot.taken_at,
            size_bytes,
            snapshot.learned,
            snapshot.epoch,
            journal_offset,
            len(chunks),
            None,
            snapshot_sensor_ids(snapshot),
            tuple(snapshot.model.meta["classes"]),
        )
        stored = StoredSnapshot(era, snapshot_name(snapshot.taken_at), manifest)
        with closing(self._producer()) as producer:
            producer.deliver([self._manifest_write(stored)])
            # One at a time, so that the daemon's own transactions never queue behind them all.
            offsets = []
            for key, chunk in zip(stored.chunk_keys, chunks, strict=True):
                before_seconds = self._client.throttled_seconds
                offsets.append(producer.deliver([Write(*self._topics.chunks, [chunk], [key])])[0].first)
                if paused_seconds := self._client.throttled_seconds - before_seconds:
                    rest(_REST_PER_PAUSE * paused_seconds)
            stored = stored._replace(manifest=replace(manifest, chunk_offsets=(offsets[0], offsets[-1])))
            producer.deliver([self._manifest_write(stored)])
        return stored

    def prune(
        self, listing: SnapshotListing, now: float, keep_seconds: float, sensors: SensorIds = frozenset()
    ) -> None:
        """Delete expired snapshots, and the journal behind one with these sensors to fall back to."""
        complete = [each for each in listing.current if each.has_sensors(sensors)]
        # The last with each set of sensors is what a replica that was away goes on from.
        lasts = {each.manifest.sensors: each for each in reversed(listing.current)}.values()
        kept = [*listing.current[:1], *complete[:1]]
        kept += [each for each in lasts if now - each.manifest.taken_at < keep_seconds]
        names = {info.name for info in expired([each.info for each in listing.finished], now, keep_seconds)}
        unwanted = [each for each in listing.finished if each.name in names and each not in kept]
        unwanted += [each for each in listing.unfinished if now - each.manifest.taken_at > ABANDONED_SECONDS]
        if unwanted:
            self._delete(unwanted)
        for stored in [each for each in complete if each not in unwanted][1:]:
            if now - stored.manifest.taken_at > JOURNAL_GRACE_SECONDS:
                self._client.admin.delete_before(
                    {self._topics.journal_partition: stored.manifest.journal_offset}
                )
                break

    def _delete(self, unwanted: list[StoredSnapshot]) -> None:
        """Delete in the reverse order of writing, so that a later prune finds whatever a crash leaves."""
        with closing(self._producer()) as producer:
            for stored in unwanted:
                withdrawn = stored._replace(manifest=replace(stored.manifest, chunk_offsets=None))
                keys = stored.chunk_keys
                producer.deliver([self._manifest_write(withdrawn)])
                producer.deliver([Write(*self._topics.chunks, [None] * len(keys), keys)])
                producer.deliver([Write(*self._topics.manifests, [None], [stored.key.encode()])])

    def _manifest_write(self, stored: StoredSnapshot) -> Write:
        return Write(*self._topics.manifests, [encode(stored.manifest)], [stored.key.encode()])

    def _producer(self) -> Producer:
        return self._client.producer([self._topics.snapshots], SizeLimits(RECORD_BYTES, RECORD_BYTES), None)
