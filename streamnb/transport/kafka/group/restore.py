"""A restore in the background, so that the loop can keep polling the group and can be told to stop."""

import threading
from concurrent.futures import Future
from contextlib import suppress

from streamnb.errors import UsageError
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Assignment
from streamnb.transport.kafka.group.active_assignment import ActiveAssignment
from streamnb.transport.kafka.group.context import ReplicaContext
from streamnb.transport.kafka.outage import OutageDeadline, ReadCallbacks
from streamnb.transport.kafka.topology import describe_sources


class SingleReplicaError(UsageError):
    """The group has a second replica, though only a single one can join its labels."""


class _AbandonedError(Exception):
    """The end of a restore whose assignment is no longer wanted."""


class Restore:
    """A background task that builds an `ActiveAssignment`.

    It begins once `after` is done, so that there is one producer, and one model in memory, at a time.
    """

    def __init__(
        self,
        context: ReplicaContext,
        assignment: Assignment,
        outage: OutageDeadline,
        has_labels_file: bool,
        after: Future[None],
    ) -> None:
        self._runtime = context.runtime
        self.assignment = assignment
        self.begun_at = self._runtime.monotonic()
        self._context = context
        self._outage = outage
        self._has_labels_file = has_labels_file
        self._abandoned = threading.Event()
        self._outcome = self._runtime.spawn(lambda: self._run(after))

    def result(self, timeout_seconds: float) -> ActiveAssignment | None:
        return self._outcome.result() if self._runtime.wait(self._outcome, timeout_seconds) else None

    def abandon(self) -> Future[None]:
        """Cancel the restore. The future is done once all that it opened is closed."""
        self._abandoned.set()
        return self._runtime.spawn(self._discard)

    def _run(self, after: Future[None]) -> ActiveAssignment:
        self._runtime.wait(after)
        self._check()
        context = self._context
        sources = describe_sources(context.client.admin, context.options)
        if not self.assignment.partitions <= sources.partitions:
            raise ClientError("the group was assigned partitions that this broker does not know yet")
        reason = "--labels is a file" if self._has_labels_file else sources.count_mismatch
        if reason and self.assignment.partitions != sources.partitions:
            raise SingleReplicaError(
                f"{reason}, so the group {context.options.group} cannot have a second replica: "
                "labels would not meet their events"
            )
        context.topics.check_shards(self._runtime, context.client.admin, sources.shards)
        return ActiveAssignment(
            context, self.assignment, sources, self._outage, ReadCallbacks(self._check, self._advanced)
        )

    def _discard(self) -> None:
        self._runtime.wait(self._outcome)
        with suppress(Exception):  # whatever went wrong, the next restore will meet it too
            self._outcome.result().close()

    def _check(self) -> None:
        if self._abandoned.is_set():
            raise _AbandonedError

    def _advanced(self) -> None:
        self._check()
        self._outage.record_progress()
