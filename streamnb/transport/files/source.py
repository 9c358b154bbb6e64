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
from streamnb.transport.files.folders import InputFolder, open_input
from streamnb.transport.files.formats import read_records
from streamnb.transport.files.json_lines import objects
from streamnb.transport.files.lines import FileRecords
from streamnb.transport.files.options import FileOptions

_STANDARD_ERROR = 2


class FileSource:
    """A `Source` that gives a batch for each block of a file, with line or row numbers as offsets."""

    def __init__(
        self, file: InputFile | InputFolder, records: Iterator[FileRecords], is_labels: bool, progress: bool
    ) -> None:
        self.is_regular = file.is_regular  # all of it is there, so no read waits
        self.file = file
        self._records = records
        self._origin = Origin(file.name, is_labels=is_labels)
        self._batch_at = time.monotonic()
        self._bar = None
        if progress and file.size_bytes and os.isatty(_STANDARD_ERROR):
            from streamnb.transport.files.progress import ProgressBar

            self._bar = ProgressBar(file.name, file.size_bytes)

    def read(self, timeout_seconds: float) -> Batch | None:
        file = self.file
        file.deadline = time.monotonic() + timeout_seconds
        for values, numbers in self._records:
            if self._bar is not None:
                self._bar.show(file.read_bytes)
            moment = time.monotonic()
            if values or moment >= file.deadline:
                idle_seconds = moment - self._batch_at if file.was_quiet and not values else 0.0
                self._batch_at, now, rows = moment, time.time(), len(values)
                return Batch(
                    values, [self._origin] * rows, numbers, [now] * rows, now, idle_seconds=idle_seconds
                )
        self._hide_bar()
        return None

    def close(self) -> None:
        self._hide_bar()
        self.file.close()

    def _hide_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def open_file_source(
    address: FileAddress, config: Config | None, options: FileOptions, is_labels: bool = False
) -> FileSource:
    """Open a source. A regular file is read up to its first records, so a wrong header fails at once.

    With no config, every column of a table is read, as text.
    """
    file = open_input(address)
    records = read_records(file, options, config, is_labels)
    if file.is_regular:
        try:
            records = chain(list(islice((some for some in records if some.values), 1)), records)
        except BaseException:
            file.close()
            raise
    return FileSource(file, records, is_labels, options.progress)


def iter_rows(path: str | Path, options: FileOptions) -> Iterator[dict[str, Any]]:
    """Yield the readable rows of a file, with no config. A table's cells are strings, or None if empty."""
    with closing(open_input(FileAddress(str(path)))) as file:
        for records in read_records(file, options, None):
            file.deadline = time.monotonic() + 1.0
            yield from objects(records.values)
