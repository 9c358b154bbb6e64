"""Consumer groups: range assignment, fencing by generation, static membership and timeouts."""

import weakref
from functools import partial

import pytest
from confluent_kafka import Consumer

from streamnb.errors import StreamnbError
from streamnb.transport.kafka.clients import confluent
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.outage import retry_until_ready
from tests.kafka.clients import poll_interval
from tests.kafka.contract.support import PolledMember, commit, committed


@pytest.fixture
def group(cluster):
    return cluster.unique("group")


@pytest.fixture
def join(cluster, kafka, opened, group):
    def join(*topics, instance=None, kafka=kafka):
        return opened(PolledMember(cluster, kafka, group, topics, instance))

    return join


@pytest.fixture
def begin_to_join(cluster, kafka, group, join):
    """Adds a second member, and returns it once the coordinator has its request."""

    def begin(topic, **options):
        joining = join(topic, **options)
        cluster.wait_for(lambda: kafka.admin.members(group) == 2, "the join to begin")
        return joining

    return begin


@pytest.fixture
def close_in_a_rebalance(cluster, connect, join, begin_to_join):
    """Closes a member that has heard of a rebalance and not been polled since, and returns the other one."""

    def close(instance):
        topic = cluster.topic()
        busy = join(topic, instance=instance, kafka=connect(session_timeout_seconds=6))
        busy.assigned()
        busy.stall()
        joining = begin_to_join(topic)
        cluster.runtime.sleep(1)  # for a heartbeat
        busy.close()
        return joining

    return close


def test_ranges_keep_a_partition_number_together_and_return_when_a_member_leaves(cluster, kafka, group, join):
    topics = cluster.topic(partitions=3), cluster.topic(partitions=3)
    assert retry_until_ready(cluster.runtime, lambda: kafka.admin.assigned(group)) is None
    second = join(*topics)
    alone = second.assigned(6)
    cluster.runtime.sleep(0.3)
    assert second.assignment is alone
    first = join(*topics, instance="named")  # static members are served first
    for member, numbers in ((first, [0, 1]), (second, [2])):
        assert member.assigned(2 * len(numbers)).partitions == {(t, n) for t in topics for n in numbers}
    assert kafka.admin.members(group) == 2 and kafka.admin.assigned(group) == alone.partitions
    second.close()
    assert kafka.admin.members(group) == 1
    assert first.assigned(6).partitions == alone.partitions


def test_a_generation_can_commit_until_the_next_is_formed(cluster, kafka, group, join, begin_to_join):
    topic = cluster.topic()
    busy = join(topic)
    old = busy.assigned()
    busy.stall()
    joining = begin_to_join(topic)
    commit(cluster, kafka, old, 1)
    assert joining.assignment is None
    busy.resume()
    new = [busy.assigned(other_than=old), joining.assigned()]
    assert sorted(len(each.partitions) for each in new) == [0, 1]
    with pytest.raises(ClientError):
        commit(cluster, kafka, old, 2)
    assert committed(kafka, group, topic) == 1


@pytest.mark.parametrize(("instance", "members"), [(None, 1), ("a", 2)])
def test_closed_in_a_rebalance_only_a_static_member_stays(
    kafka, group, close_in_a_rebalance, instance, members
):
    joining = close_in_a_rebalance(instance)
    assert kafka.admin.members(group) == members
    joining.assigned(1)


def test_a_member_that_is_closed_while_it_waits_to_join_has_left_once_the_join_ends(
    cluster, kafka, connect, group, join, begin_to_join
):
    topic, patient = cluster.topic(partitions=2), connect(session_timeout_seconds=60)
    busy = join(topic, kafka=patient)
    old = busy.assigned(2)
    busy.stall()
    joining = begin_to_join(topic, kafka=patient)
    joining.close()
    busy.resume()
    busy.assigned(other_than=old)
    cluster.wait_for(lambda: kafka.admin.members(group) == 1, "the member to leave", seconds=30)


