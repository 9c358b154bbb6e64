"""A template that writes many lines of JSON from columns, with no Python object for a part of a line."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamnb.model.jit import kernel
from streamnb.model.lines import (
    ARRAY,
    BINARY,
    CHUNK_BYTES,
    HEADER_BYTES,
    chunks_of,
    copy_text,
    decode_lines,
    write_header,
)
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.steps import Integers

_encode_lines = msgspec.json.Encoder().encode_lines


class Part(NamedTuple):
    """A part of each line: one of these texts, none with a line feed, or the value in one of the columns."""

    options: Sequence[bytes] | range
    choice: int = -1  # which of a line's choices picks the option, if there is more than one


class _PartRecord(KernelRecord):
    """A `Part`, as the kernel takes it."""

    is_column: bool
    first: int  # the number of its first column, or of its first text
    choice: int


class Template:
    """Lines that all have the same parts.

    >>> template = Template([Part([b"low ", b"high "], choice=0), Part(range(1))])
    >>> template.fill([[0.5, "a"]], np.array([[1, 0]]))
    [b'high 0.5', b'low "a"']
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        texts: list[bytes] = []
        records = []
        self._most_text_bytes = 0  # in a line
        for options, choice in parts:
            if isinstance(options, range):
                records.append((True, options.start, choice))
            else:
                records.append((False, len(texts), choice))
                texts += options
                self._most_text_bytes += max(map(len, options))
        self._parts: Any = np.array(records, _PartRecord.dtype)
        self._texts = b"".join(text + b"\n" for text in texts)
        self._text_count = len(texts)
        uses = np.bincount([n for options, _ in parts if isinstance(options, range) for n in options])
        self._columns, self._most_uses = len(uses), int(uses.max())

    def fill(self, runs: Sequence[Sequence[Any]], choices: Integers) -> list[bytes]:
        """The lines. Laid end to end, `runs` are the columns. `choices` has a column for each line.

        Each choice must be one of its part's options.
        """
        lines, values = choices.shape[1], sum(map(len, runs))
        if values != lines * self._columns:
            raise ValueError(f"{values} values are not {self._columns} columns of {lines}")
        cells = b"".join((b"\n", self._texts, *map(_encode_lines, runs), bytes(CHUNK_BYTES)))
        bounds = (np.frombuffer(cells, np.uint8) == ord("\n")).nonzero()[0]
        most_bytes = (1 + lines) * (HEADER_BYTES + self._most_text_bytes) + self._most_uses * len(cells)
        output = np.empty(most_bytes, np.uint8)
        size = _fill(
            self._parts, choices, self._text_count, bounds, chunks_of(cells), chunks_of(output), output
        )
        return decode_lines(output, size)


@kernel
def _fill(
    parts: RecordArray[_PartRecord],
    choices: Integers,
    texts: int,
    bounds: Integers,
    cells: NDArray[Any],
    chunks: NDArray[Any],
    output: NDArray[np.uint8],
) -> int:
    """Write the lines, and return their size. Cell n lies between the line feeds at bounds n and n + 1."""
    lines, end = choices.shape[1], HEADER_BYTES
    write_header(output, 0, ARRAY, lines)
    for line in range(lines):
        header, end = end, end + HEADER_BYTES
        for part in parts:
            option = part.first + (choices[part.choice, line] if part.choice >= 0 else 0)
            cell = texts + option * lines + line if part.is_column else option
            start = bounds[cell] + 1
            end = copy_text(cells, start, bounds[cell + 1] - start, chunks, end)
        write_header(output, header, BINARY, end - header - HEADER_BYTES)
    return end
