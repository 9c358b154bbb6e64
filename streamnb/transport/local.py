"""The pipeline for input from a file or a pipe. Its state, if it keeps any, is in a folder."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Outcome
from streamnb.errors import StreamnbError
from streamnb.state.folder import StateFolder
from streamnb.state.snapshot import restore_model
from streamnb.transport.addresses import Address
from streamnb.transport.files import FileSink, FileSource
from streamnb.transport.holding import HeldLabels
from streamnb.transport.merging import MergedFiles, MergedStreams
from streamnb.transport.protocol import (
    MakeEngine,
    Messages,
    OutputRegistration,
    PipelineListener,
    Sink,
    Source,
)
from streamnb.transport.publishing import Encoders, Publisher

POLL_SECONDS = 0.25
EMBEDDING_SECONDS = 1.0  # of a batch, so that output, probes and signals need not wait for a whole block


log = logging.getLogger(__name__)


class LocalPipeline:
    """A `Pipeline` with no consumer group.

    Output is written first and state afterwards, so stored state is never ahead of the output. It closes the
    sources and sinks that it is given.
    """

    def __init__(
        self,
        config: Config,
        make_engine: MakeEngine,
        source: Source,
        labels_source: Source | None,
        output: Sink,
        dead_letters: Sink | None,
        state_dir: str | Path | None,
        listener: PipelineListener,
        routes: Mapping[Address, Sink] = {},
        encoders: Encoders = Encoders(),  # noqa: B008
        registration: OutputRegistration | None = None,
    ) -> None:
        self.keeps_state = state_dir is not None
        self._config = config
        self._publisher = Publisher(config, output, dead_letters, routes, encoders)
        self._registration = registration
        self._listener = listener
        self._folder = None if state_dir is None else StateFolder(state_dir)
        with ExitStack() as resources:
            for resource in (self._folder, source, labels_source, *self._publisher.destinations):
                if resource is not None:
                    resources.callback(resource.close)
            if registration is not None:
                resources.callback(registration.close)
            self.engine = self._start_engine(make_engine)
            self.engine.embeddings.load()
            self._resources = resources.pop_all()
        self._read = _merged_reader(source, labels_source, self.engine)
        are_files = all(isinstance(each, FileSource) for each in (source, labels_source or source))
        self._is_dated_on_arrival = are_files and config.input.time is None
        self._is_caught_up = False
        self._left: Batch | None = None  # the records that the last batch had no time for
        self._saved_at = time.monotonic()
        self._state_changed = self._model_changed = False

    def poll(self) -> Batch | None:
        if self._registration is not None and not self._registration.is_done(POLL_SECONDS):
            return Batch(now=time.time(), hold_time=-math.inf, work_bytes=0)
        batch = self._left or self._read(POLL_SECONDS)
        self._is_caught_up = batch is None or batch.idle_seconds > 0
        if batch is not None and batch.values and self._is_dated_on_arrival:
            batch.group_time = min(batch.times)  # our own clock needs no other records to confirm it
        if batch is not None:
            batch.embedding_seconds = EMBEDDING_SECONDS
        return batch

    def commit(self, batch: Batch, outcome: Outcome) -> bool:
        """Write the predictions, routes and dead letters, then save state if a save is due."""
        for sink, messages, _ in self._publisher.deliveries(batch, outcome):
            sink.write(messages)
        self._left = batch.part(slice(-outcome.rows_left, None)) if outcome.rows_left else None
        if self._folder is not None:
            tally = outcome.tally
            self._model_changed |= bool(tally.learned or tally.unlearned)
            self._state_changed |= bool(
                batch.values or tally.forgotten or tally.labels or self._model_changed
            )
            is_due = time.monotonic() - self._saved_at >= self._config.snapshots.every_seconds
            if (self._state_changed and is_due) or self._folder.needs_save:
                self._save(self._folder)
        return True

    def discard_batch(self, error: StreamnbError) -> None:
        raise error  # its input cannot be read again

    def caught_up(self) -> bool:
        return self._is_caught_up

    def close(self, clean: bool) -> None:
        with self._resources:
            if clean:
                if self._left is not None:
                    log.warning("stopped before %s, which was read but not scored", self._left.position(0))
                for sink in self._file_sinks():
                    sink.write(Messages(()))  # so that an earlier run's output is not taken for this one's
                if self._folder is not None:
                    self._save(self._folder)

    def _start_engine(self, make_engine: MakeEngine) -> Engine:
        """Make the engine, from the folder's checkpoint if there is one."""
        if self._folder is None:
            return make_engine(None, False)
        self._folder.lock()
        started = time.monotonic()
        checkpoint = self._folder.load()
        with self._folder.reading():
            engine = make_engine(checkpoint and restore_model(self._config, checkpoint.snapshot), False)
            self._folder.resume(engine, checkpoint)
        if checkpoint is None:
            return engine
        self._listener.restored(time.monotonic() - started)
        for newest in self._folder.snapshots()[-1:]:
            self._listener.snapshot(newest.taken_at, newest.size_bytes)
        remembered = engine.sizes().remembered_events
        log.info(
            "going on from %d examples learned and %d remembered events", engine.model.learned, remembered
        )
        return engine

    def _save(self, folder: StateFolder) -> None:
        for sink in self._file_sinks():
            sink.sync()
        newest = folder.save(self.engine, self._model_changed)
        self._listener.snapshot(newest.taken_at, newest.size_bytes)
        self._saved_at = time.monotonic()
        self._state_changed = self._model_changed = False

    def _file_sinks(self) -> list[FileSink]:
        return [sink for sink in self._publisher.destinations if isinstance(sink, FileSink)]


def _merged_reader(events: Source, labels: Source | None, engine: Engine) -> Callable[[float], Batch | None]:
    """The function that reads the next batch of events, merged with the labels if those have a source."""
    if labels is None:
        return events.read
    if all(isinstance(source, FileSource) and source.is_regular for source in (events, labels)):
        return MergedFiles(events, labels, engine.decode, HeldLabels(engine.store.remembers)).read
    return MergedStreams(events, labels, labels_end=isinstance(labels, FileSource)).read
