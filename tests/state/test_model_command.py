import json

import pytest

from streamnb.config import parse_config
from streamnb.errors import StateError, UsageError
from tests.state.running import labelled, run, stored_model
from tests.support import run_cli

PROBE = [{"id": "probe", "text": "win cash now"}]


def test_show_and_snapshots(tmp_path, command):
    run(tmp_path, labelled(4))
    run(tmp_path, [*labelled(2, 4), {"text": "x", "label": "\x1b[2Jodd"}])
    shown = json.loads(command("show --state state --json"))
    assert shown["classes"] == {"spam": 3, "ham": 3, "\x1b[2Jodd": 1}
    assert shown["counts_digest"] == stored_model(tmp_path / "state").counts_digest()
    assert "\x1b" not in command("show --state state")
    first, second = json.loads(command("snapshots --state state --json"))
    assert (first["learned"], second["learned"]) == (4, 7)
    assert command("list --state state").splitlines()[1].startswith(first["name"])
    assert json.loads(command(f"show --state state --snapshot {first['name']} --json"))["learned"] == 4


def test_an_exported_model_scores_alike_in_a_new_folder(tmp_path, command):
    run(tmp_path, labelled(40))
    command("export trained.model --state state")
    command("import trained.model --state other")
    assert json.loads(command("show trained.model --json"))["learned"] == 40
    assert run(tmp_path, PROBE, state="other") == run(tmp_path, PROBE)


def test_a_model_goes_through_a_pipe(tmp_path):
    run(tmp_path, labelled(4))
    exported = run_cli("model", "export", "-", "--state", tmp_path / "state", input=b"")
    run_cli("model", "import", "-", "--state", tmp_path / "other", input=exported.stdout, check=True)
    assert (
        stored_model(tmp_path / "other").counts_digest() == stored_model(tmp_path / "state").counts_digest()
    )


@pytest.mark.parametrize("by", ["name", "taken_at"])
def test_poison_does_not_come_back_after_a_rollback(tmp_path, command, by):
    state = tmp_path / "state"
    run(tmp_path, labelled(20))
    sound = stored_model(state).counts_digest()
    poison = [each | {"label": "ham"} for each in labelled(20, 20)]
    run(tmp_path, [*poison, *PROBE])
    poisoned = stored_model(state).counts_digest()
    good, bad = json.loads(command("snapshots --state state --json"))

    command(f"rollback --state state {good[by]}")
    assert stored_model(state).counts_digest() == sound
    run(tmp_path, [*poison, *({"id": each["id"], "label": None} for each in poison)])
    assert stored_model(state).counts_digest() == sound
    run(tmp_path, [{"id": "probe", "label": "spam"}])
    assert stored_model(state).class_counts() == {"spam": 11, "ham": 10}

    command(f"rollback --state state {bad['name']}")
    assert stored_model(state).counts_digest() == poisoned


@pytest.mark.parametrize(
    ("line", "error", "cause"),
    [
        ("show", UsageError, "say where the model is"),
        ("show --kafka kafka://127.0.0.1:1", UsageError, "--group"),
        ("show --state absent", UsageError, "not a state folder"),
        ("rollback --state state yesterday", UsageError, "neither a snapshot nor a time"),
        ("rollback --state state 2001-01-01", UsageError, "no snapshot is as old"),
        ("import absent --state state", UsageError, "cannot read absent"),
        ("import in.jsonl --state state", StateError, "in.jsonl: this is not streamnb's snapshot"),
        ("import cut.model --state state", StateError, "truncated"),
        ("import whole.model --state in.jsonl", UsageError, "it is a file"),
        ("import whole.model --state state --config other.toml", UsageError, "category"),
        ("import whole.model --state state --config body.toml", UsageError, "counts would be lost"),
        ("export state/current --state state", UsageError, "in the state folder"),
        ("export link --state ./state/", UsageError, "in the state folder"),
        ("export . --state state", UsageError, "is a folder"),
        ("export state --state state", UsageError, "folder"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(tmp_path, command, line, error, cause):
    run(tmp_path, labelled(4))
    command("export whole.model --state state")
    (tmp_path / "cut.model").write_bytes((tmp_path / "whole.model").read_bytes()[:-1])
    (tmp_path / "other.toml").write_text('[fields]\ntext = "category"')
    (tmp_path / "body.toml").write_text('[fields]\nbody = "text"')
    (tmp_path / "link").symlink_to("state/current")
    before = (tmp_path / "state" / "current").read_bytes()
    with pytest.raises(error, match=cause):
        command(line)
    assert (tmp_path / "state" / "current").read_bytes() == before
    assert not (tmp_path / "absent").exists()


def test_a_removed_field_is_warned_of_and_a_rollback_brings_it_back(tmp_path, command, caplog):
    both = parse_config({"fields": {"text": "text", "town": "category"}})
    run(tmp_path, [each | {"town": "Bern"} for each in labelled(4)], both)
    whole = stored_model(tmp_path / "state").counts_digest()
    assert "dropped" not in caplog.text
    run(tmp_path, labelled(2, 4))
    (warning,) = (record.message for record in caplog.records if record.levelname == "WARNING")
    assert "['town']" in warning and "streamnb model rollback" in warning
    command(f"rollback --state state {json.loads(command('list --state state --json'))[0]['name']}")
    assert stored_model(tmp_path / "state").counts_digest() == whole


@pytest.mark.parametrize("prefix", ["", "state/snapshots/"])
def test_a_snapshot_may_be_named_by_its_file(tmp_path, command, prefix):
    run(tmp_path, labelled(4))
    (file,) = (tmp_path / "state" / "snapshots").iterdir()
    run(tmp_path, labelled(2, 4))
    command(f"rollback --state state {prefix}{file.name}")
    assert stored_model(tmp_path / "state").learned == 4
