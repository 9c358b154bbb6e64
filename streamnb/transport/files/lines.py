"""The splitting of blocks into numbered lines of UTF-8."""

import codecs
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamnb.engine.records import Unreadable
from streamnb.errors import UsageError
from streamnb.transport.files.blocks import Blocks


class Lines(NamedTuple):
    """Consecutive lines, and their line numbers."""

    values: list[bytes]  # without their ends
    numbers: range


class FileRecords(NamedTuple):
    """Messages, and the line on which each begins, or its row's number in a format without lines."""

    values: Sequence[bytes | Unreadable]
    numbers: Sequence[int]


NO_RECORDS = FileRecords((), ())


def split_lines(name: str, blocks: Blocks, encoding: str | None, max_bytes: int) -> Iterator[Lines]:
    """Yield the lines of each block. They end in LF, CRLF or CR. With no encoding, bytes pass unchecked.

    Of a line that runs on past `max_bytes`, only enough is kept to show that it does.
    """
    number = 1
    unfinished = bytearray()
    after_return = False
    try:
        for block in blocks if encoding is None else to_utf8(blocks, encoding):
            values = block.splitlines()
            if after_return and block.startswith(b"\n"):
                del values[0]
            if block:
                after_return = block.endswith(b"\r")
            rest = values.pop() if values and not block.endswith((b"\n", b"\r")) else b""
            if unfinished and values:
                values[0] = bytes(unfinished) + values[0]
                unfinished.clear()
            unfinished += rest[: max_bytes + 1 - len(unfinished)]
            yield Lines(values, range(number, number + len(values)))
            number += len(values)
    except UnicodeError:
        raise wrong_encoding(f"{name}:{number}: this line", encoding) from None
    if unfinished:
        yield Lines([bytes(unfinished)], range(number, number + 1))


def wrong_encoding(what: str, encoding: str | None) -> UsageError:
    return UsageError(f"{what} is not {encoding}; name the file's encoding with --encoding, such as cp1252")


def to_utf8(blocks: Blocks, encoding: str) -> Blocks:
    decoder = codecs.getincrementaldecoder(encoding)()
    for block in blocks:
        state = decoder.getstate()
        try:
            text = decoder.decode(block)
        except UnicodeDecodeError as error:
            decoder.setstate(state)
            valid_bytes = max(len(block) - (len(error.object) - error.start), 0)
            yield decoder.decode(block[:valid_bytes]).encode()
            raise
        yield text.encode()
    yield decoder.decode(b"", final=True).encode()
