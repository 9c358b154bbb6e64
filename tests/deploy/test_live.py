"""The Compose file's daemon, twice over, and its feeder on a real broker, scraped by a real Prometheus."""

import json
import math
import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from tests.deploy.support import (
    DEPLOY,
    EXAMPLES,
    alert_rules,
    dashboard_queries,
    find_tool,
    read_yaml,
    run_tool,
    running,
)
from tests.kafka.cluster import unique
from tests.support import STREAMNB, free_port, wait_for

TOPICS = ("events", "labels", "predictions", "dead-letters")
EVENTS = 3000
FLIPPED_EVENTS = 1000


class Stack:
    def __init__(self, broker):
        self.broker, self.prefix = broker, unique("stack") + "-"
        self.replicas = [f"127.0.0.1:{free_port()}" for _ in range(2)]
        self.prometheus = f"127.0.0.1:{free_port()}"

    def daemon(self, address, volume):
        service = read_yaml("compose.yaml")["services"]["streamnb"]
        environment = {
            name: str(value)
            .replace("kafka://kafka:19092/", self.broker.url(self.prefix))
            .replace("/examples", str(EXAMPLES))
            .replace("/var/cache/streamnb", str(volume))
            for name, value in service["environment"].items()
        }
        environment["STREAMNB_SNAPSHOTS_EVERY_SECONDS"] = "2"
        flags = [
            "--group",
            self.prefix,
            "--instance",
            f"replica-{self.replicas.index(address)}",
            "--http",
            address,
        ]
        return running([*STREAMNB, *service["command"], *flags], env=os.environ | environment)

    def scraper(self, folder):
        config = read_yaml("prometheus/prometheus.yml")
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": self.replicas}]
        (folder / "prometheus.yml").write_text(yaml.dump(config))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]
        return running(
            [find_tool("prometheus"), *flags, f"--web.listen-address={self.prometheus}"], cwd=folder
        )

    def feed(self, events, *flags):
        """Return once Prometheus has seen every record committed."""
        topics = [self.prefix + "events", self.prefix + "labels"]
        pace = ["--events", str(events), "--rate", "400", "--label-delay", "0.5"]
        feeder = [sys.executable, EXAMPLES / "feeder.py", self.broker.servers, "--prefix", self.prefix]
        subprocess.run([*feeder, *pace, *flags], check=True)
        sent = sum(len(self.broker.read(topic)) for topic in topics)
        self.wait_until(f"sum(streamnb_records_total) >= {sent}")

    def ask(self, path, **parameters):
        with urlopen(f"http://{self.prometheus}/api/v1/{path}?{urlencode(parameters)}") as answer:
            return json.load(answer)["data"]

    def query(self, expression):
        return self.ask("query", query=expression)["result"]

    def wait_until(self, expression):
        def answer():
            with suppress(OSError):  # Prometheus is starting
                return self.query(expression)

        return wait_for(answer, expression, seconds=240)


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    stack = Stack(broker)
    for topic in TOPICS:
        broker.topic(name=stack.prefix + topic, partitions=3)
    with ExitStack() as processes:
        processes.enter_context(stack.scraper(tmp_path_factory.mktemp("prometheus")))
        for address in stack.replicas:
            processes.enter_context(stack.daemon(address, tmp_path_factory.mktemp("cache")))
        # Both at work, and each partition with one owner.
        stack.wait_until(
            "sum(streamnb_ready) == 2 and count(streamnb_consumer_lag_records) == 6"
            " and count(count by (instance) (streamnb_consumer_lag_records)) == 2"
        )
        stack.feed(EVENTS)
        stack.wait_until("streamnb_snapshot_timestamp_seconds")
        yield stack


def test_promtool_finds_nothing_wrong_with_the_metrics(stack):
    with urlopen(f"http://{stack.replicas[0]}/metrics") as answer:
        text = answer.read().decode()
    assert "streamnb_confusion_total{" in text
    assert run_tool("promtool", "check", "metrics", input=text) == ""


def test_both_replicas_use_their_caches(stack):
    assert len(stack.query("streamnb_remembered_disk_capacity_bytes > 0")) == 2


def test_every_query_of_the_dashboard_has_data(stack):
    def has_data(query):
        now = time.time()
        lines = stack.ask("query_range", query=query, start=now - 300, end=now, step=1)["result"]
        return any(math.isfinite(float(value)) for line in lines for _, value in line["values"])

    assert [name for name, query in dashboard_queries("streamnb", "5m").items() if not has_data(query)] == []


def test_the_dashboards_accuracy_agrees_with_a_recount_from_the_topics(stack):
    labels = {label["id"]: label["label"] for label in stack.broker.read_json(stack.prefix + "labels")}
    answers = stack.broker.read_json(stack.prefix + "predictions", at_least=len(labels))
    recount = sum(answer["prediction"] == labels[answer["id"]] for answer in answers) / len(answers)
    (shown,) = stack.query(dashboard_queries("streamnb", "1h")["Accuracy", "accuracy"])
    assert float(shown["value"][1]) == pytest.approx(recount, abs=0.005)  # `rate` extrapolates


def test_every_alert_is_evaluated_and_none_on_the_model_or_its_labels_is_raised(stack):
    asked_at = time.time()
    stack.wait_until(f"min(timestamp(up)) > {asked_at + 2}")
    groups = stack.ask("rules")["groups"]
    health = {rule["name"]: rule["health"] for group in groups for rule in group["rules"]}
    assert health == {rule["alert"]: "ok" for rule in alert_rules()}
    # On a busy machine the start, a slow moment or the two-second snapshots may leave others pending.
    timing = "Streamnb(Down|NotReady|Slow|Stalled|SnapshotOld)"
    assert stack.query(f'ALERTS{{alertstate="firing"}} or ALERTS{{alertname!~"{timing}"}}') == []


def test_flipping_the_labels_raises_the_drift_alert(stack):
    """Last, because it spoils the model."""
    firing = 'ALERTS{alertname="StreamnbDrift", alertstate="firing"}'
    assert stack.query(firing) == []
    stack.feed(FLIPPED_EVENTS, "--flip")
    assert [alert["metric"]["job"] for alert in stack.wait_until(firing)] == ["streamnb"]
