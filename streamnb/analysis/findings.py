"""A command's findings, and their printing as text or JSON."""

import io
import json
import sys
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from streamnb.analysis.wording import TextTable, one_line

# Off a terminal no line is wrapped, so that each sentence and each row can be found with grep.
_PIPED_WIDTH = 10_000


class Setting(Struct):
    """A line to paste into a config."""

    instruction: str
    line: str
    remarks: list[str]


class Findings(Struct):
    """What `evaluate` or `audit` tells the user, in the form that the terminal and the reports share."""

    headline: str
    notes: list[str]  # how the figures came about
    warnings: list[str]
    tables: list[TextTable]
    advice: list[str]
    setting: Setting | None = None


def print_findings(findings: Findings) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has Γ, or the data's script
    console = Console(highlight=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    console.print(Text(one_line(findings.headline), "bold"))
    _print_lines(console, findings.notes, "dim")
    for table in findings.tables:
        console.print()
        if table.title:
            console.print(Text(one_line(table.title), "bold"))
        console.print(_draw(table))
        _print_lines(console, table.legend, "dim")
    console.print()
    _print_lines(console, (f"Warning: {warning}" for warning in findings.warnings), "yellow")
    _print_lines(console, (f"- {advice}" for advice in findings.advice), "")
    if findings.setting:
        console.print()
        _print_lines(console, [findings.setting.instruction], "bold")
        console.print(Text(f"\n{findings.setting.line}\n"), soft_wrap=True)  # TOML allows no break in it
        _print_lines(console, findings.setting.remarks, "")


def print_json(document: dict[str, Any], findings: Findings) -> None:
    """Print ASCII JSON, with null for NaN and infinity. Notes and warnings also go to standard error."""
    said = {"notes": findings.notes, "warnings": findings.warnings, "advice": findings.advice}
    for line in (*findings.notes, *(f"Warning: {warning}" for warning in findings.warnings)):
        print(one_line(line), file=sys.stderr)
    strict = msgspec.json.encode(document | said, enc_hook=_from_numpy)
    print(json.dumps(msgspec.json.decode(strict)))


def _from_numpy(value: np.ndarray[Any, Any] | np.generic) -> object:
    return value.tolist()


def _print_lines(console: Console, lines: Iterable[str], style: str) -> None:
    for line in lines:
        console.print(Text(one_line(line), style))


def _draw(table: TextTable) -> RichTable:
    """Build a rich table. Every cell is a `Text`, so that markup in the data is not interpreted."""
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(table.headers):
        is_text = index < table.text_columns
        drawn.add_column(Text(one_line(header)), justify="left" if is_text else "right", overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(one_line(cell)) for cell in row))
    return drawn
