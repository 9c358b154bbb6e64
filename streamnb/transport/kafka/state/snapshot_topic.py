"""The snapshots topic: manifests in one partition and chunks in the other, so that a listing is cheap.

A snapshot is written without a transaction, which would hold up every restore if its writer died: first a
manifest that announces it, then the chunks, then the manifest that makes it count. It needs no fence either,
since it is true of its journal offset whoever wrote it, and whenever.
"""

import logging
import re
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from streamnb.errors import StateError
from streamnb.state.framing import LaterFormatError
from streamnb.state.snapshot import Snapshot, decode_snapshot, encode_snapshot
from streamnb.state.store import SnapshotInfo, expired, snapshot_name
from streamnb.transport.kafka.clients.protocol import Client, Producer, SizeLimits, Write
from streamnb.transport.kafka.io.reading import Progress, read_range
from streamnb.transport.kafka.state.formats import Manifest, cut, decode, encode
from streamnb.transport.kafka.topics import RECORD_BYTES, InternalTopics

log = logging.getLogger(__name__)

ABANDONED_SECONDS = 3600.0  # after which a snapshot that is still unfinished is deleted
JOURNAL_GRACE_SECONDS = 600.0  # for a replica that is restoring from a snapshot just superseded

_KEY = re.compile(rb"(\d{1,9})/([0-9T.Z]+)")


class Listed(NamedTuple):
    era: int  # counts imports and rollbacks, each of which supersedes all before it
    name: str
    manifest: Manifest

    @property
    def key(self) -> str:
        return f"{self.era}/{self.name}"

    @property
    def chunk_keys(self) -> list[bytes]:
        return [f"{self.key}/{index}".encode() for index in range(self.manifest.chunks)]

    @property
    def info(self) -> SnapshotInfo:
        manifest = self.manifest
        return SnapshotInfo(
            self.name, manifest.taken_at, manifest.size_bytes, manifest.learned, manifest.epoch
        )


class Catalogue(NamedTuple):
    finished: list[Listed]  # by era and journal offset, and not by when they were written
    unfinished: list[Listed]
    era: int | None  # the latest, even if its manifest is damaged; None on an empty shelf

    @property
    def current(self) -> list[Listed]:
        """Those that lead, with the journal, to the model as it is now; the best first."""
        return [listed for listed in reversed(self.finished) if listed.era == self.era]


class SnapshotTopic:
    def __init__(self, client: Client, topics: InternalTopics) -> None:
        self._client = client
        self._topics = topics

    def catalogue(self, progress: Progress) -> Catalogue:
        admin, partitions = self._client.admin, [self._topics.manifests]
        starts, ends = admin.offsets(partitions, "earliest"), admin.offsets(partitions, "latest")
        latest = {record.key: record for record in read_range(self._client, starts, ends, progress)}
        finished: list[Listed] = []
        unfinished: list[Listed] = []
        eras = []
        for key, record in latest.items():
            if record.value is None or (match := _KEY.fullmatch(key or b"")) is None:
                continue
            try:
                listed = Listed(
                    int(match[1]), match[2].decode(), decode(Manifest, record.value, record.where)
                )
            except LaterFormatError:
                raise
            except StateError as error:
                log.warning("passing over the snapshot %s: %s", match[2].decode(), error)
                eras.append(int(match[1]))
            else:
                (finished if listed.manifest.chunk_offsets else unfinished).append(listed)
        finished.sort(key=lambda listed: (listed.era, listed.manifest.journal_offset, listed.name))
        return Catalogue(finished, unfinished, max(eras + [listed.era for listed in finished], default=None))

    def read(self, listed: Listed, progress: Progress) -> Snapshot:
        assert listed.manifest.chunk_offsets
        partition, (first, last) = self._topics.chunks, listed.manifest.chunk_offsets
        earliest, end = (self._client.admin.offsets([partition], place) for place in ("earliest", "latest"))
        starts, ends = (
            {partition: max(first, earliest[partition])},
            {partition: min(last + 1, end[partition])},
        )
        chunks = dict.fromkeys(listed.chunk_keys, b"")
        for record in read_range(self._client, starts, ends, progress):
            if record.key in chunks and record.offset <= last:
                chunks[record.key] = record.value or b""
        return decode_snapshot(b"".join(chunks.values()))

    def write(self, snapshot: Snapshot, era: int, journal_offset: int) -> Listed:
        chunks = cut(encode_snapshot(snapshot))
        size_bytes = sum(map(len, chunks))
        manifest = Manifest(
            snapshot.taken_at, size_bytes, snapshot.learned, snapshot.epoch, journal_offset, len(chunks), None
        )
        listed = Listed(era, snapshot_name(snapshot.taken_at), manifest)
        with closing(self._producer()) as producer:
            producer.deliver([self._manifest_write(listed)])
            # One at a time, so that the daemon's own transactions never queue behind them all.
            offsets = [
                producer.deliver([Write(*self._topics.chunks, [chunk], [key])])[0].first
                for key, chunk in zip(listed.chunk_keys, chunks, strict=True)
            ]
            listed = listed._replace(manifest=replace(manifest, chunk_offsets=(offsets[0], offsets[-1])))
            producer.deliver([self._manifest_write(listed)])
        return listed

    def prune(self, catalogue: Catalogue, now: float, keep_seconds: float) -> None:
        """Delete expired snapshots, and the journal behind one that a restore can fall back to."""
        names = {info.name for info in expired([each.info for each in catalogue.finished], now, keep_seconds)}
        doomed = [
            each for each in catalogue.finished if each.name in names and [each] != catalogue.current[:1]
        ]
        doomed += [each for each in catalogue.unfinished if now - each.manifest.taken_at > ABANDONED_SECONDS]
        if doomed:
            self._delete(doomed)
        for listed in [each for each in catalogue.current if each not in doomed][1:]:
            if now - listed.manifest.taken_at > JOURNAL_GRACE_SECONDS:
                self._client.admin.delete_before({self._topics.lessons: listed.manifest.journal_offset})
                break

    def _delete(self, doomed: list[Listed]) -> None:
        """In the reverse order of writing, so that a crash leaves nothing that a later prune would miss."""
        with closing(self._producer()) as producer:
            for listed in doomed:
                withdrawn = listed._replace(manifest=replace(listed.manifest, chunk_offsets=None))
                keys = listed.chunk_keys
                producer.deliver([self._manifest_write(withdrawn)])
                producer.deliver([Write(*self._topics.chunks, [None] * len(keys), keys)])
                producer.deliver([Write(*self._topics.manifests, [None], [listed.key.encode()])])

    def _manifest_write(self, listed: Listed) -> Write:
        return Write(*self._topics.manifests, [encode(listed.manifest)], [listed.key.encode()])

    def _producer(self) -> Producer:
        return self._client.producer([self._topics.snapshots], SizeLimits(RECORD_BYTES, RECORD_BYTES), None)
