import pytest

from streamnb.config import Config
from streamnb.model.model import warm_up
from streamnb.transport.kafka.group import pipeline
from tests.kafka.broker import require_java
from tests.kafka.rig import CLIENTS, Rig
from tests.kafka.secured import SecuredBroker


@pytest.fixture(autouse=True, scope="session")
def compiled_kernels():
    """Before any replica joins a group, as the command does."""
    warm_up(Config())


@pytest.fixture(autouse=True)
def short_polls(monkeypatch):
    monkeypatch.setattr(pipeline, "POLL_SECONDS", 0.05)


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def make_rig(broker, client):
    rigs = []

    def make(cluster=broker, **options):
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
