"""Events and their late labels on Kafka, as a backlog or live, and what they leave on the broker."""

import random
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import msgspec
from kafka import KafkaAdminClient

from benchmarks.speed import streams
from benchmarks.speed.kafka_programs import TIMEOUT_SECONDS

_QUEUED_RECORDS = 200_000


class Traffic:
    """One stream on two new topics. Events are keyed by their ids, and labels at random."""

    def __init__(self, cluster: Any, messages: Iterable[dict[str, str]], partitions: int) -> None:
        self.source: str = cluster.topic(partitions=partitions)
        self.labels: str = cluster.topic(partitions=partitions)
        self.events = 0  # sent so far
        self._stream = streams.late_labels(messages)
        self._keys = random.Random(1)
        self._producer = cluster.producer(**{"delivery.report.only.error": True})

    def send_backlog(self, events: int) -> None:
        """Send events at once, dated so that the last is of now."""
        began = time.time() - (self.events + events) / streams.EVENTS_A_SECOND
        for seconds, message in streams.first_events(self._stream, events):
            self._send(message, began + seconds)
            if self.events % _QUEUED_RECORDS == 0:
                self._flush()
        self._flush()

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Go on with the stream at the pace of its times."""
        stop = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(self._send_live, stop)
            try:
                yield
            finally:
                stop.set()
                sending.result()

    def send_now(self, messages: Iterable[streams.Event]) -> None:
        for message in messages:
            self._send(message, time.time())
        self._flush()

    def _send_live(self, stop: threading.Event) -> None:
        began = time.time() - self.events / streams.EVENTS_A_SECOND
        while not stop.is_set():
            seconds, message = next(self._stream)
            if (early_seconds := began + seconds - time.time()) > 0:
                time.sleep(early_seconds)
                self._producer.poll(0)
            self._send(message, time.time())
        self._flush()

    def _send(self, message: streams.Event, seconds: float) -> None:
        is_event = "text" in message
        topic, key = (
            (self.source, message["id"]) if is_event else (self.labels, streams.random_uuid(self._keys))
        )
        self._producer.produce(topic, msgspec.json.encode(message), key, timestamp=round(seconds * 1000))
        self.events += is_event

    def _flush(self) -> None:
        if self._producer.flush(TIMEOUT_SECONDS):
            raise RuntimeError("the broker did not take the records")


def topic_bytes(cluster: Any, topic: str) -> int:
    """What the brokers keep of a topic."""
    with closing(KafkaAdminClient(bootstrap_servers=cluster.servers)) as admin:
        brokers = admin.describe_log_dirs()
    return sum(
        partition["partition_size"]
        for broker in brokers
        for folder in broker["log_dirs"]
        for each in folder["topics"]
        if each["name"] == topic
        for partition in each["partitions"]
    )
