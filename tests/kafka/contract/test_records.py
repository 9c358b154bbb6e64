"""Topics, and writing and reading them outside transactions."""

import pytest

from streamnb.errors import StreamnbError
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Partition, SizeLimits, Write
from streamnb.transport.kafka.outage import retry_until_ready
from tests.kafka.cluster import Record
from tests.kafka.contract.support import LIMITS, offset, read, read_to


def test_a_topic_is_created_once_with_its_settings_and_the_defaults(cluster, kafka):
    topic = cluster.unique("topic")
    assert kafka.admin.describe(topic) is None
    kafka.admin.create(topic, 3, {"retention.ms": "-1"})
    kafka.admin.create(topic, 5, {})
    assert cluster.wait_for(lambda: kafka.admin.describe(topic), "the topic")[:2] == (3, 1)
    settings = kafka.admin.settings(topic)
    wanted = {"retention.ms": "-1", "cleanup.policy": "delete", "max.message.bytes": "1048588"}
    assert wanted.items() <= settings.items()


def test_a_topic_gets_no_more_replicas_than_there_are_brokers(cluster, kafka):
    with pytest.raises(StreamnbError, match=r"(?i)invalid.?replication.?factor"):
        kafka.admin.create(cluster.unique("topic"), 1, {}, replicas=2)


def test_a_cluster_has_one_identity_under_two_names(cluster, kafka, connect):
    alias = connect(cluster.servers.replace("127.0.0.1", "localhost"))
    assert alias.admin.identity() == kafka.admin.identity()


def test_records_come_back_as_they_were_written(cluster, kafka, opened):
    topic = cluster.topic(partitions=2)
    partition, headers = Partition(topic, 1), [[("name", b"\xff"), ("name", b"again")], [], []]
    producer, before = opened(kafka.producer([topic], LIMITS, None)), cluster.runtime.time()
    writes = [Write(topic, 1, [b"skipped"]), Write(topic, 1, [b"a", None, b""], [b"k", b"l", None], headers)]
    assert producer.deliver(writes) == [(0, 0), (1, 3)]
    reader = opened(kafka.reader({partition: 1, Partition(topic, 0): 0}, 2**20))
    rows = []

    def has_all():
        for key, records in reader.fetch(0.05).items():
            rows.extend((key, *row[:4], list(row[4])) for row in zip(*records, strict=True))
        return len(rows) >= 3

    cluster.wait_for(has_all, "the records")
    keys, offsets, timestamps_ms, *columns = map(list, zip(*rows, strict=True))
    assert (keys, offsets) == ([partition] * 3, [1, 2, 3])
    assert columns == [[b"k", b"l", None], [b"a", None, b""], headers]
    assert all(before - 1 < stamp / 1000 < cluster.runtime.time() + 1 for stamp in timestamps_ms)
    assert (reader.position(partition), reader.fetch(0.05)) == (4, {})


def test_keys_are_partitioned_as_java_does(cluster, kafka, opened):
    topic, keys = cluster.topic(partitions=7), [b"21", b"foobar", b"abc"]
    hashes = [-973932308, -790332482, 479470107]  # murmur2, as Java's client computes it
    opened(kafka.producer([topic], LIMITS, None)).deliver([Write(topic, None, keys, keys)])
    placed = {record.key: record.partition for record in cluster.read(topic)}
    assert [placed[key] for key in keys] == [(each & 0x7FFFFFFF) % 7 for each in hashes]


def test_offsets_are_found_by_time(cluster, kafka):
    topic, now = cluster.topic(), round(cluster.runtime.time())
    cluster.produce(topic, [Record(b"", timestamp=now - age) for age in (30, 10, 20)])
    found = [offset(kafka, Partition(topic, 0), now - age) for age in (40, 30, 25, 10, 5)]
    assert found[:4] == [0, 0, 1, 1] and found[4] < 0


def test_deleted_records_cannot_be_read_and_the_others_keep_their_offsets(cluster, kafka, opened):
    partition = Partition(cluster.topic(), 0)
    cluster.produce(partition.topic, [b"a", b"b", b"c"])
    kafka.admin.delete_before({partition: 2})
    kafka.admin.delete_before({partition: 1})
    assert [offset(kafka, partition, query) for query in ("earliest", "stable", "latest")] == [2, 3, 3]
    assert read_to(cluster, opened(kafka.reader({partition: 2}, 2**20)), partition, 3) == {2: b"c"}
    with pytest.raises(ClientError):
        read(cluster, kafka, partition, 3)
    with pytest.raises(ClientError):
        kafka.admin.delete_before({partition: 4})


def test_a_position_past_the_end_is_a_failure(cluster, kafka, opened):
    partition = Partition(cluster.topic(), 0)
    with pytest.raises(ClientError):
        read_to(cluster, opened(kafka.reader({partition: 5}, 2**20)), partition, 0)


def test_a_paused_partition_waits_and_a_record_larger_than_a_fetch_still_comes(cluster, kafka, opened):
    topic = cluster.topic(partitions=2)
    paused, other = Partition(topic, 0), Partition(topic, 1)
    reader = opened(kafka.reader({paused: 0, other: 0}, 1000))
    reader.pause([paused])
    cluster.produce(topic, [Record(b"x" * 5000, partition=0), Record(b"other", partition=1)])
    assert read_to(cluster, reader, other, 1) == {0: b"other"}
    assert (reader.fetch(0.1), reader.position(paused)) == ({}, 0)
    reader.resume([paused])
    assert read_to(cluster, reader, paused, 1) == {0: b"x" * 5000}


@pytest.mark.parametrize(
    ("settings", "limit_bytes", "cause"),
    [
        ({}, 10_000, r"over the topic's max\.message\.bytes"),
        ({"max.message.bytes": 10_000}, 100_000, r"over the topic's max\.message\.bytes"),
        ({"cleanup.policy": "compact"}, 100_000, "a compacted topic takes none without a key"),
    ],
    ids=["over the producer's limit", "over the topic's limit", "without a key"],
)
def test_a_refused_record_is_a_failure_that_is_not_retried(
    cluster, kafka, opened, settings, limit_bytes, cause
):
    topic = cluster.topic(config=settings)
    producer = opened(kafka.producer([topic], SizeLimits(limit_bytes, limit_bytes), None))
    assert producer.deliver([Write(topic, 0, [b"x" * 9_800], [b"key"])]) == [(0, 0)]
    with pytest.raises(StreamnbError, match=cause) as raised:
        producer.deliver([Write(topic, 0, [b"x" * 20_000])])
    assert not isinstance(raised.value, ClientError)


def test_a_group_that_has_never_run_has_no_members_and_no_offsets(cluster, kafka):
    group, partition = cluster.unique("group"), Partition(cluster.topic(), 0)
    assert retry_until_ready(cluster.runtime, lambda: kafka.admin.members(group)) == 0
    assert kafka.committed(group, [partition], lambda: None) == {}
