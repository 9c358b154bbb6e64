"""A group's model, for `streamnb model`."""

import logging
from collections.abc import Sequence
from contextlib import closing
from functools import partial

import msgspec

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.errors import StateError, StreamnbError, UsageError
from streamnb.state.forgetting import Forgotten, require_tenant, without_tenant
from streamnb.state.framing import LaterFormatError
from streamnb.state.snapshot import Snapshot, restore_model, take_snapshot
from streamnb.state.store import ModelChange, SnapshotInfo, in_new_epoch
from streamnb.transport.kafka.outage import OutageDeadline, ReadCallbacks
from streamnb.transport.kafka.runtime import SYSTEM, Runtime
from streamnb.transport.kafka.state.base_snapshot import find_base_snapshot
from streamnb.transport.kafka.state.erasing import PendingEraser
from streamnb.transport.kafka.state.journal import Journal
from streamnb.transport.kafka.state.replica_registry import registered_sensor_ids
from streamnb.transport.kafka.state.snapshot_topic import SnapshotListing, SnapshotTopic
from streamnb.transport.kafka.topics import InternalTopics

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_COPY_SECONDS = 900.0  # the longest that brokers allow by default
_EXPIRY_MARGIN_SECONDS = 2.0


class GroupStore:
    """The `ModelStore` of a group: its snapshots and its journal."""

    def __init__(self, servers: Sequence[str], group: str, config: Config, runtime: Runtime = SYSTEM) -> None:
        self._runtime = runtime
        self._topics = InternalTopics.of(group)
        self._servers = tuple(servers)
        self._group = group
        self._settings = config.kafka
        self._client = self._runtime.connect(servers, config.kafka)
        self._snapshot_topic = SnapshotTopic(self._client, self._topics)

    def snapshots(self) -> list[SnapshotInfo]:
        return sorted((stored.info for stored in self._listing().finished), key=lambda info: info.taken_at)

    def read(self, name: str | None) -> Snapshot:
        listing = self._listing()
        if listing.era is None:
            raise UsageError(f"the group {self._group} has no model on {','.join(self._servers)}")
        if name is None:
            return self._current_model()[0]
        for stored in listing.finished:
            if stored.name == name:
                return self._snapshot_topic.read(stored, self._progress())
        raise UsageError(f"the group {self._group} has no snapshot {name!r}")

    def replace(self, snapshot: Snapshot) -> None:
        """Write a snapshot at the journal's end, in a new era. No offset moves, and no entry is replayed."""
        self._await_stop()
        self._write_changed(snapshot, in_new_epoch)

    def change(self, change: ModelChange) -> None:
        self._await_stop()
        self._write_changed(self.read(None), change)

    def forget_tenant(self, name: str) -> Forgotten:
        self._await_stop()
        snapshot, journal = self.read(None), self._topics.journal_partition
        # A shard is copied in one transaction, however large it is.
        settings = msgspec.structs.replace(self._settings, transaction_timeout_seconds=_COPY_SECONDS)
        with closing(self._runtime.connect(self._servers, settings)) as client:
            eraser = PendingEraser(self._runtime, client, self._group, name, self._progress())
            forgotten = require_tenant(name, snapshot, eraser.count())
            eraser.erase()
        self._await_stop()
        end = self._client.admin.offsets([journal], "latest")
        self._write_changed(self.read(None), partial(without_tenant, name))
        self._client.admin.delete_before(end)  # no restore goes back past the new era
        return forgotten

    def _write_changed(self, snapshot: Snapshot, change: ModelChange) -> None:
        admin, journal = self._client.admin, self._topics.journal_partition
        self._topics.ensure(self._runtime, admin, shards=None, replicas=self._settings.replication_factor)
        listing = self._listing()
        if listing.era is not None:
            self._snapshot_current_model(listing.era)
        epoch = max((stored.manifest.epoch for stored in listing.finished), default=0)
        era = 0 if listing.era is None else listing.era + 1
        self._snapshot_topic.write(
            change(snapshot, epoch, self._runtime.time()),
            era,
            admin.offsets([journal], "latest")[journal],
        )
        if self._members():
            raise StreamnbError(
                f"the model was replaced, but a replica of {self._group} started meanwhile: restart it"
            )

    def close(self) -> None:
        self._client.close()

    def _current_model(self) -> tuple[Snapshot, int | None]:
        """The model as it is now and, if no snapshot holds just that, the journal offset that it reaches."""
        callbacks = self._progress()
        counted = registered_sensor_ids(self._client, self._topics, callbacks)
        base = find_base_snapshot(self._client, self._topics, callbacks, counted)
        assert base is not None
        config, offset = base.snapshot.config, base.stored.manifest.journal_offset
        engine = Engine(config, restore_model(config, base.snapshot))
        with closing(
            Journal(
                self._runtime, self._client, self._topics.journal_partition, offset, engine.replay_updates
            )
        ) as journal:
            journal.catch_up(callbacks)
            if not journal.entries:
                return base.snapshot, None
            return take_snapshot(config, engine.model, self._runtime.time()), journal.applied_prefix(0)

    def _snapshot_current_model(self, era: int) -> None:
        """Store the current model, so that its replacement can be undone."""
        try:
            current, offset = self._current_model()
        except LaterFormatError:
            raise
        except StateError as error:
            log.warning("the model that is being replaced cannot be kept: %s", error)
        else:
            if offset is not None:
                self._snapshot_topic.write(current, era, offset)

    def _await_stop(self) -> None:
        """Wait for an empty group. A killed or named replica stays a member until its session times out."""
        seconds = self._settings.session_timeout_seconds + _EXPIRY_MARGIN_SECONDS
        deadline = self._runtime.monotonic() + seconds
        if self._members():
            log.info("the group has members; waiting up to %g s in case they have just stopped", seconds)
        while members := self._members():
            if self._runtime.monotonic() > deadline:
                raise UsageError(f"the group {self._group} is running (replicas: {members}); stop it first")
            self._runtime.sleep(_POLL_SECONDS)

    def _members(self) -> int:
        return self._client.admin.members(self._group)

    def _listing(self) -> SnapshotListing:
        if self._client.admin.describe(self._topics.snapshots) is None:
            return SnapshotListing([], [], None)
        return self._snapshot_topic.listing(self._progress())

    def _progress(self) -> ReadCallbacks:
        return OutageDeadline(self._runtime, self._settings.outage_seconds, self._servers).callbacks
