"""The chaos run's messages, their feeding, and what must have come of them."""

import threading
import time
from collections import Counter
from itertools import chain, count, islice
from typing import NamedTuple

from streamnb.state.snapshot import restore_model
from tests.kafka import tenants
from tests.kafka.cluster import QUICK_FAILOVER, Record, send
from tests.kafka.rig import digests_of

BURST_SECONDS = 1.0  # each fault strikes while a share of the messages is coming in
WAIT_SECONDS = 600
STEP_SECONDS, STEP_MESSAGES = 2.0, 100  # of a steady stream


class Message(NamedTuple):
    is_label: bool
    body: dict | bytes
    key: str | None
    id: str | None = None  # None for a broken event


def make_messages(chance, events, first=0):
    """Labels are late, and a few are early, repeated, changed or withdrawn. A few events are broken.

    Each label has a random key or none, so a correction is seldom in the partition of the label before it.
    """
    timed = []
    for number in range(first, first + events):
        key, name = f"e{number}", chance.choice(["ham", "ham", "spam", "news"])
        words = [f"{name}{chance.randrange(300)}" for _ in range(3)] + [f"w{chance.randrange(5000)}"]
        timed.append((number, Message(False, {"id": key, "text": " ".join(words)}, key, key)))
        if chance.random() < 0.002:
            timed.append((number, Message(False, b"{broken " + key.encode(), key)))
        due = number + chance.uniform(-0.01, 0.2) * events
        histories = [[], [name], [name, name], ["spam", name], [name, None]]
        for said in chance.choices(histories, [4, 4, 1, 1, 1])[0]:
            user = chance.choice([None, f"user{chance.randrange(1000)}"])
            timed.append((due, Message(True, {"id": key, "label": said}, user, key)))
            due += chance.uniform(0, 0.1) * events
    return [message for _, message in sorted(timed, key=lambda pair: pair[0])]


def keyed_by_reporter(messages):
    """The messages with one key for all the labels of an event, as format 1 kept no order between keys."""
    return [each._replace(key=f"reporter of {each.id}") if each.is_label else each for each in messages]


def produce(rig, messages):
    timestamps = Timestamps(rig.runtime)
    for topic, is_label in ((rig.input, False), (rig.labels, True)):
        records = [timestamps.record_of(each) for each in messages if each.is_label == is_label]
        rig.cluster.produce(topic, records)
    rig.runtime.sleep(0.05)  # so that the next call's corrections are dated after these


class Timestamps:
    """Dates messages by the clock, but a correction in a later millisecond than the label before it."""

    def __init__(self, runtime):
        self._runtime, self._latest = runtime, {}

    def record_of(self, message):
        seconds = self._runtime.time()
        if message.is_label:
            seconds = self._latest[message.id] = max(seconds, self._latest.get(message.id, 0) + 0.002)
        return Record(message.body, message.key, timestamp=seconds)


class Feeder:
    def __init__(self, rig, messages, bursts):
        self._rig, self._failures, self._thread = rig, [], None
        self._producer = rig.cluster.producer(
            on_delivery=lambda error, _: error and self._failures.append(error)
        )
        self._timestamps = Timestamps(rig.runtime)
        self._left, self._burst_size = list(messages), len(messages) // bursts + 1

    def burst(self):
        self._join()
        burst, self._left = self._left[: self._burst_size], self._left[self._burst_size :]
        self._thread = threading.Thread(target=self._produce, args=[burst], daemon=True)
        self._thread.start()

    def finish(self):
        while self._left:
            self.burst()
        self._join()
        assert self._producer.flush(WAIT_SECONDS) == 0 and not self._failures, self._failures

    def _join(self):
        if self._thread is not None:
            self._thread.join()

    def _produce(self, burst):
        step = len(burst) // 100 + 1
        for start in range(0, len(burst), step):
            for message in burst[start : start + step]:
                topic = self._rig.labels if message.is_label else self._rig.input
                send(self._producer, topic, self._timestamps.record_of(message))
            self._producer.poll(0)
            time.sleep(BURST_SECONDS / 100)


class SteadyFeeder:
    """Produces new messages at an even rate, in the background, until it is stopped."""

    def __init__(self, rig, chance):
        self._rig, self._chance, self._failures, self.sent = rig, chance, [], []
        settings = QUICK_FAILOVER | {"request.timeout.ms": 3000, "linger.ms": 50}
        self._producer = rig.cluster.producer(
            on_delivery=lambda error, _: error and self._failures.append(error), **settings
        )
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._produce, daemon=True)

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def finish(self):
        self.stop()
        assert self._producer.flush(WAIT_SECONDS) == 0 and not self._failures, self._failures

    def _produce(self):
        timestamps, events = Timestamps(self._rig.runtime), 2000
        batches = (make_messages(self._chance, events, first) for first in count(0, events))
        messages = chain.from_iterable(batches)
        while not self._stopped.wait(STEP_SECONDS):
            for message in islice(messages, STEP_MESSAGES):
                topic = self._rig.labels if message.is_label else self._rig.input
                send(self._producer, topic, timestamps.record_of(message))
                self.sent.append(message)
            self._producer.poll(0)


def check(rig, messages, replicas_digests):
    """Hold the topics, and each replica's counts, against one undisturbed run."""
    digest, expected = rig.undisturbed([message.body for message in messages])
    seen, wanted = Counter(rig.ids()), Counter(prediction["id"] for prediction in expected)
    lost, doubled = (wanted - seen).total(), (seen - wanted).total()
    assert not lost and not doubled, f"{lost} predictions lost, {doubled} doubled"
    broken = sorted(each.body.decode() for each in messages if isinstance(each.body, bytes))
    assert sorted(letter["original"] for letter in rig.dead_letters()) == broken, "the dead letters differ"
    with rig.store() as store:
        stored = restore_model(rig.config(), store.read(None))
    figures = {"predictions, each once": len(expected), "examples learned": stored.learned}
    if stored.tenants:
        digest = tenants.expected_digests(rig, messages)
        figures["tenants"] = stored.sizes().tenants.tenants
        figures["examples withheld"] = stored.learned - round(sum(stored.class_counts().values()))
    assert set(replicas_digests) == {digest}, "a replica's counts differ"
    assert digests_of(stored) == digest, "the stored counts differ"
    return figures | {"counts": digest}
