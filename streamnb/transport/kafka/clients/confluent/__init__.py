"""confluent-kafka, which wraps librdkafka: the faster client."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from streamnb.config.kafka import KafkaSettings
from streamnb.errors import UsageError
from streamnb.transport.kafka.background import Result
from streamnb.transport.kafka.clients import settings as tuning
from streamnb.transport.kafka.clients.confluent.admin import ConfluentAdmin
from streamnb.transport.kafka.clients.confluent.calls import ConnectionErrors, library_log
from streamnb.transport.kafka.clients.confluent.consumer import ConfluentReader, stable_offsets
from streamnb.transport.kafka.clients.confluent.login import login_properties
from streamnb.transport.kafka.clients.confluent.member import ConfluentMember
from streamnb.transport.kafka.clients.confluent.producer import ConfluentProducer
from streamnb.transport.kafka.clients.protocol import CommittedOffset, OnWait, Partition, SizeLimits
from streamnb.transport.kafka.clients.settings import milliseconds, secret
from streamnb.transport.kafka.clients.throttling import ThrottledTime
from streamnb.transport.kafka.clients.tokens import token_source

_PREFETCH_KBYTES = 16 * 2**10
_MESSAGE_MAX_BYTES = range(1000, 10**9 + 1)  # what librdkafka allows
_LONGEST_MS = 2**31 - 1


class ConfluentClient:
    """The `Client` on confluent-kafka."""

    def __init__(self, servers: Sequence[str], settings: KafkaSettings) -> None:
        self._tokens = token_source(settings)
        self._servers = ",".join(servers)
        self._settings = settings
        self._asking = {"socket.timeout.ms": tuning.request_timeout_ms(settings)}
        self._throttled = ThrottledTime()
        errors = ConnectionErrors()
        admin = self._open(AdminClient, {"error_cb": errors.record, "logger": errors.log, **self._asking}, {})
        errors.await_connection(admin, self._servers, settings)
        self.admin = ConfluentAdmin(admin, settings.connect_seconds)

    @property
    def throttled_seconds(self) -> float:
        return self._throttled.seconds

    def reader(self, offsets: Mapping[Partition, int], partition_bytes: int) -> ConfluentReader:
        own = {
            "group.id": "streamnb",  # required, though never joined or committed to
            "enable.partition.eof": True,
            "max.partition.fetch.bytes": partition_bytes,
            "fetch.max.bytes": tuning.FETCH_BYTES,
            "fetch.wait.max.ms": tuning.FETCH_WAIT_MS,
            "fetch.queue.backoff.ms": tuning.RETRY_BACKOFF_MS,
            "queued.max.messages.kbytes": _PREFETCH_KBYTES,
            "check.crcs": True,
        }
        return ConfluentReader(self._consumer(own), offsets, self._settings.connect_seconds)

    def member(self, group: str, instance: str | None, topics: Sequence[str]) -> ConfluentMember:
        session_ms = milliseconds(self._settings.session_timeout_seconds)
        own = {
            "group.id": group,
            "group.instance.id": instance,
            "group.protocol": "classic",
            "partition.assignment.strategy": "range",
            "heartbeat.interval.ms": session_ms // tuning.HEARTBEATS_PER_SESSION,
        }
        registered_id = None if instance is None else partial(self.admin.member_id, group, instance)
        return ConfluentMember(partial(self._consumer, own), topics, registered_id)

    def producer(
        self, topics: Collection[str], limits: SizeLimits, transactional_id: str | None
    ) -> ConfluentProducer:
        settings = self._settings
        seconds = settings.transaction_timeout_seconds if transactional_id else settings.outage_seconds
        own = {
            "transactional.id": transactional_id,
            "transaction.timeout.ms": milliseconds(settings.transaction_timeout_seconds),
            "message.timeout.ms": min(max(milliseconds(seconds), 2 * tuning.LINGER_MS), _LONGEST_MS),
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "linger.ms": tuning.LINGER_MS,
            "retry.backoff.ms": tuning.RETRY_BACKOFF_MS,
            "batch.size": tuning.batch_bytes(limits),
            "message.max.bytes": min(max(limits.most_bytes, _MESSAGE_MAX_BYTES[0]), _MESSAGE_MAX_BYTES[-1]),
            "queue.buffering.max.messages": 0,  # no limit: the batch is what bounds it
        }
        producer = self._open(Producer, own, settings.producer)
        return ConfluentProducer(producer, topics, seconds, is_transactional=transactional_id is not None)

    def committed(
        self, group: str, partitions: Collection[Partition], on_wait: OnWait
    ) -> dict[Partition, CommittedOffset]:
        return stable_offsets(self._consumer({"group.id": group}), partitions, on_wait)

    def close(self) -> None:
        """Do nothing: the library closes an admin client when it is collected."""

    def _consumer(self, own: Mapping[str, object]) -> Consumer:
        reading = {
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            # For readers too: it is checked against a `max.poll.interval.ms` that is passed on.
            "session.timeout.ms": milliseconds(self._settings.session_timeout_seconds),
        }
        return self._open(Consumer, {**reading, **self._asking, **own}, self._settings.consumer)

    def _open(
        self,
        kind: Callable[[dict[str, Any]], Result],
        own: Mapping[str, object],
        properties: Mapping[str, object],
    ) -> Result:
        chosen = {**self._common(), **own, **self._settings.common, **properties}
        try:
            return kind({key: value for key, value in chosen.items() if value is not None})
        except KafkaException as error:
            raise UsageError(
                f"config: librdkafka refuses the [kafka] settings: {error.args[0].str()}"
            ) from None

    def _common(self) -> dict[str, object]:
        settings, throttled = self._settings, self._throttled
        return {
            "bootstrap.servers": self._servers,
            "client.id": "streamnb",
            "logger": library_log,
            "throttle_cb": lambda event: throttled.add(event.throttle_time),
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "socket.nagle.disable": True,
            "socket.connection.setup.timeout.ms": milliseconds(settings.connect_seconds),
            "reconnect.backoff.max.ms": tuning.RECONNECT_BACKOFF_MAX_MS,
            "topic.metadata.refresh.interval.ms": tuning.METADATA_MAX_AGE_MS,
            "security.protocol": settings.security_protocol,
            "ssl.ca.location": settings.ssl_cafile,
            "ssl.certificate.location": settings.ssl_certfile,
            "ssl.key.location": settings.ssl_keyfile or settings.ssl_certfile,
            "ssl.key.password": secret(settings, "ssl_password"),
            "ssl.endpoint.identification.algorithm": "https" if settings.ssl_check_hostname else "none",
            **login_properties(settings, self._tokens),
        }
