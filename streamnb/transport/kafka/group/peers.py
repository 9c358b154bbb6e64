"""The other replicas of the group: whether this one may run beside them, and how their settings differ.

A replica registers as a candidate, and is admitted unless it conflicts with one that is running. The order
of the records decides between two candidates. While all settings are equal, it does not matter who is still
running, and next to nothing is written. While any differ, each replica writes its record as a heartbeat,
and the record of one that stays silent for its session timeout is removed.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from msgspec.structs import replace

from streamnb.config import Config
from streamnb.errors import StreamnbError, UsageError
from streamnb.fields.values import some_names
from streamnb.transport.kafka.clients.protocol import Client
from streamnb.transport.kafka.clients.settings import CLOSE_SECONDS
from streamnb.transport.kafka.outage import OutageDeadline, ReadCallbacks, retry_until_ready
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.state.base_snapshot import check_stored_model
from streamnb.transport.kafka.state.replica_registry import RegisteredReplica, Registration, ReplicaRegistry
from streamnb.transport.kafka.state.replica_settings import ReplicaSettings
from streamnb.transport.kafka.topics import InternalTopics
from streamnb.transport.kafka.topology import GroupOptions

log = logging.getLogger(__name__)

ROUND_SECONDS = 1.0  # between two looks at the registry
MIN_SILENCE_SECONDS = 5.0  # however short a replica's session timeout is
HEARTBEATS_PER_SILENCE = 3
RENEW_SECONDS = 3600.0  # while all settings are equal
STALE_SECONDS = 86400.0  # after which a record that was not renewed is a killed replica's


class ConfigConflictError(UsageError):
    """This replica's settings cannot run beside those of another."""


