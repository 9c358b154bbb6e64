"""Every kind of source and sink behind one face, and the daemon run between two of them."""

import json
import os
import threading
from contextlib import contextmanager

from streamnb.cli.run import RunOptions
from streamnb.cli.wiring import open_pipeline, read_addresses
from streamnb.config import parse_config
from streamnb.daemon import run_daemon
from streamnb.monitor.metrics.exposition import Exposition
from streamnb.monitor.observer import Monitor
from tests.kafka.cluster import WAIT_SECONDS, unique
from tests.monitor.support import Scrape
from tests.support import batch_of


def _lines(messages):
    return b"".join(value + b"\n" for value in batch_of(messages).values)


class File:
    def __init__(self, path):
        self._path, self._sent, self.address = path, b"", str(path)

    def send(self, messages):
        self._sent += _lines(messages)

    def end(self):
        """The next run reads what was sent since the last, and no more."""
        self._path.write_bytes(self._sent)
        self._sent = b""

    def take(self):
        """What has come since this was last called."""
        lines = self._path.read_bytes().splitlines()
        os.truncate(self._path, 0)
        return [json.loads(line) for line in lines]

    def close(self):
        pass


class Pipe:
    """For no more than a pipe holds."""

    def __init__(self):
        self._opened = []
        self._renew()

    def _renew(self):
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self._reader, self._writer = os.fdopen(reading, "rb", 0), os.fdopen(writing, "wb", 0)
        self._opened += [self._reader, self._writer]
        self.address = f"/dev/fd/{writing}"

    def send(self, messages):
        if self._writer.closed:
            self._renew()
        self.address = f"/dev/fd/{self._reader.fileno()}"
        self._writer.write(_lines(messages))

    def end(self):
        self._writer.close()

    def take(self):
        return [json.loads(line) for line in (self._reader.readall() or b"").splitlines()]

    def close(self):
        for file in self._opened:
            file.close()


class Topic:
    def __init__(self, cluster):
        self._cluster, self._name, self._taken = cluster, cluster.topic(), 0
        self.address = cluster.url(self._name)

    def send(self, messages):
        self._cluster.produce(self._name, messages)

    def end(self):
        pass

    def take(self):
        fresh = self._cluster.read_json(self._name)[self._taken :]
        self._taken += len(fresh)
        return fresh

    def close(self):
        pass


class _Watcher(Monitor):
    """Keeps the model, which a monitor lets go of when the run ends."""

    model = None

    def engine_changed(self, engine):
        super().engine_changed(engine)
        self.model = self.model if engine is None else engine.model

    @property
    def metrics(self):
        return Scrape(Exposition(self.samples).render().decode())


class Route:
    """Runs share their state. A source of labels is of the sinks' kind, so that kinds are mixed there too."""

    def __init__(self, source, sink_of, folder, kafka, runtime):
        self.input, self.output, self.dead, self.labels = source, sink_of("out"), sink_of("dead"), None
        self._sink_of, self._kafka, self.runtime = sink_of, kafka, runtime
        is_group = isinstance(source, Topic)
        self._state = {"group": unique("group")} if is_group else {"state": str(folder / "state")}

    def run(self, messages, labels=None, tables=None, **options):
        """To the end of the messages. Returns the monitor, with the `model` and the `metrics`."""
        if labels is not None:
            self.labels = self._sink_of("labels")
            self.labels.send(labels)
            self.labels.end()
        self.input.send(messages)
        self.input.end()
        return self._serve(tables, threading.Event(), 0 if "group" in self._state else None, options)

    @contextmanager
    def running(self):
        self.input.send([])
        stop = threading.Event()
        served = self.runtime.spawn(lambda: self._serve(None, stop, None, {}))
        try:
            yield
        finally:
            stop.set()
            self.runtime.wait(served, WAIT_SECONDS)
        served.result(timeout=0)

    def close(self):
        for end in filter(None, (self.input, self.output, self.dead, self.labels)):
            end.close()

    def _serve(self, tables, stop, until_idle, options):
        config = parse_config({"kafka": self._kafka, **(tables or {})})
        addresses = (end and end.address for end in (self.input, self.output, self.labels, self.dead))
        options, watcher = RunOptions(*addresses, **self._state, **options), _Watcher(config)
        run_daemon(
            open_pipeline(config, options, read_addresses(options), watcher, self.runtime),
            watcher,
            stop,
            until_idle,
        )
        return watcher
