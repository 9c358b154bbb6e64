"""Reading Parquet as JSON messages, a few pages at a time. Only this module imports pyarrow."""

import base64
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from streamnb.config import Config
from streamnb.engine.records import Unreadable
from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files.blocks import BLOCK_BYTES, GZIP_MAGIC, InputFile
from streamnb.transport.files.folders import InputFolder
from streamnb.transport.files.header import holds_events, label_message, match_header
from streamnb.transport.files.json_lines import within_limit
from streamnb.transport.files.lines import FileRecords

# A row's stored size says little, since a dictionary holds a long value once, so few are decoded at a time.
DECODED_ROWS = 128
_COLUMN_BUFFER_BYTES = 64 * 2**10  # with none, a column of a whole row group is read at once
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())

_encode = msgspec.json.Encoder(decimal_format="number").encode  # NaN becomes null

log = logging.getLogger(__name__)


def parquet_records(
    file: InputFile | InputFolder, config: Config | None, is_labels: bool
) -> Iterator[FileRecords]:
    """Yield the rows, numbered from 1 through all the parts. Without a config, every column is read."""
    values: list[bytes | Unreadable] = []
    numbers: list[int] = []
    size_bytes = 0
    try:
        for some in _read_parts(file, _ParquetTable(file, config, is_labels)):
            values += some.values
            numbers += some.numbers
            size_bytes += sum(
                len(value) if isinstance(value, bytes) else BLOCK_BYTES for value in some.values
            )
            if size_bytes >= BLOCK_BYTES or not values:
                yield FileRecords(values, numbers)
                values, numbers, size_bytes = [], [], 0
    except StreamnbError:
        yield FileRecords(values, numbers)  # what came before the fault is delivered first
        raise
    yield FileRecords(values, numbers)


def _read_parts(file: InputFile | InputFolder, table: "_ParquetTable") -> Iterator[FileRecords]:
    if isinstance(file, InputFolder):
        for path in file.parts:
            with closing(InputFile(FileAddress(str(path)))) as part:
                yield from table.read_part(part, file.partition_values(path))
    else:
        file.read_bytes = 0
        yield from table.read_part(file, {})


class _ParquetTable:
    """Converts the parts of one table, whose columns may differ."""

    def __init__(self, source: InputFile | InputFolder, config: Config | None, is_labels: bool) -> None:
        self._source = source
        self._config = config
        self._is_labels = is_labels
        self._max_bytes = (config or Config()).limits.message_bytes
        self._matched: dict[tuple[str, ...], dict[str, str]] = {}  # so that like parts are warned of once
        self._rows = 0
        self._has_warned = False

    def read_part(self, file: InputFile, constants: dict[str, str | None]) -> Iterator[FileRecords]:
        began = self._source.read_bytes
        try:
            part = pq.ParquetFile(
                _seekable(file),
                buffer_size=_COLUMN_BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # in nanoseconds, Spark's 9999-12-31 would wrap round
                page_checksum_verification=True,
            )
            names = self._match(file.name, part.schema_arrow, constants)
            stored = [name for name in names.values() if name not in constants]
            rows_read = 0
            for batch in _batches(part, stored):
                columns = [
                    [constants[name]] * len(batch) if name in constants else self._values(batch, name)
                    for name in names.values()
                ]
                rows_read += len(batch)
                share = rows_read / max(part.metadata.num_rows, 1)
                self._source.read_bytes = began + int(share * (file.size_bytes or 0))
                yield self._records(
                    [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
                )
        except StreamnbError:
            raise
        except (pa.ArrowException, OSError, ValueError, TypeError, OverflowError) as error:
            raise StreamnbError(
                f"cannot read {file.name} as Parquet after row {self._rows:,}; it may be truncated or "
                f"damaged: {error}"
            ) from None

    def _match(self, name: str, schema: Any, constants: dict[str, str | None]) -> dict[str, str]:
        """The name of each column to read, by its key in the messages."""
        header = (*schema.names, *(key for key in constants if key not in schema.names))
        if self._config is None:
            return {column: column for column in header if not _PANDAS_INDEX.fullmatch(column)}
        if header not in self._matched:
            positions = match_header(name, list(header), schema.names, self._config, self._is_labels)
            self._matched[header] = {key: header[position] for key, position in positions.items()}
        return self._matched[header]

    def _values(self, batch: Any, name: str) -> list[Any]:
        """A column as Python's values. Arrow spells the times, since Python's have no nanoseconds."""
        column = batch.column(name)
        for convert in (_without_zone, _as_json_type):
            if (wanted := _map_type(column.type, convert)) != column.type:
                column = column.cast(wanted)
        values: list[Any] = column.to_pylist(maps_as_pydicts="lossy")
        has_bytes = (
            _map_type(column.type, lambda leaf: pa.string() if leaf in _BINARY else leaf) != column.type
        )
        return [self._with_text(value, name) for value in values] if has_bytes else values

    def _with_text(self, value: Any, name: str) -> Any:
        """The value with its bytes as text, since Impala and Hive may not mark a string as one."""
        if isinstance(value, dict):
            return {self._with_text(key, name): self._with_text(item, name) for key, item in value.items()}
        if isinstance(value, list):
            return [self._with_text(item, name) for item in value]
        try:
            return value.decode() if isinstance(value, bytes) else value
        except UnicodeDecodeError:
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    "%s: bytes that are not UTF-8, as in %r, are read as base64", self._source.name, name
                )
            return base64.b64encode(value).decode()

    def _records(self, rows: list[dict[str, Any]]) -> FileRecords:
        numbered = dict(enumerate(rows, self._rows + 1))
        config = self._config
        if rows and config is not None and not holds_events(rows[0], config, self._is_labels):
            labels = {number: label_message(row, config) for number, row in numbered.items()}
            numbered = {number: label for number, label in labels.items() if label is not None}
        values = [within_limit(value, self._max_bytes, "row") for value in map(_encode, numbered.values())]
        self._rows += len(rows)
        return FileRecords(values, list(numbered))


def _seekable(file: InputFile) -> BinaryIO:
    if file.is_regular:
        stream = file.random_access()
        stream.seek(0)
        if stream.read(len(GZIP_MAGIC)) != GZIP_MAGIC:
            return stream
    raise UsageError(
        f"{file.name} is Parquet, whose index is at its end: give it as a file, not piped or gzipped"
    )


def _batches(part: Any, columns: list[str]) -> Iterator[Any]:
    """Batches of one row group at a time: Arrow would keep the earlier ones."""
    for number in range(part.num_row_groups):
        yield from part.iter_batches(DECODED_ROWS, [number], columns, use_threads=False)


def _without_zone(leaf: Any) -> Any:
    """Timestamps are stored in UTC, which is how a time with no zone is read."""
    return pa.timestamp(leaf.unit) if pa.types.is_timestamp(leaf) else leaf


def _as_json_type(leaf: Any) -> Any:
    if pa.types.is_duration(leaf):
        return pa.int64()
    return pa.string() if pa.types.is_temporal(leaf) else leaf


def _map_type(kind: Any, convert: Callable[[Any], Any]) -> Any:
    """The type with each of its leaves converted, and with categories as their values."""
    if pa.types.is_dictionary(kind):
        return _map_type(kind.value_type, convert)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_map_type(field.type, convert)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_map_type(kind.key_type, convert), _map_type(kind.item_type, convert))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_map_type(kind.value_type, convert))
    return convert(kind)
