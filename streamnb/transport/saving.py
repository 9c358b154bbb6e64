"""An engine's state in a folder: loading it, and knowing when to save it."""

import logging
import time
from pathlib import Path

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Outcome
from streamnb.state.folder import StateFolder
from streamnb.state.snapshot import restore_model
from streamnb.transport.protocol import MakeEngine, PipelineListener

log = logging.getLogger(__name__)


class SavedState:
    """A pipeline's state folder, and what has changed since it was saved."""

    def __init__(self, path: str | Path, config: Config, listener: PipelineListener) -> None:
        self.folder = StateFolder(path)
        self._config = config
        self._listener = listener
        self._saved_at = time.monotonic()
        self.has_changed = self._model_changed = False

    @property
    def is_due(self) -> bool:
        is_time = time.monotonic() - self._saved_at >= self._config.snapshots.every_seconds
        return (self.has_changed and is_time) or self.folder.needs_save

    def open(self, make_engine: MakeEngine) -> Engine:
        """Lock the folder, and load an engine."""
        self.folder.lock()
        return self.load(make_engine)

    def load(self, make_engine: MakeEngine) -> Engine:
        """Make an engine, from the folder's checkpoint if there is one."""
        started = time.monotonic()
        checkpoint = self.folder.load()
        with self.folder.reading():
            engine = make_engine(checkpoint and restore_model(self._config, checkpoint.snapshot), False)
            self.folder.resume(engine, checkpoint)
        self._saved_at = time.monotonic()
        if checkpoint is None:
            return engine
        self._listener.restored(time.monotonic() - started)
        for newest in self.folder.snapshots()[-1:]:
            self._listener.snapshot(newest.taken_at, newest.size_bytes)
        remembered = engine.sizes().remembered_events
        log.info(
            "going on from %d examples learned and %d remembered events", engine.model.learned, remembered
        )
        return engine

    def note(self, batch: Batch, outcome: Outcome) -> None:
        """Take note of what a batch has changed."""
        tally = outcome.tally
        self._model_changed |= bool(tally.learned or tally.unlearned)
        self.has_changed |= bool(batch.values or tally.forgotten or tally.labels or self._model_changed)

    def save(self, engine: Engine) -> None:
        newest = self.folder.save(engine, self._model_changed)
        self._listener.snapshot(newest.taken_at, newest.size_bytes)
        self._saved_at = time.monotonic()
        self.has_changed = self._model_changed = False

    def close(self) -> None:
        self.folder.close()
