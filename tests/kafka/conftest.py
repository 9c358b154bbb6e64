import pytest

from streamnb.config import Config
from streamnb.engine import warm_up
from tests.kafka.broker import require_java
from tests.kafka.clients import MEMORY, PORTABLE, cluster_for
from tests.kafka.memory.cluster import MemoryCluster
from tests.kafka.rig import Rig
from tests.kafka.secured import SecuredBroker
from tests.kafka.token_server import msk, token_server  # noqa: F401


@pytest.fixture(scope="session")
def compiled_kernels():
    """Before any replica joins a group, as the command does."""
    warm_up(Config())


@pytest.fixture(params=PORTABLE)
def client(request):
    return request.param


@pytest.fixture
def cluster(request, client):
    return cluster_for(client, request)


@pytest.fixture
def other_cluster(request, client):
    if client == MEMORY:
        return MemoryCluster(request.getfixturevalue("simulation"))
    return request.getfixturevalue("own_broker")


@pytest.fixture
def make_rig(compiled_kernels, cluster, client):
    rigs = []

    def make(**options):
        rigs.append(Rig(cluster, client, **options))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture(scope="session")
def own_broker(tmp_path_factory):
    """A second cluster, which is always ours: it has secured listeners, and a test may restart it."""
    require_java()
    with SecuredBroker(tmp_path_factory.mktemp("certificates")) as broker:
        yield broker
