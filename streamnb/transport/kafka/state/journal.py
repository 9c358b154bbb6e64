"""The journal: the model's changelog, with every replica's updates in one partition."""

from collections.abc import Callable, Iterable

from streamnb.transport.kafka.clients.protocol import Client, OffsetRange, Partition, Reader, Write
from streamnb.transport.kafka.clients.settings import FETCH_BYTES, SHORT_WAIT_SECONDS
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.state.formats import ChangelogChunk, EntryAssembler, decode, encode_entry
from streamnb.transport.kafka.state.reading import Record, fetch_records, read_until


class Journal:
    """The journal from `offset` on, as one model reads and writes it.

    Other writers' entries are passed to `apply_updates`. Those of `writer` are skipped, since the model
    has them already.
    """

    def __init__(
        self,
        runtime: Runtime,
        client: Client,
        partition: Partition,
        offset: int,
        apply_updates: Callable[[bytes], None],
        writer: str = "",
    ) -> None:
        self._runtime = runtime
        self._client = client
        self._partition = partition
        self._apply_updates = apply_updates
        self._writer = writer
        self._assembler = EntryAssembler()
        self._read_to = self._written_to = offset
        self._reader: Reader | None = client.reader({partition: offset}, FETCH_BYTES)
        self.entries = 0  # applied or written since `offset`

    def writes(self, updates: bytes) -> list[Write]:
        return [Write(*self._partition, encode_entry(self._writer, updates))] if updates else []

    def wrote(self, written: OffsetRange) -> None:
        self._written_to = written.last + 1
        self.entries += 1

    def catch_up(self, callbacks: ReadCallbacks) -> None:
        """Read to the high watermark: behind an open transaction, committed entries are out of sight."""
        if self._reader is not None:
            self._take(
                read_until(self._reader, self._client.admin.offsets([self._partition], "latest"), callbacks)
            )

    def follow(self, timeout_seconds: float = 0) -> bool:
        """Apply what has arrived, and say whether anything had."""
        if self._reader is None:
            return False
        records = fetch_records(self._reader, timeout_seconds)
        self._take(records)
        return bool(records)

    def has_read(self, offset: int) -> bool:
        return self._reader is None or self._reader.position(self._partition) >= offset

    def resume(self) -> None:
        """Follow again after `close`, from the last entry that was read or written."""
        if self._reader is None:
            self._read_to = max(self._read_to, self._written_to)
            self._reader = self._client.reader({self._partition: self._read_to}, FETCH_BYTES)

    def applied_prefix(self, stall_seconds: float) -> int | None:
        """The offset below which the model holds every entry, and from which it holds none.

        There is none while our own entries lie beyond another replica's open transaction.
        """
        progress_at = self._runtime.monotonic()
        while self._reader and (self._read_to < self._written_to or not self._assembler.is_between_entries):
            if self.follow(SHORT_WAIT_SECONDS):
                progress_at = self._runtime.monotonic()
            elif self._runtime.monotonic() - progress_at > stall_seconds:
                return None
        return max(self._read_to, self._written_to)

    def close(self) -> None:
        """Stop following. A replica that owns every partition is the only writer, and may go on writing."""
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    def _take(self, records: Iterable[Record]) -> None:
        for record in records:
            chunk = decode(ChangelogChunk, record.value, record.where)
            updates = self._assembler.add(chunk, record.where)
            if updates is not None and chunk.writer != self._writer:
                self._apply_updates(updates)
                self.entries += 1
            self._read_to = record.offset + 1
