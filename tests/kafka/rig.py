"""A group with its topics, and replicas of it in this process, which a test runs step by step."""

import json
from collections import Counter
from contextlib import closing

from streamnb.config import parse_config
from streamnb.engine import Engine
from streamnb.errors import CacheError
from streamnb.transport.addresses import FileAddress, parse_address
from streamnb.transport.files import open_file_sink
from streamnb.transport.kafka.clients.protocol import Partition
from streamnb.transport.kafka.group.pipeline import GroupOptions, GroupPipeline
from streamnb.transport.kafka.group.start_position import read_checkpoints
from streamnb.transport.kafka.io.standalone import KafkaSink
from streamnb.transport.kafka.outage import OutageDeadline
from streamnb.transport.kafka.state.formats import ChangelogChunk, decode
from streamnb.transport.kafka.state.model_store import GroupStore
from streamnb.transport.kafka.topics import InternalTopics
from tests.kafka.clients import kafka_table
from tests.kafka.cluster import WAIT_SECONDS, Record
from tests.support import batch_of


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


def digests_of(model):
    """As a replica logs them when it stops."""
    tenants = f"; tenants {model.tenants.digest(model.classes)}" if model.tenants else ""
    return model.counts_digest() + tenants


class RecordingListener:
    """A pipeline listener that keeps what it is told."""

    def __init__(self):
        self.lags, self.rebalances, self.restores, self.snapshots = {}, 0, 0, []
        self.difference = self.replication_warning = None
        self.shards_loading, self.cache_failures, self.evicted = 0, [], 0

    def lag(self, records):
        self.lags = dict(records)

    def throttling(self, seconds, batch_limit_bytes):
        self.throttled_seconds, self.batch_limit_bytes = seconds, batch_limit_bytes

    def rebalanced(self):
        self.rebalances += 1

    def configs_differ(self, message):
        self.difference = message

    def few_replicas(self, message):
        self.replication_warning = message

    def writes_refused(self, message):
        self.write_refusal = message

    def restored(self, seconds):
        self.restores += 1

    def loading(self, shards):
        self.shards_loading = shards

    def cache_failed(self, message):
        self.cache_failures.append(message)

    def evicted_at_load(self, records):
        self.evicted += records

    def snapshot(self, taken_at, size_bytes):
        self.snapshots.append(taken_at)


class Replica:
    """A pipeline and the daemon's loop, which the test steps unless it runs in the background."""

    def __init__(self, runtime, config, options, labels_source=None):
        def make_engine(model, track_changes):
            separate = options.labels is not None or labels_source is not None
            return Engine(config, model, separate_labels=separate, track_changes=track_changes)

        def open_sink(address):
            is_file = isinstance(address, FileAddress)
            return open_file_sink(address, append=True) if is_file else KafkaSink(address, config, runtime)

        self.runtime, self.listener = runtime, RecordingListener()
        self.pipeline = GroupPipeline(
            config, make_engine, options, open_sink, labels_source, self.listener, runtime
        )
        self.batches, self.label_outcomes, self.aborts = [], Counter(), 0
        self.loop = None  # the future of the background loop
        self._is_stopping = self.is_closed = False

    @property
    def model(self):
        return self.pipeline.engine.model

    @property
    def digest(self):
        engine = self.pipeline.engine
        return engine and digests_of(engine.model)

    @property
    def records(self):
        return sum(len(batch.values) for batch in self.batches)

    def step(self):
        batch = self.pipeline.poll()
        if self.pipeline.engine is not None:
            try:
                self.commit(batch, self.pipeline.engine.process(batch))
            except CacheError as error:
                self.pipeline.discard_batch(error)

    def commit(self, batch, outcome):
        if not self.pipeline.commit(batch, outcome):
            self.aborts += 1
            return False
        self.batches.append(batch.part(slice(len(batch.values) - outcome.rows_left)))
        self.label_outcomes += outcome.tally.labels
        return True

    def until(self, condition, seconds=WAIT_SECONDS):
        deadline = self.runtime.monotonic() + seconds
        while not condition():
            assert self.runtime.monotonic() < deadline, "the replica never got there"
            if self.loop is None:
                self.step()
            elif self.runtime.wait(self.loop, 0.02):
                raise self.loop.exception() or AssertionError("the replica has stopped")
        return self

    def ready(self):
        return self.until(lambda: self.pipeline.engine is not None)

    def drain(self):
        return self.until(self.pipeline.caught_up)

    def hold_batch(self):
        """Process a batch, and leave it to the test to commit."""
        deadline = self.runtime.monotonic() + WAIT_SECONDS
        while not (batch := self.pipeline.poll()).values:
            assert self.runtime.monotonic() < deadline, "no batch came"
        return batch, self.pipeline.engine.process(batch)

    def run_in_background(self):
        def run():
            while not self._is_stopping:
                self.step()

        self.loop = self.runtime.spawn(run)
        return self

    def stop(self, clean=True):
        if self.is_closed:
            return
        self._is_stopping = self.is_closed = True
        if self.loop is not None:
            assert self.runtime.wait(self.loop, WAIT_SECONDS), "the loop did not end"
        self.pipeline.close(clean)

    def inject_fault(self, fault, faulty_call):
        """Have a simulated call, counted from 1, meet the fault. Returns the list that records the calls."""
        calls = []

        def on_call(name):
            calls.append(name)
            if len(calls) == faulty_call:
                return self.kill() if fault == "kill" else fault
            return None

        self.runtime.on_call = on_call
        return calls

    def kill(self):
        """Stop without closing anything, which only a simulated process can."""
        self.is_closed = True
        if cache := self.pipeline._context.cache:
            cache.close()  # as the system would release its lock
        self.runtime.kill()

    def crash(self):
        """Stop with no last commit and no last snapshot."""
        self.stop(clean=False)


