"""The records in which a group's replicas publish their settings, beside the snapshots' manifests."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import zstandard
from msgspec import Struct

from streamnb.errors import StateError
from streamnb.state.framing import seal, unseal
from streamnb.transport.kafka.clients.protocol import Client, Producer, SizeLimits, Write
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.state.reading import Record, read_range
from streamnb.transport.kafka.state.replica_settings import ReplicaSettings, SensorIds
from streamnb.transport.kafka.topics import RECORD_BYTES, InternalTopics

log = logging.getLogger(__name__)

_KEY_PREFIX = b"replica/"
_KIND = b"replica"


class Registration(Struct, frozen=True):
    """What a replica says of itself. Its key is replica/ID, with an id that is new at every start."""

    instance: str | None
    session_seconds: float
    settings: ReplicaSettings
    first_offset: int | None = None  # of its first record, which orders the replicas; None in that record
    is_admitted: bool = False  # until then it is a candidate, which has no say in the group


class RegisteredReplica(NamedTuple):
    """A replica's latest record."""

    id: str
    registration: Registration
    sensor_ids: SensorIds
    offset: int
    written_at: float

    @property
    def rank(self) -> int:
        first_offset = self.registration.first_offset
        return self.offset if first_offset is None else first_offset

    @property
    def name(self) -> str:
        return f"the replica {self.registration.instance or self.id[:8]}"


class ReplicaRegistry:
    """A reader and writer of the registrations. It is for one thread at a time."""

    def __init__(self, client: Client, topics: InternalTopics) -> None:
        self._client = client
        self._partition = topics.manifests
        self._read_to: int | None = None
        self._producer: Producer | None = None
        self.replicas: dict[str, RegisteredReplica] = {}  # by id
        self.removed: set[str] = set()  # the ids whose removal has been read, until the caller clears them

    def refresh(self, callbacks: ReadCallbacks) -> None:
        """Read what is new. If nothing is, that takes one request."""
        admin, partition = self._client.admin, self._partition
        if self._read_to is None:
            self._read_to = admin.offsets([partition], "earliest")[partition]
        ends = admin.offsets([partition], "latest")
        latest = {}
        read_to = max(self._read_to, ends[partition])
        for record in read_range(self._client, {partition: self._read_to}, ends, callbacks):
            read_to = max(read_to, record.offset + 1)
            if record.key and record.key.startswith(_KEY_PREFIX):
                replica_id = record.key.removeprefix(_KEY_PREFIX).decode(errors="replace")
                latest[replica_id] = record
                if record.value is None:
                    self.removed.add(replica_id)
        for replica_id, record in latest.items():
            self.replicas.pop(replica_id, None)
            if record.value is not None:
                self._add(replica_id, record)
        self._read_to = read_to

    def write(self, registrations: Mapping[str, Registration | None]) -> int:
        """Write or, with None, remove registrations by id. Return the last one's offset."""
        keys = [_KEY_PREFIX + replica_id.encode() for replica_id in registrations]
        values = [
            None if each is None else seal(_KIND, zstandard.compress(msgspec.msgpack.encode(each)))
            for each in registrations.values()
        ]
        producer = self._producer or self._client.producer(
            [self._partition.topic], SizeLimits(RECORD_BYTES, RECORD_BYTES), None
        )
        try:
            self._producer = producer
            return producer.deliver([Write(*self._partition, values, keys)])[0].last
        except Exception:
            self.release_producer()
            raise

    def release_producer(self) -> None:
        """Close the producer, which the next write opens again."""
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.close()

    def _add(self, replica_id: str, record: Record) -> None:
        try:
            payload = zstandard.decompress(unseal(_KIND, record.value or b""))
            found = msgspec.msgpack.decode(payload, type=Registration)
        except (StateError, zstandard.ZstdError, msgspec.DecodeError) as error:
            log.warning("passing over a replica's settings at %s: %s", record.where, error)
        else:
            self.replicas[replica_id] = RegisteredReplica(
                replica_id, found, found.settings.sensor_ids, record.offset, record.timestamp_ms / 1000
            )


def registered_sensor_ids(client: Client, topics: InternalTopics, callbacks: ReadCallbacks) -> SensorIds:
    """The sensors that any of the group's replicas counts."""
    registry = ReplicaRegistry(client, topics)
    registry.refresh(callbacks)
    admitted = (each.sensor_ids for each in registry.replicas.values() if each.registration.is_admitted)
    return frozenset().union(*admitted)
