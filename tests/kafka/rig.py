"""A group with its topics, and replicas of it in this process, which a test runs step by step."""

import json
import os
import threading
import time
from collections import Counter
from contextlib import closing

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from streamnb.config import parse_config
from streamnb.engine import Engine
from streamnb.transport.addresses import FileAddress, parse_address
from streamnb.transport.files import open_file_sink
from streamnb.transport.kafka.group.pipeline import GroupOptions, GroupPipeline
from streamnb.transport.kafka.io.standalone import KafkaSink
from streamnb.transport.kafka.outage import OutageDeadline
from streamnb.transport.kafka.state.formats import ChangelogChunk, decode
from streamnb.transport.kafka.state.model_store import GroupStore
from streamnb.transport.kafka.topics import InternalTopics
from tests.kafka.cluster import WAIT_SECONDS, Record, unique
from tests.support import batch_of

CLIENTS = ["kafka-python", "confluent"]

# For what asks nothing of a client that other tests do not: the quicker one, unless all are asked for.
on_one_client = pytest.mark.parametrize(
    "client", CLIENTS if os.environ.get("STREAMNB_TEST_EVERY_CLIENT") else ["confluent"]
)


def event(number, label=None, **fields):
    text = f"win cash prize w{number % 7}" if number % 3 == 0 else f"see you at lunch w{number % 11}"
    body = {"id": f"e{number}", "text": text, **fields}
    return body if label is None else body | {"label": label}


def truth(number):
    return "spam" if number % 3 == 0 else "ham"


def labelled(numbers):
    return [event(number, truth(number)) for number in numbers]


def label(number, name):
    return {"id": f"e{number}", "label": name}


def keyed(messages):
    return [Record(message, key=message["id"]) for message in messages]


class RecordingListener:
    """A pipeline listener that keeps what it is told."""

    def __init__(self):
        self.lags, self.rebalances, self.restores, self.snapshots = {}, 0, 0, []

    def lag(self, records):
        self.lags = dict(records)

    def rebalanced(self):
        self.rebalances += 1

    def restored(self, seconds):
        self.restores += 1

    def snapshot(self, taken_at, size_bytes):
        self.snapshots.append(taken_at)


class Replica:
    def __init__(self, config, options, labels_source=None):
        def make_engine(model, track_changes):
            separate = options.labels is not None or labels_source is not None
            return Engine(config, model, separate_labels=separate, track_changes=track_changes)

        def open_sink(address):
            is_file = isinstance(address, FileAddress)
            return open_file_sink(address, append=True) if is_file else KafkaSink(address, config)

        self.listener = RecordingListener()
        self.pipeline = GroupPipeline(config, make_engine, options, open_sink, labels_source, self.listener)
        self.batches, self.label_outcomes, self.aborts = [], Counter(), 0
        self._thread, self._stopping, self._error, self._closed = None, threading.Event(), None, False

    @property
    def model(self):
        return self.pipeline.engine.model

    @property
    def digest(self):
        engine = self.pipeline.engine
        return engine and engine.model.counts_digest()

    @property
    def records(self):
        return sum(len(batch.values) for batch in self.batches)

    def step(self):
        batch = self.pipeline.poll()
        if self.pipeline.engine is not None:
            self.commit(batch, self.pipeline.engine.process(batch))

    def commit(self, batch, outcome):
        if not self.pipeline.commit(batch, outcome):
            self.aborts += 1
            return False
        self.batches.append(batch)
        self.label_outcomes += outcome.tally.labels
        return True

    def until(self, condition):
        deadline = time.monotonic() + WAIT_SECONDS
        while not condition():
            assert time.monotonic() < deadline, "the replica never got there"
            if self._error is not None:
                raise self._error
            time.sleep(0.02) if self._thread else self.step()
        return self

    def ready(self):
        return self.until(lambda: self.pipeline.engine is not None)

    def drain(self):
        return self.until(self.pipeline.caught_up)

    def hold_batch(self):
        """Process a batch, and leave it to the test to commit."""
        deadline = time.monotonic() + WAIT_SECONDS
        while not (batch := self.pipeline.poll()).values:
            assert time.monotonic() < deadline, "no batch came"
        return batch, self.pipeline.engine.process(batch)

    def run_in_background(self):
        def run():
            try:
                while not self._stopping.is_set():
                    self.step()
            except Exception as error:
                self._error = error

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()
        return self

    def stop(self, clean=True):
        self._stopping.set()
        if self._thread is not None:
            self._thread.join()
        if not self._closed:
            self._closed = True
            self.pipeline.close(clean)

    def crash(self):
        """Stop with no last commit and no last snapshot."""
        self.stop(clean=False)


