"""The chaos run on three brokers, in short."""

import pytest

from tests.kafka.broker import ThreeBrokers, require_java
from tests.kafka.broker_chaos import FREEZE, KILL, BrokerChaos
from tests.kafka.clients import REAL

FAULTS = [(FREEZE, "group coordinator"), (KILL, "journal's leader")]


@pytest.mark.usefixtures("compiled_kernels")
def test_groups_on_both_clients_outlast_a_frozen_and_a_killed_broker(tmp_path):
    """The pauses are not judged here, since they depend on the machine's load."""
    require_java()
    timeouts = dict.fromkeys(("session_timeout_seconds", "transaction_timeout_seconds", "connect_seconds"), 5)
    with ThreeBrokers({}) as cluster:
        chaos = BrokerChaos(cluster, REAL, tmp_path, seed=1, **timeouts)
        figures = chaos.run(FAULTS, replicas=1)
    assert all(figures[client]["examples learned"] for client in REAL)
