from contextlib import closing

import pytest

from tests.kafka.conftest import client, cluster, compiled_kernels, make_rig, other_cluster  # noqa: F401
from tests.registry.server import StandInRegistry


@pytest.fixture
def registry():
    with closing(StandInRegistry()) as made:
        yield made
