"""A random sample of the readable messages of a file or a topic."""

from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from streamnb.analysis.reservoir import Reservoir
from streamnb.analysis.wording import shorten
from streamnb.config.settings import Limits
from streamnb.engine.codec.lenient import loads
from streamnb.engine.codec.parsing import Parser, unquoted
from streamnb.engine.codec.whole_value import as_event
from streamnb.engine.records import Batch, Origin
from streamnb.errors import UsageError
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files import FORMATS_READ, CellFormat, FileOptions, is_mail, open_file_source

# A file may be sorted by label, so the sample is drawn from far more rows than it keeps.
MAX_SCANNED_ROWS = 200_000
MAX_SAMPLE_ROWS = 5_000
MAX_SAMPLE_BYTES = 16 * 2**20


class MessageSample(Struct):
    """Messages in their source's order, both as records and decoded."""

    batch: Batch
    rows: list[dict[str, Any]]
    scanned: int  # readable messages
    unreadable: int
    first_fault: str  # where the first unreadable one is, and why
    cells: CellFormat | None = None  # of a table, whose cells are strings until a config types them

    @property
    def is_topic(self) -> bool:
        return self.batch.origins[0].partition is not None


def sample_file(path: str, options: FileOptions) -> MessageSample:
    with closing(open_file_source(FileAddress(path), None, options)) as source:
        batches = iter(lambda: source.read(timeout_seconds=1.0), None)
        sample = _draw(batches)
        counts, delimiter = source.file.counts, source.file.delimiter
    sample.first_fault = sample.first_fault and f"{counts} {sample.first_fault}"
    sample.cells = None if delimiter is None else CellFormat(delimiter, options.decimal)
    return _require_rows(sample, "the file has no rows", f". {FORMATS_READ}")


def sample_records(topic: str, batches: Iterable[Batch]) -> MessageSample:
    return _require_rows(_draw(batches), f"the topic {topic} has no records")


def sample_rows(rows: Iterable[Mapping[str, Any]]) -> MessageSample:
    """A sample of decoded rows, whose strings may be a table's cells."""
    values = enumerate(map(msgspec.json.encode, islice(rows, MAX_SCANNED_ROWS)), 1)
    sample = _draw(Batch([value], [Origin("")], [number]) for number, value in values)
    sample.cells = CellFormat(",", None)
    return _require_rows(sample, "the file has no rows")


def _draw(batches: Iterable[Batch | None]) -> MessageSample:
    parser = Parser([], Limits().message_bytes)
    reservoir: Reservoir[tuple[Any, ...]] = Reservoir(MAX_SAMPLE_ROWS, MAX_SAMPLE_BYTES)
    seen, unreadable, first_fault = 0, 0, ""
    for batch in filter(None, batches):
        batch = batch.part(slice(MAX_SCANNED_ROWS - seen))
        if batch.origins and batch.origins[0].partition is not None:
            batch = replace(batch, values=list(map(_mail_as_event, batch.values)))
        errors = parser.parse(batch).errors
        for row, value in enumerate(batch.values):
            if row not in errors and isinstance(value, bytes):
                key, headers = batch.key_and_headers(row)
                size_bytes = len(value) + len(key or b"") + sum(len(data or b"") for _, data in headers)
                reservoir.offer((value, batch.origins[row], batch.offsets[row], key, headers), size_bytes)
            elif value is not None:  # a tombstone is no fault
                unreadable += 1
                where = batch.offsets[row] if batch.origins[row].partition is None else batch.position(row)
                first_fault = first_fault or f"{where}: {shorten(errors[row].detail, 300)}"
        if (seen := seen + len(batch.values)) >= MAX_SCANNED_ROWS:
            break
    records = reservoir.in_order()
    values, origins, offsets, keys, all_headers = zip(*records, strict=True) if records else [()] * 5
    kept = Batch(values, origins, offsets, keys=keys, headers=all_headers)
    return MessageSample(kept, list(map(_decode, values)), reservoir.offered, unreadable, first_fault)


def _mail_as_event(value: Any) -> Any:
    """A topic's record as the field `$` if it is a mail, or else as it is."""
    return as_event(value) if isinstance(value, bytes) and is_mail(value, "") else value


def _decode(value: bytes) -> dict[str, Any]:
    row: dict[str, Any] = {}
    with suppress(ValueError, msgspec.DecodeError):  # such as 1e999, which matters only in a key that is read
        row = loads(unquoted(value), dict)
    return row


def _require_rows(sample: MessageSample, problem: str, advice: str = "") -> MessageSample:
    if not sample.rows:
        cause = f" ({sample.first_fault}){advice}" if sample.first_fault else ""
        raise UsageError(f"{problem} that can be read{cause}")
    return sample
