"""Detection of a file's format from its name and its first bytes, and the choice of a reader for it."""

import codecs
import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec

from streamnb.config import Config
from streamnb.errors import UsageError
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files.blocks import SAMPLE_BYTES, Blocks, InputFile, peek
from streamnb.transport.files.folders import InputFolder, open_input
from streamnb.transport.files.json_array import ArraySplitter, array_records, is_array
from streamnb.transport.files.json_lines import CHECKED_LINES, check_spelling, json_records
from streamnb.transport.files.lines import NO_RECORDS, FileRecords, split_lines
from streamnb.transport.files.mail.archive import MailArchive
from streamnb.transport.files.mail.events import file_records
from streamnb.transport.files.mail.mbox import is_mail, is_mbox, may_be_mail
from streamnb.transport.files.names import config_keys, plain_name
from streamnb.transport.files.options import FileOptions
from streamnb.transport.files.other_formats import (
    refuse_binary_formats,
    refuse_other_json,
    refuse_text_formats,
)
from streamnb.transport.files.tables.layout import check_layout, find_layout
from streamnb.transport.files.tables.rows import MAX_ROW_BYTES, read_rows, text_lines
from streamnb.transport.files.tables.table import TableConverter

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_PARQUET_MAGIC = re.compile(rb"PAR1[\x15\x19]")  # then Thrift, unlike in a header that begins with "PAR1"
# The encodings in which tables are usually saved. Each further code page would make a guess less sure.
_UNICODE = ("ascii", "utf-8", "utf-16", "utf-16-le", "utf-32")
_CODE_PAGES = ("cp1252", "cp1251", "gb18030", "cp932", "cp949")
_WHOLE_LINE = re.compile(rb"\S[ \t\0]*[\r\n]")
_JSON_OBJECT = re.compile(r'(?:^|[\r\n])[ \[]*\{\s*"[^"\r\n]*"\s*:')
_HEADER_CELL = re.compile(r'"?([^,;\t|"\r\n]+)"?')
_JSON_START = re.compile(r'[{\[]\s*["{]')

log = logging.getLogger(__name__)


def read_records(
    file: InputFile | InputFolder, options: FileOptions, config: Config | None, is_labels: bool = False
) -> Iterator[FileRecords]:
    """Yield a file's records as JSON messages. Without a config, a table's keys are its own header."""
    if isinstance(file, InputFolder):
        if file.is_table:
            yield from _read_parquet(file, config, is_labels)
        else:
            file.counts = "message"
            yield from MailArchive(file.name, file.parts, config).records(file.note_progress)
        return
    head, blocks = yield from peek(file.blocks(), lambda head: _shows_format(head, file), NO_RECORDS)
    if _PARQUET_MAGIC.match(head):
        yield from _read_parquet(file, config, is_labels)
        return
    refuse_binary_formats(head, file.name)
    if _holds_mail(head, file):
        file.counts = "message"
        yield from file_records(file, blocks, is_mbox(head, file.suffix), config)
        return
    encoding = codecs.lookup(options.encoding or json.detect_encoding(head)).name
    text = head.decode(encoding, "replace").removeprefix("\ufeff")
    if _is_table(text, file, options, config or Config()):
        if not options.columns:
            refuse_text_formats(text, file.name)
        yield from _read_table(file, blocks, options, config, is_labels)
        return
    refuse_other_json(text, file.name, file.is_regular, config_keys(config or Config()))
    # Bytes of UTF-8, or of no JSON at all, pass as they are, so that a bad message spoils no other.
    passes_unchanged = encoding.startswith("utf-8") or not (options.encoding or _JSON_START.search(text))
    yield from _read_json(file, text, blocks, None if passes_unchanged else encoding, config)


def is_mail_source(address: FileAddress) -> bool:
    """Whether a file or a folder holds mail. A pipe is not looked at, since that would use up its start."""
    path = address.path
    if address.is_standard or not (os.path.isdir(path) or os.path.isfile(path)):  # noqa: PTH112, PTH113
        return False
    with closing(open_input(address)) as file:
        if isinstance(file, InputFolder):
            return not file.is_table
        return _holds_mail(next(filter(None, file.blocks()), b""), file)


