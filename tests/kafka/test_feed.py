"""The feed: the merge by time, records behind an open transaction, idle time, and putting records back."""

import math
from contextlib import ExitStack, closing

import numpy as np
import pytest

from streamnb.config import parse_config
from streamnb.engine.records import Origin
from streamnb.transport.addresses import KafkaAddress
from streamnb.transport.kafka.clients.protocol import Partition, Records
from streamnb.transport.kafka.io import end_offsets, feed
from streamnb.transport.kafka.io.merge import PartitionBuffer
from streamnb.transport.kafka.io.standalone import KafkaSource
from streamnb.transport.kafka.outage import OutageDeadline
from tests.kafka.clients import in_memory, kafka_table, on_every_client
from tests.kafka.cluster import Record

DAY = 86_400
WRONG_TIMES = {
    "zero": lambda now: 1e-9,  # to the test cluster, 0 means now
    "minus one": lambda now: -0.001,
    "years ago": lambda now: now - 3000 * DAY,
    "now": lambda now: now,
    "years ahead": lambda now: now + 3000 * DAY,
}


class Topics:
    """An events topic, a labels topic, and a feed of both. A record's value is its own time."""

    def __init__(self, cluster, client, resources):
        self.cluster, self._client, self._resources = cluster, client, resources
        self.events, self.labels = cluster.topic(), cluster.topic()
        self.start = float(round(cluster.runtime.time()) - 3 * DAY)

    def records(self, seconds):
        return [Record(b"%15.3f" % (self.start + each), timestamp=self.start + each) for each in seconds]

    def produce(self, topic, seconds):
        self.cluster.produce(topic, self.records(seconds))

    def open(self, has_own_times=False, **settings):
        kafka = parse_config({"kafka": kafka_table(self._client, **settings)}).kafka
        runtime, servers = self.cluster.new_process(), (self.cluster.servers,)
        client = self._resources.enter_context(closing(runtime.connect(servers, kafka)))
        offsets = {Partition(self.events, 0): 0, Partition(self.labels, 0): 0}
        own_times = (lambda batch: list(map(float, batch.values))) if has_own_times else None
        outage = OutageDeadline(runtime, kafka.outage_seconds, servers)
        ids = {key.topic: client.admin.describe(key.topic).topic_id for key in offsets}
        self.feed = feed.Feed(runtime, client, offsets, self.labels, kafka, outage, ids, own_times)
        return self._resources.enter_context(closing(self.feed))

    def read_until(self, condition):
        batches = []

        def is_done():
            batches.append(self.feed.read(0.05))
            return condition(batches)

        self.cluster.wait_for(is_done, "the feed")
        return batches

    def read(self, count):
        return self.read_until(lambda batches: len(rows(batches)) >= count)


@pytest.fixture
def topics(cluster, client):
    with ExitStack() as resources:
        yield Topics(cluster, client, resources)


def rows(batches):
    return [
        (origin.is_labels, offset)
        for batch in batches
        for origin, offset in zip(batch.origins, batch.offsets, strict=True)
    ]


@in_memory
@pytest.mark.parametrize("has_own_times", [False, True])
@pytest.mark.parametrize("wrong", WRONG_TIMES)
@pytest.mark.parametrize("first", [0, 25, 40, 52, 110])  # a fetch has 30 records
@pytest.mark.parametrize("count", [1, 8])
def test_wrong_times_change_no_other_records_place(topics, monkeypatch, has_own_times, wrong, first, count):
    monkeypatch.setattr(feed, "PARTITION_FETCH_BYTES", 30 * 85)
    time, outliers = WRONG_TIMES[wrong](topics.cluster.runtime.time()), range(first, first + count)
    events = topics.records(range(0, 120_000, 1000))
    for number in outliers:
        events[number] = Record(b"%15.3f" % time, timestamp=0 if has_own_times else time)
    topics.cluster.produce(topics.events, events)
    topics.produce(topics.labels, range(60, 120_000, 1000))
    topics.open(has_own_times, batch_records=25)
    merged = rows(topics.read(240))
    in_order = [(is_label, number) for number in range(120) for is_label in (False, True)]
    moved = [(False, number) for number in outliers]
    assert [row for row in merged if row not in moved] == [row for row in in_order if row not in moved]
    assert all(merged.index((False, number)) < merged.index((True, number)) for number in outliers)


@pytest.mark.parametrize("seed", range(20))
def test_right_times_are_merge_times_however_the_records_are_fetched(seed):
    random, now = np.random.default_rng(seed), 2e9
    right = 1e9 + random.integers(0, 10_000, 400).cumsum()
    times, is_right = right.copy(), np.ones(400, bool)
    for first in range(random.integers(20), 370, 30):
        run = slice(first, first + random.integers(1, 9))
        times[run], is_right[run] = random.choice([0, -1, 5e8, now, 3e9], len(times[run])), False
    buffer = PartitionBuffer(Origin("events", 0))
    for part in filter(len, np.split(times, np.sort(random.integers(0, 400, 40)))):
        nothing = [None] * len(part)
        buffer.extend(Records(nothing, part * 1000, nothing, nothing, [()] * len(part)), now)
    assert buffer.merge_times[is_right].tolist() == right[is_right].tolist()


