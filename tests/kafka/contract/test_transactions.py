"""Transactions: markers, isolation, fencing by transactional id, and timeouts."""

import pytest

from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import CommittedOffset, Partition, Write
from tests.kafka.contract.support import LIMITS, PolledMember, committed, offset, read, read_to


class Stage:
    """A member of a group with its input, and an output that it writes in transactions."""

    def __init__(self, cluster, kafka, opened):
        self._opened, self._id = opened, cluster.unique("id")
        self.group = cluster.unique("group")
        self.input, self.output = Partition(cluster.topic(), 0), Partition(cluster.topic(), 0)
        self._member = opened(PolledMember(cluster, kafka, self.group, [self.input.topic]))
        self._member.assigned()

    def producer(self, kafka):
        return self._opened(kafka.producer([self.output.topic], LIMITS, self._id))

    def write(self, producer, *values):
        producer.begin()
        return producer.deliver([Write(*self.output, values)])

    def commit(self, producer, number):
        offsets = {self.input: CommittedOffset(number, f"at {number}")}
        producer.commit(offsets, self._member.assigned().group_metadata)


@pytest.fixture
def stage(cluster, kafka, opened):
    return Stage(cluster, kafka, opened)


def test_records_and_offsets_are_committed_together_and_a_marker_takes_an_offset(cluster, kafka, stage):
    producer = stage.producer(kafka)
    assert stage.write(producer, b"a", b"b", b"c") == [(0, 2)]
    assert [offset(kafka, stage.output, query) for query in ("stable", "latest")] == [0, 3]
    stage.commit(producer, 7)
    assert stage.write(producer, b"d") == [(4, 4)]
    stage.commit(producer, 8)
    assert kafka.committed(stage.group, [stage.input], lambda: None) == {stage.input: (8, "at 8")}
    stage.write(producer, b"aborted")
    producer.close()
    assert read(cluster, kafka, stage.output, end=8) == {0: b"a", 1: b"b", 2: b"c", 4: b"d"}


def test_a_reader_passes_markers_and_waits_behind_an_open_transaction(cluster, kafka, opened):
    partition = Partition(cluster.topic(), 0)
    undecided = cluster.open_transaction(partition.topic, b"aborted")
    cluster.open_transaction(partition.topic, b"committed").commit_transaction()
    assert offset(kafka, partition, "stable") == 0
    assert offset(kafka, partition, "latest") >= 2
    reader = opened(kafka.reader({partition: 0}, 2**20))
    assert not reader.fetch(0.3)
    undecided.abort_transaction()
    assert read_to(cluster, reader, partition, 4) == {1: b"committed"}


def test_a_new_producer_aborts_the_transaction_of_its_id_and_fences_the_old(cluster, kafka, stage):
    older = stage.producer(kafka)
    stage.write(older, b"aborted")
    newer = stage.producer(kafka)
    with pytest.raises(ClientError):
        stage.commit(older, 1)
    assert committed(kafka, stage.group, stage.input.topic) is None
    stage.write(newer, b"committed")
    stage.commit(newer, 2)
    assert read(cluster, kafka, stage.output, end=4) == {2: b"committed"}
    stage.producer(kafka)
    with pytest.raises(ClientError):
        stage.write(newer, b"refused")


def test_a_transaction_that_times_out_is_aborted_and_cannot_commit(cluster, kafka, connect, stage):
    producer = stage.producer(connect(transaction_timeout_seconds=2))
    stage.write(producer, b"aborted")
    assert read(cluster, kafka, stage.output, end=2) == {}
    with pytest.raises(ClientError):
        stage.commit(producer, 1)
    assert committed(kafka, stage.group, stage.input.topic) is None


def test_reading_offsets_waits_for_a_transaction_that_holds_them(cluster, kafka):
    group, partition, waits = cluster.unique("group"), Partition(cluster.topic(), 0), []
    undecided = cluster.open_offsets_transaction(group, partition.topic, 5)

    def on_wait():
        waits.append(None)
        if len(waits) == 2:
            undecided.commit_transaction()

    assert kafka.committed(group, [partition], on_wait)[partition].offset == 5
