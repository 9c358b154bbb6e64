"""Running a restore beside the loop, which meanwhile keeps the group alive and can be told to stop."""

import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress

from streamnb.errors import UsageError
from streamnb.transport.kafka.background import in_background
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Assignment
from streamnb.transport.kafka.group.active_assignment import ActiveAssignment
from streamnb.transport.kafka.group.context import Context
from streamnb.transport.kafka.io.reading import Progress
from streamnb.transport.kafka.layout import survey_sources
from streamnb.transport.kafka.outage import OutageDeadline


class CrowdedError(UsageError):
    """The partitions are shared out, where only a single daemon can join the labels."""


class _AbandonedError(Exception):
    pass


class Restore:
    """It begins once `after` is over, so that there is one producer, and one model in memory, at a time."""

    def __init__(
        self,
        context: Context,
        assignment: Assignment,
        patience: OutageDeadline,
        has_labels_file: bool,
        after: Future[None],
    ) -> None:
        self.assignment = assignment
        self.begun_at = time.monotonic()
        self._context = context
        self._patience = patience
        self._has_labels_file = has_labels_file
        self._abandoned = threading.Event()
        self._outcome = in_background(lambda: self._run(after))

    def result(self, timeout_seconds: float) -> ActiveAssignment | None:
        return self._outcome.result() if wait([self._outcome], timeout_seconds).done else None

    def abandon(self) -> Future[None]:
        """The future is done once all that the restore opened is closed."""
        self._abandoned.set()
        return in_background(self._discard)

    def _run(self, after: Future[None]) -> ActiveAssignment:
        wait([after])
        self._check()
        context = self._context
        sources = survey_sources(context.client.admin, context.options)
        if not self.assignment.partitions <= sources.partitions:
            raise ClientError("the group was assigned partitions that this broker does not know yet")
        reason = "--labels is a file" if self._has_labels_file else sources.inequality
        if reason and self.assignment.partitions != sources.partitions:
            raise CrowdedError(
                f"{reason}, so the group {context.options.group} cannot have a second replica: "
                "labels would not meet their events"
            )
        context.topics.check_shards(context.client.admin, sources.shards)
        return ActiveAssignment(
            context, self.assignment, sources, self._patience, Progress(self._check, self._advanced)
        )

    def _discard(self) -> None:
        with suppress(Exception):  # whatever went wrong, the next restore will meet it too
            self._outcome.result().close()

    def _check(self) -> None:
        if self._abandoned.is_set():
            raise _AbandonedError

    def _advanced(self) -> None:
        self._check()
        self._patience.moved()
