import pytest
from hypothesis import settings

from streamnb import waits
from tests.kernels import compile_kernels

pytest_plugins = ["tests.kafka.broker", "tests.kafka.clients"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_SLOW_FOLDERS = ("tests/kafka/real/", "tests/deploy/", "tests/kafka/")


@pytest.fixture(autouse=True)
def no_earlier_waits():
    """A replica that a test has killed leaves its waits behind."""
    waits._current.clear()


def pytest_xdist_setupnodes():
    """Compile the kernels once, before the workers start, or each of them would."""
    compile_kernels()


def pytest_collection_modifyitems(items):
    """Run first the files that wait for servers, so that no worker is left with one at the end."""
    items.sort(key=lambda item: [not item.nodeid.startswith(folder) for folder in _SLOW_FOLDERS])
