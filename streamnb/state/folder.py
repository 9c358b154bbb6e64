"""The state folder, `--state DIR`: a file run's checkpoint, and the model's earlier snapshots."""

import logging
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO

from streamnb.engine import Engine
from streamnb.engine.codec.decoding import Decoded
from streamnb.engine.records import Batch
from streamnb.errors import StateError, StreamnbError, UsageError
from streamnb.state.atomic import write_atomically
from streamnb.state.checkpoint import Checkpoint, JoinHead, encode_checkpoint, read_checkpoint
from streamnb.state.folder_join import FolderJoin
from streamnb.state.forgetting import Forgotten, require_tenant, without_tenant
from streamnb.state.framing import LaterFormatError
from streamnb.state.locking import lock_folder
from streamnb.state.request_log import RequestLog, read_log
from streamnb.state.segments import Failures
from streamnb.state.snapshot import (
    Snapshot,
    encode_snapshot,
    read_snapshot,
    read_snapshot_file,
    restore_model,
    take_snapshot,
)
from streamnb.state.store import ModelChange, SnapshotInfo, expired, in_new_epoch, snapshot_name
from streamnb.waits import waiting_for

_NAME_STEP_SECONDS = 0.002
_SNAPSHOT_FILE = re.compile(r"(\d{8}T\d{6}\.\d{3}Z)-epoch(\d+)-learned(\d+)\.snapshot")

log = logging.getLogger(__name__)


class _DamagedError(StateError):
    """An error that already names its file and the remedy."""


def name_in_file_name(path: str) -> str | None:
    """The snapshot name within a snapshot file's name, or None if it is no such file."""
    match = _SNAPSHOT_FILE.fullmatch(Path(path).name)
    return match[1] if match else None