@in_memory
def test_a_replay_after_live_records_is_merged_by_time(topics):
    topics.open()
    for topic in (topics.events, topics.labels):
        topics.produce(topic, [3 * DAY] * 20)
    topics.read(40)
    topics.produce(topics.events, range(0, 30_000, 1000))
    topics.produce(topics.labels, range(60, 30_000, 1000))
    assert [is_label for is_label, _ in rows(topics.read(60))] == [False, True] * 30


@in_memory
def test_missing_timestamps_are_passed_on_and_a_partition_of_them_is_merged_by_arrival(topics):
    topics.produce(topics.events, [0, 1])
    topics.cluster.produce(topics.labels, [Record(b"", timestamp=-0.001), Record(b"", timestamp=1e-9)])
    assert list(topics.open().read(1).times) == [topics.start, topics.start + 1, -0.001, 0]


@on_every_client
@pytest.mark.parametrize("commits", [True, False])
def test_time_is_held_until_hidden_records_have_been_handed_over(topics, monkeypatch, commits):
    monkeypatch.setattr(end_offsets, "PROBE_EVERY_SECONDS", 0.2)
    topics.produce(topics.events, [0])
    topics.produce(topics.labels, [10])
    source = topics.open(batch_records=2)
    assert {batch.hold_time for batch in topics.read(2)} == {math.inf} and not source.hides_records
    transaction = topics.cluster.open_transaction(topics.labels, *topics.records([20, 30, 40]))
    topics.produce(topics.labels, [50])
    topics.produce(topics.events, [DAY])
    held = [topics.read(1)[-1], *topics.read_until(lambda batches: len(batches) == 3)]
    assert {(batch.hold_time, batch.idle_seconds) for batch in held} == {(topics.start + 10, 0)}
    topics.read_until(lambda _: source.confirm_caught_up())  # a probe that is under way confirms nothing
    assert source.hides_records
    transaction.commit_transaction() if commits else transaction.abort_transaction()
    batches = topics.read_until(lambda batches: batches[-1].idle_seconds)
    assert len(rows(batches)) == (4 if commits else 1)
    assert all(batch.hold_time < batch.times[0] for batch in batches if batch.values)
    assert batches[-1].hold_time == math.inf and not source.hides_records


@in_memory
def test_time_is_held_from_the_start_by_a_partition_with_nothing_to_read(topics):
    topics.cluster.open_transaction(topics.labels, *topics.records([0]))
    topics.produce(topics.events, [0, DAY])
    batch = topics.open().read(1)
    assert (len(batch.values), batch.hold_time) == (2, -math.inf)


@in_memory
@pytest.mark.parametrize("commits", [True, False])
def test_a_producer_that_always_has_a_transaction_open_does_not_stop_time(topics, commits):
    transaction = topics.cluster.open_transaction(topics.labels, *topics.records([0]))
    source = topics.open()
    for second in range(1, 30):
        following = topics.cluster.open_transaction(topics.labels, *topics.records([second]))
        transaction.commit_transaction() if commits else transaction.abort_transaction()
        transaction = following
        hold_time = [source.read(0.25) for _ in range(3)][-1].hold_time
        assert second < 15 or hold_time == (topics.start + second - 1 if commits else math.inf)


@in_memory
def test_a_source_with_hidden_records_still_shows_that_it_is_caught_up(topics):
    topics.cluster.open_transaction(topics.labels, *topics.records([0]))
    address = KafkaAddress((topics.cluster.servers,), topics.labels)
    with closing(KafkaSource(address, parse_config({}), "earliest", True, topics.cluster.runtime)) as source:
        batch = source.read(1)
    assert 0 < batch.idle_seconds < 1e-9 and batch.hold_time == -math.inf


@in_memory
def test_a_batch_with_records_has_idle_time_unless_it_is_part_of_a_backlog(topics):
    source = topics.open(batch_records=2)
    source.read(0.1)
    topics.cluster.runtime.sleep(0.5)
    topics.produce(topics.events, [0])
    batch = source.read(0.1)
    assert len(batch.values) == 1 and batch.idle_seconds == pytest.approx(0.5, abs=0.1)
    topics.produce(topics.events, [1, 2, 3])
    assert [batch.idle_seconds for batch in topics.read(3)] == [0, 0]


@in_memory
def test_records_that_are_put_back_come_first_and_count_as_unread(topics):
    topics.produce(topics.events, [0, 2, 4])
    topics.produce(topics.labels, [1, 3])
    transaction = topics.cluster.open_transaction(topics.labels, *topics.records([5]))
    source = topics.open()
    batch = whole = source.read(1)
    transaction.commit_transaction()
    done = 0
    for taken, positions in [(0, [0, 0]), (1, [1, 0]), (0, [1, 0]), (3, [2, 2])]:
        source.put_back(batch, taken)
        done += taken
        assert list(source.positions().values()) == positions
        assert source.lag()[topics.events, 0] == 3 - positions[0] and not source.confirm_caught_up()
        batch = source.read(60)
        assert rows([batch]) == rows([whole])[done:] and list(batch.values) == list(whole.values[done:])
        assert (batch.hold_time, batch.idle_seconds) == (topics.start + 3, 0)
    source.put_back(batch, 1)
    assert rows(topics.read(1)) == [(True, 2)] and source.confirm_caught_up()
