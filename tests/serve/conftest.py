import pytest

from streamnb.transport.http import pipeline
from tests.monitor.support import SPAM_AND_HAM, labelled_events
from tests.serve.support import serving


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr(pipeline, "POLL_SECONDS", 0.02)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def server(state):
    """A server that has learned the ids 0 to 99."""
    with serving(state, SPAM_AND_HAM) as server:
        assert server.post("events", labelled_events(100)).status == 200
        yield server
