"""Secrets that the config holds, or names the file of."""

from pathlib import Path

from streamnb.errors import UsageError
from streamnb.section import Section


def read_secret(settings: Section, table: str, key: str) -> str | None:
    """The value of `key`, or the line in the file that `key_file` names."""
    path = getattr(settings, f"{key}_file")
    if path is None:
        value: str | None = getattr(settings, key)
        return value
    try:
        return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UsageError(f"cannot read `{table}.{key}_file` {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"`{table}.{key}_file` {path} is not UTF-8") from None
