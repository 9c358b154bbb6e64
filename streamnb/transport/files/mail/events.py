"""Mails as the JSON events that a config reads."""

import base64
from collections.abc import Iterator

import msgspec

from streamnb.config import Config
from streamnb.engine.records import RawMail, Unreadable
from streamnb.errors import UsageError
from streamnb.fields.email import EmailField
from streamnb.transport.files.blocks import Blocks, InputFile
from streamnb.transport.files.lines import FileRecords
from streamnb.transport.files.mail.mbox import Message, split_messages, unescaped

MAIL_KEY = "raw"


class MailEvents:
    """Puts a mail, its id and its label under the config's keys, so a topic's config reads an archive too."""

    def __init__(self, name: str, config: Config | None) -> None:
        settings = config or Config(fields={MAIL_KEY: EmailField()})
        mails = {key: field for key, field in settings.fields.items() if isinstance(field, EmailField)}
        if not mails and MAIL_KEY not in settings.fields:
            raise UsageError(f'{name} is mail, which no field reads: set {MAIL_KEY} = "email" under [fields]')
        self._key = next(iter(mails), MAIL_KEY)
        self._is_base64 = bool(mails) and mails[self._key].base64
        self._reads_verdicts = bool(mails) and mails[self._key].filter_headers
        self._keys = settings.input
        self.max_bytes = settings.limits.message_bytes

    def event(self, id: str, message: Message, is_of_mbox: bool, label: str | None) -> bytes | Unreadable:
        if message.size_bytes > self.max_bytes:
            detail = f"{id} has {message.size_bytes} bytes, over limits.message_bytes ({self.max_bytes})"
            return Unreadable(message.content, "too_large", detail)
        raw = unescaped(message.content) if is_of_mbox else message.content
        if label is not None and not self._reads_verdicts:
            from streamnb.mail.verdicts import without_report

            raw = without_report(raw)
        event = {self._keys.id: id} | ({} if label is None else {self._keys.label: label})
        event[self._key] = (base64.b64encode(raw) if self._is_base64 else raw).decode(errors="replace")
        as_json = msgspec.json.encode(event)
        return as_json if self._is_base64 else RawMail(as_json, raw)


def mail_id(path: str, number: int | None = None) -> str:
    """A file's path, with the message's number if it is an mbox."""
    printable = path.encode(errors="backslashreplace").decode()
    return printable if number is None else f"{printable}#{number}"


def file_records(
    file: InputFile, blocks: Blocks, is_mbox: bool, config: Config | None
) -> Iterator[FileRecords]:
    """The messages of one file or pipe, in its order and with no labels."""
    events = MailEvents(file.name, config)
    values: list[bytes | Unreadable] = []
    count = 0
    for message in split_messages(blocks, is_mbox, events.max_bytes):
        if message is None:
            yield FileRecords(values, range(count - len(values) + 1, count + 1))
            values = []
        else:
            count += 1
            values.append(
                events.event(mail_id(file.name, count if is_mbox else None), message, is_mbox, None)
            )
    yield FileRecords(values, range(count - len(values) + 1, count + 1))
