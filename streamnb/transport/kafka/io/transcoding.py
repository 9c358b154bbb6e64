"""A reader that hands over framed records as JSON, and holds all records back while a schema is missing."""

from collections.abc import Collection, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from streamnb.engine.records import Transcoded
from streamnb.transport.kafka.clients.protocol import Partition, Reader, Records
from streamnb.transport.kafka.io.schemas import RegistryQuestion, SchemaRegistration, Schemas
from streamnb.transport.registry.framing import (
    KEY_HEADER,
    VALUE_HEADER,
    Frames,
    find_frames,
    without_value_schema,
)

if TYPE_CHECKING:
    from streamnb.transport.registry.transcoding import Decoders

DECODED_BYTES = 32 * 2**20  # of JSON from one fetch; a small record can stand for a large one


class _Undecoded(NamedTuple):
    """One partition's records that are fetched and not yet decoded."""

    records: Records
    values: Frames
    keys: Frames | None  # None where the config does not read the key

    def after(self, count: int) -> "_Undecoded":
        columns: list[Any] = [column[count:] for column in self.records]
        return _Undecoded(Records(*columns), self.values.after(count), self.keys and self.keys.after(count))


class TranscodingReader:
    """A `Reader` whose position stays before the records that it holds, so that they count as unread."""

    def __init__(self, reader: Reader, schemas: Schemas, labels_topic: str | None) -> None:
        self._reader = reader
        self._schemas = schemas
        self._registration = SchemaRegistration(schemas)
        self._transcoder = schemas.transcoder
        self._labels_topic = labels_topic
        self._reads_keys = {
            each: schemas.reads_keys(each, labels_topic is not None) for each in (False, True)
        }
        self._held: dict[Partition, _Undecoded] = {}
        self._paused: set[Partition] = set()
        self._decoders: Decoders | None = {}  # of the held records; None until the registry has answered
        self._question: RegistryQuestion[Decoders] | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether it holds records back, or may not yet read any."""
        return bool(self._held) or not self._schemas.are_registered

    def fetch(self, timeout_seconds: float) -> Mapping[Partition, Records]:
        if not self._registration.is_done(timeout_seconds):
            return {}
        if self._held.keys() <= self._paused and self._question is None:
            self._hold(self._reader.fetch(timeout_seconds))
        if self._question is not None:
            self._decoders = self._question.answer(timeout_seconds)
        if self._decoders is None:
            return {}
        self._question = None
        ready = [partition for partition in self._held if partition not in self._paused]
        return {each: self._decode(each, self._decoders, DECODED_BYTES // len(ready)) for each in ready}

    def position(self, partition: Partition) -> int:
        held = self._held.get(partition)
        return self._reader.position(partition) if held is None else held.records.offsets[0]

    def pause(self, partitions: Collection[Partition]) -> None:
        self._paused |= set(partitions)
        self._reader.pause(partitions)

    def resume(self, partitions: Collection[Partition]) -> None:
        self._paused -= set(partitions)
        self._reader.resume(partitions)

    def close(self) -> None:
        self._registration.close()
        if self._question is not None:
            self._question.close()
        self._reader.close()

    def _hold(self, fetched: Mapping[Partition, Records]) -> None:
        for partition, records in fetched.items():
            if partition in self._held:  # it was on its way when the partition was paused
                pairs = zip(self._held[partition].records, records, strict=True)
                columns: list[Any] = [[*earlier, *later] for earlier, later in pairs]
                records = Records(*columns)
            reads_keys = self._reads_keys[partition.topic == self._labels_topic]
            self._held[partition] = _Undecoded(
                records,
                find_frames(records.values, records.headers, VALUE_HEADER),
                find_frames(records.keys, records.headers, KEY_HEADER) if reads_keys else None,
            )
        frames = [each for held in self._held.values() for each in (held.values, held.keys) if each]
        ids = set().union(*map(Frames.schema_ids, frames))
        self._decoders = self._transcoder.known(ids)
        if self._decoders is None:
            sleep = self._schemas.runtime.sleep
            self._question = self._schemas.ask(lambda: self._transcoder.look_up(ids, sleep))

    def _decode(self, partition: Partition, decoders: "Decoders", most_bytes: int) -> Records:
        """Decode the partition's held records, or the first of them."""
        held = self._held.pop(partition)
        records, decode = held.records, self._transcoder.decode
        values: list[Any] = list(decode(records.values, held.values, decoders, most_bytes))
        keys = list(records.keys[: len(values)])
        if held.keys is not None:
            decoded = list(islice(decode(records.keys, held.keys, decoders, most_bytes), len(values)))
            del values[len(decoded) :], keys[len(decoded) :]
            for row, key in enumerate(decoded):
                # Any other stays as it is, and rejects its record only if it is read. A plain number's
                # bytes begin as a framed key's do.
                if isinstance(key, Transcoded):
                    keys[row] = _as_text(key)
        count = len(values)
        if count < len(records.offsets):
            self._held[partition] = held.after(count)
        headers = without_value_schema(records.headers[:count])
        return Records(records.offsets[:count], records.timestamps_ms[:count], keys, values, headers)


def _as_text(key: Transcoded) -> Transcoded:
    """A key that is a string loses JSON's quotes, to read as an unframed one does."""
    try:
        return Transcoded(msgspec.json.decode(key, type=str).encode(), key.original)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return key
