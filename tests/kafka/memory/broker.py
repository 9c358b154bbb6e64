"""The in-memory broker: topics, groups and the transaction coordinator. Nothing here waits."""

from collections import Counter, defaultdict
from typing import NamedTuple

from kafka.partitioner.default import murmur2

from tests.kafka.memory.group import Group
from tests.kafka.memory.log import BrokerError, Log

DEFAULT_SETTINGS = {
    "cleanup.policy": "delete",
    "max.message.bytes": "1048588",
    "retention.bytes": "-1",
    "retention.ms": "604800000",
}
QUOTA_WINDOW_SECONDS = 10


class Topic(NamedTuple):
    """A topic's partitions and settings."""

    logs: list
    settings: dict


class Transaction:
    """An open transaction: the logs that it has written to, and the offsets that it will commit."""

    def __init__(self, deadline):
        self.deadline = deadline
        self.logs, self.offsets = [], {}  # the offsets are by group and partition
        self.is_aborted = False


class ProducerEpoch:
    """One producer's hold on a transactional id."""

    def __init__(self, timeout_seconds):
        self.timeout_seconds = timeout_seconds
        self.transaction = None
        self.is_fenced = False


class MemoryBroker:
    """A cluster of one broker. While `is_up` is false it answers nothing, and its timeouts run on."""

    def __init__(self, simulation):
        self.address = f"127.0.0.1:{len(simulation.brokers) + 1}"  # a name only: no socket is opened
        self.is_up = True
        self.topics, self.replicas = {}, {}  # a replication factor is only a number here
        self.most_replicas, self.refused_settings = 1, set()
        self.topic_ids = Counter()
        self.quota_bytes = None  # a second, for all producers together
        self._produced = []  # times and sizes
        self.groups = defaultdict(
            lambda: Group(lambda topic: len(self.topics[topic].logs) if topic in self.topics else 0)
        )
        self._epochs = {}  # by transactional id
        self._simulation, self._scheduler = simulation, simulation.scheduler
        simulation.brokers[self.address] = self
        simulation.scheduler.timers.append(self._expire)

    def topic(self, name):
        if name not in self.topics:
            raise BrokerError("UNKNOWN_TOPIC_OR_PARTITION")
        return self.topics[name]

    def log(self, topic, number):
        logs = self.topic(topic).logs
        if number >= len(logs):
            raise BrokerError("UNKNOWN_TOPIC_OR_PARTITION")
        return logs[number]

    def create(self, name, partitions, settings, replicas=-1):
        if replicas > self.most_replicas:
            raise BrokerError("INVALID_REPLICATION_FACTOR")
        if self.refused_settings & settings.keys():
            raise BrokerError("INVALID_CONFIG")
        self.replicas.setdefault(name, max(replicas, 1))
        settings = DEFAULT_SETTINGS | {key: str(value) for key, value in settings.items()}
        self.topic_ids[name] += name not in self.topics
        self.topics.setdefault(name, Topic([Log() for _ in range(partitions)], settings))

    def delete(self, name):
        """The groups' offsets go with a topic."""
        del self.topics[name]
        for group in self.groups.values():
            group.offsets = {key: each for key, each in group.offsets.items() if key.topic != name}

    def charge(self, size_bytes):
        """Count a write against the quota, and return the pause that it earns, by Kafka's own rule."""
        if self.quota_bytes is None:
            return 0
        now = self._scheduler.now
        self._produced = [each for each in self._produced if now - each[0] < QUOTA_WINDOW_SECONDS]
        self._produced.append((now, size_bytes))
        return max(sum(size for _, size in self._produced) / self.quota_bytes - QUOTA_WINDOW_SECONDS, 0)

    def add_partitions(self, name, total):
        logs = self.topic(name).logs
        logs += [Log() for _ in range(total - len(logs))]
        for group in self.groups.values():
            if any(name in member.topics and not member.is_closed for member in group.members):
                group.rebalance()

    def append(self, topic, number, record, epoch=None):
        """Return the record's offset. With no partition number, its key chooses, as in Java's client."""
        logs, settings = self.topic(topic)
        if record.size_bytes > int(settings["max.message.bytes"]):
            raise BrokerError("MSG_SIZE_TOO_LARGE")
        if record.key is None and "compact" in settings["cleanup.policy"]:
            raise BrokerError("INVALID_RECORD")
        if number is None and record.key is None:
            number = self._simulation.chance.randrange(len(logs))
        elif number is None:
            number = (murmur2(record.key) & 0x7FFFFFFF) % len(logs)
        log, transaction = self.log(topic, number), epoch and self._transaction(epoch)
        if transaction and log not in transaction.logs:
            transaction.logs.append(log)
        return log.append(record, transaction)

    def init_transactions(self, transactional_id, timeout_seconds):
        if older := self._epochs.get(transactional_id):
            self._fence(older)
        self._epochs[transactional_id] = ProducerEpoch(timeout_seconds)
        return self._epochs[transactional_id]

    def add_offsets(self, epoch, group, offsets):
        self._transaction(epoch).offsets |= {(group, key): offset for key, offset in offsets.items()}

    def end_transaction(self, epoch, commit):
        transaction, epoch.transaction = self._transaction(epoch), None
        transaction.is_aborted = not commit
        for log in transaction.logs:
            log.append_marker(transaction)
        if commit:
            for (group, partition), offset in transaction.offsets.items():
                group.offsets[partition] = offset

    def stable_offsets(self, name, partitions):
        """The group's offsets, or None while an open transaction holds one of them."""
        group = self.groups[name]
        transactions = [epoch.transaction for epoch in self._epochs.values() if epoch.transaction]
        if any((group, partition) in each.offsets for each in transactions for partition in partitions):
            return None
        return {key: group.offsets[key] for key in sorted(partitions) if key in group.offsets}

    def _transaction(self, epoch):
        """The epoch's open transaction. For a broker it begins with its first write."""
        if epoch.is_fenced:
            raise BrokerError("PRODUCER_FENCED")
        epoch.transaction = epoch.transaction or Transaction(self._scheduler.now + epoch.timeout_seconds)
        return epoch.transaction

    def _fence(self, epoch):
        if epoch.transaction:
            self.end_transaction(epoch, commit=False)
        epoch.is_fenced = True

    def _expire(self):
        now = self._scheduler.now
        for group in self.groups.values():
            group.expire_sessions(now)
        for epoch in self._epochs.values():
            if epoch.transaction and now > epoch.transaction.deadline:
                self._fence(epoch)
