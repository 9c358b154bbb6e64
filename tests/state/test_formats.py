"""State folders of each stored format."""

import shutil

import pytest

from streamnb.config import load_config
from streamnb.state.folder import StateFolder
from tests.state import make_format_1, make_format_2
from tests.state.make_format_1 import event, label
from tests.state.running import run, stored_model

each_format = pytest.mark.parametrize("stored", [make_format_1, make_format_2], ids=["format 1", "format 2"])


def put_back(stored, folder):
    """The state folder, and its config."""
    state = shutil.copytree(stored.FOLDER / "state", folder / "state")
    return state, load_config(stored.FOLDER / "config.toml", {})


@each_format
def test_the_model_and_its_snapshot_open(stored, tmp_path):
    state, _ = put_back(stored, tmp_path)
    (snapshot,) = StateFolder(state).snapshots()
    for name in (None, snapshot.name):
        assert stored_model(state, name).class_counts() == {"ham": 20, "spam": 10}


@each_format
def test_it_holds_the_counts_that_its_messages_give_today(stored, tmp_path):
    state, config = put_back(stored, tmp_path)
    run(tmp_path, stored.MESSAGES, config, state="fresh")
    assert stored_model(state).counts_digest() == stored_model(tmp_path / "fresh").counts_digest()


@each_format
def test_its_remembered_events_and_waiting_labels_still_join(stored, tmp_path):
    state, config = put_back(stored, tmp_path)
    late, corrected, awaited = label("e30", "spam"), label("e0", "spam"), event(31, "ham")
    predictions = run(tmp_path, [late, corrected, awaited, event(32, "spam")], config)
    assert [each["learned"] for each in predictions] == [31, 32]
    assert stored_model(state).class_counts() == {"ham": 20, "spam": 12}


def test_events_in_segments_still_join(tmp_path):
    state, config = put_back(make_format_2, tmp_path)
    assert list(state.glob("remembered/*.segment"))
    # With a time, they would move the window on from the day that the folder was written.
    labels = [{"id": each["id"], "label": "spam"} for each in make_format_2.UNLABELLED]
    run(tmp_path, labels, config)
    run(tmp_path, make_format_2.MESSAGES + labels, config, state="fresh")
    assert stored_model(state).class_counts() == {"ham": 20, "spam": 310}
    assert stored_model(state).counts_digest() == stored_model(tmp_path / "fresh").counts_digest()
