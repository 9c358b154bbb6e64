"""Labels held back by a number of rows, and delivered as label messages."""

from collections import deque
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from streamnb.analysis.data.example_file import MAX_BATCH_ROWS
from streamnb.config import Config
from streamnb.engine.codec.decoding import Decoder
from streamnb.engine.codec.lenient import loads
from streamnb.engine.codec.parsing import unquoted
from streamnb.engine.join.storage import MemoryStorage
from streamnb.engine.records import Batch, Origin, Unreadable

_NEVER_SECONDS = 1e18
_PROBABILITY_BYTES = 8
# Rows further on may be longer than those of the first batch.
_HEADROOM_FACTOR = 4


class _InputRow(NamedTuple):
    """One row of a batch: its message, and where it came from."""

    value: bytes | Unreadable | None
    origin: Origin
    offset: int


def config_for_delay(config: Config, delay_rows: int, first: Batch) -> Config:
    """The config with a window and a cap that no event leaves before its label is due."""
    row_bytes = fmean(len(value) if isinstance(value, bytes) else 0 for value in first.values or [b""])
    entry_bytes = row_bytes + MemoryStorage.record_bytes + _PROBABILITY_BYTES * config.limits.classes
    cap_bytes = config.limits.remembered_bytes + delay_rows * int(_HEADROOM_FACTOR * entry_bytes)
    labels = replace(config.labels, window_seconds=_NEVER_SECONDS, inline=False, with_fields=True)
    if labels.assumes:
        labels = replace(labels, assume_after_seconds=config.labels.assume_delay_seconds)
    return replace(config, labels=labels, limits=replace(config.limits, remembered_bytes=cap_bytes))


def delay_labels(batches: Iterable[Batch], config: Config, delay_rows: int) -> Iterator[Batch]:
    """Deliver each label as a message of its own, `delay_rows` after its event.

    The engine must have `separate_labels`, so that it ignores the label that the event still carries.
    """
    decoder, keys = Decoder(config, config.limits.message_bytes), config.label_keys
    held: deque[tuple[int, _InputRow]] = deque()
    number, now = 0, 0.0
    for batch in batches:
        decoded, records, now = decoder.decode(batch.values), [], batch.now
        for row, record in enumerate(map(_InputRow, batch.values, batch.origins, batch.offsets)):
            number += 1
            label, event_id = decoded.labels[row], decoded.ids[row]
            late = record._replace(origin=Origin(record.origin.name, is_labels=True))
            if (error := decoded.errors.get(row)) is not None:
                # On the input, a fault in its label would be ignored with the label.
                unreadable = Unreadable(batch.original(row), error.reason, error.detail)
                records.append(record._replace(value=unreadable))
            elif label is msgspec.UNSET or (label is None and decoded.has_fields[row]):
                records.append(record)
            elif decoded.has_fields[row]:
                if event_id is None:
                    event_id = f"\0{number}"  # no file's own id looks like this
                    record = _with_key(record, config.input.id, event_id)
                records.append(record)
                message = msgspec.json.encode({keys.id: event_id, keys.label: label})
                held.append((number + delay_rows, late._replace(value=message)))
            else:
                if keys != config.input and event_id is not None:  # it may be in the events' shape
                    late = late._replace(value=msgspec.json.encode({keys.id: event_id, keys.label: label}))
                held.append((number + delay_rows, late))
            while held and held[0][0] <= number:
                records.append(held.popleft()[1])
        yield _batch(records, now)
    while held:
        yield _batch([held.popleft()[1] for _ in range(min(len(held), MAX_BATCH_ROWS))], now)


def _with_key(record: _InputRow, key: str, value: str) -> _InputRow:
    assert isinstance(record.value, bytes)
    message = loads(unquoted(record.value), dict[str, msgspec.Raw])
    return record._replace(value=msgspec.json.encode({**message, key: value}))


def _batch(records: list[_InputRow], now: float) -> Batch:
    """Make a batch with constant record times, so that the speed of reading changes nothing."""
    values, origins, offsets = (
        (list(column) for column in zip(*records, strict=True)) if records else ([], [], [])
    )
    return Batch(values, origins, offsets, [0.0] * len(records), now)
