from contextlib import ExitStack, closing

import pytest

from streamnb.config import parse_config
from tests.kafka.clients import EVERY, kafka_table


@pytest.fixture(params=EVERY)
def client(request):
    return request.param


@pytest.fixture
def opened():
    """Closes what it is given when the test ends."""
    with ExitStack() as stack:
        yield lambda resource: stack.enter_context(closing(resource))


@pytest.fixture
def connect(cluster, client, opened):
    def connect(server=cluster.servers, **settings):
        config = parse_config({"kafka": kafka_table(client, **settings)})
        return opened(cluster.new_process().connect([server], config.kafka))

    return connect


@pytest.fixture
def kafka(connect):
    return connect(session_timeout_seconds=2)
