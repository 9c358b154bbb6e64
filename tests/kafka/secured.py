"""A broker with TLS, mutual TLS, SASL and an authorizer, and certificates made for it."""

import subprocess
from contextlib import closing

from streamnb.config import parse_config
from streamnb.transport.kafka.clients import connect
from tests.kafka.broker import SHORT_LIVED, Broker

PASSWORD = "correct-horse-battery"
KEY_PASSWORD = "staple-of-the-key"

# `[kafka]` settings, with paths in the folder of the certificates.
SCRAM = {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": "app", "sasl_password": PASSWORD}
TLS = {"security_protocol": "SSL", "ssl_cafile": "ca.pem"}
SASL_TLS = TLS | SCRAM | {"security_protocol": "SASL_SSL"}
MUTUAL = TLS | {"ssl_certfile": "client.pem", "ssl_keyfile": "client.key", "ssl_password": KEY_PASSWORD}


def connect_with(server, client, settings):
    return closing(connect([server], parse_config({"kafka": {"client": client, **settings}}).kafka))


def make_certificates(folder):
    """An authority, the broker and a client that it vouches for, and a stranger that vouches for itself."""

    def issue(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key"]
        command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca", "-nodes", "-addext", "keyUsage=critical,keyCertSign")
    issue("stranger", "-nodes")
    issue("broker", "-nodes", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("client", "-passout", f"pass:{KEY_PASSWORD}", *signed)
    (folder / "keystore.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    )


class SecuredBroker(Broker):
    """Anyone may do anything, but for the SCRAM user `limited`, who needs ACLs."""

    def __init__(self, folder):
        make_certificates(folder)
        self.certificates = folder
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        plain = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_app="{PASSWORD}";'
        bearer = (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka" '
            'unsecuredValidatorAllowableClockSkewMs="1000";'
        )
        properties = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl.plain.sasl.jaas.config": plain,
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.bare.sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "listener.name.bare.scram-sha-256.sasl.jaas.config": scram,
            # The default validator takes tokens with no signature. A session ends when its token expires.
            "listener.name.token.sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.token.oauthbearer.sasl.jaas.config": bearer,
            "listener.name.token.oauthbearer.connections.max.reauth.ms": 3_600_000,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:app;User:CN=client",
        }
        listeners = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL", "BARE": "SASL_PLAINTEXT"}
        listeners["TOKEN"] = "SASL_SSL"
        users = [("SCRAM-SHA-512", "app"), ("SCRAM-SHA-256", "app"), ("SCRAM-SHA-512", "limited")]
        accounts = [f"--add-scram={mechanism}=[name={name},password={PASSWORD}]" for mechanism, name in users]
        super().__init__(properties, listeners, accounts, SHORT_LIVED)

    def listener(self, name):
        return f"127.0.0.1:{self.ports[name]}"
