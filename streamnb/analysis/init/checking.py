"""Trying proposed lines of a config on the sample, with the engine's own decoder."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from streamnb.analysis.init.sample import MessageSample
from streamnb.analysis.wording import shorten
from streamnb.config import parse_config
from streamnb.config.keys import VALUE
from streamnb.engine.codec.decoding import Decoded, Decoder
from streamnb.transport.files import typed_messages


class ConfigLine(NamedTuple):
    """A line of a config that names a key."""

    role: Literal["id", "label", "time", "field"]
    key: str
    setting: str = ""  # a field's type, or a time's unit


class Rejection(NamedTuple):
    """How many sampled rows a line rejects, and why it rejects the first."""

    rows: int
    detail: str


def decode(
    sample: MessageSample, lines: Sequence[ConfigLine], rows: Sequence[int]
) -> tuple[Decoded, str | None]:
    """Decode some rows under these lines alone. Also return why a table's cells would stop a run, if so."""
    keys: dict[str, Any] = {"id": "\0id", "label": "\0label"}  # no message has these
    keys |= {line.role: line.key for line in lines if line.role != "field"}
    keys["time_unit"] = next((line.setting for line in lines if line.role == "time"), "seconds")
    # A mail is never refused for its content, and is slow to read, so it is tried as text.
    fields = {line.key: line.setting.replace("email", "text") for line in lines if line.role == "field"}
    fields |= {VALUE: "email"} if VALUE in fields else {}
    config = parse_config({"input": keys, "fields": fields or {"\0field": "text"}})
    batch, ambiguity = sample.batch.take(rows), None
    if sample.cells is not None:
        values, ambiguity = typed_messages([sample.rows[row] for row in rows], config, sample.cells)
        batch = replace(batch, values=values)
    return Decoder(config, 2 * config.limits.message_bytes).decode(batch), ambiguity


def rejections(
    sample: MessageSample, lines: Sequence[ConfigLine], rows: Sequence[int] | None = None
) -> dict[ConfigLine, Rejection]:
    """The lines that reject any rows. A row has only its first error, so the lines are bisected."""
    rows = range(len(sample.rows)) if rows is None else rows
    errors = decode(sample, lines, rows)[0].errors
    if not (errors and lines):
        return {}
    if len(lines) == 1:
        return {lines[0]: Rejection(len(errors), shorten(errors[min(errors)].detail, 200))}
    rejected, half = [rows[place] for place in sorted(errors)], len(lines) // 2
    return rejections(sample, lines[:half], rejected) | rejections(sample, lines[half:], rejected)


def is_readable(sample: MessageSample, line: ConfigLine, values: int, least_share: float) -> bool:
    """Whether the line reads enough of its key's values."""
    rejection = rejections(sample, [line]).get(line)
    return rejection is None or rejection.rows <= (1 - least_share) * values