@pytest.mark.parametrize("client", ["confluent"])
@pytest.mark.parametrize("instance", [None, "a"])
def test_librdkafka_ends_with_no_rebalance_callback_inside_its_close(
    cluster, close_in_a_rebalance, instance, monkeypatch
):
    """Such a callback can freeze the process."""
    consumers, called_in_close = [], []

    class Watched(Consumer):
        is_closing = False

        def subscribe(self, topics, on_assign, on_revoke):
            def watched(callback):
                def call(consumer, partitions):
                    if consumer.is_closing:
                        called_in_close.append(callback.__name__)
                    callback(consumer, partitions)

                return call

            consumers.append(weakref.ref(self))
            super().subscribe(topics, on_assign=watched(on_assign), on_revoke=watched(on_revoke))

        def close(self):
            self.is_closing = True
            super().close()

    monkeypatch.setattr(confluent, "Consumer", Watched)
    close_in_a_rebalance(instance)
    assert called_in_close == []
    cluster.wait_for(lambda: consumers[0]() is None, "the consumer to be dropped", seconds=20)


def test_a_member_that_is_not_polled_is_removed_and_cannot_commit(
    cluster, client, kafka, connect, group, join
):
    topic = cluster.topic()
    stalled = join(topic, kafka=connect(session_timeout_seconds=2, consumer=poll_interval(client, 2000)))
    old = stalled.assigned()
    stalled.stall()
    cluster.wait_for(lambda: kafka.admin.members(group) == 0, "the member to be removed")
    with pytest.raises(ClientError):
        commit(cluster, kafka, old, 1)
    assert committed(kafka, group, topic) is None


def test_a_static_member_is_replaced_without_a_rebalance_and_stays_until_its_session_ends(
    cluster, kafka, connect, group, join
):
    join = partial(join, kafka=connect(session_timeout_seconds=6))  # no session may end on a loaded machine
    topic = cluster.topic(partitions=2)
    older = join(topic, instance="a")
    older.assigned(2)
    other = join(topic, instance="b")
    unmoved, inherited = other.assigned(1), older.assigned(1)
    newer = join(topic, instance="a")
    assert newer.assigned().partitions == inherited.partitions == {(topic, 0)}
    assert cluster.runtime.wait(older.loop, 120)  # it learns so while idle
    assert "another replica runs under the same --instance" in str(older.loop.exception())
    with pytest.raises(StreamnbError, match="another replica runs under the same --instance"):
        commit(cluster, kafka, inherited, 1)
    commit(cluster, kafka, newer.assigned(), 2)
    assert committed(kafka, group, topic) == 2 and other.assignment is unmoved
    newer.close()
    assert kafka.admin.members(group) == 2
    other.assigned(2)
    assert kafka.admin.members(group) == 1


def test_a_static_member_that_is_replaced_during_its_first_join_is_told_so(
    cluster, connect, join, begin_to_join
):
    topic, patient = cluster.topic(partitions=2), connect(session_timeout_seconds=20)
    busy = join(topic, kafka=patient)
    busy.assigned(2)
    busy.stall()
    older = begin_to_join(topic, instance="a", kafka=patient)
    newer = join(topic, instance="a", kafka=patient)
    assert cluster.runtime.wait(older.loop, 15)
    assert "another replica runs under the same --instance" in str(older.loop.exception())
    busy.resume()
    newer.assigned(1)


@pytest.mark.parametrize("client", ["confluent"])
def test_a_replaced_member_that_has_lost_its_id_since_is_still_told_so(cluster, client, connect, join):
    """The library forgets the id when the member is not polled in time."""
    topic, hasty = cluster.topic(), connect(session_timeout_seconds=4, consumer=poll_interval(client, 4000))
    older = join(topic, instance="a", kafka=hasty)
    older.assigned()
    older.stall()
    newer = join(topic, instance="a", kafka=connect(session_timeout_seconds=20))
    inherited = newer.assigned()
    cluster.runtime.sleep(6)
    older.resume()
    assert cluster.runtime.wait(older.loop, 30)
    assert "another replica runs under the same --instance" in str(older.loop.exception())
    assert newer.assigned() is inherited


def test_added_partitions_are_assigned(cluster, client, connect, join):
    age = "topic.metadata.refresh.interval.ms" if client == "confluent" else "metadata_max_age_ms"
    topic = cluster.topic()
    member = join(topic, kafka=connect(consumer={age: 300}))
    member.assigned(1)
    cluster.add_partitions(topic, 2)
    assert member.assigned(2).partitions == {(topic, 0), (topic, 1)}
