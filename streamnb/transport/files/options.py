"""The options for reading a file."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from streamnb.errors import UsageError

DecimalMark = Literal[".", ","]
Escape = Literal["quote", "backslash"]


class FileOptions(Struct, frozen=True):
    """How to read a file. What is None is detected from the content."""

    encoding: str | None = None
    columns: Sequence[str] | None = None  # of a table that has no header
    progress: bool = False  # shown only on a terminal
    decimal: DecimalMark | None = None  # settles a cell such as 1,234
    escape: Escape | None = None  # what goes before a quote inside a quoted cell

    def __post_init__(self) -> None:
        try:
            "\n".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise UsageError(
                f"--encoding {self.encoding!r} is not known: try utf-8, utf-16 or cp1252"
            ) from None
