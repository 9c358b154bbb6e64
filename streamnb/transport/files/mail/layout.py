"""The files of a folder of mail, and the label that each one's place gives it."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from streamnb.errors import UsageError

INBOX = "Inbox"

_MAILBOX_SUFFIX = re.compile(r"(\.(mbox|mbx|sbd|txt))?(\.gz)?$", re.IGNORECASE)
_MAILDIR_FLAGS = re.compile(r"[:;!]2,[A-Za-z]*$")
_DELIVERED = ("cur", "new")
_OF_A_MAILDIR = (*_DELIVERED, "tmp")
_CLASS_NAMES = {"spam", "junk", "ham"}


class ArchiveLayout:
    """Which level of folders names the classes: the first that has a `spam`, `junk` or `ham`, or the top."""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        self._folder = folder
        self._maildirs = {
            parent for parent in {path.parent for path in files} if _is_part_of_a_maildir(parent)
        }
        places = {self._folders(path, is_named_as_a_mailbox(path)) for path in files}
        levels = [level for names in places for level, name in enumerate(names) if _is_class(name, level)]
        self._level = min(levels, default=0)
        self._has_subfolders = any(places)
        self._maildirs_with_folders = {part.parent.parent for part in self._maildirs}

    def is_in_maildir(self, path: Path) -> bool:
        return path.parent in self._maildirs

    def name(self, path: Path) -> str:
        """A file's path, less what a Maildir changes when the mail is read."""
        if self.is_in_maildir(path):
            path = path.parent.parent / _MAILDIR_FLAGS.sub("", path.name)
        return str(path)

    def label(self, path: Path, is_mailbox: bool) -> str | None:
        if names := self._folders(path, is_mailbox):
            is_inbox = self.is_in_maildir(path) and path.parent.parent in self._maildirs_with_folders
            if is_inbox and len(names) <= self._level:
                return INBOX
            return names[min(self._level, len(names) - 1)]
        return INBOX if self.is_in_maildir(path) and self._has_subfolders else None

    def _folders(self, path: Path, is_mailbox: bool) -> tuple[str, ...]:
        names = path.relative_to(self._folder).parts
        if not is_mailbox or self.is_in_maildir(path):
            names = names[: -2 if self.is_in_maildir(path) else -1]
        return tuple(_MAILBOX_SUFFIX.sub("", name).removeprefix(".") or name for name in names)


def mail_files(folder: Path) -> Iterator[Path]:
    """The files under a folder in the order of their names, less hidden ones and a Maildir's own."""
    seen = set()

    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        # Dovecot and Courier keep a mailbox's folders as hidden Maildirs, such as `.Junk`.
        # In one that is itself a class, as `ham` is, they would take a label that is not theirs.
        has_folders = len(seen) == 1 or (
            _is_maildir(Path(parent))
            and not any(map(_is_class, Path(parent).relative_to(folder).parts, count()))
        )
        hidden = [name for name in folders if name.startswith((".", "__MACOSX"))]
        maildirs = [name for name in folders if has_folders and _is_maildir(Path(parent, name))]
        kept = set(_DELIVERED) if _is_maildir(Path(parent)) else set(folders) - set(hidden)
        files = [] if _is_maildir(Path(parent)) else files
        folders[:] = sorted(name for name in folders if name in kept or name in maildirs)
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from filter(Path.is_file, paths)


def _is_maildir(folder: Path) -> bool:
    """A copy may have lost its empty folders."""
    if os.path.isdir(folder / "cur"):  # noqa: PTH112, as Path's may raise
        return True
    return os.path.isdir(folder / "new") and all(  # noqa: PTH112
        each.name in _OF_A_MAILDIR or each.name.startswith(".") for each in folder.iterdir() if each.is_dir()
    )


def _is_part_of_a_maildir(folder: Path) -> bool:
    return folder.name in _DELIVERED and _is_maildir(folder.parent)


def is_named_as_a_mailbox(path: Path) -> bool:
    """By its suffix, or as `Junk` or `spam.txt` is. `spam.1` is one mail of many."""
    return (
        path.suffix.lower() in (".mbox", ".mbx") or _MAILBOX_SUFFIX.sub("", path.name).lower() in _CLASS_NAMES
    )


def _is_class(name: str, level: int) -> bool:
    """At the top, a name such as `easy_ham` is enough."""
    return not _CLASS_NAMES.isdisjoint([name.lower()] if level else re.findall(r"[a-z]+", name.lower()))
