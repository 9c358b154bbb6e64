"""Which clients a test runs on, and the fixture `simulation`.

A test is portable unless it is marked otherwise: it runs in memory and, with STREAMNB_TEST_EVERY_CLIENT=1,
on the real clients too.
"""

import os
import time
from contextlib import closing

import pytest

from streamnb.transport.kafka.group import pipeline
from tests.kafka.memory.cluster import MemoryCluster
from tests.kafka.memory.simulation import Simulation

MEMORY = "memory"
REAL = ["kafka-python", "confluent"]
EVERY = [MEMORY, *REAL]
IS_EXHAUSTIVE = bool(os.environ.get("STREAMNB_TEST_EVERY_CLIENT"))
PORTABLE = EVERY if IS_EXHAUSTIVE else [MEMORY]

on_every_client = pytest.mark.parametrize("client", EVERY)
on_real_clients = pytest.mark.parametrize("client", REAL)
# For what needs a broker, and asks nothing of a client that other tests do not: the quicker client.
on_a_real_client = pytest.mark.parametrize("client", REAL if IS_EXHAUSTIVE else ["confluent"])
in_memory = pytest.mark.parametrize("client", [MEMORY])


@pytest.fixture
def simulation():
    """It begins at the real time, by which tests date their records."""
    with closing(Simulation(epoch_seconds=time.time())) as made:
        yield made


def cluster_for(client, request):
    """The cluster that a test of this client uses. Only a real client starts a broker."""
    if client == MEMORY:
        return MemoryCluster(request.getfixturevalue("simulation"))
    request.getfixturevalue("monkeypatch").setattr(pipeline, "POLL_SECONDS", 0.05)
    return request.getfixturevalue("broker")


def kafka_table(client, **settings):
    """The `[kafka]` table. The in-memory client comes with the runtime, whatever the table names."""
    return settings if client == MEMORY else {"client": client, **settings}


def poll_interval(client, milliseconds):
    """The consumer property, in the client's spelling."""
    return {"max.poll.interval.ms" if client == "confluent" else "max_poll_interval_ms": milliseconds}