class Rig:
    """A group's topics and config on a cluster, real or in memory, and the replicas started on them."""

    def __init__(self, cluster, client, partitions=1, label_partitions=None, **tables):
        self.cluster, self.client, self.group = cluster, client, cluster.unique("group")
        self.runtime = cluster.runtime
        self.internal = InternalTopics.of(self.group)
        self.input, self.output = cluster.topic("in", partitions), cluster.topic("out", partitions)
        self.dead = cluster.topic("dead")
        self.labels = label_partitions and cluster.topic("labels", label_partitions)
        self.tables = tables | {"kafka": kafka_table(client, **tables.get("kafka", {}))}
        self._replicas = []

    def config(self, **tables):
        return parse_config(self.tables | {name: self.tables.get(name, {}) | t for name, t in tables.items()})

    def address(self, topic):
        return parse_address(self.cluster.url(topic))

    def start(self, config=None, labels_source=None, runtime=None, **changes):
        topics = (self.input, self.output, self.labels, self.dead)
        options = GroupOptions(*(topic and self.address(topic) for topic in topics), self.group)
        runtime = runtime or self.cluster.new_process()
        replica = Replica(runtime, config or self.config(), options._replace(**changes), labels_source)
        self._replicas.append(replica)
        return replica

    def start_sharing(self, *changes):
        """A replica for each set of changes, running in the background, once each has its shards."""
        replicas = [self.start(**each).run_in_background() for each in changes]
        self.settle(*replicas)
        return replicas

    def settle(self, *replicas):
        """Wait until these replicas, which run in the background, share the partitions and have caught up."""

        def is_settled():
            for replica in replicas:
                assert not replica.loop.done(), replica.loop.exception()
            owned = [key for replica in replicas for key in replica.listener.lags]
            is_shared = sorted(owned) == sorted(self._source_partitions())
            return is_shared and all(each.pipeline.engine and each.pipeline.caught_up() for each in replicas)

        for _ in range(2):  # the second time, for what they have sent each other
            self.cluster.wait_for(is_settled, "the replicas to catch up")
            self.runtime.sleep(1)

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
        return closing(
            GroupStore(self.cluster.servers.split(","), self.group, self.config(**tables), self.runtime)
        )

    def connect(self):
        return closing(self.runtime.connect(self.cluster.servers.split(","), self.config().kafka))

    def create_internal_topics(self, shards=1):
        with self.connect() as client:
            self.internal.ensure(self.runtime, client.admin, shards)

    def produce(self, records, **settings):
        self.cluster.produce(self.input, records, **settings)

    def produce_labels(self, records):
        self.cluster.produce(self.labels, records)

    def fence(self, instance):
        """Take a replica's transactional id, so that its next transaction fails."""
        self.cluster.fence(f"{self.group}.streamnb.{instance}")

    def set_offset(self, offset, metadata=""):
        """As kafka-consumer-groups.sh --reset-offsets does, on the input's first partition."""
        self.cluster.set_offset(self.group, self.input, offset, metadata)

    def offsets(self):
        """What the group has committed, by partition."""
        with self.connect() as client:
            return client.committed(self.group, self._source_partitions(), lambda: None)

    def reset_offsets(self, offset=None):
        """As --reset-offsets --all-topics does, with --to-offset or else --to-current."""
        for key, each in self.offsets().items():
            self.cluster.set_offset(
                self.group, key.topic, each.offset if offset is None else offset, "", key.number
            )

    def has_read_all(self):
        """Whether the group's offsets are at the ends of its sources."""
        ends = {topic: self.cluster.ends(topic) or {} for topic in (self.input, self.labels) if topic}
        offsets = self.offsets()
        return all(
            key in offsets and offsets[key].offset == ends[key.topic].get(key.number)
            for key in self._source_partitions()
        )

    def position(self):
        """What the group has committed on the input's first partition."""
        return self.cluster.committed(self.group, self.input)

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

    def has_joined_transfers(self):
        """Whether every shard's checkpoint is past the last events and labels that were sent to it."""
        sent = {
            record.partition: record.offset
            for record in self.cluster.read(self.internal.pending)
            if record.key and decode(ChangelogChunk, record.value, "pending").data
        }
        shards = {key: each.shard for key, each in read_checkpoints(self.offsets()).items()}
        return all(
            (shard := shards[self.input, number]) and shard.inbox.offset > offset
            for number, offset in sent.items()
        )

    def callbacks(self):
        return OutageDeadline(self.runtime, WAIT_SECONDS, (self.cluster.servers,)).callbacks

    def undisturbed(self, messages):
        """The counts' digest and the predictions of an engine that is given the messages directly."""
        engine = Engine(self.config())
        predictions = [json.loads(each) for each in engine.process(batch_of(messages)).predictions]
        return engine.model.counts_digest(), predictions

    def close(self):
        for replica in self._replicas:
            replica.crash()

    def _source_partitions(self):
        topics = filter(None, (self.input, self.labels))
        return [Partition(topic, n) for topic in topics for n in range(self.cluster.partitions(topic))]


def ids(numbers):
    return [f"e{number}" for number in numbers]
