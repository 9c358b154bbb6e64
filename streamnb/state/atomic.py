"""Atomic file replacement: a crash, a power cut or a full disk leaves either the old file or the new."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from streamnb.errors import StreamnbError


def write_atomically(
    path: Path, parts: Iterable[bytes], draft: Path | None = None, sync: bool = True
) -> None:
    """Write a draft, sync it, and rename it to `path`.

    The draft has a fixed name, so one that a crash leaves behind is overwritten by the next write. Without
    `sync`, a power cut may leave the file damaged.
    """
    draft = draft or path.with_name(f"{path.name}.unfinished")
    try:
        with draft.open("wb") as file:
            file.writelines(parts)
        if sync:
            sync_path(draft)
        draft.replace(path)
        if sync:
            sync_path(path.parent)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise StreamnbError(f"cannot write {path}: {error.strerror}") from None


def sync_path(path: Path) -> None:
    """Wait until a file, or a folder's list of files, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
