"""Housekeeping, off the loop: taking snapshots, and deleting what no restore needs any more."""

import logging
import time
from collections.abc import Mapping
from concurrent.futures import Future, wait
from typing import NamedTuple

from streamnb.engine import Engine
from streamnb.errors import StreamnbError
from streamnb.state.snapshot import Snapshot, take_snapshot
from streamnb.transport.kafka.background import in_background
from streamnb.transport.kafka.clients.protocol import Partition
from streamnb.transport.kafka.group.context import Context
from streamnb.transport.kafka.state.journal import Journal
from streamnb.transport.kafka.state.snapshot_topic import Listed, SnapshotTopic

log = logging.getLogger(__name__)

PREFIX_STALL_SECONDS = 0.25  # scoring waits this long for another replica's transaction to end
RETRY_SECONDS = 5.0
LAST_SNAPSHOT_SECONDS = 10.0  # of a clean stop; the journal has everything anyway


class _Taken(NamedTuple):
    snapshot: Snapshot
    journal_offset: int
    entries: int


class SnapshotScheduler:
    """The group's leader takes the snapshots, and so does any replica whose basis `is_outdated`."""

    def __init__(
        self,
        context: Context,
        engine: Engine,
        journal: Journal,
        basis: Listed,
        is_leader: bool,
        is_outdated: bool,
    ) -> None:
        self._context = context
        self._engine = engine
        self._journal = journal
        self._shelf = SnapshotTopic(context.client, context.topics)
        self._era = basis.era
        self._is_leader = is_leader
        self._saved_entries = None if is_outdated else 0
        self._round: Future[None] | None = None
        # By the snapshot's age and not ours, or a daemon that restarts often would never take one.
        every_seconds = context.config.snapshots.every_seconds
        age_seconds = every_seconds if is_outdated else max(time.time() - basis.manifest.taken_at, 0)
        self._due_at = time.monotonic() + every_seconds - age_seconds

    def turn(self, low_waters: Mapping[Partition, int]) -> None:
        """Only between transactions, when all that the model holds is committed. So must `low_waters` be."""
        if time.monotonic() < self._due_at or (self._round and not self._round.done()):
            return
        if self._round is not None:
            self._round.result()
        every_seconds = self._context.config.snapshots.every_seconds
        taken = self._take() if self._wants_snapshot() else None
        was_blocked = taken is None and self._wants_snapshot()
        self._due_at = time.monotonic() + (
            min(RETRY_SECONDS, every_seconds) if was_blocked else every_seconds
        )
        self._round = in_background(lambda: self._keep_house(taken, low_waters))

    def finish(self, low_waters: Mapping[Partition, int]) -> None:
        deadline = time.monotonic() + LAST_SNAPSHOT_SECONDS
        for _ in range(2):  # the round under way, and then one for what has changed since
            if self._round is not None and wait([self._round], max(deadline - time.monotonic(), 0)).not_done:
                return
            if self._wants_snapshot():
                self._due_at = 0
                self.turn(low_waters)

    def _wants_snapshot(self) -> bool:
        return self._saved_entries is None or (
            self._is_leader and self._journal.entries > self._saved_entries
        )

    def _take(self) -> _Taken | None:
        if (offset := self._journal.prefix(PREFIX_STALL_SECONDS)) is None:
            return None
        snapshot = take_snapshot(self._context.config, self._engine.model, time.time())
        return _Taken(snapshot, offset, self._journal.entries)

    def _keep_house(self, taken: _Taken | None, low_waters: Mapping[Partition, int]) -> None:
        context = self._context
        try:
            if taken is not None:
                listed = self._shelf.write(taken.snapshot, self._era, taken.journal_offset)
                self._saved_entries = taken.entries
                log.info("took the snapshot %s (%s bytes)", listed.name, f"{listed.manifest.size_bytes:,}")
            catalogue = self._shelf.catalogue(context.new_patience().progress)
            for newest in catalogue.current[:1]:
                context.events.snapshot(newest.manifest.taken_at, newest.manifest.size_bytes)
            if self._is_leader:
                self._shelf.prune(catalogue, time.time(), context.config.snapshots.keep_seconds)
            if low_waters:
                context.client.admin.delete_before(low_waters)
        except StreamnbError as error:
            log.warning("snapshots and trimming are put off to the next round: %s", error)
