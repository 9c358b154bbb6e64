"""SASL OAUTHBEARER on a real broker, which ends a session when its token expires."""

import logging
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


def test_a_group_outlives_its_tokens_and_no_secret_is_logged(rig, token_server, caplog):
    caplog.set_level(logging.DEBUG, "streamnb")
    token_server.life_seconds = 4
    rig.produce(labelled(range(10)))
    settings = TLS | token_server.settings | {"oauth_extensions": {"logicalCluster": "lkc-1"}}
    replica = start_through(rig, "TOKEN", settings).drain()
    issued = len(token_server.issued)
    replica.until(lambda: len(token_server.issued) >= issued + 3)  # all the earlier ones have expired
    rig.produce(labelled(range(10, 20)))
    replica.until(lambda: replica.records == 20).stop()
    assert rig.ids() == ids(range(20))
    assert not any(secret in caplog.text for secret in (CLIENT_SECRET, *token_server.issued))


def test_new_connections_need_no_token_endpoint_while_the_token_serves(own_broker, client, token_server):
    topic = own_broker.topic()
    with connect_with(own_broker.listener("TOKEN"), client, TLS | token_server.settings) as connected:
        token_server.close()
        with closing(connected.producer([topic], LIMITS, None)) as producer:
            assert producer.deliver([Write(topic, 0, [b"a"])]) == [(0, 0)]


def test_an_endpoint_that_dies_later_is_named_in_the_log(own_broker, client, token_server, caplog):
    token_server.life_seconds = 3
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
