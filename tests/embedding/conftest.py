import threading

import pytest

from streamnb.embedding import SentenceModel
from tests.embedding import tiny
from tests.embedding.hub import Hub
from tests.kafka.conftest import client, cluster, compiled_kernels, make_rig  # noqa: F401


@pytest.fixture
def folder(tmp_path):
    return tiny.build(tmp_path / "tiny")


@pytest.fixture
def embedded(monkeypatch):
    """Every text that is given to a sentence model."""
    texts, embed = [], SentenceModel.embed
    monkeypatch.setattr(SentenceModel, "embed", lambda model, text: texts.append(text) or embed(model, text))
    return texts


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub(tmp_path / "hub") as server:
        url = f"http://127.0.0.1:{server.server_port}"
        settings = {  # the client reads its variables once, when it is imported
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
