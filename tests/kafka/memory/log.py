"""A partition's log: records, transaction markers, and the offsets that bound what can be read."""

from typing import NamedTuple

RECORD_OVERHEAD_BYTES = 70  # about what a batch of one record adds


class BrokerError(Exception):
    """A broker's refusal, under the name that Kafka's protocol gives it."""


class LogRecord(NamedTuple):
    """A record as a broker stores it."""

    timestamp_ms: int
    key: bytes | None
    value: bytes | None
    headers: list

    @property
    def size_bytes(self):
        headers_bytes = sum(len(name) + len(value or b"") for name, value in self.headers)
        return len(self.key or b"") + len(self.value or b"") + headers_bytes + RECORD_OVERHEAD_BYTES


class Log:
    """One partition."""

    def __init__(self):
        self.start = 0
        self._entries = []  # at each offset a record, or None for a marker, and its transaction if it has one
        self._open = {}  # the first offset of each open transaction

    @property
    def end(self):
        """The high watermark."""
        return len(self._entries)

    @property
    def stable_end(self):
        """The last stable offset, where the oldest open transaction begins."""
        return max(self.start, min(self._open.values(), default=self.end))

    def append(self, record, transaction):
        if transaction is not None:
            self._open.setdefault(transaction, self.end)
        self._entries.append((record, transaction))
        return self.end - 1

    def append_marker(self, transaction):
        del self._open[transaction]
        self._entries.append((None, transaction))

    def read(self, offset, most_bytes=float("inf"), committed_only=True):
        """Records by their offsets, at least one if there is any, and the offset to go on from."""
        if not self.start <= offset <= self.end:
            raise BrokerError("OFFSET_OUT_OF_RANGE")
        records, end = {}, self.stable_end if committed_only else self.end
        while offset < end and most_bytes > 0:
            record, transaction = self._entries[offset]
            if record is not None and not (committed_only and transaction and transaction.is_aborted):
                records[offset] = record
                most_bytes -= record.size_bytes
            offset += 1
        return records, offset

    def transactional_records(self):
        return [(record, transaction) for record, transaction in self._entries if record and transaction]

    def offset_at(self, timestamp_ms):
        records, _ = self.read(self.start, committed_only=False)
        return next((offset for offset, each in records.items() if each.timestamp_ms >= timestamp_ms), -1)

    def delete_before(self, offset):
        """-1 stands for the end."""
        if offset > self.end:
            raise BrokerError("OFFSET_OUT_OF_RANGE")
        self.start = max(self.start, self.end if offset == -1 else offset)
