"""A folder of mail, labelled by its subfolders and mailboxes, and mixed."""

import logging
import os
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from streamnb.config import Config
from streamnb.engine.records import Unreadable
from streamnb.errors import StreamnbError, UsageError
from streamnb.fields.values import some_names
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files.blocks import BLOCK_BYTES, GZIP_MAGIC, InputFile
from streamnb.transport.files.lines import NO_RECORDS, FileRecords
from streamnb.transport.files.mail.events import MailEvents, mail_id
from streamnb.transport.files.mail.layout import ArchiveLayout, is_named_as_a_mailbox
from streamnb.transport.files.mail.mbox import (
    STATUS_BYTES,
    Message,
    is_deleted,
    is_mail,
    is_mbox,
    split_messages,
)

log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    """Where a message is."""

    id: str
    label: str | None
    path: str | None  # None if it was compressed, and so is in the temporary file
    start: int
    size_bytes: int
    is_of_mbox: bool


class MailArchive:
    """The messages under a folder. Only their places are held in memory."""

    def __init__(self, folder: str, files: list[Path], config: Config | None) -> None:
        self._files = files
        self._folder = Path(folder)
        self._layout = ArchiveLayout(self._folder, files)
        self._config = config
        self._entries: list[_Entry] = []
        self._skipped: list[str] = []
        self._deleted = 0
        self._unpacked: IO[bytes] | None = None

    def records(self, on_progress: Callable[[float], None]) -> Iterator[FileRecords]:
        """The messages, numbered from 1. If they have labels, their order is random, but always the same."""
        with ExitStack() as stack:
            for path in self._files:
                self._index(path, stack)
                yield NO_RECORDS
            self._report()
            events = MailEvents(str(self._folder), self._config)
            if any(entry.label for entry in self._entries):
                random.Random(0).shuffle(self._entries)
            values: list[bytes | Unreadable] = []
            size_bytes = 0
            for number, entry in enumerate(self._entries, 1):
                values.append(self._event(entry, events))
                size_bytes += entry.size_bytes
                if size_bytes >= BLOCK_BYTES or number == len(self._entries):
                    on_progress(number / len(self._entries))
                    yield FileRecords(values, range(number - len(values) + 1, number + 1))
                    values, size_bytes = [], 0

    def _index(self, path: Path, stack: ExitStack) -> None:
        with closing(InputFile(FileAddress(str(path)))) as file:
            blocks: Iterator[bytes] = filter(None, file.blocks())
            head = next(blocks, b"")
            in_maildir = self._layout.is_in_maildir(path)
            if not (is_mail(head, file.suffix, in_archive=True) or (in_maildir and head)):
                self._skipped += [str(path.relative_to(self._folder))] * bool(head)
                return
            source: str | None = str(path)
            offset, blocks = 0, chain([head], blocks)
            if _is_compressed(path):
                self._unpacked = self._unpacked or stack.enter_context(TemporaryFile())  # noqa: SIM115
                source, offset = None, self._unpacked.tell()
                blocks = _copied(blocks, self._unpacked)
            has_envelope = is_mbox(head, file.suffix) and not in_maildir
            messages = [
                (each.start, each.size_bytes, has_envelope and is_deleted(each))
                for each in filter(None, split_messages(blocks, has_envelope, STATUS_BYTES))
            ]
            is_mailbox = has_envelope and (
                len(messages) > 1
                or file.suffix in (".mbox", ".mbx")
                or is_named_as_a_mailbox(path)
                or os.path.exists(f"{path}.msf")  # noqa: PTH110, as Path's may raise. Thunderbird's index
            )
        self._deleted += sum(is_gone for _, _, is_gone in messages)
        name, label = self._layout.name(path), self._layout.label(path, is_mailbox)
        self._entries += [
            _Entry(
                mail_id(name, number if is_mailbox else None),
                label and mail_id(label),
                source,
                offset + start,
                size,
                has_envelope,
            )
            for number, (start, size, is_gone) in enumerate(messages, 1)
            if not is_gone
        ]

    def _report(self) -> None:
        if not self._entries:
            raise UsageError(f"cannot read {self._folder}: it is a folder with no .parquet files and no mail")
        if self._skipped:
            what = f"{len(self._skipped):,} files, such as {some_names(self._skipped, 3, 80)}"
            log.warning("%s: passing over what is not mail: %s", self._folder, what)
        if self._deleted:
            log.warning(
                "%s: passing over mails that Thunderbird marks as deleted: %d", self._folder, self._deleted
            )

    def _event(self, entry: _Entry, events: MailEvents) -> bytes | Unreadable:
        try:
            with ExitStack() as stack:
                file = (
                    self._unpacked if entry.path is None else stack.enter_context(Path(entry.path).open("rb"))
                )
                assert file is not None
                file.seek(entry.start)
                content = file.read(min(entry.size_bytes, events.max_bytes))
        except OSError as error:
            raise StreamnbError(f"cannot read {entry.id}: {error.strerror}") from None
        return events.event(entry.id, Message(0, entry.size_bytes, content), entry.is_of_mbox, entry.label)


def _is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(GZIP_MAGIC)) == GZIP_MAGIC


def _copied(blocks: Iterator[bytes], copy: IO[bytes]) -> Iterator[bytes]:
    for block in blocks:
        copy.write(block)
        yield block
