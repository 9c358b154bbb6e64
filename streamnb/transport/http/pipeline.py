"""The pipeline of `streamnb serve`: requests in, answers out, and a state folder with a write-ahead log."""

import logging
import math
import shutil
import time
from contextlib import ExitStack
from pathlib import Path

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Outcome
from streamnb.errors import StreamnbError, UnavailableError
from streamnb.model.model import Model
from streamnb.transport.http.requests import RequestQueue
from streamnb.transport.posted import with_inline_labels
from streamnb.transport.protocol import PipelineListener
from streamnb.transport.saving import SavedState

POLL_SECONDS = 0.25
# State is saved early at either of these, which bound the log's size and the time that a replay takes.
MAX_LOG_BYTES = 2**26
MAX_REPLAY_SECONDS = 15.0
RETRY_SAVE_SECONDS = 5.0
LEAST_FREE_BYTES = 2**25  # for the remembered events that a batch or a replay writes

log = logging.getLogger(__name__)


class HttpPipeline:
    """A `Pipeline` whose source and sink are HTTP requests. Each batch goes through four steps:

    1. Room for it is reserved in the log. If there is none it is refused, and nothing has changed.
    2. The engine processes it.
    3. It is written to the log and synced. So the log has nothing that an engine fails on.
    4. Its requests are answered.

    Idle time is not logged: what fell due in it falls due again, in the same order, at the next batch's time.
    """

    keeps_state = True

    def __init__(
        self, config: Config, requests: RequestQueue, state_dir: str | Path, listener: PipelineListener
    ) -> None:
        self._config = with_inline_labels(config)
        self._requests = requests
        self._path = Path(state_dir)
        self._listener = listener
        self._state = SavedState(state_dir, self._config, listener)
        self._batch = Batch()
        self._dropped: Batch | None = None  # to be processed again
        self._save_failure: StreamnbError | None = None
        self._is_refusing = False
        self._taken_at = self._retry_save_at = -math.inf
        with ExitStack() as resources:
            resources.callback(self._state.close)
            resources.callback(requests.close)
            self._begin(self._state.open(self._make_engine))
            self._resources = resources.pop_all()
        requests.open()

    def poll(self) -> Batch:
        batch, self._dropped = self._dropped or self._requests.take(POLL_SECONDS), None
        if batch is None or not self._has_room(batch):
            batch = Batch(now=time.time())
        if self._config.input.time is None:  # our own clock needs no other records to confirm it
            batch.group_time = max(batch.now, self.engine.store.stream_time.seconds)
        self._batch, self._taken_at = batch, time.monotonic()
        return batch

    def commit(self, batch: Batch, outcome: Outcome) -> bool:
        if batch.values:
            self._replay_seconds += time.monotonic() - self._taken_at
            self._log.append(batch, outcome.packed_batch)
            self._requests.answer(batch, outcome)
        self._state.note(batch, outcome)
        if (self._state.is_due or self._is_log_full()) and time.monotonic() >= self._retry_save_at:
            self._try_to_save()
        return True

    def discard_batch(self, error: StreamnbError) -> None:
        """Load what was acknowledged. The loop screens the batch when it gets it again."""
        log.warning("%s; restoring the state", error)
        self._state.folder.close_log()
        self._begin(self._state.load(self._make_engine))
        self._dropped = self._batch

    def caught_up(self) -> bool:
        return True

    def close(self, clean: bool) -> None:
        with self._resources:
            self._requests.close()
            if clean:
                self._state.folder.close_log()
                self._state.save(self.engine)

    def _make_engine(self, model: Model | None, track_changes: bool) -> Engine:
        return Engine(
            self._config, model, separate_labels=True, track_changes=track_changes, packs_batches=True
        )

    def _begin(self, engine: Engine) -> None:
        """Start a log, and save the checkpoint that it follows, which holds the config for a replay."""
        self.engine = engine
        engine.embeddings.load()
        self._log = self._state.folder.open_log()
        self._save()

    def _save(self) -> None:
        self._state.save(self.engine)
        self._replay_seconds, self._save_failure = 0.0, None
        self._wanted_free_bytes = LEAST_FREE_BYTES + 2 * self._state.folder.checkpoint_bytes

    def _try_to_save(self) -> None:
        """Save, or else go on with the log for as long as that has room."""
        try:
            self._save()
        except StreamnbError as error:
            if self._save_failure is None:
                log.warning("%s; the state is not saved, and the log of requests grows", error)
            self._save_failure, self._retry_save_at = error, time.monotonic() + RETRY_SAVE_SECONDS

    def _is_log_full(self) -> bool:
        return self._log.size_bytes >= MAX_LOG_BYTES or self._replay_seconds >= MAX_REPLAY_SECONDS

    def _has_room(self, batch: Batch) -> bool:
        """Reserve room for a batch, or refuse it."""
        try:
            if self._save_failure is not None and self._is_log_full():
                raise StreamnbError(str(self._save_failure))
            if (free_bytes := shutil.disk_usage(self._path).free) < self._wanted_free_bytes:
                raise StreamnbError(
                    f"the disk of {self._path} has {free_bytes:,} bytes free, "
                    f"and a save may need {self._wanted_free_bytes:,}"
                )
            self._log.reserve(batch)
        except StreamnbError as error:
            self._is_refusing = True
            self._listener.writes_refused(f"posted events and labels are refused: {error}")
            self._requests.refuse(UnavailableError("disk_full", f"nothing was stored: {error}"))
            return False
        if self._is_refusing:
            self._is_refusing = False
            self._listener.writes_refused(None)
            log.info("the disk has room again, and posted events and labels are stored")
        return True
