"""Atomic file replacement: a crash, a power cut or a full disk leaves either the old file or the new."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from streamnb.errors import StreamnbError


def write_atomically(path: Path, parts: Iterable[bytes], draft: Path | None = None) -> None:
    """Write a draft, sync it, and rename it to `path`.

    The draft has a fixed name, so one that a crash leaves behind is overwritten by the next write.
    """
    draft = draft or path.with_name(f"{path.name}.unfinished")
    try:
        with draft.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise StreamnbError(f"cannot write {path}: {error.strerror}") from None


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
