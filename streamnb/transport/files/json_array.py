"""Reading a file that is one JSON array, an item at a time.

Items are cut out and not parsed, unlike by a streaming parser, so that the engine judges each as it does a
line: a bad or overlong one is a dead letter with its own bytes, and spoils no other.
"""

import re
from collections.abc import Iterator
from itertools import chain

from streamnb.engine.codec.lenient import OPEN_STRING
from streamnb.engine.records import Unreadable
from streamnb.errors import StreamnbError
from streamnb.transport.files.blocks import Blocks
from streamnb.transport.files.json_lines import json_records, within_limit
from streamnb.transport.files.lines import FileRecords, Lines, split_lines, to_utf8, wrong_encoding

_START = re.compile(r"\s*\[\s*[{\]]")
_FIRST_LINE = re.compile(r"\s*([^\r\n]*)\s*")
# Each passes over whole strings, to the next mark that matters or to a string that the block cuts short.
_BETWEEN_ITEMS = re.compile(rb'(?s)(?:[^"\[\]{},]++|%s")*+' % OPEN_STRING)
_INSIDE_ITEM = re.compile(rb'(?s)(?:[^"\[\]{}]++|%s")*+' % OPEN_STRING)
_CUT_STRING = re.compile(b"(?s)" + OPEN_STRING)
_INDENT = re.compile(rb"[\r\n]\s*")


def is_array(text: str, is_regular: bool) -> bool:
    """Whether a file that begins so is an array of objects."""
    if not (_START.match(text) and (first := _FIRST_LINE.match(text))):
        return False
    # In a file, an array on one line with more to come is just a bad message.
    return not is_regular or first.end() == len(text) or not first[1].rstrip().endswith("]")


class ArraySplitter:
    """Cuts the items out of a JSON array that comes in blocks. Each is put on one line."""

    def __init__(self, max_bytes: int) -> None:
        self.rest: bytes | None = None  # of the block in which the array closed
        self._max_bytes = max_bytes
        self._depth = 0
        self._item = bytearray()  # what earlier blocks held of it, up to a byte past the limit
        self._reopening = b""  # a quote, and perhaps a backslash, that resume a string cut by a block's end

    def split(self, block: bytes) -> list[bytes | Unreadable]:
        """The items that end in this block."""
        data, start, at = self._reopening + block, len(self._reopening), 0
        self._reopening = b""
        items = []
        while (at := _end(_INSIDE_ITEM if self._depth > 1 else _BETWEEN_ITEMS, data, at)) < len(data):
            mark = data[at : at + 1]
            if mark == b'"':
                self._reopening = b'"' + data[_end(_CUT_STRING, data, at) :]
                break
            at += 1
            self._depth += (mark in b"[{") - (mark in b"]}")
            if self._depth <= 0:
                items.append(self._take(data[start : at - 1]))
                self.rest, start = data[at:], len(data)
                break
            if self._depth == 1:
                items.append(self._take(data[start:at].removesuffix(b",")))
                start = at
                if mark == b"[":  # the array's own
                    items.pop()
        self._keep(data[start:])
        return [within_limit(item, self._max_bytes, "item") for item in items if item]

    def _keep(self, piece: bytes) -> None:
        piece = piece if self._item else piece.lstrip()
        self._item += piece[: self._max_bytes + 1 - len(self._item)]

    def _take(self, last_piece: bytes) -> bytes:
        if self._item:
            self._keep(last_piece)
            last_piece = bytes(self._item)
            self._item.clear()
        item = last_piece.lstrip()
        if len(item) > self._max_bytes:
            return item
        return (_INDENT.sub(b" ", item) if b"\n" in item or b"\r" in item else item).rstrip()


def array_records(name: str, blocks: Blocks, encoding: str | None, max_bytes: int) -> Iterator[FileRecords]:
    """Yield the items of each block, numbered from 1. What follows the array is read as JSON Lines."""
    blocks = blocks if encoding is None else to_utf8(blocks, encoding)
    splitter, count = ArraySplitter(max_bytes), 0
    try:
        for block in blocks:
            items = splitter.split(block)
            yield FileRecords(items, range(count + 1, count + 1 + len(items)))
            count += len(items)
            if splitter.rest is not None:
                break
    except UnicodeError:
        raise wrong_encoding(f"{name}:{count + 1}: this row", encoding) from None
    if splitter.rest is None:
        raise StreamnbError(
            f"{name} is truncated, or has a stray quote or bracket: its array is open after row {count:,}"
        )
    for values, numbers in split_lines(name, chain([splitter.rest], blocks), None, max_bytes):
        yield json_records(Lines(values, range(numbers.start + count, numbers.stop + count)), max_bytes)


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    match = pattern.match(data, start)
    assert match is not None
    return match.end()
