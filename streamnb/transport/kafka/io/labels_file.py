"""Labels from a file or a pipe, beside Kafka input."""

import math

from streamnb.engine.records import Batch
from streamnb.transport.protocol import Source


class LabelsFile:
    """A source of labels without offsets to go back to. It keeps a batch until that has been committed."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._uncommitted: Batch | None = None
        self.is_drained = False

    def read(self) -> Batch | None:
        if self._uncommitted is None:
            batch = self._source.read(0)
            self.is_drained = batch is None or (not batch.values and batch.idle_seconds > 0)
            self._uncommitted = batch if batch and batch.values else None
        if self._uncommitted is not None:
            self._uncommitted.hold_time = math.inf  # an earlier attempt may have set it
        return self._uncommitted

    def holds(self, batch: Batch) -> bool:
        return batch is self._uncommitted

    def committed(self, batch: Batch, rows_left: int) -> None:
        if self.holds(batch):
            self._uncommitted = batch.part(slice(-rows_left, None)) if rows_left else None

    def close(self) -> None:
        self._source.close()
