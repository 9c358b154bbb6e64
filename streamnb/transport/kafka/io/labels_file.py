"""Labels from a file or a pipe, beside Kafka input."""

import logging
import math

from streamnb.engine.records import Batch
from streamnb.transport.files import FileSource
from streamnb.transport.protocol import FilePosition

log = logging.getLogger(__name__)

_MOST_SKIPPED_AT_ONCE = 200_000  # records; the group must be polled in between


class LabelsFile:
    """A reader of labels that keeps a batch until that has been committed.

    A regular file goes on from the group's stored position, if it still begins with the bytes that were read.
    """

    def __init__(self, source: FileSource) -> None:
        self._source = source
        self._uncommitted: Batch | None = None
        self._stored: FilePosition | None = None
        self._passed = 0  # records before `_uncommitted`
        self._skip_to = 0
        self.is_drained = False

    def read(self, stored: FilePosition | None) -> Batch | None:
        """The next records after the group's position, if there are any yet."""
        if stored is not None and stored != self._stored and self._source.is_regular:
            self._resume(stored)  # at the start, or after a commit that only seemed to fail
        began = self._passed
        while (batch := self._next()) is not None and self._passed < self._skip_to:
            self._pass(batch, min(self._skip_to - self._passed, len(batch.values)))
            if self._passed - began >= _MOST_SKIPPED_AT_ONCE:
                return None
        if batch is not None:
            batch.hold_time = math.inf  # an earlier attempt may have set it
        return batch

    def holds(self, batch: Batch) -> bool:
        return batch is self._uncommitted

    def position_after(self, batch: Batch, rows_left: int) -> FilePosition | None:
        """The position to store with a batch; None if it is not from here, or this is a pipe."""
        if not (self.holds(batch) and self._source.is_regular):
            return None
        file, records = self._source.file, self._passed + len(batch.values) - rows_left
        return FilePosition(records, file.read_bytes, file.checksum(file.read_bytes))

    def committed(self, batch: Batch, rows_left: int) -> None:
        if self.holds(batch):
            self._stored = self.position_after(batch, rows_left)
            self._pass(batch, len(batch.values) - rows_left)

    def close(self) -> None:
        self._source.close()

    def _resume(self, stored: FilePosition) -> None:
        self._stored, file, records = stored, self._source.file, f"{stored.records:,}"
        if file.checksum(stored.size_bytes) == stored.checksum:
            self._skip_to = stored.records
            log.info("%s: going on after the %s records that the group has read", file.name, records)
        else:
            log.warning(
                "%s does not begin with the %s records that the group has read, so all of it is taken as new",
                file.name,
                records,
            )

    def _next(self) -> Batch | None:
        if self._uncommitted is None:
            batch = self._source.read(0)
            self.is_drained = batch is None or (not batch.values and batch.idle_seconds > 0)
            self._uncommitted = batch if batch and batch.values else None
        return self._uncommitted

    def _pass(self, batch: Batch, rows: int) -> None:
        self._passed += rows
        self._uncommitted = batch.part(slice(rows, None)) if rows < len(batch.values) else None
