"""Files, pipes and terminals: JSON, CSV, TSV, Parquet and mail in, JSON Lines out."""

from streamnb.transport.files.formats import is_mail_source
from streamnb.transport.files.mail.events import MAIL_KEY
from streamnb.transport.files.mail.mbox import is_mail
from streamnb.transport.files.options import FileOptions
from streamnb.transport.files.other_formats import FORMATS_READ
from streamnb.transport.files.sink import FileSink, open_file_sink
from streamnb.transport.files.source import FileSource, iter_rows, open_file_source
from streamnb.transport.files.tables.columns import MISSING_NUMBER, CellFormat, typed_messages
from streamnb.transport.files.tables.layout import NoHeaderError
from streamnb.transport.files.tables.numbers import read_number

__all__ = [
    "FORMATS_READ",
    "MAIL_KEY",
    "MISSING_NUMBER",
    "CellFormat",
    "FileOptions",
    "FileSink",
    "FileSource",
    "NoHeaderError",
    "is_mail",
    "is_mail_source",
    "iter_rows",
    "open_file_sink",
    "open_file_source",
    "read_number",
    "typed_messages",
]
