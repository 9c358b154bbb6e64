"""Finding a table's delimiter and its header, from its first lines."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from streamnb.errors import UsageError
from streamnb.transport.files.names import plain_name
from streamnb.transport.files.options import Escape
from streamnb.transport.files.other_formats import FORMATS_READ
from streamnb.transport.files.tables.numbers import read_number
from streamnb.transport.files.tables.rows import Dialect, Row, parse_rows

DELIMITERS = "\t;,|"  # a tie goes to the first, which is the rarest in ordinary text
TRIAL_LINES = 300  # on which each delimiter is tried
MAX_TITLE_ROWS = 50

_FULL_ROWS_ABOVE_HEADER = 5  # such as "Exported,2026-01-31" over a table of two columns
_REPEATS = 10
_DECLARATION = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)  # Excel's

log = logging.getLogger(__name__)


class NoHeaderError(UsageError):
    """A table whose first row looks like data, read without `--columns`."""

    def __init__(self, name: str, width: int) -> None:
        super().__init__(
            f"{name} seems to have no header: name its {width} columns with --columns, "
            f"as in --columns label,text. {FORMATS_READ}"
        )
        self.width = width


class Layout(NamedTuple):
    """A table's dialect and header, and a sample of its rows."""

    dialect: Dialect
    header: list[str]  # "" for a column with no name
    titles: list[Row]  # above the header
    first_data_line: int
    sample: list[Row]  # of the data

    @property
    def named_width(self) -> int:
        """The number of columns up to the last one that has a name."""
        return max((index + 1 for index, name in enumerate(self.header) if name), default=0)

    @property
    def fit(self) -> float:
        """The share of the rows that are as wide as the header."""
        widths = [len(row.cells) for row in self.sample]
        return (widths.count(len(self.header)) + 1) / (len(widths) + 1)


def find_layout(
    lines: list[str], keys: Collection[str], columns: Sequence[str] | None, escape: Escape | None = None
) -> Layout:
    """Detect the layout. `keys` are names that the header may have; `columns` stand in for a header."""
    names = {plain_name(key) for key in columns or keys}
    declared = _DECLARATION.fullmatch(lines[0]) if lines else None
    if declared:
        lines = ["\n", *lines[1:]]

    def rank(delimiter: str) -> tuple[float, ...]:
        trial = lines[:TRIAL_LINES]
        dialect = Dialect(delimiter, escape=escape or _find_escape(trial, delimiter))
        layout = _lay_out(trial, dialect, names, columns)
        is_split = len(layout.header) > 1
        return 0 if columns else _matches(layout.header, names), is_split * layout.fit, layout.fit

    delimiter = declared[1] if declared else max(DELIMITERS, key=rank)
    dialect = Dialect(delimiter, escape=escape or _find_escape(lines, delimiter))
    if escape is None and not _uses_quotes(lines, dialect):
        dialect = Dialect(delimiter, quotes=False)
    return _lay_out(lines, dialect, names, columns)


def check_layout(name: str, layout: Layout, keys: Collection[str], columns: Sequence[str] | None) -> None:
    """Refuse a table that has no header, or that is wider than `columns`."""
    if columns:
        width = max(len(columns), layout.named_width)
        wider = [row for row in layout.sample if any(row.cells[width:])]
        if len(wider) > len(layout.sample) / 2:
            raise UsageError(
                f"{name}:{wider[0].number} has {len(wider[0].cells)} cells, and --columns names only {width}"
            )
        if _begins_with_names(layout):
            log.warning("%s: its first row looks like a header, but with --columns it is read as data", name)
    elif not _matches(layout.header, set(map(plain_name, keys))) and _lacks_header(layout):
        raise NoHeaderError(name, len(layout.header))


def _begins_with_names(layout: Layout) -> bool:
    """Whether a column of a few values that repeat, as labels do, begins with one that never does."""
    rows = [row.cells for row in layout.sample[:TRIAL_LINES]]
    counts = [Counter(column) for column in zip(*rows, strict=False)]
    repeating = [count for count in counts if 1 < len(count) < len(rows) / _REPEATS]
    return any(next(iter(count.values())) == 1 for count in repeating)


def _lacks_header(layout: Layout) -> bool:
    """Whether the supposed header looks like the rows below it."""
    rows = [row.cells for row in layout.sample[:TRIAL_LINES] if row.cells != layout.header]
    named = [(index, name) for index, name in enumerate(layout.header) if name]
    numbered = []
    for index, name in named:
        column = [cells[index] for cells in rows if index < len(cells) and cells[index]]
        if name in column:
            return True
        if column and all(read_number(cell) is not None for cell in column):
            numbered.append(read_number(name) is not None)
    return bool(numbered) and all(numbered)


def _find_escape(lines: list[str], delimiter: str) -> Escape:
    """The standard's doubled quote, unless a backslash gives more well-formed rows, or fewer others."""

    def well_formed_rows(escape: Escape) -> tuple[int, int]:
        rows, _ = parse_rows(lines, 1, Dialect(delimiter, escape=escape), is_end=True)
        count = max(Counter(len(row.cells) for row in rows if not row.stray_quote).values(), default=0)
        return count, count - len(rows)

    may_escape = any('\\"' in line for line in lines)
    return (
        "backslash" if may_escape and well_formed_rows("backslash") > well_formed_rows("quote") else "quote"
    )


def _uses_quotes(lines: list[str], dialect: Dialect) -> bool:
    """Whether quotes enclose cells. Tab-separated text is often written with no quoting."""
    tabs = {line.count("\t") for line in lines if line.strip()}
    if dialect.delimiter != "\t" or len(tabs) != 1 or tabs == {0}:
        return True
    rows, _ = parse_rows(lines, 1, dialect, is_end=True)
    return not any(row.stray_quote or len(row.lines) > 1 for row in rows)


def _lay_out(lines: list[str], dialect: Dialect, names: set[str], columns: Sequence[str] | None) -> Layout:
    rows, _ = parse_rows(lines, 1, dialect, is_end=True)
    if not rows:
        return Layout(dialect, list(columns or ()), [], len(lines) + 1, [])
    index = _header_index(rows[:TRIAL_LINES], names)
    row = rows[index]
    if columns and _matches(row.cells, names) < min(2, len(names)):
        ((width, _),) = Counter(len(row.cells) for row in rows).most_common(1)
        return Layout(dialect, [*columns, *[""] * (width - len(columns))], [], rows[0].number, rows)
    return Layout(dialect, row.cells, rows[:index], row.number + len(row.lines), rows[index + 1 :])


def _header_index(rows: list[Row], names: set[str]) -> int:
    """The header's index: the early row with the most known names, or else the first to span the table."""
    filled = Counter(index for row in rows for index, cell in enumerate(row.cells) if cell)
    usual = {index for index, count in filled.items() if count > len(rows) / 2}
    if len(usual) > 2:
        usual.discard(0)  # pandas and R leave their index column unnamed
    rows = rows[: MAX_TITLE_ROWS + 1]
    full = [
        index
        for index, row in enumerate(rows)
        if all(column < len(row.cells) and row.cells[column] for column in usual)
    ]
    last = full[_FULL_ROWS_ABOVE_HEADER] if len(full) > _FULL_ROWS_ABOVE_HEADER else len(rows) - 1
    return max(range(last + 1), key=lambda index: (_matches(rows[index].cells, names), index in full))


def _matches(cells: list[str], names: set[str]) -> int:
    return len(names.intersection(map(plain_name, cells)))
