"""`streamnb model drop-class` on a state folder, and the labels that come after it."""

from functools import partial

import pytest

from streamnb.config import parse_config
from streamnb.errors import UsageError
from streamnb.state.dropping import keys_that_bring_back, without_class
from streamnb.state.folder import StateFolder
from tests.engine.harness import digest_of, event, label
from tests.state.running import run, stored_model

EXAMPLES = [("see you", "ham"), ("win cash", "spam"), ("free prize", "spma"), ("claim now", "spma")]
HAM_AND_SPAM = {"model": {"classes": ["ham", "spam"]}}


@pytest.fixture
def state(tmp_path):
    run(tmp_path, [event(number, text, label=name) for number, (text, name) in enumerate(EXAMPLES)])
    return tmp_path / "state"


def test_later_labels_neither_unlearn_what_is_gone_nor_bring_it_back(state, command):
    command("drop-class SPMA --state state")
    run(state.parent, [label(2, "spma"), label(2, "spam"), label(3, None), label(0, None)])
    assert stored_model(state).classes == ["ham", "spam"]
    assert stored_model(state).counts_digest() == digest_of(("win cash", "spam"), ("free prize", "spam"))


def test_merged_examples_are_unlearned_from_where_they_went(state, command):
    command("drop-class spma --into spam --state state")
    command("drop-class spam --into junk --state state")
    run(state.parent, [label(2, "ham"), label(1, "junk")])
    assert stored_model(state).classes == ["ham", "junk"]
    expected = [("see you", "ham"), ("free prize", "ham"), ("win cash", "junk"), ("claim now", "junk")]
    assert stored_model(state).counts_digest() == digest_of(*expected)


@pytest.mark.parametrize(
    ("words", "kept"),
    [("TARAFSIZ --into İYİ", [("one", "iyi")]), ("TARAFSIZ", [])],
    ids=["merged", "dropped"],
)
def test_turkish_capitals_name_the_class(tmp_path, command, words, kept):
    examples = [("one", "tarafsız"), ("two", "tarafsız"), ("three", "iyi"), ("four", "kötü")]
    run(tmp_path, [event(number, text, label=name) for number, (text, name) in enumerate(examples)])
    command(f"drop-class {words} --state state")
    run(tmp_path, [label(1, None)])
    assert stored_model(tmp_path / "state").classes == ["iyi", "kötü"]
    assert stored_model(tmp_path / "state").counts_digest() == digest_of(*kept, *examples[2:])


def test_and_the_setting_that_would_bring_it_back():
    config = parse_config({"model": {"classes": ["tarafsız", "iyi"]}, "labels": {"assume": "TARAFSIZ"}})
    assert keys_that_bring_back(config, "TARAFSIZ") == "`model.classes` and `labels.assume`"


def test_a_class_that_comes_again_is_a_new_one(state, command):
    command("drop-class spma --state state")
    again = [event(8, "free prize", label="spma"), event(9, "gone", label="spma")]
    run(state.parent, [*again, label(2, None), label(9, None)])
    assert stored_model(state).counts_digest() == digest_of(*EXAMPLES[:3])


def test_a_rollback_undoes_it_and_a_withdrawal_makes_no_class(state, command):
    before = StateFolder(state).snapshots()[-1].name
    command("drop-class spma --state state")
    after = StateFolder(state).snapshots()[-1].name
    command(f"rollback {before} --state state")
    assert stored_model(state).counts_digest() == digest_of(*EXAMPLES)
    run(state.parent, [event(5, label="other")])
    command(f"rollback {after} --state state")
    run(state.parent, [label(5, None)])
    assert stored_model(state).classes == ["ham", "spam"]


def test_the_classes_can_be_declared_afterwards(state, command):
    with pytest.raises(UsageError, match=r"'spma'.*streamnb model drop-class"):
        run(state.parent, [], parse_config(HAM_AND_SPAM))
    command("drop-class spma --into spam --state state")
    (answer,) = run(state.parent, [event(7)], parse_config(HAM_AND_SPAM))
    assert (list(answer["probabilities"]), answer["learned"]) == (["ham", "spam"], 4)


@pytest.mark.parametrize("thresholds", [{}, {"spma": 0.9}])
def test_a_declared_class_goes_and_the_config_must_follow(state, command, caplog, thresholds):
    tables = {"model": {"classes": ["ham", "spam", "spma"]}, "output": {"thresholds": thresholds}}
    run(state.parent, [event(7, label="ham")], parse_config(tables))
    (state.parent / "old.toml").write_text('[model]\nclasses = ["ham", "spam", "spma"]')
    with pytest.raises(UsageError, match=r"take it out of `model\.classes` in old\.toml"):
        command("drop-class spma --state state --config old.toml")
    command("drop-class spma --state state")
    assert "out of `model.classes` in the daemon's config" in caplog.text
    assert stored_model(state).classes == ["ham", "spam"]


def test_what_is_refused_changes_nothing(state, command):
    before = (state / "current").read_bytes()
    for line, message in [
        ("drop-class nothing --state state", "no class 'nothing'"),
        ("drop-class spma --into= --state state", "--into needs"),
        ("drop-class spma --state elsewhere", "not a state folder"),
    ]:
        with pytest.raises(UsageError, match=message):
            command(line)
    running = StateFolder(state)
    running.lock()
    with pytest.raises(UsageError, match="in use"):
        StateFolder(state).change(partial(without_class, "spma", None))
    running.close()
    assert (state / "current").read_bytes() == before
    assert not (state.parent / "elsewhere").exists()
