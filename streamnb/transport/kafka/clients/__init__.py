"""Two Kafka libraries behind one small protocol. Each is imported only when it is chosen."""

from collections.abc import Sequence
from importlib.util import find_spec

from streamnb.config.kafka import KafkaSettings
from streamnb.errors import UsageError
from streamnb.transport.kafka.clients.protocol import Client
from streamnb.transport.kafka.clients.settings import check_client_properties, check_tls_files


def connect(servers: Sequence[str], settings: KafkaSettings) -> Client:
    """Open the configured client, and return once its cluster has answered."""
    check_client_properties(settings)
    check_tls_files(settings)
    if settings.client == "kafka-python":
        from streamnb.transport.kafka.clients.python import PythonClient

        return PythonClient(servers, settings)
    if find_spec("confluent_kafka") is None:
        raise UsageError('`kafka.client = "confluent"` needs confluent-kafka: install the extra `confluent`')
    from streamnb.transport.kafka.clients.confluent import ConfluentClient

    return ConfluentClient(servers, settings)
