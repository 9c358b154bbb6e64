"""The client protocol, on the in-memory broker. Each request goes through `Process.call`, under its name."""

from contextlib import suppress
from functools import partial
from itertools import repeat

from streamnb.errors import StreamnbError
from streamnb.transport.kafka.clients.failures import failure
from streamnb.transport.kafka.clients.protocol import OffsetRange, Records, TopicDescription
from streamnb.transport.kafka.clients.settings import CLOSE_SECONDS, HEARTBEATS_PER_SESSION, milliseconds
from streamnb.transport.kafka.clients.throttling import ThrottledTime
from tests.kafka.memory.group import Membership
from tests.kafka.memory.log import BrokerError, LogRecord

POLL_INTERVAL_MS = 300_000  # the libraries' default
OFFSETS_RETRY_SECONDS = 0.1


class MemoryClient:
    """The `Client` of one simulated process."""

    def __init__(self, process, broker, settings):
        self.process, self.broker, self.settings = process, broker, settings
        self.admin = MemoryAdmin(self)
        self.throttled = ThrottledTime(process.monotonic)

    @property
    def throttled_seconds(self):
        return self.throttled.seconds

    def call(self, name, effect, timeout_seconds=None):
        return self.process.call(self.broker, name, effect, timeout_seconds or self.settings.connect_seconds)

    def reader(self, offsets, partition_bytes):
        return self.call("open a reader", lambda: MemoryReader(self, offsets, partition_bytes))

    def member(self, group, instance, topics):
        interval_seconds = self.settings.consumer.get("max_poll_interval_ms", POLL_INTERVAL_MS) / 1000
        timeouts = self.settings.session_timeout_seconds, interval_seconds
        return MemoryMember(
            self, Membership(self.broker.groups[group], self.process, instance, topics, *timeouts)
        )

    def producer(self, topics, limits, transactional_id):
        def start():
            seconds = self.settings.transaction_timeout_seconds
            return transactional_id and self.broker.init_transactions(transactional_id, seconds)

        return MemoryProducer(self, limits, self.call("start a producer", start))

    def committed(self, group, partitions, on_wait):
        ask = partial(self.broker.stable_offsets, group, partitions)
        while (offsets := self.call("read the group's offsets", ask)) is None:
            on_wait()
            self.process.sleep(OFFSETS_RETRY_SECONDS)
        return offsets

    def close(self):
        pass


class MemoryAdmin:
    """The `Admin` in memory."""

    def __init__(self, client):
        self._call, self._broker = client.call, client.broker

    def identity(self):
        return self._call("describe the cluster", lambda: self._broker.address)

    def describe(self, topic):
        found = self._call("describe a topic", lambda: self._broker.topics.get(topic))
        return found and TopicDescription(
            len(found.logs), self._broker.replicas[topic], self._broker.topic_ids[topic]
        )

    def settings(self, topic):
        return self._call("read a topic's settings", lambda: dict(self._broker.topic(topic).settings))

    def create(self, topic, partitions, settings, replicas=-1):
        self._call("create a topic", lambda: self._broker.create(topic, partitions, settings, replicas))

    def offsets(self, partitions, query):
        def look_up(log):
            if isinstance(query, str):
                return {"earliest": log.start, "latest": log.end, "stable": log.stable_end}[query]
            return log.offset_at(milliseconds(query))

        return self._call(
            "list offsets", lambda: {key: look_up(self._broker.log(*key)) for key in sorted(partitions)}
        )

    def delete_before(self, offsets):
        def delete():
            for partition, offset in offsets.items():
                self._broker.log(*partition).delete_before(offset)

        self._call("delete old records", delete)

    def members(self, group):
        return self._call("describe a group", lambda: len(self._broker.groups[group].members))

    def committed_partitions(self, group):
        return self._call("list a group's offsets", lambda: frozenset(self._broker.groups[group].offsets))

    def assigned(self, group):
        return self._call("describe a group", self._broker.groups[group].assigned)