def _holds_mail(head: bytes, file: InputFile) -> bool:
    return file.suffix not in _TABLE_SUFFIXES + _JSON_SUFFIXES and is_mail(head, file.suffix)


def _shows_format(head: bytearray, file: InputFile) -> bool:
    """Whether a pipe has given a whole line that does not open an indented array, or a mail's headers."""
    if may_be_mail(head):
        return False
    return not file.is_regular and bool(_WHOLE_LINE.search(head)) and head.strip() != b"["


def _read_json(
    file: InputFile, text: str, blocks: Blocks, encoding: str | None, config: Config | None
) -> Iterator[FileRecords]:
    max_bytes = (config or Config()).limits.message_bytes
    if is_array(text, file.is_regular):
        file.counts = "row"
        if config is not None:
            check_spelling(ArraySplitter(max_bytes).split(text.encode()), config, file)
        yield from array_records(file.name, blocks, encoding, max_bytes)
        return
    if config is not None:
        check_spelling(re.split(r"[\r\n]+", text, maxsplit=CHECKED_LINES), config, file)
    for lines in split_lines(file.name, blocks, encoding, max_bytes):
        yield json_records(lines, max_bytes)


def _read_parquet(
    file: InputFile | InputFolder, config: Config | None, is_labels: bool
) -> Iterator[FileRecords]:
    if find_spec("pyarrow") is None:
        raise UsageError(f'{file.name} is Parquet, which needs pyarrow: pip install ".[parquet]"')
    from streamnb.transport.files.parquet import parquet_records

    file.counts = "row"
    return parquet_records(file, config, is_labels)


def _read_table(
    file: InputFile, blocks: Blocks, options: FileOptions, config: Config | None, is_labels: bool
) -> Iterator[FileRecords]:
    head, blocks = yield from peek(blocks, lambda _: file.was_quiet, NO_RECORDS)
    if len(head) >= SAMPLE_BYTES or not file.is_regular:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
    encoding = options.encoding or _table_encoding(head, file.name)
    sample = text_lines(head.decode(encoding, "ignore").encode(errors="ignore").splitlines())
    settings = config or Config()
    layout = find_layout(sample, config_keys(settings), options.columns, options.escape)
    if not layout.header:
        return
    check_layout(file.name, layout, config_keys(settings), options.columns)
    file.delimiter = layout.dialect.delimiter
    if layout.dialect.escape == "backslash" and not options.escape and config is not None:
        log.info('%s: reading \\" as a quote, as Spark writes it (--escape overrides that)', file.name)
    table = TableConverter(file.name, layout, config, options, is_labels)
    max_bytes = max(MAX_ROW_BYTES, settings.limits.message_bytes)
    lines = split_lines(file.name, blocks, encoding, max_bytes)
    yield from map(table.records, read_rows(file.name, lines, layout.dialect, max_bytes))


def _table_encoding(sample: bytes, name: str) -> str:
    import chardet

    encoding = chardet.detect(
        sample, max_bytes=2 * SAMPLE_BYTES, include_encodings=_UNICODE + _CODE_PAGES, compat_names=False
    )["encoding"]
    if encoding in _CODE_PAGES:
        log.warning("%s is not UTF-8: reading it as %s (--encoding overrides that)", name, encoding)
    return "utf-8" if encoding is None or encoding == "ascii" else encoding  # accents may yet come


def _is_table(text: str, file: InputFile, options: FileOptions, config: Config) -> bool:
    if file.suffix in _JSON_SUFFIXES or _JSON_OBJECT.match(text.lstrip()):
        return False
    if file.suffix in _TABLE_SUFFIXES or options.columns:
        return True
    if text.lstrip().startswith(("{", "[")) or _JSON_OBJECT.search(text):
        return False
    if file.is_regular and not file.is_standard:
        return True
    # On a pipe, a first line that is not JSON is a bad message, unless it is plainly a header.
    cells = [plain_name(cell) for cell in _HEADER_CELL.findall(text.lstrip().partition("\n")[0])]
    return len(cells) > 1 and any(plain_name(key) in cells for key in config_keys(config))
