"""A folder as one input: Parquet files, as Spark, Hive and pandas write a table, or else mail."""

import logging
import os
import zlib
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from streamnb.errors import UsageError
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files.blocks import InputFile
from streamnb.transport.files.mail.layout import mail_files

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

log = logging.getLogger(__name__)


class InputFolder:
    """A folder's files, in the order of their paths, with the attributes of a regular `InputFile`."""

    is_regular = True
    was_quiet = False
    delimiter = None

    def __init__(self, name: str) -> None:
        self.name = name
        self.deadline = 0.0
        self.read_bytes = 0
        self.counts = "row"
        tables = _find_parts(Path(name))
        self.is_table = bool(tables)
        self.parts = tables or list(mail_files(Path(name)))
        self.size_bytes = sum(part.stat().st_size for part in self.parts)
        self._checksum: int | None = None

    def partition_values(self, part: Path) -> dict[str, str | None]:
        """The columns that a part's path holds, as in `label=spam/part-0.parquet`."""
        pairs = (folder.split("=", 1) for folder in part.relative_to(self.name).parts[:-1] if "=" in folder)
        return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}

    def note_progress(self, share: float) -> None:
        self.read_bytes = int(share * self.size_bytes)

    def checksum(self, size_bytes: int) -> int:
        """A CRC-32 of every part and its path, however much has been read."""
        if self._checksum is None:
            self._checksum = 0
            for part in self.parts:
                with closing(InputFile(FileAddress(str(part)))) as file:
                    summary = f"{part.relative_to(self.name)} {file.checksum(file.size_bytes or 0)}"
                self._checksum = zlib.crc32(os.fsencode(summary), self._checksum)
        return self._checksum

    def close(self) -> None:
        """Each part is closed once it is read."""


def open_input(address: FileAddress) -> InputFile | InputFolder:
    is_folder = not address.is_standard and os.path.isdir(address.path)  # noqa: PTH112, as Path's may raise
    return InputFolder(address.path) if is_folder else InputFile(address)


def _find_parts(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise UsageError(
            f"{folder} is a Delta or Iceberg table, whose files also hold deleted rows: export it as Parquet"
        )
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(map(_is_hidden, path.relative_to(folder).parts))
    )
    parts = [path for path in files if path.suffix.lower() == ".parquet"]
    if parts and (others := [path for path in files if path.suffix.lower() != ".parquet"]):
        log.warning(
            "%s: files not named .parquet are left out: %d, such as %s", folder, len(others), others[0]
        )
    return parts


def _is_hidden(name: str) -> bool:
    """Whether Spark passes over it, as it does `_SUCCESS`, `_temporary` and checksums."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)
