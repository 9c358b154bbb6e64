"""A model's way from a notebook to the daemon, and back."""

import enum
import json
import tomllib

import numpy as np
import pandas as pd
import pytest

from streamnb import FusedClassifier
from streamnb.config import parse_config
from streamnb.engine import Engine
from streamnb.errors import StateError
from streamnb.state.snapshot import read_snapshot_file, restore_model
from tests.analysis.support import command, write_rows
from tests.embedding import tiny
from tests.estimators.test_fused import FIELDS, events
from tests.release.going_on import FIXTURES
from tests.release.samples import CONFIGS, MESSAGES_AFTER
from tests.support import run_cli

Verdict = enum.Enum("Verdict", "GOOD BAD")


def run_daemon(folder, rows):
    flags = ["--state", folder / "state", "--config", folder / "config.toml", "--output", "-"]
    done = run_cli("run", "--input", write_rows(folder / "rows.jsonl", rows), *flags)
    assert done.returncode == 0, done.stderr
    return [json.loads(line)["probabilities"] for line in done.stdout.splitlines()]


def assert_goes_on_alike(model, pairs, published):
    for (event, label), wanted in zip(pairs, published, strict=True):
        found = {name.strip(): share for name, share in model.predict_proba_one(event).items()}
        assert found == pytest.approx(wanted, abs=1e-12)
        model.learn_one(event, label)


def daemon_s_answer(path, event, config_text=None):
    snapshot = read_snapshot_file(path)
    config = snapshot.config if config_text is None else parse_config(tomllib.loads(config_text))
    answer = Engine(config, restore_model(config, snapshot)).predict(json.dumps(event).encode())
    return json.loads(answer)["probabilities"]


def test_to_the_daemon_and_back_with_the_same_probabilities(tmp_path):
    stream, model = list(events(300)), FusedClassifier(FIELDS, half_life_examples=500)
    for event, label in stream[:150]:
        model.learn_one(event, label)
    model.save(str(tmp_path / "there.model"), config=tmp_path / "config.toml")
    state = ["--state", tmp_path / "state"]
    command("model", "import", tmp_path / "there.model", *state, "--config", tmp_path / "config.toml")
    published = run_daemon(tmp_path, [event | {"label": label} for event, label in stream[150:]])
    assert_goes_on_alike(model, stream[150:], published)

    command("model", "export", tmp_path / "back.model", *state)
    back = FusedClassifier.load(tmp_path / "back.model")
    assert (back.config, back.clone().config) == (model.config, model.config)
    for event, _ in stream[:20]:
        found, wanted = (list(each.predict_proba_one(event).values()) for each in (back, model))
        assert found == pytest.approx(wanted, abs=1e-12)


def test_a_daemon_s_config_comes_with_its_model(tmp_path):
    config = """
        input = { label = "verdict" }
        fields = { label = "category", bert = "posterior", "a \\"b" = { type = "number", bin_width = 1e-7 } }
        model = { classes = [0, 1], fusion = "plain" }
        labels = { aliases = { LABEL_1 = 1 } }
        output = { thresholds = { 1 = 0.9 } }
        http = { token = "hush" }
    """
    (tmp_path / "config.toml").write_text(config)
    rows = [{"label": "ab"[n % 2], "bert": {"LABEL_1": 0.2 + n % 2 / 2}, "verdict": n % 2} for n in range(9)]
    run_daemon(tmp_path, rows)
    command("model", "export", tmp_path / "a.model", "--state", tmp_path / "state")
    model = FusedClassifier.load(tmp_path / "a.model")
    assert tomllib.loads(model.config_text()) | {"http": {"token": "hush"}} == tomllib.loads(config)
    assert "hush" not in model.config_text()
    wanted = daemon_s_answer(tmp_path / "a.model", rows[1])
    assert model.predict_proba_one(rows[1]) == pytest.approx({0: wanted["0"], 1: wanted["1"]})
    model.learn_one(rows[1], "label_1")
    assert model.class_counts == {0: 5, 1: 5}