class MemoryReader:
    """The `Reader` in memory. Only a fetch that has an answer counts as a request."""

    def __init__(self, client, offsets, partition_bytes):
        self._client, self._partition_bytes = client, partition_bytes
        self._positions = dict(offsets)
        self._paused = set()
        for partition in offsets:
            client.broker.log(*partition)

    @property
    def _logs(self):
        """By name, as the libraries go on in a topic that was made again."""
        topics = self._client.broker.topics
        return {
            key: topics[key.topic].logs[key.number]
            for key in sorted(self._positions)
            if key.topic in topics and key.number < len(topics[key.topic].logs)
        }

    def fetch(self, timeout_seconds):
        if not self._client.process.wait_until(self._fetchable, timeout_seconds):
            return {}
        fetched = {}
        for partition, (records, position) in self._client.call("fetch", self._read).items():
            self._positions[partition] = position
            if records:
                fetched[partition] = Records(list(records), *zip(*records.values(), strict=True))
        return fetched

    def position(self, partition):
        return self._positions[partition]

    def pause(self, partitions):
        self._paused.update(partitions)

    def resume(self, partitions):
        self._paused.difference_update(partitions)

    def close(self):
        pass

    def _fetchable(self):
        """The partitions for which a broker has an answer, be it records, markers or an error."""
        return self._client.broker.is_up and [
            partition
            for partition, log in self._logs.items()
            if partition not in self._paused and not log.stable_end <= self._positions[partition] <= log.end
        ]

    def _read(self):
        """The partitions come in any order."""
        partitions = sorted(self._fetchable(), key=lambda _: self._client.process.new_id())
        return {
            partition: self._logs[partition].read(self._positions[partition], self._partition_bytes)
            for partition in partitions
        }


class MemoryMember:
    """The `Member` in memory. It learns of a rebalance only with its next heartbeat."""

    def __init__(self, client, membership):
        self._client, self._membership, self._group = client, membership, membership.group
        self._assignment, self._heartbeat_due_at = None, 0.0

    def poll(self, join_seconds):
        process, membership = self._client.process, self._membership
        membership.polled_at = process.monotonic()
        if self._assignment is None or process.monotonic() >= self._heartbeat_due_at:
            if self._current() is None and process.wait_until(
                lambda: self._client.broker.is_up, join_seconds
            ):
                self._assignment = None
                self._client.call("join the group", lambda: self._group.join(membership))
                process.wait_until(self._current, join_seconds)
            self._assignment = self._current()
            self._heartbeat_due_at = process.monotonic() + membership.session_seconds / HEARTBEATS_PER_SESSION
        return self._assignment

    def rejoin(self):
        self._client.call("join the group", self._group.rebalance)

    def close(self):
        """A static member does not leave: its session runs out."""
        self._membership.is_closed = True
        if not self._membership.instance:
            with suppress(StreamnbError):
                self._client.call("leave", lambda: self._group.leave(self._membership), CLOSE_SECONDS)

    def _current(self):
        return self._group.assignment_of(self._membership)


class MemoryProducer:
    """The `Producer` in memory. It asserts that no call comes out of order, or after a failure."""

    def __init__(self, client, limits, epoch):
        self._client, self._broker, self._limits, self._epoch = client, client.broker, limits, epoch
        self._in_transaction = self._has_failed = False
        self._muted_until = 0.0

    def begin(self):
        assert self._epoch and not self._in_transaction and not self._has_failed
        self._in_transaction = True

    def deliver(self, writes):
        """A request for each write, so that a fault can come between two."""
        assert self._in_transaction == bool(self._epoch)
        return [self._call("write", partial(self._append, write)) for write in writes]

    def commit(self, positions, group_metadata):
        assert self._in_transaction
        member, generation = group_metadata

        def send_offsets():
            member.group.check_commit(member, generation)
            self._broker.add_offsets(self._epoch, member.group, positions)

        self._call("send offsets", send_offsets)
        self._call("commit", lambda: self._broker.end_transaction(self._epoch, commit=True))
        self._in_transaction = False

    def close(self):
        if self._in_transaction:
            with suppress(StreamnbError):
                abort = partial(self._broker.end_transaction, self._epoch, commit=False)
                self._client.call("abort", abort, CLOSE_SECONDS)
        self._in_transaction = False

    def _call(self, name, effect):
        assert not self._has_failed, "a producer was used after a failure"
        settings = self._client.settings
        seconds = settings.transaction_timeout_seconds if self._epoch else settings.outage_seconds
        try:
            if (muted_seconds := self._muted_until - self._client.process.monotonic()) > 0:
                self._client.process.sleep(min(muted_seconds, seconds))
                if muted_seconds > seconds:
                    raise failure(name, "no answer in time")
            return self._client.call(name, effect, seconds)
        except StreamnbError:
            self._has_failed = True
            raise

    def _append(self, write):
        now_ms, offsets = milliseconds(self._client.process.time()), []
        rows = zip(write.keys or repeat(None), write.values, write.headers or repeat(()), strict=False)
        for key, value, headers in rows:
            record = LogRecord(now_ms, key, value, list(headers))
            if record.size_bytes > self._limits.most_bytes:
                raise BrokerError("MSG_SIZE_TOO_LARGE")
            offsets.append(self._broker.append(write.topic, write.partition, record, self._epoch))
        pause_seconds = self._broker.charge(sum(len(value or b"") for value in write.values))
        self._client.throttled.add(pause_seconds)
        self._muted_until = self._client.process.monotonic() + pause_seconds
        return OffsetRange(offsets[0], offsets[-1])
