"""The basic run on an older Kafka, whose answers lack fields that the libraries expect."""

import pytest

from streamnb.transport.addresses import parse_address
from tests.kafka.broker import SHORT_LIVED, Broker, require_java
from tests.kafka.clients import on_real_clients
from tests.kafka.rig import event, ids, label, labelled, truth


@pytest.fixture(scope="module")
def cluster():
    require_java()
    with Broker(java_options=SHORT_LIVED, version="3.6.2") as broker:
        yield broker


@on_real_clients
def test_a_group_runs_and_restores_on_kafka_3_6_with_its_output_on_another_address(make_rig):
    rig = make_rig(label_partitions=1)
    output = parse_address(rig.cluster.url(rig.output).replace("127.0.0.1", "localhost"))
    rig.produce(list(map(event, range(10))))
    rig.run(output=output)
    rig.produce_labels([label(number, truth(number)) for number in range(10)])
    assert rig.run(output=output).counts_digest() == rig.undisturbed(labelled(range(10)))[0]
    assert rig.ids() == ids(range(10))
    assert rig.cluster.ends(rig.output)[0] > 10  # a marker: the two addresses were known for one cluster
