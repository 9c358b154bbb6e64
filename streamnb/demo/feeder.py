"""The demo's feeder: it writes events to the daemon through a pipe, and reads predictions from another."""

import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from streamnb.demo.datasets import Event

# Few enough that their predictions fit in the pipe while the events are still being written.
MAX_EVENTS_IN_FLIGHT = 50


class ScoredEvent(NamedTuple):
    """An event, with the daemon's prediction for it."""

    event: Event
    prediction: str
    probability: float

    @classmethod
    def of(cls, event: Event, prediction: bytes) -> "ScoredEvent":
        answer = json.loads(prediction)
        return cls(event, answer["prediction"], answer["probability"])

    @property
    def is_correct(self) -> bool:
        return bool(self.prediction == self.event["label"])


class Feeder:
    """The two pipes between the demo and the daemon.

    The daemon opens `input_path` and `output_path` as it would any file; nothing touches the disk.
    """

    def __init__(self) -> None:
        daemon_input, events = os.pipe()
        predictions, daemon_output = os.pipe()
        self._daemon_ends = daemon_input, daemon_output
        self.input_path, self.output_path = (f"/dev/fd/{end}" for end in self._daemon_ends)
        self._events = os.fdopen(events, "wb")
        self._predictions = os.fdopen(predictions, "rb")
        self.daemon_ended = threading.Event()

    def feed(self, events: Sequence[Event], per_second: float | None) -> Iterator[list[ScoredEvent]]:
        """Number and send the events, and yield them as they are scored, until the daemon has ended."""
        started, sent = time.monotonic(), 0
        while sent < len(events) and not self.daemon_ended.is_set():
            due = len(events)
            if per_second:
                self.daemon_ended.wait(
                    min(started + sent / per_second - time.monotonic(), threading.TIMEOUT_MAX)
                )
                due = max(int(min((time.monotonic() - started) * per_second, due)), sent + 1)
            chunk = events[sent : min(due, sent + MAX_EVENTS_IN_FLIGHT)]
            yield self.score([{"id": number, **event} for number, event in enumerate(chunk, sent + 1)])
            sent += len(chunk)

    def send(self, messages: Sequence[Event]) -> None:
        with suppress(BrokenPipeError):
            self._events.write("".join(f"{json.dumps(message)}\n" for message in messages).encode())
            self._events.flush()

    def score(self, events: Sequence[Event]) -> list[ScoredEvent]:
        """Send events, and wait for their predictions: fewer, if the daemon ends."""
        self.send(events)
        return list(map(ScoredEvent.of, events, self._predictions))

    def end_input(self) -> None:
        with suppress(BrokenPipeError):
            self._events.close()
        self._predictions.close()

    def close_daemon_ends(self) -> None:
        """Close the daemon's ends of the pipes once it has ended, which wakes `feed` wherever it waits."""
        self.daemon_ended.set()
        for end in self._daemon_ends:
            os.close(end)
