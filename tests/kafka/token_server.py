"""An OAuth 2 token endpoint on 127.0.0.1, and made-up AWS credentials."""

import base64
import json
import os
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

CLIENT_SECRET = "made-up~client.secret"
AWS_SECRET = "made-up-aws-secret"


def unsigned_jwt(life_seconds, scope="kafka"):
    claims = {"sub": "app", "scope": scope, "iat": time.time() - 1, "exp": time.time() + life_seconds}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
    return b".".join(part.rstrip(b"=") for part in parts).decode() + "."


class TokenServer(ThreadingHTTPServer):
    """It knows the client `app`. While `answer` is a status and a body, it gives that instead of tokens."""

    def __init__(self, keystore=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if keystore:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(keystore)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.life_seconds, self.answer, self.issued = 3600, None, []
        self.settings = {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "OAUTHBEARER",
            "oauth_token_url": f"http{'s' * bool(keystore)}://127.0.0.1:{self.server_port}/token",
            "oauth_client_id": "app",
            "oauth_client_secret": CLIENT_SECRET,
            "oauth_scope": "kafka",
        }
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        status, body = self.server.answer or self._grant(form)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def _grant(self, form):
        given = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        if given != f"app:{CLIENT_SECRET}" or form["grant_type"] != ["client_credentials"]:
            return 401, json.dumps({"error": "invalid_client", "error_description": f"who is {given}?"})
        token = unsigned_jwt(self.server.life_seconds, form["scope"][0])
        self.server.issued.append(token)
        return 200, json.dumps({"access_token": token, "expires_in": self.server.life_seconds})

    def log_message(self, *_):
        pass


@pytest.fixture
def token_server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = TokenServer()
    yield server
    server.close()


@pytest.fixture
def msk(monkeypatch):
    """The settings for IAM. The AWS library has these credentials and nowhere else to look."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEYID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS_SECRET)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    return {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM", "aws_region": "eu-west-1"}
