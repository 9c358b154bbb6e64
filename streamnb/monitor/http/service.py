"""What the HTTP server is given to serve. It imports nothing slow."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from streamnb.config import Config
from streamnb.engine.records import Answer
from streamnb.monitor.observer import Monitor

# Hands messages to a transport. The answers come once the messages are stored. Either step may raise
# an `UnavailableError`.
Submit = Callable[[list[bytes]], Future[list[Answer]]]


class Intake(NamedTuple):
    """Where posted events and labels go."""

    events: Submit | None = None  # only under `serve`
    labels: Submit | None = None
    labels_refusal: str = "this daemon has nowhere to store labels"  # if it takes none though review is on
    server_failed: Callable[[], None] | None = None  # told if the daemon cannot go on without HTTP


class Service(NamedTuple):
    """All that the routes need."""

    monitor: Monitor
    config: Config
    intake: Intake
    token: str | None
    host: str

    @property
    def has_review(self) -> bool:
        """Whether the routes that show events and take labels are on."""
        return self.config.http.review or self.intake.events is not None