class StateFolder:
    """A `ModelStore` in a folder. Writing needs the lock. Reading does not, as files are replaced whole."""

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)
        self._current = self._path / "current"
        self._snapshots = self._path / "snapshots"
        self._remembered = self._path / "remembered"
        self._log_path = self._path / "requests"
        self._log: RequestLog | None = None
        self._lock: IO[bytes] | None = None
        self._join: FolderJoin | None = None

    def lock(self) -> None:
        """Create the folder if need be, and hold it until `close` or the end of the process."""
        self._lock = lock_folder(self._path, "state folder")
        try:
            self._snapshots.mkdir(exist_ok=True)
        except OSError as error:
            self.close()
            raise UsageError(f"cannot use {self._path} as a state folder: {error.strerror}") from None

    def close(self) -> None:
        """Release the lock."""
        self.close_log()
        if self._lock is not None:
            self._lock.close()
            self._lock = None

    def load(self) -> Checkpoint | None:
        """Read the last run's checkpoint; None if there was no run. It needs the lock.

        What a killed `serve` had acknowledged is first replayed and saved, under the config that it had.
        """
        checkpoint = self._read_checkpoint()
        if checkpoint is None or not self._has_requests_after(checkpoint):
            return checkpoint
        self._replay(checkpoint)
        return self._read_checkpoint()

    def open_log(self) -> RequestLog:
        """Begin a log of requests. It counts from the next save on, and each save empties it."""
        self._log = RequestLog(self._log_path)
        return self._log

    def close_log(self) -> None:
        """End the log. The next save deletes it."""
        if self._log is not None:
            self._log.close()
            self._log = None

    def resume(self, engine: Engine, checkpoint: Checkpoint | None) -> None:
        """Keep a new engine's remembered events here, beginning with those of the checkpoint."""
        failures = Failures(self._damaged, lambda detail: StreamnbError(f"cannot write {detail}"))
        stored = JoinHead() if checkpoint is None else checkpoint.join
        self._join = FolderJoin(self._remembered, engine, stored, failures)

    @property
    def needs_save(self) -> bool:
        """Whether a save would free much space."""
        return self._join is not None and self._join.storage.needs_head

    @property
    def checkpoint_bytes(self) -> int:
        return self._current.stat().st_size

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A context that adds the file's path and a remedy to any error in reading the checkpoint."""
        try:
            yield
        except LaterFormatError as error:
            raise LaterFormatError(f"{self._current}: {error}") from None
        except _DamagedError:
            raise
        except (StateError, FileNotFoundError) as error:
            cause = error if isinstance(error, StateError) else "it is missing"
            raise self._damaged(f"{self._current}: {cause}") from None

    def save(self, engine: Engine, model_changed: bool) -> SnapshotInfo:
        """Write the checkpoint, add a snapshot if the model changed, and delete what has expired.

        The engine is the one that was given to `resume`. Returns the newest snapshot.
        """
        with waiting_for("disk", f"the state to be saved in {self._path}"):
            snapshot = take_snapshot(engine.config, engine.model, self._next_time())
            sealed = encode_snapshot(snapshot)
            self._write_checkpoint(sealed)
            if model_changed or not self._is_listed(snapshot):
                self._add(snapshot, [sealed])
            for old in expired(self._list(), snapshot.taken_at, engine.config.snapshots.keep_seconds):
                self._file_of(old).unlink()
            return self._list()[-1]

    def snapshots(self) -> list[SnapshotInfo]:
        """List the snapshots, oldest first."""
        if not self._snapshots.is_dir() and not self._current.exists():
            raise UsageError(f"{self._path} is not a state folder: `streamnb run --state` makes one")
        return self._list()

    def read(self, name: str | None) -> Snapshot:
        """Read a snapshot by its name; with None, the checkpoint's model."""
        snapshots = self.snapshots()
        if name is None:
            if not snapshots and not self._current.exists():
                raise UsageError(f"{self._path} holds no model yet")
            if self._lock is None and self._log_path.exists():
                self._recover_for_reading()
            with self.reading(), self._current.open("rb") as file:
                return read_snapshot(file)
        for info in snapshots:
            if info.name == name:
                return read_snapshot_file(self._file_of(info))
        raise UsageError(f"{self._path} has no snapshot {name}")

    def replace(self, snapshot: Snapshot) -> None:
        """Make this the model, in a new epoch. The join records are kept, if they can be read."""
        if self._lock is None:
            self.lock()
        self._write_changed(snapshot, in_new_epoch)

    def change(self, change: ModelChange) -> None:
        self.snapshots()  # so that a mistyped folder is not created
        if self._lock is None:
            self.lock()
        if self._log_path.exists():
            self.load()
        self._write_changed(self.read(None), change)

    def forget_tenant(self, name: str) -> Forgotten:
        self.snapshots()
        if self._lock is None:
            self.lock()
        checkpoint, snapshot = self.load(), self.read(None)
        self.resume(Engine(snapshot.config), checkpoint)
        assert self._join is not None
        forgotten = require_tenant(name, snapshot, self._join.count_events(name))
        self._join.erase(name)
        self._write_checkpoint(encode_snapshot(snapshot))
        self._write_changed(snapshot, partial(without_tenant, name))
        return forgotten

    def _read_checkpoint(self) -> Checkpoint | None:
        if not self._current.exists() and not self._list():
            return None
        with self.reading(), self._current.open("rb") as file:
            return read_checkpoint(file)

    def _logged_batches(self, checkpoint: Checkpoint) -> Iterator[tuple[Batch, Decoded]]:
        try:
            yield from () if checkpoint.log is None else read_log(self._log_path, checkpoint.log)
        except StateError as error:
            raise self._damaged(f"{self._log_path}: {error}") from None

    def _has_requests_after(self, checkpoint: Checkpoint) -> bool:
        return next(self._logged_batches(checkpoint), None) is not None

    def _replay(self, checkpoint: Checkpoint) -> None:
        config, records = checkpoint.snapshot.config.with_review(), 0  # a snapshot has no `[http]`
        with waiting_for("restore", f"the requests in {self._log_path} to be replayed"), self.reading():
            engine = Engine(config, restore_model(config, checkpoint.snapshot), separate_labels=True)
            self.resume(engine, checkpoint)
            for batch, decoded in self._logged_batches(checkpoint):
                engine.replay(batch, decoded)
                records += len(batch.values)
        self.save(engine, model_changed=True)
        self._join = None
        log.info("replayed %d events and labels that were acknowledged after the last save", records)

    def _recover_for_reading(self) -> None:
        try:
            self.lock()
        except UsageError:
            log.warning(
                "%s is in use or read-only, so this is the model as of its last save, without any labels "
                "posted since; `serve` saves every snapshots.every_seconds, and when it is stopped",
                self._path,
            )
            return
        try:
            self.load()
        finally:
            self.close()

    def _write_changed(self, snapshot: Snapshot, change: ModelChange) -> None:
        replaced = self._load_for_replacing(snapshot)
        epochs = [info.epoch for info in self._list()]
        if replaced is not None:
            epochs.append(replaced.snapshot.epoch)
            if not self._is_listed(replaced.snapshot):  # a crash came between the two writes of `save`
                self._add(replaced.snapshot, [encode_snapshot(replaced.snapshot)])
        snapshot = change(snapshot, max(epochs, default=0), self._next_time())
        sealed = encode_snapshot(snapshot)
        if replaced is None and self._current.exists():
            self._current.replace(self._current.with_suffix(".damaged"))
        self._write_checkpoint(sealed)
        self._add(snapshot, [sealed])
        if self._join is None:  # they hold users' text, and nothing lists them now
            shutil.rmtree(self._remembered, ignore_errors=True)

    def _load_for_replacing(self, snapshot: Snapshot) -> Checkpoint | None:
        """The checkpoint, if it can be read. Its join is then this folder's, if that can be read too."""
        checkpoint = None
        try:
            checkpoint = self.load()
            self.resume(Engine(checkpoint.snapshot.config if checkpoint else snapshot.config), checkpoint)
            assert self._join is not None
            self._join.verify()
        except LaterFormatError:
            raise
        except StateError:
            log.warning("%s is damaged or incomplete, so its remembered events are lost", self._path)
            self._join = None
        return checkpoint

    def _write_checkpoint(self, sealed_snapshot: bytes) -> None:
        head = JoinHead() if self._join is None else self._join.head()
        head.log = None if self._log is None else self._log.position
        write_atomically(self._current, encode_checkpoint(sealed_snapshot, head))
        if self._log is None:
            self._log_path.unlink(missing_ok=True)
        else:
            self._log.clear()
        if self._join is not None:
            self._join.storage.delete_forgotten()

    def _damaged(self, detail: str) -> StateError:
        remedy = "Move the folder away to start afresh"
        if snapshots := self._list():
            remedy = (
                "Go on from a snapshot, without the remembered events, with "
                f"`streamnb model rollback --state {self._path} {snapshots[-1].name}`"
            )
        return _DamagedError(f"{detail}. {remedy}")

    def _list(self) -> list[SnapshotInfo]:
        infos = []
        for path in sorted(self._snapshots.glob("*.snapshot")):
            if match := _SNAPSHOT_FILE.fullmatch(path.name):
                try:
                    taken_at, size_bytes = datetime.fromisoformat(match[1]).timestamp(), path.stat().st_size
                except (ValueError, FileNotFoundError):  # not ours, or a running daemon has just deleted it
                    continue
                infos.append(SnapshotInfo(match[1], taken_at, size_bytes, int(match[3]), int(match[2])))
        return infos

    def _is_listed(self, snapshot: Snapshot) -> bool:
        """Whether the newest snapshot file has the same epoch and number of examples."""
        return any(
            (info.epoch, info.learned) == (snapshot.epoch, snapshot.learned) for info in self._list()[-1:]
        )

    def _add(self, snapshot: Snapshot, data: Iterable[bytes]) -> None:
        info = SnapshotInfo(
            snapshot_name(snapshot.taken_at), snapshot.taken_at, 0, snapshot.learned, snapshot.epoch
        )
        write_atomically(self._file_of(info), data, self._snapshots / "unfinished")

    def _file_of(self, info: SnapshotInfo) -> Path:
        return self._snapshots / f"{info.name}-epoch{info.epoch}-learned{info.learned}.snapshot"

    def _next_time(self) -> float:
        """The time for a new snapshot: now, but after the newest even if the system time was set back."""
        return round(max([time.time(), *(info.taken_at + _NAME_STEP_SECONDS for info in self._list())]), 3)
