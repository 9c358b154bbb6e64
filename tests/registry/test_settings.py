"""The `[registry]` table: logging in, TLS, and where its secrets do not go."""

import subprocess
import sys
from contextlib import closing

import pytest

from streamnb.config import parse_config
from streamnb.errors import StreamnbError, UsageError
from streamnb.model.model import Model
from streamnb.state.snapshot import encode_snapshot, take_snapshot
from streamnb.transport.registry.framing import prefix
from tests.kafka.secured import make_certificates
from tests.registry.server import HANG, StandInRegistry
from tests.registry.writers import to_json
from tests.support import free_port

URL, SECRET = "http://127.0.0.1:1", "s3cr:et"


def ask(registry=None, **table):
    if registry is not None:
        registry.schemas, table["url"] = [{"schema": '"int"'}], table.get("url", registry.url)
    return to_json(parse_config({"registry": table}), [prefix(1) + b"\2"])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"user": "me", "password": SECRET}, "`url` is missing"),
        ({"url": "127.0.0.1:1"}, "must be like"),
        ({"url": f"http://me:{SECRET}@127.0.0.1:1"}, "may not hold credentials"),
        ({"url": URL, "password": SECRET}, "goes together"),
        ({"url": URL, "user": "me", "password": SECRET, "password_file": "p"}, "not both"),
        ({"url": URL, "ca_file": "ca.pem"}, "no effect"),
        ({"url": URL, "user": "me", "password_file": "absent"}, "cannot read `registry.password_file`"),
        ({"url": "https://127.0.0.1:1", "ca_file": "absent"}, "cannot load `registry.ca_file`"),
    ],
)
def test_a_mistake_is_named(table, cause):
    with pytest.raises(UsageError, match=cause) as caught:
        ask(**table)
    assert SECRET not in str(caught.value)


def test_logging_in(registry, tmp_path):
    registry.login = f"me:{SECRET}"
    (tmp_path / "password").write_text(f"{SECRET}\n")
    assert ask(registry, user="me", password=SECRET) == [b"1"]
    assert ask(registry, user="me", password_file=str(tmp_path / "password")) == [b"1"]
    with pytest.raises(StreamnbError, match="refuses the credentials") as caught:
        ask(registry, user="you", password=SECRET)  # the stand-in quotes them in its answer
    assert SECRET not in str(caught.value)


def test_tls(tmp_path):
    make_certificates(tmp_path)
    with closing(StandInRegistry(certificate=(tmp_path / "broker.pem", tmp_path / "broker.key"))) as registry:
        assert ask(registry, ca_file=str(tmp_path / "ca.pem")) == [b"1"]
        with pytest.raises(StreamnbError, match=r"check `registry\.ca_file`"):
            ask(registry)


def test_no_answer_and_a_second_url(registry, monkeypatch):
    down = f"http://127.0.0.1:{free_port()}"
    assert ask(registry, url=f"{down}, {registry.url}") == [b"1"]
    with pytest.raises(StreamnbError, match="refused"):
        ask(url=down)
    monkeypatch.setattr("streamnb.transport.registry.client.TIMEOUT_SECONDS", 0.05)
    registry.fault = HANG
    with pytest.raises(StreamnbError, match=r"no answer in 0\.05 s"):
        ask(registry)


def test_the_password_is_in_no_snapshot_and_no_repr():
    config = parse_config({"registry": {"url": URL, "user": "me", "password": SECRET}})
    assert SECRET not in repr(config)
    assert SECRET.encode() not in encode_snapshot(take_snapshot(config, Model(config), 0.0))


def test_the_libraries_are_needed_only_with_a_registry():
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["fastavro", "confluent_kafka", "google", "httpx2", "cachetools"]))
import streamnb.transport.kafka.group.pipeline
from streamnb.config import parse_config
from streamnb.transport.registry import open_transcoder
print(open_transcoder(parse_config({{}})))
open_transcoder(parse_config({{"registry": {{"url": "{URL}"}}}}))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "None\n"
    assert 'pip install ".[registry]"' in result.stderr.splitlines()[-1]
