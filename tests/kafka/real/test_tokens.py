"""SASL OAUTHBEARER on a real broker, which ends a session when its token expires."""

import logging
import time
from contextlib import closing

import pytest

from streamnb.errors import StreamnbError
from streamnb.transport.kafka.clients.protocol import Write
from tests.kafka.contract.support import LIMITS
from tests.kafka.real.test_security import (  # noqa: F401
    beside_the_certificates,
    client,
    cluster,
    start_through,
)
from tests.kafka.rig import ids, labelled
from tests.kafka.secured import TLS, connect_with
from tests.kafka.token_server import CLIENT_SECRET, TokenServer
from tests.support import wait_for

# ruff: noqa: F811


@pytest.mark.parametrize("client", ["kafka-python"])  # the other sleeps a second for each connection
def test_a_group_runs_and_no_secret_is_logged(rig, token_server, caplog):
    caplog.set_level(logging.DEBUG, "streamnb")
    rig.produce(labelled(range(10)))
    start_through(rig, "TOKEN", TLS | token_server.settings).drain().stop()
    assert rig.ids() == ids(range(10))
    assert not any(secret in caplog.text for secret in (CLIENT_SECRET, *token_server.issued))


def test_a_producer_outlives_its_token(own_broker, client, token_server):
    topic, token_server.life_seconds = own_broker.topic(), 5
    settings = TLS | token_server.settings | {"oauth_extensions": {"logicalCluster": "lkc-1"}}
    with (
        connect_with(own_broker.listener("TOKEN"), client, settings) as connected,
        closing(connected.producer([topic], LIMITS, None)) as producer,
    ):
        producer.deliver([Write(topic, 0, [b"a"])])
        refused_from, token_server.life_seconds = time.time() + 6, 3600  # the broker allows a second more
        wait_for(lambda: time.time() > refused_from, "the tokens so far to expire")
        assert producer.deliver([Write(topic, 0, [b"b"])]) == [(1, 1)]


def test_new_connections_need_no_token_endpoint_while_the_token_serves(own_broker, client, token_server):
    topic = own_broker.topic()
    with connect_with(own_broker.listener("TOKEN"), client, TLS | token_server.settings) as connected:
        token_server.close()
        with closing(connected.producer([topic], LIMITS, None)) as producer:
            assert producer.deliver([Write(topic, 0, [b"a"])]) == [(0, 0)]


def test_an_endpoint_that_dies_later_is_named_in_the_log(own_broker, client, token_server, caplog):
    token_server.life_seconds = 4
    with connect_with(own_broker.listener("TOKEN"), client, TLS | token_server.settings) as connected:
        assert connected.admin.describe("absent") is None
        token_server.close()
        wait_for(lambda: "the token endpoint cannot be reached" in caplog.text, "the warning")


def test_the_endpoints_certificate_is_checked(own_broker, client, token_server):
    with closing(TokenServer("keystore.pem")) as server:
        with pytest.raises(StreamnbError, match=r"not trusted.*`kafka\.oauth_cafile`"):
            connect_with(own_broker.listener("TOKEN"), client, TLS | server.settings)
        settings = TLS | server.settings | {"oauth_cafile": "ca.pem"}
        with connect_with(own_broker.listener("TOKEN"), client, settings) as connected:
            assert connected.admin.describe("absent") is None


def test_a_token_that_the_broker_refuses_is_named(own_broker, client, token_server):
    with pytest.raises(StreamnbError, match="refuses the access token") as raised:
        connect_with(
            own_broker.listener("TOKEN"), client, TLS | token_server.settings | {"oauth_scope": "mail"}
        )
    assert token_server.issued[0] not in str(raised.value)


def test_an_msk_token_reaches_the_broker_which_being_no_msk_refuses_it(own_broker, client, msk):
    with pytest.raises(StreamnbError, match="refuses the access token"):
        connect_with(own_broker.listener("TOKEN"), client, TLS | msk)
