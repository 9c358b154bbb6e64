"""The queue in which posted events and labels wait for the daemon's loop."""

import math
import time
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from threading import Lock
from typing import NamedTuple

from streamnb.config import Config
from streamnb.engine.records import Answer, Batch, Outcome
from streamnb.errors import StreamnbError, UnavailableError
from streamnb.state.request_log import request_batch
from streamnb.transport.posted import LabelShape, answers_of

_OFFSETS_PER_SECOND = 1_000_000  # offsets follow the clock, so they are new after a restart too


class _Submission(NamedTuple):
    """The messages of some requests, which are answered together."""

    messages: list[bytes]
    are_labels: bool
    answers: Future[list[Answer]]


class RequestQueue:
    """Any thread submits. The loop takes all that waits as one batch, and answers or refuses it.

    It has no bound, since the HTTP server submits no more until it has had its answers or given them up.
    """

    def __init__(self, config: Config) -> None:
        self._shape = LabelShape(config)
        self._waiting: SimpleQueue[_Submission] = SimpleQueue()
        self._taken: list[_Submission] = []
        self._next_offset = 0
        self._lock = Lock()
        self._has_failed = False
        self._refusal: UnavailableError | None = UnavailableError("not_ready", "state is not loaded")

    def submit_events(self, messages: list[bytes]) -> Future[list[Answer]]:
        return self._submit(messages, False)

    def submit_labels(self, messages: list[bytes]) -> Future[list[Answer]]:
        return self._submit(list(map(self._shape.as_message, messages)), True)

    def open(self) -> None:
        """Begin to accept submissions."""
        self._refusal = None

    def fail(self) -> None:
        """Say that no request can come any more, so that the loop ends."""
        self._has_failed = True

    def take(self, timeout_seconds: float) -> Batch | None:
        """The waiting messages, or None if none comes in time."""
        if self._has_failed:
            raise StreamnbError("no request can arrive without the HTTP server")
        try:
            first = self._waiting.get(timeout=timeout_seconds)
        except Empty:
            return None
        self._taken = _not_cancelled([first, *self._drain()])
        if not self._taken:
            return None
        values = [message for each in self._taken for message in each.messages]
        are_labels = b"".join(bytes([each.are_labels]) * len(each.messages) for each in self._taken)
        now = time.time()
        offset = max(self._next_offset, int(now * _OFFSETS_PER_SECOND))
        self._next_offset = offset + len(values)
        return request_batch(values, are_labels, offset, now, -math.inf)

    def answer(self, batch: Batch, outcome: Outcome) -> None:
        """Acknowledge the batch that was taken."""
        answers, start = answers_of(batch, outcome), 0
        for submission in self._taken:
            submission.answers.set_result(answers[start : (start := start + len(submission.messages))])
        self._taken = []

    def refuse(self, error: UnavailableError) -> None:
        """Refuse the batch that was taken."""
        for submission in self._taken:
            submission.answers.set_exception(error)
        self._taken = []

    def close(self) -> None:
        with self._lock:
            self._refusal = UnavailableError("stopping", "the daemon is stopping")
        self._taken += _not_cancelled(self._drain())
        self.refuse(self._refusal)

    def _submit(self, messages: list[bytes], are_labels: bool) -> Future[list[Answer]]:
        submission = _Submission(messages, are_labels, Future())
        with self._lock:
            if (refusal := self._refusal) is not None:
                raise UnavailableError(refusal.reason, refusal.detail)
            self._waiting.put(submission)
        return submission.answers

    def _drain(self) -> list[_Submission]:
        return [self._waiting.get() for _ in range(self._waiting.qsize())]


def _not_cancelled(submissions: list[_Submission]) -> list[_Submission]:
    return [each for each in submissions if each.answers.set_running_or_notify_cancel()]
