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
from streamnb.transport.addresses import Address
from streamnb.transport.files import FileSink, FileSource
from streamnb.transport.holding import HeldLabels
from streamnb.transport.http.requests import RequestQueue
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
from streamnb.transport.saving import SavedState

POLL_SECONDS = 0.25
POSTED_POLL_SECONDS = 0.05  # the longest that a posted label waits while the input is quiet
EMBEDDING_SECONDS = 1.0  # of a batch, so that output, probes and signals need not wait for a whole block


log = logging.getLogger(__name__)


class LocalPipeline:
    """A `Pipeline` with no consumer group.

    Output is written first and state afterwards, so stored state is never ahead of the output. It closes the
    sources and sinks that it is given. Labels that are `posted` go in between the source's batches, and are
    acknowledged once the state has been saved.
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
        posted: RequestQueue | None = None,
    ) -> None:
        self.keeps_state = state_dir is not None
        self._publisher = Publisher(config, output, dead_letters, routes, encoders)
        self._registration = registration
        self._posted, self._is_posted = posted, False
        self._state = None if state_dir is None else SavedState(state_dir, config, listener)
        with ExitStack() as resources:
            for resource in (self._state, posted, source, labels_source, *self._publisher.destinations):
                if resource is not None:
                    resources.callback(resource.close)
            if registration is not None:
                resources.callback(registration.close)
            self.engine = make_engine(None, False) if self._state is None else self._state.open(make_engine)
            self.engine.embeddings.load()
            self._resources = resources.pop_all()
        self._read = _merged_reader(source, labels_source, self.engine)
        are_files = all(isinstance(each, FileSource) for each in (source, labels_source or source))
        self._is_dated_on_arrival = are_files and config.input.time is None
        self._is_caught_up = False
        self._left: Batch | None = None  # the records that the last batch had no time for
        if posted is not None:
            posted.open()

    def poll(self) -> Batch | None:
        if self._registration is not None and not self._registration.is_done(POLL_SECONDS):
            return Batch(now=time.time(), hold_time=-math.inf, work_bytes=0)
        if self._posted is not None and self._left is None:
            # In turns, so that no flood of labels can stop the input.
            posted = None if self._is_posted else self._posted.take(0.0)
            self._is_posted = posted is not None
            if posted is not None:
                return posted
        batch = self._left or self._read(POLL_SECONDS if self._posted is None else POSTED_POLL_SECONDS)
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
        if self._state is not None:
            self._state.note(batch, outcome)
            if self._state.is_due or (self._is_posted and self._state.has_changed):
                self._save(self._state)
        if self._posted is not None and self._is_posted:
            self._posted.answer(batch, outcome)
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
                if self._state is not None:
                    self._save(self._state)

    def _save(self, state: SavedState) -> None:
        for sink in self._file_sinks():
            sink.sync()
        state.save(self.engine)

    def _file_sinks(self) -> list[FileSink]:
        return [sink for sink in self._publisher.destinations if isinstance(sink, FileSink)]


def _merged_reader(events: Source, labels: Source | None, engine: Engine) -> Callable[[float], Batch | None]:
    """The function that reads the next batch of events, merged with the labels if those have a source."""
    if labels is None:
        return events.read
    if all(isinstance(source, FileSource) and source.is_regular for source in (events, labels)):
        return MergedFiles(events, labels, engine.decode, HeldLabels(engine.store.remembers)).read
    return MergedStreams(events, labels, labels_end=isinstance(labels, FileSource)).read
