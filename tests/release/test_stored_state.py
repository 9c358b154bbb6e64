"""A state folder and an exported model of the release open, and go on as they did there."""

import shutil

import pytest

from tests.release import going_on
from tests.release.going_on import EXACT, FIXTURES, assert_agree, released
from tests.release.samples import CONFIGS

pytestmark = pytest.mark.parametrize("name", CONFIGS)


def assert_same_predictions(name, found, wanted):
    for now, then in zip(found, wanted, strict=True):
        assert [now[key] for key in ("id", "status", "learned")] == [
            then["id"],
            then["status"],
            then["learned"],
        ]
    numbers = [int(each["id"].removeprefix("e")) for each in wanted]
    now, then = ([each["probabilities"] for each in answers] for answers in (found, wanted))
    assert_agree(numbers, now, then, is_exact=name == "textbook")


def assert_same_counts(name, found, wanted):
    """A default model may have gained sensors, and so another digest."""
    assert found.keys() >= wanted.keys()
    assert (found["learned"], found["fields"]) == (wanted["learned"], wanted["fields"])
    assert found["classes"] == pytest.approx(wanted["classes"], rel=EXACT)
    assert found["vocabulary"].items() >= wanted["vocabulary"].items()
    if name == "textbook":
        assert found["counts_digest"] == wanted["counts_digest"]


def test_a_state_folder_goes_on_with_its_remembered_events_and_waiting_labels(name, tmp_path):
    wanted = released("states")[name]
    found = going_on.go_on_from_state(name, shutil.copytree(FIXTURES / name / "state", tmp_path / "state"))
    assert_same_predictions(name, found["predictions"], wanted["predictions"])
    assert found["dead_letters"] == wanted["dead_letters"]
    assert_same_counts(name, found["model"], wanted["model"])


def test_an_exported_model_is_shown_and_imported(name, tmp_path):
    wanted, shown = released("states")[name], going_on.shown(FIXTURES / name / "exported.model")
    assert_same_counts(name, shown, wanted["exported"])
    assert shown["weights"].items() >= wanted["exported"]["weights"].items()
    assert_same_predictions(
        name, going_on.go_on_from_export(name, tmp_path / "state"), wanted["after_import"]
    )