@pytest.mark.parametrize(
    ("labels", "names", "loaded"),
    [
        ([0, 1], ["0", "1"], [0, 1]),
        (["0", "1"], ["0", "1"], ["0", "1"]),
        (np.array([False, True]), ["false", "true"], [False, True]),
        (np.array([0.0, 1.0]), ["0", "1"], [0.0, 1.0]),
        (list(Verdict), ["Verdict.GOOD", "Verdict.BAD"], ["Verdict.GOOD", "Verdict.BAD"]),
    ],
)
def test_labels_keep_their_type_and_are_named_as_json_spells_them(tmp_path, labels, names, loaded):
    model, path = FusedClassifier(), tmp_path / "a.model"
    for text, label in zip(["see you", "win cash"], labels, strict=True):
        model.learn_one({"text": text}, label)
    model.save(path)
    assert list(daemon_s_answer(path, {"text": "win"})) == names
    again = FusedClassifier.load(path)
    assert repr(again.classes_) == repr(loaded)
    again.learn_one({"text": "win"}, labels[1])
    assert list(again.class_counts.values()) == [1, 2]
    assert FusedClassifier.load(path, labels).predict_one({"text": "win"}) == labels[1]


def test_a_daemon_s_classes_are_strings_unless_labels_are_given(tmp_path):
    model, path = FusedClassifier(), tmp_path / "a.model"
    model.learn_many(pd.DataFrame({"text": ["a", "b"]}), pd.Series([0, 1]))
    model.save(path)
    command("model", "import", path, "--state", tmp_path / "state")
    command("model", "export", path, "--state", tmp_path / "state")
    assert FusedClassifier.load(path).classes_ == ["0", "1"]
    assert FusedClassifier.load(path, labels=[1, 0]).classes_ == [0, 1]
    with pytest.raises(ValueError, match=r"has True, and the model's classes are \['0', '1'\]"):
        FusedClassifier.load(path, labels=[True])


def test_an_embedded_field_keeps_its_sentence_model(tmp_path):
    folder = tiny.build(tmp_path / "tiny")
    model = FusedClassifier({"text": {"type": "text", "embed": folder}})
    for word in ["good", "bad", "great", "awful"] * 5:
        for thing in ("film", "meal"):
            model.learn_one({"text": f"{word} {thing}"}, "for" if word in tiny.GOOD else "against")
    model.save(tmp_path / "a.model")
    event = {"text": "dreadful"}
    wanted = model.predict_proba_one(event)
    assert "text.embedding" in model.explain_one(event)["sensors"]
    assert daemon_s_answer(tmp_path / "a.model", event, model.config_text()) == pytest.approx(wanted)
    assert FusedClassifier.load(tmp_path / "a.model").predict_proba_one(event) == pytest.approx(wanted)


@pytest.mark.parametrize("name", CONFIGS)
def test_an_export_of_the_first_release_answers_as_in_the_daemon(tmp_path, name):
    path, event = FIXTURES / name / "exported.model", MESSAGES_AFTER[0]
    model = FusedClassifier.load(path)
    wanted = daemon_s_answer(path, event, (FIXTURES / name / "config.toml").read_text())
    assert model.predict_proba_one(event) == pytest.approx(wanted, abs=1e-12)
    model.save(tmp_path / "a.model")
    assert daemon_s_answer(tmp_path / "a.model", event, model.config_text()) == pytest.approx(
        wanted, abs=1e-12
    )


def test_what_cannot_be_read_or_written_is_named(tmp_path):
    path = tmp_path / "a.model"
    with pytest.raises(ValueError, match=r"cannot read .*a\.model"):
        FusedClassifier.load(path)
    with pytest.raises(ValueError, match="is a folder"):
        FusedClassifier().save(tmp_path)
    with pytest.raises(ValueError, match="a file each"):
        FusedClassifier().save(path, config=path)
    FusedClassifier().save(path)
    assert FusedClassifier.load(path).predict_one({"text": "a"}) is None
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(StateError, match="truncated"):
        FusedClassifier.load(path)


def test_a_model_is_not_replaced_if_its_config_has_nowhere_to_go(tmp_path):
    (path := tmp_path / "a.model").write_bytes(b"the earlier model")
    with pytest.raises(FileNotFoundError, match=r"a\.toml: there is no folder"):
        FusedClassifier().save(path, config=tmp_path / "absent" / "a.toml")
    assert path.read_bytes() == b"the earlier model"
    FusedClassifier(classes=["a", "b"]).save(path, config=tmp_path / "a.toml")
    assert FusedClassifier.load(path).classes == ["a", "b"]
