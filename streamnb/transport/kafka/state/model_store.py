"""A group's model, for `streamnb model`."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.errors import StateError, StreamnbError, UsageError
from streamnb.state.framing import LaterFormatError
from streamnb.state.snapshot import Snapshot, restore_model, take_snapshot
from streamnb.state.store import SnapshotInfo, in_new_epoch
from streamnb.transport.kafka.clients import connect
from streamnb.transport.kafka.io.reading import Progress
from streamnb.transport.kafka.outage import OutageDeadline, once_settled
from streamnb.transport.kafka.state.base_snapshot import find_base_snapshot
from streamnb.transport.kafka.state.journal import Journal
from streamnb.transport.kafka.state.snapshot_topic import Catalogue, SnapshotTopic
from streamnb.transport.kafka.topics import InternalTopics

log = logging.getLogger(__name__)

_GLANCE_SECONDS = 0.25
_EXPIRY_MARGIN_SECONDS = 2.0


class GroupStore:
    def __init__(self, servers: Sequence[str], group: str, config: Config) -> None:
        self._topics = InternalTopics.of(group)
        self._servers = tuple(servers)
        self._group = group
        self._settings = config.kafka
        self._client = connect(servers, config.kafka)
        self._shelf = SnapshotTopic(self._client, self._topics)

    def snapshots(self) -> list[SnapshotInfo]:
        return sorted((listed.info for listed in self._catalogue().finished), key=lambda info: info.taken_at)

    def read(self, name: str | None) -> Snapshot:
        catalogue = self._catalogue()
        if catalogue.era is None:
            raise UsageError(f"the group {self._group} has no model on {','.join(self._servers)}")
        if name is None:
            return self._present()[0]
        for listed in catalogue.finished:
            if listed.name == name:
                return self._shelf.read(listed, self._progress())
        raise UsageError(f"the group {self._group} has no snapshot {name!r}")

    def replace(self, snapshot: Snapshot) -> None:
        """A snapshot at the journal's end, in a new era. No offset moves; no earlier entry is replayed."""
        self._await_stop()
        admin, journal = self._client.admin, self._topics.lessons
        self._topics.ensure(admin, shards=None)
        catalogue = self._catalogue()
        if catalogue.era is not None:
            self._keep_present(catalogue.era)
        epoch = max((listed.manifest.epoch for listed in catalogue.finished), default=0)
        era = 0 if catalogue.era is None else catalogue.era + 1
        self._shelf.write(
            in_new_epoch(snapshot, epoch, time.time()), era, admin.offsets([journal], "latest")[journal]
        )
        if self._members():
            raise StreamnbError(
                f"the model was replaced, but a replica of {self._group} started meanwhile: restart it"
            )

    def close(self) -> None:
        self._client.close()

    def _present(self) -> tuple[Snapshot, int | None]:
        """The model as it is now and, if no snapshot holds just that, the journal offset that it reaches."""
        progress = self._progress()
        basis = find_base_snapshot(self._client, self._topics, progress)
        assert basis is not None
        config, offset = basis.snapshot.config, basis.listed.manifest.journal_offset
        engine = Engine(config, restore_model(config, basis.snapshot))
        with closing(Journal(self._client, self._topics.lessons, offset, engine.replay_updates)) as journal:
            journal.catch_up(progress)
            if not journal.entries:
                return basis.snapshot, None
            return take_snapshot(config, engine.model, time.time()), journal.prefix(0)

    def _keep_present(self, era: int) -> None:
        """So that the replacement can be undone."""
        try:
            present, offset = self._present()
        except LaterFormatError:
            raise
        except StateError as error:
            log.warning("the model that is being replaced cannot be kept: %s", error)
        else:
            if offset is not None:
                self._shelf.write(present, era, offset)

    def _await_stop(self) -> None:
        """A replica that was killed, or that has --instance, stays a member until its session times out."""
        seconds = self._settings.session_timeout_seconds + _EXPIRY_MARGIN_SECONDS
        deadline = time.monotonic() + seconds
        if self._members():
            log.info("the group has members; waiting up to %g s in case they have just stopped", seconds)
        while members := self._members():
            if time.monotonic() > deadline:
                raise UsageError(f"the group {self._group} is running (replicas: {members}); stop it first")
            time.sleep(_GLANCE_SECONDS)

    def _members(self) -> int:
        return once_settled(lambda: self._client.admin.members(self._group))

    def _catalogue(self) -> Catalogue:
        if self._client.admin.shape(self._topics.snapshots) is None:
            return Catalogue([], [], None)
        return self._shelf.catalogue(self._progress())

    def _progress(self) -> Progress:
        return OutageDeadline(self._settings.outage_seconds, self._servers).progress
