"""Daemons with their HTTP servers, on threads of the test's own process."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

from streamnb.config import parse_config
from streamnb.daemon import run_daemon
from streamnb.engine import lookup, warm_up
from streamnb.monitor.http.server import HttpServer
from streamnb.monitor.http.service import Intake
from streamnb.monitor.observer import Monitor
from streamnb.transport.http.pipeline import HttpPipeline
from streamnb.transport.http.requests import RequestQueue
from tests.monitor.support import Scrape, request
from tests.support import wait_for


def eventually(check):
    return wait_for(check, "the daemon")


def compile_for_review(config):
    """As the commands do, or the first request would time out while kernels compile."""
    warm_up(config.with_review())
    lookup.warm_up()


class Client:
    def __init__(self, port, monitor):
        self.port, self.monitor = port, monitor

    def get(self, path, headers=None):
        return request(self.port, path, headers=headers)

    def post(self, route, body, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body)
        return request(self.port, f"/v1/{route}", body, headers)

    def event(self, event_id):
        return self.get(f"/v1/events/{quote(str(event_id), safe='')}")

    def ids(self, query=""):
        return [event["id"] for event in self.get(f"/v1/events?{query}").json]

    def metric(self, name, **labels):
        return Scrape(self.get("/metrics").text)(name, **labels)

    @contextmanager
    def paused(self):
        """Hold the daemon's loop between two batches."""
        entered, release = threading.Event(), threading.Event()
        self.monitor.alive = lambda: (entered.set(), release.wait(60))
        try:
            assert entered.wait(60)
            yield
        finally:
            del self.monitor.alive
            release.set()

    def model(self):
        """All of the model, as something that can be compared."""
        state = self.monitor.engine.model.dump()
        return state.meta, {name: array.tobytes() for name, array in state.arrays.items()}


@contextmanager
def daemon(config, monitor, intake, open_pipeline):
    compile_for_review(config)
    server, stop = HttpServer(monitor, config, "127.0.0.1", 0, intake), threading.Event()
    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        client = Client(server.start(), monitor)
        stack.callback(server.stop)
        client.running = thread.submit(run_daemon, open_pipeline(), monitor, stop)
        try:
            eventually(lambda: monitor.engine or client.running.done())
            yield client
        finally:
            stop.set()
        client.running.result()


def serving(state, settings=None):
    config = parse_config(settings or {}).with_review()
    monitor, requests = Monitor(config, log_rejects=True), RequestQueue(config)
    intake = Intake(requests.submit_events, requests.submit_labels, server_failed=requests.fail)
    return daemon(config, monitor, intake, lambda: HttpPipeline(config, requests, state, monitor))


def as_if_killed(state, name="killed"):
    """A copy of a running daemon's folder, which is what `kill -9` would leave."""
    return shutil.copytree(state, state.with_name(name))
