"""Getting and renewing access tokens, with no broker."""

import base64
import os
import socket
import time
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest

from streamnb.config import load_config, parse_config
from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.kafka.clients import tokens
from streamnb.transport.kafka.clients.failures import ClientError, failure
from streamnb.transport.kafka.clients.tokens import AccessToken, TokenSource, token_source
from tests.kafka.clients import on_real_clients
from tests.kafka.secured import SCRAM, connect_with
from tests.kafka.token_server import AWS_SECRET, CLIENT_SECRET
from tests.support import free_port


def token_for(settings):
    return token_source(parse_config({"kafka": settings}).kafka).current()


def test_the_secret_may_come_from_a_file_or_a_variable(token_server, tmp_path):
    settings = token_server.settings | {"oauth_client_secret": None}
    (tmp_path / "secret").write_text(f"{CLIENT_SECRET}\n")
    token = token_for(settings | {"oauth_client_secret_file": str(tmp_path / "secret")})
    assert token.value == token_server.issued[0] and 3000 < token.expires_at - time.time() <= 3600
    variables = {f"STREAMNB_KAFKA_{key.upper()}": value for key, value in token_server.settings.items()}
    assert token_source(load_config(None, variables).kafka).current().value == token_server.issued[1]


@on_real_clients
def test_a_refused_secret_is_named_and_not_shown(token_server, client):
    settings = token_server.settings | {"oauth_client_secret": "a-wrong-secret"}
    with pytest.raises(StreamnbError, match=r"refuses the client \(HTTP 401, invalid_client\)") as raised:
        connect_with(f"127.0.0.1:{free_port()}", client, settings)
    assert not isinstance(raised.value, ClientError) and "a-wrong-secret" not in str(raised.value)


@on_real_clients
def test_a_dead_endpoint_is_named(token_server, client):
    token_server.close()
    with pytest.raises(
        ClientError, match=r"127\.0\.0\.1:\d+/token: the token endpoint cannot be reached.*refused"
    ):
        connect_with(f"127.0.0.1:{free_port()}", client, token_server.settings)


def test_so_is_one_that_never_answers(token_server):
    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/token"
        with pytest.raises(ClientError, match=r"access token.*(timed out|does not answer)"):
            token_for(token_server.settings | {"oauth_token_url": url, "connect_seconds": 1})


@pytest.mark.parametrize(
    "answer",
    [(503, ""), (404, "<html>"), (302, ""), (200, "{}"), (200, "[]"), (200, '{"access_token": "a\\u0001b"}')],
)
def test_an_answer_without_a_token_may_be_tried_again(token_server, answer):
    token_server.answer = answer
    with pytest.raises(ClientError, match=rf"its answer has no token \(HTTP {answer[0]}\)"):
        token_for(token_server.settings)


def test_a_token_is_renewed_at_half_its_life_and_serves_on_while_that_fails(caplog):
    now, answers = [0.0], [AccessToken("first", 100), AccessToken("second", 150)]

    def fetch():
        if not answers:
            raise ClientError("the endpoint is down")
        return answers.pop(0)

    source = TokenSource(fetch, 60, lambda: now[0])

    def at(seconds):
        now[0] = seconds
        source.current()
        source._renewal.exception()  # on a slow machine it may outlast the wait
        return source.current().value

    assert [at(0), at(49), at(51), at(110)] == ["first", "first", "second", "second"]
    assert "the endpoint is down; the last token serves for another 40 s" in caplog.text
    with pytest.raises(ClientError, match="is down"):
        at(151)
    answers.append(AccessToken("third", 300))
    assert at(153) == "third"


def test_an_msk_token_is_a_request_signed_for_the_region(msk):
    token = token_for(msk)
    url = base64.urlsafe_b64decode(token.value + "==").decode()
    query = parse_qs(urlsplit(url).query)
    assert query["Action"] == ["kafka-cluster:Connect"] and AWS_SECRET not in url
    key, _, region, service, _ = query["X-Amz-Credential"][0].split("/")
    assert (key, region, service) == ("MADEUPKEYID", "eu-west-1", "kafka-cluster")
    assert 600 < token.expires_at - time.time() <= 900


def test_the_aws_session_has_one_name_for_all_tokens_unless_it_is_given_another(msk, monkeypatch):
    token_for(msk)
    assert os.environ.pop("AWS_ROLE_SESSION_NAME") == "streamnb"
    monkeypatch.setenv("AWS_ROLE_SESSION_NAME", "ours")
    token_for(msk)
    assert os.environ["AWS_ROLE_SESSION_NAME"] == "ours"


def test_a_principal_that_changes_all_the_same_costs_only_a_new_connection():
    text = "SaslAuthenticationFailedError: Cannot change principals during re-authentication from A: B"
    assert isinstance(failure("read", text), ClientError)


def test_missing_aws_credentials_are_named(msk, monkeypatch):
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda self: None)
    with pytest.raises(ClientError, match="no AWS credentials were found"):
        token_for(msk)


def test_a_missing_extra_is_named(token_server, msk, monkeypatch):
    monkeypatch.setattr(tokens, "find_spec", lambda name: None)
    for settings, extra in ((token_server.settings, "oauth"), (msk, "msk")):
        with pytest.raises(UsageError, match=rf'pip install "\.\[{extra}\]"'):
            token_for(settings)


OAUTH = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER", "oauth_client_id": "app"}
OAUTH |= {"oauth_client_secret": "a-secret", "oauth_token_url": "https://login.invalid/token"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (OAUTH | {"oauth_client_id": None}, "OAUTHBEARER needs"),
        (OAUTH | {"oauth_client_secret_file": "x"}, "not both"),
        (OAUTH | {"oauth_token_url": "http://login.invalid/token"}, "in the clear"),
        (OAUTH | {"oauth_token_url": "https://app:a-secret@login.invalid/"}, "no user or password"),
        (OAUTH | {"oauth_extensions": {"pool": "a\x01auth=b"}}, "oauth_extensions"),
        (OAUTH | {"sasl_password": "a-secret"}, "`sasl_password` has no effect"),
        (OAUTH | SCRAM, "`oauth_token_url` has no effect"),
        ({"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}, "needs `aws_region`"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        parse_config({"kafka": settings})
    assert "a-secret" not in str(raised.value)
