"""Predictions and dead letters on their way out: into the transaction where they can be, else to a sink."""

from collections.abc import Callable, Collection, Sequence

import msgspec
import numpy as np

from streamnb.engine import encode_dead_letter
from streamnb.engine.records import Batch, DeadLetter, Headers, Outcome
from streamnb.errors import StreamnbError
from streamnb.transport import outgoing
from streamnb.transport.addresses import Address, KafkaAddress
from streamnb.transport.kafka.clients.protocol import Admin, SizeLimits, Write
from streamnb.transport.kafka.topics import (
    RECORD_BYTES,
    RECORD_OVERHEAD_BYTES,
    message_limit_bytes,
    require_topic,
)
from streamnb.transport.kafka.topology import GroupOptions
from streamnb.transport.outgoing import pick, pick_rows
from streamnb.transport.protocol import Messages, Sink

_HEADER_OVERHEAD_BYTES = 10  # two lengths


class OutputTopic:
    """A topic on the input's cluster. A message goes to its record's partition number, to keep the order."""

    def __init__(self, admin: Admin, address: KafkaAddress) -> None:
        self.topic = address.topic
        self._partitions = require_topic(admin, address).partitions
        self.limit_bytes = message_limit_bytes(admin, address.topic)
        self.max_message_bytes = self.limit_bytes - RECORD_OVERHEAD_BYTES

    def writes(self, messages: Messages, batch: Batch, rows: Sequence[int | None]) -> list[Write]:
        """`rows` gives each message's record in the batch, if it has one."""
        if self._partitions == 1:
            return [Write(self.topic, 0, *messages)]
        origins = batch.origins
        shards = np.array([0 if row is None else origins[row].partition or 0 for row in rows])
        numbers = shards % self._partitions
        return [
            Write(self.topic, number, *pick_rows(messages, np.flatnonzero(numbers == number).tolist()))
            for number in np.unique(numbers).tolist()
        ]


class Outputs:
    """The destinations of a group's predictions and dead letters."""

    def __init__(
        self,
        admin: Admin,
        options: GroupOptions,
        local: Collection[Address],
        open_sink: Callable[[Address], Sink],
    ) -> None:
        def destination(address: Address) -> OutputTopic | Sink:
            if isinstance(address, KafkaAddress) and address in local:
                return OutputTopic(admin, address)
            return open_sink(address)

        self._predictions = destination(options.output)
        self._dead_letters = None if options.dead_letter is None else destination(options.dead_letter)
        self._destinations = [found for found in (self._predictions, self._dead_letters) if found is not None]
        inside = [found for found in self._destinations if isinstance(found, OutputTopic)]
        self.topics = [found.topic for found in inside]
        limits = [RECORD_BYTES, *(found.limit_bytes for found in inside)]
        self.size_limits = SizeLimits(min(limits), max(limits))

    def publish(self, batch: Batch, outcome: Outcome) -> list[Write]:
        """Write to the sinks, and return what belongs in the transaction."""
        writes: list[Write] = []
        messages = outgoing.predictions(batch, outcome)
        if oversized := _oversized(messages, self._predictions.max_message_bytes):
            self._reject(batch, outcome, oversized)
            messages = outgoing.predictions(batch, outcome)
        if messages.values:
            writes += _send(self._predictions, messages, batch, outcome.rows)
        if self._dead_letters is not None and outcome.dead_letters:
            messages = _fitted_dead_letters(batch, outcome, self._dead_letters.max_message_bytes)
            writes += _send(
                self._dead_letters, messages, batch, [letter.row for letter in outcome.dead_letters]
            )
        return writes

    def close(self) -> None:
        for destination in self._destinations:
            if not isinstance(destination, OutputTopic):
                destination.close()

    def _reject(self, batch: Batch, outcome: Outcome, oversized: dict[int, int]) -> None:
        """Turn these predictions into dead letters, or one event would stop the daemon at every start."""
        for index, size_bytes in oversized.items():
            row = outcome.rows[index]
            origin, original = batch.origins[row], batch.original(row)
            position = f"{origin.name}:{origin.partition}:{batch.offsets[row]}"
            detail = (
                f"the prediction, with its key and headers, is too large for the output topic: {size_bytes} "
                f"bytes, where max.message.bytes leaves room for {self._predictions.max_message_bytes}"
            )
            if self._dead_letters is None:
                raise StreamnbError(f"{position}: {detail}. Raise that limit, or give --dead-letter")
            outcome.dead_letters.append(DeadLetter("output_too_large", detail, position, original, row))
            outcome.tally.rejected["output_too_large"] += 1
            withheld = msgspec.json.decode(outcome.predictions[index])
            outcome.tally.predictions[withheld["prediction"], withheld["status"]] -= 1
        kept = [index for index in range(len(outcome.rows)) if index not in oversized]
        outcome.predictions, outcome.rows = pick(outcome.predictions, kept), pick(outcome.rows, kept)


def _send(
    destination: OutputTopic | Sink, messages: Messages, batch: Batch, rows: Sequence[int | None]
) -> list[Write]:
    if isinstance(destination, OutputTopic):
        return destination.writes(messages, batch, rows)
    destination.write(messages)
    return []


def _oversized(messages: Messages, most_bytes: int | None) -> dict[int, int]:
    """The sizes of those that do not fit, by index."""
    if most_bytes is None or not messages.values:
        return {}
    keys, headers = messages.keys or (), messages.headers or ()
    bound_bytes = max(map(len, messages.values)) + max(map(len, filter(None, keys)), default=0)
    if bound_bytes + max(map(_headers_bytes, filter(None, headers)), default=0) <= most_bytes:
        return {}
    sizes = (len(value) + _envelope_bytes(messages, index) for index, value in enumerate(messages.values))
    return {index: size_bytes for index, size_bytes in enumerate(sizes) if size_bytes > most_bytes}


def _fitted_dead_letters(batch: Batch, outcome: Outcome, most_bytes: int | None) -> Messages:
    """Encode dead letters, cut to leave room for their keys and headers, or without those that take half."""
    messages = outgoing.dead_letters(batch, outcome, most_bytes)
    if most_bytes is None or not (oversized := _oversized(messages, most_bytes)):
        return messages
    values, keys, headers = list(messages.values), list(messages.keys or ()), list(messages.headers or ())
    for index in oversized:
        envelope_bytes = _envelope_bytes(messages, index)
        if envelope_bytes > most_bytes // 2:
            keys[index], headers[index] = None, ()
        else:
            values[index] = encode_dead_letter(outcome.dead_letters[index], most_bytes - envelope_bytes)
    return Messages(values, keys, headers)


def _envelope_bytes(messages: Messages, index: int) -> int:
    key = messages.keys[index] if messages.keys else None
    return len(key or b"") + (_headers_bytes(messages.headers[index]) if messages.headers else 0)


def _headers_bytes(headers: Headers) -> int:
    return sum(len(name.encode()) + len(value or b"") + _HEADER_OVERHEAD_BYTES for name, value in headers)
