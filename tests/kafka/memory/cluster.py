"""What tests do to an in-memory broker from outside. It has the methods of the real `Cluster`."""

from collections import Counter
from functools import partial
from types import SimpleNamespace

from streamnb.transport.kafka.clients.protocol import CommittedOffset, Partition
from streamnb.transport.kafka.clients.settings import milliseconds
from tests.kafka.cluster import WAIT_SECONDS, BaseCluster, Record
from tests.kafka.memory.broker import MemoryBroker
from tests.kafka.memory.log import LogRecord
from tests.kafka.memory.simulation import Process

OPEN_TRANSACTION_SECONDS = 600


class MemoryCluster(BaseCluster):
    """A new in-memory broker, and the test's own process."""

    def __init__(self, simulation):
        self._simulation, self._broker = simulation, MemoryBroker(simulation)
        super().__init__(self._broker.address, Process(simulation))

    def new_process(self):
        return Process(self._simulation)

    def kill(self):
        """Stop answering, and keep the data for the next `start`."""
        self._broker.is_up = False

    def start(self):
        self._broker.is_up = True

    def topic(self, prefix="topic", partitions=1, config=None, name=None):
        name = name or self.unique(prefix)
        self._broker.create(name, partitions, config or {})
        return name

    def delete_topic(self, topic):
        self._broker.delete(topic)

    def set_quota(self, bytes_per_second):
        self._broker.quota_bytes = bytes_per_second

    def partitions(self, topic):
        return len(self._broker.topic(topic).logs) if topic in self._broker.topics else 0

    def add_partitions(self, topic, total):
        self._broker.add_partitions(topic, total)

    def topic_settings(self, topic):
        return self._broker.topic(topic).settings

    def earliest(self, topic, number=0):
        return self._broker.log(topic, number).start

    def ends(self, topic):
        return {number: log.end for number, log in enumerate(self._broker.topic(topic).logs)}

    def produce(self, topic, records, **_):
        """The real cluster's settings, of batching and compression, mean nothing here."""
        self._append(topic, records, None)

    def read(self, topic, at_least=0, seconds=WAIT_SECONDS, isolation="read_committed"):
        logs, committed_only = self._broker.topic(topic).logs, isolation == "read_committed"

        def records():
            return [
                Record(each.value, each.key, each.headers or None, number, each.timestamp_ms / 1000, offset)
                for number, log in enumerate(logs)
                for offset, each in log.read(log.start, committed_only=committed_only)[0].items()
            ]

        def is_all_there():
            is_decided = not committed_only or all(log.stable_end == log.end for log in logs)
            return is_decided and len(records()) >= at_least

        self.wait_for(is_all_there, f"{at_least} records, and no open transaction, in {topic}", seconds)
        return records()

    def open_transaction(self, topic, *records):
        epoch = self._broker.init_transactions(self.unique("open"), OPEN_TRANSACTION_SECONDS)
        self._append(topic, records, epoch)
        return self._undecided(epoch)

    def open_offsets_transaction(self, group, topic, offset):
        epoch = self._broker.init_transactions(self.unique("open"), OPEN_TRANSACTION_SECONDS)
        offsets = {Partition(topic, 0): CommittedOffset(offset, "")}
        self._broker.add_offsets(epoch, self._broker.groups[group], offsets)
        return self._undecided(epoch)

    def fence(self, transactional_id):
        self._broker.init_transactions(transactional_id, OPEN_TRANSACTION_SECONDS)

    def delete_records(self, topic, partition, before):
        self._broker.log(topic, partition).delete_before(before)

    def committed(self, group, topic, number=0):
        key = Partition(topic, number)
        self.wait_for(lambda: self._broker.stable_offsets(group, [key]) is not None, "a stable offset")
        return self._broker.groups[group].offsets.get(key, CommittedOffset(-1, ""))

    def set_offset(self, group, topic, offset, metadata, number=0):
        assert not self._broker.groups[group].members
        self._broker.groups[group].offsets[Partition(topic, number)] = CommittedOffset(offset, metadata)

    def delete_group(self, group):
        assert not self._broker.groups.pop(group).members

    def transaction_bytes(self):
        """What each transaction so far has written, which no real broker would tell."""
        sizes_bytes = Counter()
        for log in (log for topic in self._broker.topics.values() for log in topic.logs):
            for record, transaction in log.transactional_records():
                sizes_bytes[transaction] += record.size_bytes
        return sizes_bytes

    def _undecided(self, epoch):
        end = partial(self._broker.end_transaction, epoch)
        return SimpleNamespace(commit_transaction=partial(end, True), abort_transaction=partial(end, False))

    def _append(self, topic, records, epoch):
        for record in map(Record.encoded, records):
            timestamp_ms = milliseconds(record.timestamp or self.runtime.time())
            stored = LogRecord(timestamp_ms, record.key, record.value, record.headers or [])
            self._broker.append(topic, None if record.partition < 0 else record.partition, stored, epoch)
