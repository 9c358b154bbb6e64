"""Periodic work in the background: writing snapshots, and deleting what no restore needs any more."""

import logging
from collections.abc import Mapping
from concurrent.futures import Future
from typing import NamedTuple

from streamnb.engine import Engine
from streamnb.errors import StreamnbError
from streamnb.state.snapshot import Snapshot, take_snapshot
from streamnb.transport.kafka.clients.protocol import Partition
from streamnb.transport.kafka.group.context import ReplicaContext
from streamnb.transport.kafka.state.journal import Journal
from streamnb.transport.kafka.state.snapshot_topic import SnapshotTopic, StoredSnapshot
from streamnb.waits import waiting_for

log = logging.getLogger(__name__)

PREFIX_STALL_SECONDS = 0.25  # scoring waits this long for another replica's transaction to end
RETRY_SECONDS = 5.0
WRITING_SHARE = 0.25  # of the time at most, or under a quota snapshots could crowd out the predictions
LAST_SNAPSHOT_SECONDS = 4.0  # of a clean stop; the journal has everything anyway


class _TakenSnapshot(NamedTuple):
    """A snapshot that is yet to be written, and how much of the journal it holds."""

    snapshot: Snapshot
    journal_offset: int
    entries: int


class SnapshotScheduler:
    """The schedule of one assignment's snapshots and trimming.

    The leader, which has the input's first partition, takes the snapshots. Any replica takes one if its
    base snapshot `is_outdated`: it was a fallback, or has an older config. Where replicas differ in their
    sensors, only those with all of them take any, and `Peers` chooses one of these in the leader's place.
    `is_leader` may be set at any time.
    """

    def __init__(
        self,
        context: ReplicaContext,
        engine: Engine,
        journal: Journal,
        base: StoredSnapshot,
        is_leader: bool,
        is_outdated: bool,
    ) -> None:
        self._context = context
        self._runtime = context.runtime
        self._engine = engine
        self._journal = journal
        self._snapshot_topic = SnapshotTopic(context.client, context.topics)
        self._era = base.era
        self.is_leader = is_leader
        self._peers = context.peers
        self._saved_entries = None if is_outdated else 0
        self._job: Future[None] | None = None
        self._rested_at = 0.0
        # By the snapshot's age and not ours, or a daemon that restarts often would never take one.
        every_seconds = context.config.snapshots.every_seconds
        age_seconds = every_seconds if is_outdated else max(self._runtime.time() - base.manifest.taken_at, 0)
        self._due_at = self._runtime.monotonic() + every_seconds - age_seconds

    def run_if_due(self, trim_offsets: Mapping[Partition, int]) -> None:
        """Start the next job if it is due. Call it between transactions, when the model is all committed."""
        self._peers.check()
        if self._runtime.monotonic() < max(self._due_at, self._rested_at) or (
            self._job and not self._job.done()
        ):
            return
        if self._job is not None:
            self._job.result()
        every_seconds = self._context.config.snapshots.every_seconds
        taken = self._take() if self._wants_snapshot() else None
        was_blocked = taken is None and self._wants_snapshot()
        self._due_at = self._runtime.monotonic() + (
            min(RETRY_SECONDS, every_seconds) if was_blocked else every_seconds
        )
        self._job = self._runtime.spawn(lambda: self._run_job(taken, trim_offsets))

    def finish(self, trim_offsets: Mapping[Partition, int]) -> None:
        """Write a last snapshot, if one is wanted and there is time."""
        deadline = self._runtime.monotonic() + LAST_SNAPSHOT_SECONDS
        for _ in range(2):  # the job under way, and then one for what has changed since
            seconds_left = max(deadline - self._runtime.monotonic(), 0)
            if self._job is not None and not self._runtime.wait(self._job, seconds_left):
                return
            if self._wants_snapshot():
                self._due_at = self._rested_at = 0
                self.run_if_due(trim_offsets)

    def _wants_snapshot(self) -> bool:
        if self._saved_entries is None:
            return self._peers.has_all_sensors
        return self._journal.entries > self._saved_entries and self._peers.keeps_snapshots(self.is_leader)

    def _take(self) -> _TakenSnapshot | None:
        if (offset := self._journal.applied_prefix(PREFIX_STALL_SECONDS)) is None:
            return None
        snapshot = take_snapshot(self._context.config, self._engine.model, self._runtime.time())
        return _TakenSnapshot(snapshot, offset, self._journal.entries)

    def _run_job(self, taken: _TakenSnapshot | None, trim_offsets: Mapping[Partition, int]) -> None:
        with waiting_for(
            "snapshot", f"a write to {self._context.topics.snapshots}, and the trimming after it"
        ):
            self._write_and_trim(taken, trim_offsets)

    def _write_and_trim(self, taken: _TakenSnapshot | None, trim_offsets: Mapping[Partition, int]) -> None:
        context = self._context
        try:
            if taken is not None:
                began_at = self._runtime.monotonic()
                stored = self._snapshot_topic.write(
                    taken.snapshot, self._era, taken.journal_offset, self._runtime.sleep
                )
                self._rested_at = began_at + (self._runtime.monotonic() - began_at) / WRITING_SHARE
                self._saved_entries = taken.entries
                log.info("took the snapshot %s (%s bytes)", stored.name, f"{stored.manifest.size_bytes:,}")
            listing = self._snapshot_topic.listing(context.new_outage_deadline().callbacks)
            for newest in listing.current[:1]:
                context.listener.snapshot(newest.manifest.taken_at, newest.manifest.size_bytes)
            if self._peers.keeps_snapshots(self.is_leader):
                self._snapshot_topic.prune(
                    listing,
                    self._runtime.time(),
                    context.config.snapshots.keep_seconds,
                    self._peers.sensor_ids,
                )
            if trim_offsets:
                context.client.admin.delete_before(trim_offsets)
        except StreamnbError as error:
            log.warning("snapshots and trimming are put off to the next round: %s", error)
