import shutil

import pytest

from streamnb.config import parse_config
from streamnb.errors import EmbeddingError, UsageError
from tests.analysis.support import json_of
from tests.embedding.hub import NAME
from tests.embedding.tiny import embedding, reviews
from tests.state.running import run


def run_with(folder, embed, start=0, state="state"):
    return run(folder, reviews(12, start), parse_config({"fields": embedding(embed)}), state=state)


@pytest.mark.parametrize("embed", [NAME, f"{NAME}@main"])
def test_a_restart_fetches_the_stored_revision_after_the_branch_has_moved(tmp_path, hub, embed):
    commit = hub.publish(0)
    run_with(tmp_path, embed)
    hub.publish(1)
    shutil.rmtree(tmp_path / "cache")
    hub.requests.clear()
    second = run_with(tmp_path, embed, start=12)
    assert hub.requests and all(commit in path for path in hub.requests)
    shown = json_of("model", "show", "--state", tmp_path / "state")
    assert shown["sentence_models"] == {"text": f"{NAME}@{commit}"}
    run_with(tmp_path, f"{NAME}@{commit}", state="pinned")
    assert run_with(tmp_path, f"{NAME}@{commit}", start=12, state="pinned") == second


def test_another_revision_is_refused(tmp_path, hub):
    first = hub.publish(0)
    run_with(tmp_path, NAME)
    second = hub.publish(1)
    for revision in (second, "main"):
        with pytest.raises(UsageError, match=f'was "{NAME}@{first}" when .* is "{NAME}@{second}" now'):
            run_with(tmp_path, f"{NAME}@{revision}")
    assert len(run_with(tmp_path, f"{NAME}@{first}", start=12)) == 12


def test_the_local_cache_serves_while_the_hub_is_down(tmp_path, hub):
    hub.publish(0)
    run_with(tmp_path, NAME)
    hub.is_down, hub.requests = True, []
    assert len(run_with(tmp_path, NAME, start=12)) == 12
    assert hub.requests == []
    assert len(run_with(tmp_path, NAME, state="new")) == 12


def test_a_hub_that_is_down_or_lacks_the_model_is_named(tmp_path, hub):
    hub.publish(0)
    for embed in ("maker/absent", f"{NAME}@absent"):
        with pytest.raises(UsageError, match=f"`embed` names {embed}, which is neither a folder nor"):
            run_with(tmp_path, embed)
    hub.is_down = True
    with pytest.raises(EmbeddingError, match=f"cannot fetch the sentence model {NAME}"):
        run_with(tmp_path, NAME)
