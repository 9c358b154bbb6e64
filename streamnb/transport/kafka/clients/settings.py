"""Settings for both libraries: the tuning, the secrets, and the properties that a user may not set."""

import ssl

from streamnb.config.kafka import KafkaSettings
from streamnb.config.secrets import read_secret
from streamnb.errors import UsageError
from streamnb.transport.kafka.clients.protocol import SizeLimits

RETRY_BACKOFF_MS = 10  # most transactions wait once for the end of the one before
RECONNECT_BACKOFF_MAX_MS = 1000
METADATA_MAX_AGE_MS = 30_000  # how soon a changed partition count is noticed
FETCH_WAIT_MS = 250  # shorter costs CPU when idle; longer delays a partition that was paused
FETCH_BYTES = 16 * 2**20
LINGER_MS = 500  # every write ends in a flush, so batches need never leave half full
PRODUCER_BATCH_BYTES = 256 * 2**10
HEARTBEATS_PER_SESSION = 10
CLOSE_SECONDS = 2.0
# Short, because a fetch that finds only a transaction's marker moves the position and yet goes on waiting.
SHORT_WAIT_SECONDS = 0.02

# Spelt with underscores, which stand for dots too.
_RESERVED = {
    "bootstrap_servers metadata_broker_list": "the address gives it",
    "group_id group_instance_id transactional_id": "--group and --instance give it",
    "session_timeout_ms": "set `kafka.session_timeout_seconds`",
    "transaction_timeout_ms": "set `kafka.transaction_timeout_seconds`",
    "enable_auto_commit auto_commit_enable enable_auto_offset_store": "offsets belong in the transaction",
    "auto_offset_reset": "records could be skipped unnoticed; --start says where a new group begins",
    "isolation_level": "aborted records would be scored and learned",
    "acks request_required_acks enable_idempotence retries message_send_max_retries "
    "delivery_report_only_error": "records could be lost or doubled",
    "partition_assignment_strategy group_protocol group_remote_assignor partitioner": "every replica must "
    "assign and choose partitions in the same way",
    "allow_auto_create_topics": "a misspelt topic would be created, with the wrong settings",
    "enable_partition_eof": "it tells when a partition is caught up",
    "key_serializer value_serializer key_deserializer value_deserializer": "records pass as bytes",
}


def check_client_properties(settings: KafkaSettings) -> None:
    for table in ("common", "consumer", "producer"):
        for key in getattr(settings, table):
            name = key.replace(".", "_").removeprefix("topic_")
            for names, reason in _RESERVED.items():
                if name in names.split():
                    raise UsageError(f"config: `kafka.{table}` may not set `{key}`: {reason}")


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def request_timeout_ms(settings: KafkaSettings) -> int:
    """How long a frozen broker may hold a question or a fetch, and with it the search for its successor."""
    return milliseconds(min(settings.connect_seconds, 300))  # the libraries allow little more


def batch_bytes(limits: SizeLimits) -> int:
    """The size of a producer's batches: half a topic's limit at most, as the libraries only estimate it."""
    return min(PRODUCER_BATCH_BYTES, limits.least_bytes // 2)


def secret(settings: KafkaSettings, key: str) -> str | None:
    return read_secret(settings, "kafka", key)


def check_tls_files(settings: KafkaSettings) -> None:
    """Load them once here, since the libraries would not say which file is at fault."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if settings.ssl_cafile:
            context.load_verify_locations(settings.ssl_cafile)
    except OSError as error:
        raise UsageError(f"cannot load `kafka.ssl_cafile` {settings.ssl_cafile}: {error.strerror}") from None
    try:
        if settings.ssl_certfile:
            password = secret(settings, "ssl_password") or ""  # None would ask on the terminal
            context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, password)
    except OSError as error:
        raise UsageError(
            f"cannot load `kafka.ssl_certfile` {settings.ssl_certfile} with its key: {error.strerror}; "
            "they must be PEM and belong together, and an encrypted key needs `kafka.ssl_password`"
        ) from None
