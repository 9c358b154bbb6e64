"""A file, a pipe or a terminal as a source of batches."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from streamnb.config import Config
from streamnb.engine.records import Batch, Origin
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files.blocks import InputFile
from streamnb.transport.files.forms import read_records
from streamnb.transport.files.json_lines import objects
from streamnb.transport.files.lines import FileRecords
from streamnb.transport.files.options import FileOptions

_STANDARD_ERROR = 2


class FileSource:
    def __init__(
        self, reader: InputFile, records: Iterator[FileRecords], is_labels: bool, progress: bool
    ) -> None:
        self.is_regular = reader.is_regular  # all of it is there, so no read waits
        self._reader = reader
        self._records = records
        self._origin = Origin(reader.name, is_labels=is_labels)
        self._batch_at = time.monotonic()
        self._bar = None
        if progress and reader.size_bytes and os.isatty(_STANDARD_ERROR):
            from streamnb.transport.files.progress import ProgressBar

            self._bar = ProgressBar(reader.name, reader.size_bytes)

    def read(self, timeout_seconds: float) -> Batch | None:
        reader = self._reader
        reader.deadline = time.monotonic() + timeout_seconds
        for values, numbers in self._records:
            if self._bar is not None:
                self._bar.show(reader.read_bytes)
            moment = time.monotonic()
            if values or moment >= reader.deadline:
                idle_seconds = moment - self._batch_at if reader.was_quiet and not values else 0.0
                self._batch_at, now, rows = moment, time.time(), len(values)
                return Batch(
                    values, [self._origin] * rows, numbers, [now] * rows, now, idle_seconds=idle_seconds
                )
        self._hide_bar()
        return None

    def close(self) -> None:
        self._hide_bar()
        self._reader.close()

    def _hide_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def open_file_source(
    address: FileAddress, config: Config, options: FileOptions, is_labels: bool = False
) -> FileSource:
    """A regular file is read as far as its first records, so that a wrong header is reported at once."""
    reader = InputFile(address)
    records = read_records(reader, options, config, is_labels)
    if reader.is_regular:
        try:
            records = chain(list(islice((some for some in records if some.values), 1)), records)
        except BaseException:
            reader.close()
            raise
    return FileSource(reader, records, is_labels, options.progress)


def iter_rows(path: str | Path, options: FileOptions) -> Iterator[dict[str, Any]]:
    """The rows that can be read, with no config. A table's cells are strings, or None where empty."""
    with closing(InputFile(FileAddress(str(path)))) as reader:
        for records in read_records(reader, options, None):
            reader.deadline = time.monotonic() + 1.0
            yield from objects(records.values)
