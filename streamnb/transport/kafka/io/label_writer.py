"""The writing of posted labels to the labels topic, from which the daemon reads them as it does any other."""

from concurrent.futures import Future
from contextlib import ExitStack, closing
from threading import Lock

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.records import Answer, Batch, Origin
from streamnb.errors import BadMessageError, ReadOnlyError, StreamnbError, UnavailableError
from streamnb.model.spec import without_embeddings
from streamnb.transport.addresses import KafkaAddress
from streamnb.transport.kafka.clients.protocol import Producer, SizeLimits, Write
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.topics import RECORD_OVERHEAD_BYTES, message_limit_bytes, require_topic
from streamnb.transport.posted import LabelRecord, LabelShape, answers_of
from streamnb.transport.protocol import PipelineListener


class LabelWriter:
    """Writes labels outside any transaction, and answers once the brokers have them.

    It connects at the first label, and again after a failure. A label's key is its id, unless the config
    reads the key, so the labels of one event stay in order.
    """

    def __init__(
        self, address: KafkaAddress, config: Config, listener: PipelineListener, runtime: Runtime
    ) -> None:
        self._address, self._config, self._listener, self._runtime = address, config, listener, runtime
        self._shape = LabelShape(config)
        self._lock = Lock()  # a write may outlast its request
        self._resources = ExitStack()
        self._producer: Producer | None = None
        self._max_bytes = 0

    def submit(self, messages: list[bytes]) -> Future[list[Answer]]:
        if not self._lock.acquire(blocking=False):
            raise UnavailableError("busy", f"an earlier write to {self._address} has no answer yet")
        return self._runtime.spawn(lambda: self._write_and_release(messages))

    def close(self) -> None:
        if self._lock.acquire(blocking=False):  # or else the write ends with the process
            self._resources.close()

    def _write_and_release(self, messages: list[bytes]) -> list[Answer]:
        try:
            answers = self._write(list(map(self._shape.as_record, messages)))
        except StreamnbError as error:
            self._producer = None
            self._resources.close()
            detail = f"labels cannot be written to {self._address}: {error}"
            self._listener.writes_refused(detail)
            raise UnavailableError("kafka_failed", detail) from None
        finally:
            self._lock.release()
        self._listener.writes_refused(None)
        return answers

    def _write(self, records: list[LabelRecord]) -> list[Answer]:
        producer = self._producer or self._connect()
        answers, ids = self._check(records)
        kept = []
        for row, (record, event_id) in enumerate(zip(records, ids, strict=True)):
            key = record.key or (event_id.encode() if event_id else None)
            header_bytes = sum(len(name) + len(value or b"") for name, value in record.headers)
            if len(record.value or b"") + len(key or b"") + header_bytes > self._max_bytes:
                answers[row] = BadMessageError("too_large", f"the label is too large for {self._address}")
            elif not isinstance(answers[row], BadMessageError):
                kept.append((record.value, key, record.headers))
        if kept:
            values, keys, headers = zip(*kept, strict=True)
            producer.deliver([Write(self._address.topic, None, values, keys, headers, needs_offsets=False)])
        return answers

    def _check(self, records: list[LabelRecord]) -> tuple[list[Answer], list[str | None]]:
        """Try the labels on a scratch engine, so that what would be a dead letter is refused instead."""
        values, keys, headers = zip(*records, strict=True)
        rows, now, origin = len(records), self._runtime.time(), Origin(self._address.topic, 0, is_labels=True)
        batch = Batch(values, [origin] * rows, range(rows), [now] * rows, now, keys, headers)
        scratch = Engine(without_embeddings(self._config), learn=False, separate_labels=True)
        return answers_of(batch, scratch.process(batch)), scratch.decode(batch).ids

    def _refuse_schema(self) -> None:
        """The daemon would read JSON among a schema's records, but the topic's other consumers would fail."""
        if self._config.registry.url is None:
            return
        from streamnb.transport.registry.client import connected

        with connected(self._config.registry) as registry:
            has_schema = registry.has_subject(subject := f"{self._address.topic}-value")
        if has_schema:
            raise ReadOnlyError(
                f"the labels topic has a schema (the subject {subject}), and labels are written only as "
                "JSON: send them to the topic with a producer that has the schema"
            )

    def _connect(self) -> Producer:
        address = self._address
        self._refuse_schema()
        client = self._resources.enter_context(
            closing(self._runtime.connect(address.servers, self._config.kafka))
        )
        require_topic(client.admin, address)
        limit_bytes = message_limit_bytes(client.admin, address.topic)
        self._max_bytes = limit_bytes - RECORD_OVERHEAD_BYTES
        self._producer = client.producer([address.topic], SizeLimits(limit_bytes, limit_bytes), None)
        self._resources.callback(self._producer.close)
        return self._producer
