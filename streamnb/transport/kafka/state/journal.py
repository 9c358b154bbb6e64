"""The journal: every example that any replica has learned or unlearned, in one partition."""

import time
from collections.abc import Callable, Iterable

from streamnb.transport.kafka.clients.protocol import Client, Partition, Reader, Span, Write
from streamnb.transport.kafka.clients.settings import FETCH_BYTES
from streamnb.transport.kafka.io.reading import (
    SHORT_WAIT_SECONDS,
    Progress,
    Record,
    fetch_records,
    read_until,
)
from streamnb.transport.kafka.state.formats import Assembler, Chunk, decode, to_pieces


class Journal:
    """Keeps one model up with the journal from `offset` on. What `writer` wrote, that model has learned."""

    def __init__(
        self,
        client: Client,
        partition: Partition,
        offset: int,
        fold: Callable[[bytes], None],
        writer: str = "",
    ) -> None:
        self._admin = client.admin
        self._partition = partition
        self._fold = fold
        self._writer = writer
        self._assembler = Assembler()
        self._read_to = self._written_to = offset
        self._reader: Reader | None = client.reader({partition: offset}, FETCH_BYTES)
        self.entries = 0  # folded or written since `offset`

    def writes(self, lessons: bytes) -> list[Write]:
        return [Write(*self._partition, to_pieces(self._writer, lessons))] if lessons else []

    def wrote(self, span: Span) -> None:
        self._written_to = span.last + 1
        self.entries += 1

    def catch_up(self, progress: Progress) -> None:
        """Read to the high watermark: behind an open transaction, committed entries are out of sight."""
        if self._reader is not None:
            self._take(read_until(self._reader, self._admin.offsets([self._partition], "latest"), progress))

    def follow(self, timeout_seconds: float = 0) -> bool:
        """Fold what has arrived, and say whether anything had."""
        if self._reader is None:
            return False
        records = fetch_records(self._reader, timeout_seconds)
        self._take(records)
        return bool(records)

    def prefix(self, stall_seconds: float) -> int | None:
        """The offset below which the model holds every entry, and from which it holds none.

        There is none while our own entries lie beyond another replica's open transaction.
        """
        moved_at = time.monotonic()
        while self._reader and (self._read_to < self._written_to or not self._assembler.is_between_entries):
            if self.follow(SHORT_WAIT_SECONDS):
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > stall_seconds:
                return None
        return max(self._read_to, self._written_to)

    def close(self) -> None:
        """Stop following. A replica that owns every partition is the only writer, and may go on writing."""
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    def _take(self, records: Iterable[Record]) -> None:
        for record in records:
            piece = decode(Chunk, record.value, record.where)
            lessons = self._assembler.add(piece, record.where)
            if lessons is not None and piece.writer != self._writer:
                self._fold(lessons)
                self.entries += 1
            self._read_to = record.offset + 1
