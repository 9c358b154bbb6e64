"""The internal topics' replication, and clusters that refuse some of their settings."""

import pytest

from streamnb.config import Config
from streamnb.errors import StreamnbError
from streamnb.monitor.catalog import Metric
from streamnb.monitor.observer import Monitor
from streamnb.transport.kafka import topics
from tests.kafka.clients import in_memory, on_real_clients
from tests.kafka.memory.broker import BrokerError
from tests.kafka.rig import ids, labelled


@pytest.fixture
def three(simulation, rig):
    """The in-memory broker, standing for a stock cluster of three whose input has three replicas."""
    broker = simulation.brokers[rig.cluster.servers]
    broker.most_replicas = broker.replicas[rig.input] = 3
    return broker


@in_memory
@pytest.mark.parametrize(("setting", "replicas"), [({}, 3), ({"replication_factor": 2}, 2)])
def test_they_get_the_replication_of_the_input_or_of_the_setting(rig, three, setting, replicas):
    replica = rig.start(rig.config(kafka=setting))
    assert [three.replicas[topic] for topic in rig.internal] == [replicas] * 3
    assert replica.listener.replication_warning is None


@in_memory
def test_the_printed_commands_have_the_replication(rig, three):
    with pytest.raises(StreamnbError, match=r"Set `kafka\.replication_factor`") as raised:
        rig.start(rig.config(kafka={"replication_factor": 5}))
    assert str(raised.value).count("--replication-factor 5 ") == 3


@in_memory
def test_a_policy_on_replication_points_to_the_setting(rig, three, monkeypatch):
    def refuse(*_):
        raise BrokerError("POLICY_VIOLATION: Topic replication factor must be 4")

    monkeypatch.setattr(three, "create", refuse)
    with pytest.raises(StreamnbError, match=r"must be 4\. Set `kafka\.replication_factor`"):
        rig.start()


@in_memory
def test_one_with_fewer_replicas_is_named_in_the_log_and_shows_in_a_metric(rig, three, caplog):
    rig.create_internal_topics()
    three.replicas[rig.internal.journal] = 1
    monitor = Monitor(Config())
    monitor.few_replicas(rig.start().listener.replication_warning)
    assert f"the input has 3 replicas, and {rig.internal.journal} has 1. " in caplog.text
    assert (Metric.WARNING, True, ("few_replicas",)) in [sample[:3] for sample in monitor.samples()]


@in_memory
@pytest.mark.parametrize(("brokers", "replicas"), [(5, 3), (2, 2), (1, 1)])
def test_with_no_input_to_go_by_they_get_three_replicas_or_one_on_each_broker(rig, three, brokers, replicas):
    three.most_replicas = brokers
    rig.create_internal_topics()
    assert [three.replicas[topic] for topic in rig.internal] == [replicas] * 3


@in_memory
def test_a_group_runs_without_the_optional_settings_that_its_cluster_refuses(rig, three, caplog):
    three.refused_settings = {"segment.ms", "max.compaction.lag.ms"}
    rig.produce(labelled(range(5)))
    assert rig.run().learned == 5
    assert rig.ids() == ids(range(5))
    assert f"{rig.internal.journal} goes without segment.ms" in caplog.text
    assert f"{rig.internal.snapshots} goes without max.compaction.lag.ms" in caplog.text
    assert rig.cluster.topic_settings(rig.internal.pending)["retention.ms"] == "-1"


@in_memory
def test_a_needed_setting_is_never_left_out(rig, three, caplog):
    three.refused_settings = {"retention.ms"}
    with pytest.raises(StreamnbError, match=r"INVALID_CONFIG\. Have these created"):
        rig.start()
    assert "goes without" not in caplog.text


@on_real_clients
def test_a_real_refusal_is_recognised(cluster, rig, monkeypatch, caplog):
    monkeypatch.setitem(topics._TRIMMED, "segment.ms", "-5")
    rig.create_internal_topics()
    assert f"{rig.internal.journal} goes without segment.ms" in caplog.text
    assert cluster.topic_settings(rig.internal.journal)["retention.ms"] == "-1"
