"""A monitor beside a real engine, on a clock that the test moves."""

import http.client
import json
import random
from contextlib import contextmanager
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from streamnb.config import parse_config
from streamnb.engine import Engine
from streamnb.monitor.http.server import HttpServer
from streamnb.monitor.metrics.exposition import Exposition
from streamnb.monitor.observer import Monitor
from tests.support import batch_of

SPAM_AND_HAM = {"model": {"classes": ["ham", "spam"]}}
_WORDS = {"ham": "lunch home later meet sorry today call", "spam": "win cash prize free claim today call"}


def labelled_events(count, seed=0, first_id=0, spam_share=0.3, noise=0.03):
    rng = random.Random(seed)
    events = []
    for number in range(first_id, first_id + count):
        label = "spam" if rng.random() < spam_share else "ham"
        style = rng.choice(list(_WORDS)) if rng.random() < 2 * noise else label
        events.append({"id": number, "text": " ".join(rng.sample(_WORDS[style].split(), 3)), "label": label})
    return events


class Scrape:
    def __init__(self, text):
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def series(self, name, **labels):
        named = (sample for sample in self.samples if sample.name == f"streamnb_{name}")
        return [sample for sample in named if labels.items() <= sample.labels.items()]

    def __call__(self, name, **labels):
        """The sum of the series that match, or None if there is none."""
        series = self.series(name, **labels)
        return sum(sample.value for sample in series) if series else None


class Rig:
    def __init__(self, settings=SPAM_AND_HAM, **monitor_options):
        self.now = 1_000_000.0
        self.config = parse_config(settings)
        self.engine = Engine(self.config)
        self.monitor = Monitor(
            self.config, clock=lambda: self.now, steady_clock=lambda: self.now, **monitor_options
        )
        self.monitor.engine_changed(self.engine)
        self.predictions = []

    def feed(self, messages, batch_size=500, **batch_options):
        for start in range(0, len(messages), batch_size):
            part = messages[start : start + batch_size]
            self.commit(batch_of(part, [self.now] * len(part), **batch_options))

    def commit(self, batch):
        outcome = self.engine.process(batch)
        self.predictions += map(json.loads, outcome.predictions)
        self.monitor.committed(batch, outcome, {"poll": 0.25, "process": 0.5, "commit": 0.125})

    def wait(self, seconds):
        self.now += seconds
        self.monitor.alive()

    def metrics_text(self):
        return Exposition(self.monitor.samples).render().decode()

    def scrape(self):
        return Scrape(self.metrics_text())


@contextmanager
def serving(rig):
    server = HttpServer(rig.monitor, rig.config, "127.0.0.1", 0)
    try:
        yield server.start()
    finally:
        server.stop()


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def request(port, path, body=None, headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())
    finally:
        connection.close()