class Rig:
    def __init__(self, cluster, client, partitions=1, label_partitions=None, **tables):
        self.cluster, self.client, self.group = cluster, client, unique("group")
        self.internal = InternalTopics.of(self.group)
        self.input, self.output = cluster.topic("in", partitions), cluster.topic("out", partitions)
        self.dead = cluster.topic("dead")
        self.labels = label_partitions and cluster.topic("labels", label_partitions)
        self.tables = tables | {"kafka": {"client": client, **tables.get("kafka", {})}}
        self._replicas = []

    def config(self, **tables):
        return parse_config(self.tables | {name: self.tables.get(name, {}) | t for name, t in tables.items()})

    def address(self, topic):
        return parse_address(self.cluster.url(topic))

    def start(self, config=None, labels_source=None, **changes):
        topics = (self.input, self.output, self.labels, self.dead)
        options = GroupOptions(*(topic and self.address(topic) for topic in topics), self.group)
        self._replicas.append(Replica(config or self.config(), options._replace(**changes), labels_source))
        return self._replicas[-1]

    def run(self, config=None, **changes):
        """One replica's whole life: it catches up, and stops cleanly. Returns the model it had."""
        replica = self.start(config, **changes)
        try:
            model = replica.drain().model
            replica.stop()
        finally:
            replica.crash()
        return model

    def store(self, **tables):
        return closing(GroupStore([self.cluster.servers], self.group, self.config(**tables)))

    def produce(self, records, **settings):
        self.cluster.produce(self.input, records, **settings)

    def produce_labels(self, records):
        self.cluster.produce(self.labels, records)

    def fence(self, instance):
        """Take a replica's transactional id, so that its next transaction fails."""
        usurper = self.cluster.producer(**{"transactional.id": f"{self.group}.streamnb.{instance}"})
        usurper.init_transactions(WAIT_SECONDS)

    def set_offset(self, offset, metadata=""):
        """As kafka-consumer-groups.sh --reset-offsets does, on the input's first partition."""
        request = ConsumerGroupTopicPartitions(self.group, [TopicPartition(self.input, 0, offset, metadata)])
        [answer] = self.cluster.admin.alter_consumer_group_offsets([request]).values()
        assert answer.result().topic_partitions[0].error is None

    def position(self):
        """What the group has committed on the input's first partition."""
        request = ConsumerGroupTopicPartitions(self.group, [TopicPartition(self.input, 0)])
        [answer] = self.cluster.admin.list_consumer_group_offsets([request], require_stable=True).values()
        return answer.result().topic_partitions[0]

    def predictions(self, at_least=0):
        return self.cluster.read_json(self.output, at_least)

    def ids(self, at_least=0):
        return [prediction["id"] for prediction in self.predictions(at_least)]

    def dead_letters(self, at_least=0):
        return self.cluster.read_json(self.dead, at_least)

    def journal_entries(self):
        """Each entry's offset, and how many examples it teaches."""
        entries = []
        for record in self.cluster.read(self.internal.journal):
            engine = Engine(self.config())
            engine.replay_updates(decode(ChangelogChunk, record.value, "the journal").data)
            entries.append((record.offset, engine.model.learned))
        return entries

    def callbacks(self):
        return OutageDeadline(WAIT_SECONDS, (self.cluster.servers,)).callbacks

    def undisturbed(self, messages):
        """The counts' digest and the predictions of an engine that is given the messages directly."""
        engine = Engine(self.config())
        predictions = [json.loads(each) for each in engine.process(batch_of(messages)).predictions]
        return engine.model.counts_digest(), predictions

    def close(self):
        for replica in self._replicas:
            replica.crash()


def ids(numbers):
    return [f"e{number}" for number in numbers]
