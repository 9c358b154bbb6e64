import pytest
from hypothesis import settings

from streamnb import waits

pytest_plugins = ["tests.kafka.broker", "tests.kafka.clients"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_earlier_waits():
    """A replica that a test has killed leaves its waits behind."""
    waits._current.clear()
