"""The StatefulSet's container, as a plain process on a broker with TLS and SCRAM."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.deploy.support import running
from tests.kafka.broker import require_java
from tests.kafka.secured import PASSWORD, SecuredBroker
from tests.monitor.support import request
from tests.support import STREAMNB, free_port, wait_for

TOKEN = "a-random-string"


@pytest.fixture
def secured(tmp_path):
    require_java()
    with SecuredBroker(tmp_path) as broker:
        for topic in ("events", "labels", "predictions", "dead-letters"):
            broker.topic(name=topic)
        yield broker


@pytest.fixture
def variables(objects, pod, secured, tmp_path):
    """The container's, with its volumes in a folder, and the test's broker and account for the examples."""

    def moved(text):
        text = text.replace("/etc/streamnb", str(tmp_path)).replace(
            'username = "streamnb"', 'username = "app"'
        )
        text = text.replace("/var/cache/streamnb", str(tmp_path / "cache"))
        return text.replace("kafka.example.com:9093", secured.listener("SASL"))

    (container,) = pod["containers"]
    volume = next(each["configMap"] for each in pod["volumes"] if "configMap" in each)
    secrets = {
        "kafka-ca.pem": (tmp_path / "ca.pem").read_text(),
        "kafka-password": PASSWORD,
        "http-token": TOKEN,
    }
    for folder, files in {"config": objects["ConfigMap", volume["name"]]["data"], "secrets": secrets}.items():
        (tmp_path / folder).mkdir()
        for name, text in files.items():
            (tmp_path / folder / name).write_text(moved(text) + "\n")  # as `echo` leaves a secret
    shared = objects["ConfigMap", container["envFrom"][0]["configMapRef"]["name"]]["data"]
    own = {entry["name"]: entry.get("value", "streamnb-0") for entry in container["env"]}
    return {name: moved(value) for name, value in (shared | own).items()}


def test_a_pod_passes_its_probes_learns_and_ends_cleanly(pod, secured, variables):
    (container,), port = pod["containers"], free_port()
    environment = os.environ | variables | {"STREAMNB_HTTP": f"127.0.0.1:{port}"}

    def passes(probe):
        assert daemon.poll() is None, daemon.stderr.read()
        with suppress(ConnectionError):
            return request(port, container[probe]["httpGet"]["path"]).status == 200

    def predict(token):
        return request(port, "/v1/predict", {"text": "win cash"}, {"Authorization": f"Bearer {token}"})

    with running(
        [*STREAMNB, *container["args"]], env=environment, stderr=subprocess.PIPE, text=True
    ) as daemon:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            wait_for(lambda probe=probe: passes(probe), probe)
        secured.produce("events", [{"id": "a1", "text": "win cash"}])
        secured.produce("labels", [{"id": "a1", "label": "spam"}])
        assert [answer["id"] for answer in secured.read_json("predictions", at_least=1)] == ["a1"]
        wait_for(lambda: predict(TOKEN).json.get("learned") == 1, "the label")
        assert predict("wrong").status == 401
        daemon.terminate()
        _, log = daemon.communicate(timeout=pod["terminationGracePeriodSeconds"])
    assert daemon.returncode == 0, log
    assert Path(variables["STREAMNB_CACHE"], "spam/shard-0/head").exists()
    assert {json.loads(line)["level"] for line in log.splitlines()} >= {"info"}
    assert PASSWORD not in log and TOKEN not in log
