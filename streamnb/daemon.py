"""The daemon's loop: poll, process, commit. It knows transports only by their protocol."""

import math
import threading
import time
from typing import Protocol

from streamnb.engine import Engine
from streamnb.engine.records import Batch, Outcome
from streamnb.errors import CacheError, RecordError
from streamnb.transport.protocol import Pipeline
from streamnb.waits import waiting_for

SCREENING_SECONDS = 3600.0  # after a record has cost a restore, so that its like cost no more


class Observer(Protocol):
    """What the loop reports to; the monitor implements it."""

    def alive(self) -> None:
        """The loop has begun another iteration."""

    def engine_changed(self, engine: Engine | None) -> None:
        """The pipeline has a new engine, or none while it restores or after it has stopped."""

    def committed(self, batch: Batch, outcome: Outcome, stage_seconds: dict[str, float]) -> None:
        """A batch's outcome has been published and stored."""

    def aborted(self) -> None:
        """A batch's commit failed, and its work was dropped."""


def run_daemon(
    pipeline: Pipeline, observer: Observer, stop: threading.Event, until_idle_seconds: float | None = None
) -> None:
    """Run until the input ends, `stop` is set, or nothing has come for `until_idle_seconds`."""
    clean = False
    try:
        _Loop(pipeline, observer).run(stop, until_idle_seconds)
        clean = True
    finally:
        with waiting_for("output", "the sources and sinks to close"):
            observer.engine_changed(None)
            pipeline.close(clean)


class _Loop:
    """The loop itself, with the engine that the observer was last told of."""

    def __init__(self, pipeline: Pipeline, observer: Observer) -> None:
        self._pipeline = pipeline
        self._observer = observer
        self._engine: Engine | None = None
        self._screen_until = -math.inf

    def run(self, stop: threading.Event, until_idle_seconds: float | None) -> None:
        busy_at = time.monotonic()
        while not stop.is_set():
            with waiting_for("computation", "the sizes of the model and of the remembered events"):
                self._observer.alive()
            started = time.monotonic()
            with waiting_for("input", "a read of the input"):
                batch = self._pipeline.poll()
            self._track_engine()
            if batch is None:
                break
            has_work_left = self._process(batch, poll_seconds=time.monotonic() - started)
            if batch.values or has_work_left or self._engine is None:
                busy_at = time.monotonic()
            elif _has_idled(busy_at, until_idle_seconds) and self._pipeline.caught_up():
                break
        if self._engine is not None and not self._pipeline.keeps_state:
            with waiting_for("computation", "the labels that are due at the end of the input"):
                self._commit(Batch(now=time.time()), self._engine.finish(), {})

    def _track_engine(self) -> None:
        if self._pipeline.engine is not self._engine:
            self._engine = self._pipeline.engine
            with waiting_for("computation", "the sizes of the restored state"):
                self._observer.engine_changed(self._engine)

    def _process(self, batch: Batch, poll_seconds: float) -> bool:
        """Process and commit a batch, and say whether it left work undone."""
        if self._engine is None:
            return False
        started = time.monotonic()
        try:
            with waiting_for("computation", _describe(batch)):
                outcome = self._engine.process(batch, screen=started < self._screen_until)
        except (CacheError, RecordError) as error:
            if isinstance(error, RecordError):
                self._screen_until = time.monotonic() + SCREENING_SECONDS
            self._pipeline.discard_batch(error)
            self._observer.aborted()
            self._track_engine()
            return True
        self._commit(batch, outcome, {"poll": poll_seconds, "process": time.monotonic() - started})
        return outcome.has_work_left

    def _commit(self, batch: Batch, outcome: Outcome, stage_seconds: dict[str, float]) -> None:
        started = time.monotonic()
        with waiting_for("output", "a write to the output"):
            is_committed = self._pipeline.commit(batch, outcome)
        if is_committed:
            batch = batch.part(slice(-outcome.rows_left)) if outcome.rows_left else batch
            with waiting_for("computation", "a batch to be counted and its rejects logged"):
                self._observer.committed(
                    batch, outcome, stage_seconds | {"commit": time.monotonic() - started}
                )
        else:
            self._observer.aborted()
        # After a failed commit, let go of the old engine before the restore builds the next.
        self._track_engine()


def _describe(batch: Batch) -> str:
    if not batch.values:
        return "expiry and assumed labels"
    return f"the scoring and learning of {len(batch.values)} records, from {batch.position(0)} on"


def _has_idled(busy_at: float, seconds: float | None) -> bool:
    return seconds is not None and time.monotonic() - busy_at >= seconds
