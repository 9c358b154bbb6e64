"""Bootstrap addresses that do not work: what they cost, and what is said of them."""

import socket
import time
from contextlib import closing
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from streamnb.config import parse_config
from streamnb.transport.kafka.background import in_background
from streamnb.transport.kafka.clients import connect
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Partition
from tests.kafka.clients import on_real_clients
from tests.support import free_port

pytestmark = on_real_clients


@pytest.fixture
def silent():
    """A port that accepts connections and never answers, as a frozen broker's does."""
    with socket.create_server(("127.0.0.1", 0), backlog=64) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def settings(client, **others):
    return parse_config({"kafka": {"client": client, **others}}).kafka


def test_a_silent_address_is_passed_over_once_for_all_clients(broker, client, silent, caplog):
    partition, began_at = Partition(broker.topic(), 0), time.monotonic()
    with closing(connect([silent, broker.servers], settings(client, connect_seconds=120))) as kafka:
        for _ in range(7):  # as many as a restore opens
            kafka.reader({partition: 0}, 1000).close()
    assert time.monotonic() - began_at < 120  # so none has waited for its timeout
    warnings = [text for name, _, text in caplog.record_tuples if name.startswith("streamnb")]
    passed_over = [f"Kafka at {silent}: no answer; going on through {broker.servers}"]
    assert warnings == (passed_over if client == "kafka-python" else [])  # librdkafka loses no time on it


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
def test_silence_is_not_blamed_on_the_protocol(client, silent, protocol):
    with pytest.raises(ClientError, match=f"{silent}: .*may be frozen") as raised:
        connect([silent], settings(client, connect_seconds=1, security_protocol=protocol))
    assert "security_protocol" not in str(raised.value)


def test_a_hang_up_may_be_a_wrong_protocol(client):
    with ThreadingTCPServer(("127.0.0.1", 0), BaseRequestHandler) as server:
        in_background(server.serve_forever)
        with pytest.raises(ClientError, match="that the port speaks PLAINTEXT"):
            connect([f"127.0.0.1:{server.server_address[1]}"], settings(client, connect_seconds=2))
        server.shutdown()


def test_a_closed_port_is_named_as_such(client):
    with pytest.raises(ClientError, match=r"(?i)refused.*that the broker is running"):
        connect([f"127.0.0.1:{free_port()}"], settings(client, connect_seconds=1))
