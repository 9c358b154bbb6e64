"""kafka-python, the default client."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.coordinator.assignors.range import RangePartitionAssignor

from streamnb.config.kafka import KafkaSettings
from streamnb.errors import UsageError
from streamnb.transport.kafka.clients import settings as tuning
from streamnb.transport.kafka.clients.protocol import CommittedOffset, OnWait, Partition, SizeLimits
from streamnb.transport.kafka.clients.python.admin import PythonAdmin
from streamnb.transport.kafka.clients.python.connecting import bootstrap
from streamnb.transport.kafka.clients.python.consumer import PythonMember, PythonReader, stable_offsets
from streamnb.transport.kafka.clients.python.login import login_settings
from streamnb.transport.kafka.clients.python.producer import PythonProducer
from streamnb.transport.kafka.clients.python.throttling import THROTTLED
from streamnb.transport.kafka.clients.settings import milliseconds, secret
from streamnb.transport.kafka.clients.tokens import token_source


class PythonClient:
    """The `Client` on kafka-python."""

    def __init__(self, servers: Sequence[str], settings: KafkaSettings) -> None:
        _check_names(settings)
        self._tokens = token_source(settings)
        self._servers = list(servers)
        self._settings = settings
        fetch_wait_ms = (settings.common | settings.consumer).get("fetch_max_wait_ms", 0)
        extra_ms = fetch_wait_ms if isinstance(fetch_wait_ms, int) else 0  # which the timeout must exceed
        self._asking = {"request_timeout_ms": tuning.request_timeout_ms(settings) + extra_ms}
        self.admin = PythonAdmin(self._open(KafkaAdminClient, self._asking, {}), settings.connect_seconds)

    @property
    def throttled_seconds(self) -> float:
        return THROTTLED.seconds

    def reader(self, offsets: Mapping[Partition, int], partition_bytes: int) -> PythonReader:
        return PythonReader(self._consumer(max_partition_fetch_bytes=partition_bytes), offsets)

    def member(self, group: str, instance: str | None, topics: Sequence[str]) -> PythonMember:
        session_ms = milliseconds(self._settings.session_timeout_seconds)
        consumer = self._consumer(
            group_id=group,
            group_instance_id=instance,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=session_ms // tuning.HEARTBEATS_PER_SESSION,
            # As on the other client, and in the first release: a group's members must share one.
            partition_assignment_strategy=[RangePartitionAssignor],
        )
        return PythonMember(consumer, topics, self._settings.connect_seconds)

    def producer(
        self, topics: Collection[str], limits: SizeLimits, transactional_id: str | None
    ) -> PythonProducer:
        settings = self._settings
        seconds = settings.transaction_timeout_seconds if transactional_id else settings.outage_seconds
        own = {
            "transactional_id": transactional_id,
            "transaction_timeout_ms": milliseconds(settings.transaction_timeout_seconds),
            "enable_idempotence": True,
            "delivery_timeout_ms": max(
                milliseconds(seconds), KafkaProducer.DEFAULT_CONFIG["delivery_timeout_ms"]
            ),
            "max_block_ms": milliseconds(seconds),
            "linger_ms": tuning.LINGER_MS,
            "batch_size": tuning.batch_bytes(limits),
            "max_request_size": limits.most_bytes,
        }
        producer = self._open(KafkaProducer, own, settings.producer)
        return PythonProducer(producer, topics, seconds, is_transactional=transactional_id is not None)

    def committed(
        self, group: str, partitions: Collection[Partition], on_wait: OnWait
    ) -> dict[Partition, CommittedOffset]:
        return stable_offsets(self._consumer(group_id=group), partitions, on_wait)

    def close(self) -> None:
        self.admin.close()

    def _consumer(self, **own: object) -> Any:
        reading = {
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "isolation_level": "read_committed",
            "fetch_max_wait_ms": tuning.FETCH_WAIT_MS,
            "fetch_max_bytes": tuning.FETCH_BYTES,
        }
        return self._open(KafkaConsumer, reading | self._asking | own, self._settings.consumer)

    def _open(self, kind: Any, own: Mapping[str, object], properties: Mapping[str, object]) -> Any:
        shared = self._common() | self._settings.common
        known = {key: value for key, value in shared.items() if key in kind.DEFAULT_CONFIG}
        overrides = {key: known[key] for key in self._settings.common if key in known}
        return bootstrap(kind, {**known, **own, **overrides, **properties})

    def _common(self) -> dict[str, object]:
        settings = self._settings
        return {
            "bootstrap_servers": self._servers,
            "bootstrap_timeout_ms": milliseconds(settings.connect_seconds),
            "client_id": "streamnb",
            "allow_auto_create_topics": False,
            "metrics_enabled": False,
            "retry_backoff_ms": tuning.RETRY_BACKOFF_MS,
            "reconnect_backoff_max_ms": tuning.RECONNECT_BACKOFF_MAX_MS,
            "metadata_max_age_ms": tuning.METADATA_MAX_AGE_MS,
            "security_protocol": settings.security_protocol,
            "ssl_cafile": settings.ssl_cafile,
            "ssl_certfile": settings.ssl_certfile,
            "ssl_keyfile": settings.ssl_keyfile,
            "ssl_password": secret(settings, "ssl_password"),
            "ssl_check_hostname": settings.ssl_check_hostname,
            **login_settings(settings, self._tokens),
        }


def _check_names(settings: KafkaSettings) -> None:
    """Refuse unknown properties. The library's own error would show their values, which may be secrets."""
    consumer, producer = set(KafkaConsumer.DEFAULT_CONFIG), set(KafkaProducer.DEFAULT_CONFIG)
    for table, known in (("common", consumer | producer), ("consumer", consumer), ("producer", producer)):
        for key in getattr(settings, table).keys() - known:
            nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
            raise UsageError(
                f"config: `kafka.{table}`: kafka-python has no `{key}`; did you mean `{nearest}`?"
            )
