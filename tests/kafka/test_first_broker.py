"""Which broker a new kafka-python client asks first."""

from types import SimpleNamespace

from kafka.net.selector import NetworkSelector

from streamnb.transport.kafka.clients.python.connecting import _ConnectionManager


def test_it_is_the_one_that_has_just_answered_and_then_any():
    selector = NetworkSelector()
    manager = _ConnectionManager(selector, bootstrap_servers=["127.0.0.1:9007"])
    brokers = [SimpleNamespace(node_id=n, host="127.0.0.1", port=9000 + n) for n in range(1000)]
    manager.cluster.brokers = lambda: brokers
    assert manager.least_loaded_node() == 7
    assert len({manager.least_loaded_node() for _ in range(20)}) > 1
    selector.close()
