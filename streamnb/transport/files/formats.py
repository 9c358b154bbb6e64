"""Detection of a file's format from its name and its first bytes, and the choice of a reader for it."""

import codecs
import json
import logging
import re
from collections.abc import Iterator

from streamnb.config import Config
from streamnb.errors import UsageError
from streamnb.transport.files.blocks import SAMPLE_BYTES, Blocks, InputFile, peek
from streamnb.transport.files.json_lines import check_spelling, json_records, refuse_other_json
from streamnb.transport.files.lines import NO_RECORDS, FileRecords, split_lines
from streamnb.transport.files.names import config_keys, plain_name
from streamnb.transport.files.options import FileOptions
from streamnb.transport.files.tables.layout import check_layout, find_layout
from streamnb.transport.files.tables.rows import MAX_ROW_BYTES, read_rows, text_lines
from streamnb.transport.files.tables.table import TableConverter

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_UNSUPPORTED = {
    b"PK\x03\x04": "an Excel workbook or a zip archive: save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save it as CSV",
    b"PAR1\x15": "a Parquet file: export it as JSON Lines or CSV",
    b"BZh91AY": "compressed with bzip2: unpack it, or use gzip",
    b"\xfd7zXZ\x00": "compressed with xz: unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it, or use gzip",
}
# The encodings in which tables are usually saved. Each further code page would make a guess less sure.
_UNICODE = ("ascii", "utf-8", "utf-16", "utf-16-le", "utf-32")
_CODE_PAGES = ("cp1252", "cp1251", "gb18030", "cp932", "cp949")
_WHOLE_LINE = re.compile(rb"\S[ \t\0]*[\r\n]")
_JSON_OBJECT = re.compile(r'(?:^|[\r\n])[ \[]*\{\s*"[^"\r\n]*"\s*:')
_HEADER_CELL = re.compile(r'"?([^,;\t|"\r\n]+)"?')
_JSON_START = re.compile(r'[{\[]\s*["{]')

log = logging.getLogger(__name__)


def read_records(
    file: InputFile, options: FileOptions, config: Config | None, is_labels: bool = False
) -> Iterator[FileRecords]:
    """Yield a file's records as JSON messages. Without a config, a table's keys are its own header."""
    head, blocks = yield from peek(
        file.blocks(), lambda head: not file.is_regular and bool(_WHOLE_LINE.search(head)), NO_RECORDS
    )
    for magic, what in _UNSUPPORTED.items():
        if head.startswith(magic):
            raise UsageError(f"{file.name} is {what}")
    encoding = codecs.lookup(options.encoding or json.detect_encoding(head)).name
    text = head.decode(encoding, "replace").removeprefix("\ufeff")
    if _is_table(text, file, options, config or Config()):
        yield from _read_table(file, blocks, options, config, is_labels)
        return
    refuse_other_json(text, file)
    if config is not None:
        check_spelling(text, config, file)
    max_bytes = (config or Config()).limits.message_bytes
    # Lines of UTF-8, or of no JSON at all, pass as they are, so that a bad one spoils no other.
    passes_unchanged = encoding.startswith("utf-8") or not (options.encoding or _JSON_START.search(text))
    for lines in split_lines(file.name, blocks, None if passes_unchanged else encoding, max_bytes):
        yield json_records(lines, max_bytes)


def _read_table(
    file: InputFile, blocks: Blocks, options: FileOptions, config: Config | None, is_labels: bool
) -> Iterator[FileRecords]:
    head, blocks = yield from peek(blocks, lambda _: file.was_quiet, NO_RECORDS)
    if len(head) >= SAMPLE_BYTES or not file.is_regular:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
    encoding = options.encoding or _table_encoding(head, file.name)
    sample = text_lines(head.decode(encoding, "ignore").encode(errors="ignore").splitlines())
    settings = config or Config()
    layout = find_layout(sample, config_keys(settings), options.columns)
    if not layout.header:
        return
    check_layout(file.name, layout, config_keys(settings), options.columns)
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