class Peers:
    """This replica's registration, and its view of the others, which a background task keeps current.

    The constructor is the admission, and raises a `UsageError` if this replica must stay out of the group.
    """

    def __init__(
        self,
        runtime: Runtime,
        client: Client,
        config: Config,
        options: GroupOptions,
        on_difference: Callable[[str | None], None],
    ) -> None:
        self._runtime, self._admin, self._options = runtime, client.admin, options
        self._kafka = config.kafka
        self._on_difference = on_difference
        topics = InternalTopics.of(options.group)
        self._registry = ReplicaRegistry(client, topics)
        self._id = runtime.new_id()
        self._settings = ReplicaSettings.of(config, options)
        self.sensor_ids = self._settings.sensor_ids
        self._own = Registration(options.instance, config.kafka.session_timeout_seconds, self._settings)
        self._written_at, self._written_offset = 0.0, -1
        self._silent_rounds: dict[tuple[str, int], int] = {}  # by a replica's id and its record's offset
        self._running: list[RegisteredReplica] = []  # the others that are admitted
        self._difference: str | None = None
        self._closed: Future[None] = Future()
        check_stored_model(client, topics, config, self._callbacks())
        self._admit(replaces_instance=True)
        self._watching = runtime.spawn(self._watch)

    @property
    def has_all_sensors(self) -> bool:
        """Whether this replica counts every sensor that a running one does."""
        return all(peer.sensor_ids <= self.sensor_ids for peer in self._running)

    def keeps_snapshots(self, is_leader: bool) -> bool:
        """Whether the periodic snapshots and the trimming of the journal are this replica's job.

        They are the leader's or, where sensors differ, that of the first replica with all of them.
        """
        running, rank = self._running, self._own.first_offset or 0
        if all(peer.sensor_ids == self.sensor_ids for peer in running):
            return is_leader
        return self.has_all_sensors and not any(
            peer.sensor_ids == self.sensor_ids and peer.rank < rank for peer in running
        )

    def check(self) -> None:
        """Raise if this replica was given up for dead, and one that it conflicts with has started since."""
        if self._watching.done():
            self._watching.result()

    def close(self) -> None:
        self._closed.set_result(None)
        self._runtime.wait(self._watching, CLOSE_SECONDS)

    def _admit(self, replaces_instance: bool) -> None:
        self._own = replace(self._own, first_offset=None, is_admitted=False)
        self._register()
        self._own = replace(self._own, first_offset=self._written_offset)
        try:
            self._registry.refresh(self._callbacks())
            self._remove(self._long_gone())
            if rival := self._rival():
                log.info("waiting to see whether %s, whose config conflicts, is still running", rival.name)
            while self._rival():
                self._runtime.sleep(ROUND_SECONDS)
                self._registry.refresh(self._callbacks())
                self._exchange_heartbeats()
        except ConfigConflictError:
            self._deregister()
            raise
        if replaces_instance and (instance := self._own.instance):  # whom joining the group will fence
            self._remove([peer for peer in self._others() if peer.registration.instance == instance])
        self._own = replace(self._own, is_admitted=True)
        self._register()
        self._registry.removed.clear()
        self._update_view()

    def _rival(self) -> RegisteredReplica | None:
        """A conflicting replica that comes first and may be running. Raise if one has shown that it is."""
        rank, rival = self._own.first_offset or 0, None
        for peer in self._others():
            differences = self._settings.differences(peer.registration.settings)
            if not differences or (conflict := differences[0]).harm is None:
                continue
            if peer.registration.is_admitted and peer.offset > rank:
                raise ConfigConflictError(
                    f"{conflict.describe(peer.name)}, which is running: {conflict.harm}. Give this replica "
                    f"the same, or stop all replicas of the group {self._options.group} to change it"
                )
            if peer.registration.is_admitted or peer.rank < rank:
                rival = peer
        return rival

    def _long_gone(self) -> list[RegisteredReplica]:
        """The killed replicas that need no waiting for. If the group is empty, all but those now joining."""
        limit_seconds = STALE_SECONDS
        group = self._options.group
        if self._is_mixed() and not self._admin.members(group):
            limit_seconds = self._kafka.session_timeout_seconds + self._kafka.connect_seconds
        return [peer for peer in self._others() if self._runtime.time() - peer.written_at > limit_seconds]

    def _watch(self) -> None:
        is_failing = False
        while not self._runtime.wait(self._closed, ROUND_SECONDS):
            try:
                self._run_round()
                is_failing = False
            except ConfigConflictError:
                raise
            except StreamnbError as error:
                if not is_failing:
                    log.warning("comparing configs with the other replicas is put off: %s", error)
                is_failing = True
                self._silent_rounds.clear()  # the others may have been cut off too
        self._deregister()

    def _run_round(self) -> None:
        self._registry.refresh(self._callbacks())
        if self._id in self._registry.removed or not self._own.is_admitted:
            self._admit(replaces_instance=False)
        self._registry.removed.clear()
        self._exchange_heartbeats()
        self._update_view()

    def _exchange_heartbeats(self) -> None:
        """Write this replica's record if that is due, and remove those of the silent ones."""
        age_seconds = self._runtime.monotonic() - self._written_at
        if not self._is_mixed():
            self._silent_rounds.clear()
            if age_seconds > RENEW_SECONDS:
                self._register()
            self._registry.release_producer()
            return
        others = self._others()
        is_awaited = any(peer.rank > self._written_offset for peer in others)
        if is_awaited or age_seconds > _silence_seconds(self._own) / HEARTBEATS_PER_SILENCE:
            self._register()
        # In rounds and not by the clock, so that a stall of this process is not held against the others.
        rounds = self._silent_rounds = {
            (peer.id, peer.offset): self._silent_rounds.get((peer.id, peer.offset), 0) + 1 for peer in others
        }
        self._remove(
            [
                peer
                for peer in others
                if rounds[peer.id, peer.offset] * ROUND_SECONDS > _silence_seconds(peer.registration)
            ]
        )

    def _update_view(self) -> None:
        before = _sensor_names(self._running)
        self._running = [peer for peer in self._others() if peer.registration.is_admitted]
        if lost := sorted(before - _sensor_names(self._running) - self._settings.sensors.keys()):
            log.warning("no running replica has the sensors %s now, so snapshots drop them", some_names(lost))
        described = {
            difference.key: difference.describe(peer.name)
            for peer in sorted(self._running, key=lambda peer: peer.rank)
            for difference in self._settings.differences(peer.registration.settings)
        }
        message = f"the replicas' configs differ: {'; '.join(described.values())}" if described else None
        if message != self._difference:
            self._difference = message
            log.log(logging.WARNING if message else logging.INFO, message or "the replicas' configs agree")
            self._on_difference(message)

    def _is_mixed(self) -> bool:
        return any(peer.registration.settings != self._settings for peer in self._others())

    def _others(self) -> list[RegisteredReplica]:
        return [peer for peer in self._registry.replicas.values() if peer.id != self._id]

    def _register(self) -> None:
        self._written_offset = self._write({self._id: self._own})
        self._written_at = self._runtime.monotonic()

    def _remove(self, peers: list[RegisteredReplica]) -> None:
        if peers:
            self._write(dict.fromkeys(peer.id for peer in peers))
        for peer in peers:
            del self._registry.replicas[peer.id]

    def _write(self, registrations: dict[str, Registration | None]) -> int:
        """Write, again after a miss: a record that comes twice says the same."""
        return retry_until_ready(self._runtime, lambda: self._registry.write(registrations))

    def _deregister(self) -> None:
        with suppress(StreamnbError):  # the record is then removed as a killed replica's is
            self._registry.write({self._id: None})
            self._registry.release_producer()

    def _callbacks(self) -> ReadCallbacks:
        return OutageDeadline(
            self._runtime, self._kafka.outage_seconds, self._options.input.servers
        ).callbacks


def _silence_seconds(registration: Registration) -> float:
    return max(registration.session_seconds, MIN_SILENCE_SECONDS)


def _sensor_names(replicas: list[RegisteredReplica]) -> set[str]:
    return {name for replica in replicas for name in replica.registration.settings.sensors}
