"""What each destination gets of an outcome: predictions, routed copies and dead letters, made to fit."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import msgspec

from streamnb.config import Config
from streamnb.engine import encode_dead_letter
from streamnb.engine.codec.copying import with_shorter_event
from streamnb.engine.records import Batch, DeadLetter, Headers, Outcome
from streamnb.errors import StreamnbError
from streamnb.transport import outgoing
from streamnb.transport.addresses import Address
from streamnb.transport.outgoing import pick, pick_rows
from streamnb.transport.protocol import Messages
from streamnb.transport.routing import Router

_HEADER_OVERHEAD_BYTES = 10  # two lengths

log = logging.getLogger(__name__)


class _Limited(Protocol):
    """A sink or a topic, of which only the size limit matters here."""

    @property
    def max_message_bytes(self) -> int | None: ...


Destination = TypeVar("Destination", bound=_Limited)
# A destination, its messages, and each one's record in the batch, if it has one.
Delivery = tuple[Destination, Messages, Sequence[int | None]]
Encode = Callable[[bytes], bytes]  # a prediction, from JSON to another format


class Encoders(NamedTuple):
    """How predictions are encoded for the output and for the routes. Those without an encoder get JSON."""

    output: Encode | None = None
    routes: Mapping[Address, Encode] = {}


class Publisher(Generic[Destination]):
    """Divides outcomes among the output, the routes and the dead letters. It writes nothing itself."""

    def __init__(
        self,
        config: Config,
        output: Destination,
        dead_letters: Destination | None,
        routes: Mapping[Address, Destination],
        encoders: Encoders = Encoders(),  # noqa: B008
    ) -> None:
        self._output = output
        self._dead_letters = dead_letters
        self._routes = routes
        self._encoders = encoders
        self._router = Router(config)
        self._has_warned = False
        self.destinations = [output, *routes.values(), *([] if dead_letters is None else [dead_letters])]

    def deliveries(self, batch: Batch, outcome: Outcome) -> list[Delivery[Destination]]:
        """The messages to send. A prediction that cannot fit becomes a dead letter of the outcome."""
        found = self._predictions(batch, outcome) if outcome.predictions else []
        if self._dead_letters is not None and outcome.dead_letters:
            messages = _fitted_dead_letters(batch, outcome, self._dead_letters.max_message_bytes)
            found.append((self._dead_letters, messages, [letter.row for letter in outcome.dead_letters]))
        return found

    def _predictions(self, batch: Batch, outcome: Outcome) -> list[Delivery[Destination]]:
        everything = outgoing.predictions(batch, outcome)
        shares = [("the output topic", self._output, self._encoders.output, everything, outcome.rows)]
        indexes, routed = self._router.split(outcome.predictions) if self._routes else ({}, None)
        for address, chosen in indexes.items():
            messages, rows = pick_rows(everything, chosen), pick(outcome.rows, chosen)
            encode = self._encoders.routes.get(address)
            shares.append((f"its route to {address}", self._routes[address], encode, messages, rows))
        found: list[Delivery[Destination]] = []
        refused, truncated = {}, []
        for name, destination, encode, whole, rows in shares:
            most_bytes = destination.max_message_bytes
            messages, cut = _fitted_predictions(whole, encode, most_bytes)
            truncated += [name] * cut
            for index, size_bytes in (_oversized(messages, most_bytes) if cut else {}).items():
                refused[rows[index]] = (
                    f"the prediction, with its key and headers, is too large for {name}: {size_bytes} "
                    f"bytes, where max.message.bytes leaves room for {most_bytes}"
                )
            found.append((destination, messages, rows))
        if refused:
            self._reject(batch, outcome, refused)
            return self._predictions(batch, outcome) if outcome.predictions else []
        if routed:
            outcome.tally.routed.update(routed)
        if truncated:
            outcome.tally.truncated.update(truncated)
            self._warn_once(truncated[0])
        return found

    def _reject(self, batch: Batch, outcome: Outcome, details: dict[int, str]) -> None:
        """Turn these rows into dead letters, or one event would stop the daemon at every start."""
        kept = []
        for index, row in enumerate(outcome.rows):
            if row not in details:
                kept.append(index)
                continue
            position, detail = batch.position(row), details[row]
            if self._dead_letters is None:
                raise StreamnbError(f"{position}: {detail}. Raise that limit, or give --dead-letter")
            letter = DeadLetter("output_too_large", detail, position, batch.original(row), row)
            outcome.dead_letters.append(letter)
            outcome.tally.rejected["output_too_large"] += 1
            withheld = msgspec.json.decode(outcome.predictions[index], type=dict[str, msgspec.Raw])
            name, status = (msgspec.json.decode(withheld[key]) for key in ("prediction", "status"))
            outcome.tally.predictions[name, status] -= 1
        outcome.predictions, outcome.rows = pick(outcome.predictions, kept), pick(outcome.rows, kept)

    def _warn_once(self, name: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "a prediction's copied keys were cut to fit max.message.bytes of %s; "
                "streamnb_truncated_copies_total counts any more",
                name,
            )


def _fitted_predictions(
    as_json: Messages, encode: Encode | None, most_bytes: int | None
) -> tuple[Messages, int]:
    """The encoded predictions, with the copied keys cut in those too large, and the number of those."""
    messages = as_json if encode is None else as_json._replace(values=list(map(encode, as_json.values)))
    if most_bytes is None or not (oversized := _oversized(messages, most_bytes)):
        return messages, 0
    values = list(messages.values)
    for index, size_bytes in oversized.items():
        whole = as_json.values[index]
        shorter = with_shorter_event(whole, len(whole) - (size_bytes - most_bytes))
        values[index] = shorter if encode is None else encode(shorter)
    return messages._replace(values=values), len(oversized)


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
