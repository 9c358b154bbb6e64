"""Settings that are refused before any broker is asked."""

import shutil

import pytest

from streamnb.errors import UsageError
from tests.kafka.clients import on_real_clients
from tests.kafka.secured import MUTUAL, SASL_TLS, SCRAM, TLS, connect_with, make_certificates
from tests.support import free_port, missing


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    if not shutil.which("openssl"):
        missing("openssl makes the certificates")
    folder = tmp_path_factory.mktemp("certificates")
    make_certificates(folder)
    return folder


@on_real_clients
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (TLS | {"ssl_cafile": "absent.pem"}, "`kafka.ssl_cafile` absent.pem: No such file"),
        (MUTUAL | {"ssl_password": "wrong"}, "an encrypted key needs `kafka.ssl_password`"),
        (
            SASL_TLS | {"sasl_password": None, "sasl_password_file": "absent"},
            "`kafka.sasl_password_file` absent",
        ),
        (SCRAM, "no effect unless `security_protocol`"),
        ({"security_protocol": "SASL_SSL"}, "needs `sasl_mechanism`"),
        ({"consumer": {"isolation_level": "read_uncommitted"}}, "aborted records would be scored"),
        ({"consumer": {"enable.auto.commit": True}}, "may not set `enable.auto.commit`"),
        ({"producer": {"acks": 1}}, "lost or doubled"),
        ({"common": {"client_idd": "a-secret"}}, "client_idd"),
    ],
)
def test_bad_settings_are_refused_by_name(certificates, monkeypatch, client, settings, cause):
    monkeypatch.chdir(certificates)
    with pytest.raises(UsageError, match=cause) as raised:
        connect_with(f"127.0.0.1:{free_port()}", client, settings)
    assert "a-secret" not in str(raised.value)
