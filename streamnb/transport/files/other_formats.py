"""Formats that are not read, each refused by name. Read as lines or as a table, they would give nonsense."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

from streamnb.errors import UsageError

FORMATS_READ = "streamnb reads JSON Lines, a JSON array of objects, CSV, TSV, Parquet and mail"

_BINARY = {
    b"PK\x03\x04": "an Excel workbook or a zip archive: save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save it as CSV",
    b"BZh91AY": "compressed with bzip2: unpack it, or use gzip",
    b"\xfd7zXZ\x00": "compressed with xz: unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it, or use gzip",
    b"Obj\x01": "an Avro file: convert it",
    b"ARROW1\0\0": "an Arrow or Feather file: convert it",
}
_NUMBER = r"[-+]?[\d.]++(?:[eE][-+]?\d++)?"
_TEXT = {
    "ARFF": re.compile(r"(?:\s*+%[^\r\n]*+)*+\s*+@relation\s", re.IGNORECASE),
    # With a delimiter after the label, it is a table.
    "fastText's": re.compile(r"\s*+__label__[^\s,;|]++ ++[^\t,;|]"),
    "LibSVM's": re.compile(
        rf"(?:\s*+#[^\r\n]*+)*+\s*+{_NUMBER}(?: ++(?:qid|\d++):{_NUMBER})++ *+(?:[#\r\n]|$)"
    ),
}
_PRETTY_PRINTED = re.compile(r'\s*\{[ \t]*[\r\n]\s*"[^"]*"\s*:')
# How `DataFrame.to_json` begins, once white space is removed.
_ORIENTS = {
    "split": re.compile(r'\{"columns":\[.*?\],"(index|data)":\['),
    "table": re.compile(r'\{"schema":\{"fields":\[\{"name":.*"pandas_version":'),
    "values": re.compile(r"\[\["),
    "index": re.compile(r'\{"\d+":\{"'),
    "columns": re.compile(r'\{"[^"]*":\{"\d+":'),
}


def refuse_binary_formats(head: bytes, name: str) -> None:
    for magic, what in _BINARY.items():
        if head.startswith(magic):
            raise UsageError(f"{name} is {what}. {FORMATS_READ}")


def refuse_text_formats(text: str, name: str) -> None:
    for what, pattern in _TEXT.items():
        if pattern.match(text):
            raise UsageError(f"{name} seems to be in {what} format: convert it. {FORMATS_READ}")


def refuse_other_json(text: str, name: str, is_regular: bool, keys: Collection[str]) -> None:
    """Refuse JSON that line by line would give only dead letters. `keys` are those that the config reads."""
    is_pretty = bool(_PRETTY_PRINTED.match(text))
    # One odd line must not stop a stream, so the line must be all that there is.
    is_one_line = not re.search(r"[\r\n]", text.strip() if is_regular else text)
    is_one_value = is_pretty or is_one_line or re.match(r"\s*\[[ \t]*[\r\n]\s*\[", text)
    if is_one_value and (orient := _pandas_orient(text, keys)):
        raise UsageError(
            f'{name} seems to be a table that pandas saved with orient="{orient}": '
            f'save it with to_json(orient="records"). {FORMATS_READ}'
        )
    if is_pretty:
        raise UsageError(
            f"{name} is pretty-printed JSON, and streamnb reads one object a line, or one array of them: "
            "convert it with `jq -c . FILE`"
        )


def _pandas_orient(text: str, keys: Collection[str]) -> str | None:
    compact = "".join(text.split())
    orient = next((orient for orient, pattern in _ORIENTS.items() if pattern.match(compact)), None)
    if orient in (None, "index", "columns"):
        # One event may begin alike, but a table's members are all objects with the same keys.
        with suppress(ValueError, RecursionError):  # the sample may be only the file's start
            whole = json.loads(text)
            members = list(whole.values()) if isinstance(whole, dict) else []
            is_table = len(members) > 1 and all(
                isinstance(member, dict) and member.keys() == members[0].keys() for member in members
            )
            is_read = is_table and any(key.partition(".")[0] in whole for key in keys if "." in key)
            return (orient or 'columns" or "index') if is_table and not is_read else None
    return orient
