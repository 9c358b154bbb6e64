"""Labels from a file or a pipe, beside Kafka input."""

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
        return self._uncommitted

    def committed(self, batch: Batch) -> None:
        if batch is self._uncommitted:
            self._uncommitted = None

    def close(self) -> None:
        self._source.close()
