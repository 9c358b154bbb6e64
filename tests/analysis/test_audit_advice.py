"""The audit's verdict on the user's own config."""

import gzip
import tomllib
from itertools import islice

import numpy as np
import pytest

from streamnb.analysis.audit.trials import ConfigRun, _verdict
from tests.analysis.support import command, json_of, messages, normal_pairs, rows_of, write_rows
from tests.support import shared_path

TEXTBOOK = '{ type = "number", models = ["gaussian"] }'


def write_config(path, tables):
    lines = (
        f"[{table}]\n" + "".join(f"{k} = {v}\n" for k, v in keys.items()) for table, keys in tables.items()
    )
    path.write_text("".join(lines))
    return path


@pytest.mark.parametrize("fusion", ["plain", "tempered"])
def test_the_offered_lines_give_in_evaluate_what_the_audit_says(tmp_path, fusion):
    labels, first, second = normal_pairs(3000, 0.3, 0.3, prior=0.3)
    wavy = np.round(3 * first) * 2 + (second > 0.5)  # one Gaussian cannot read it
    rows = write_rows(tmp_path / "rows.jsonl", rows_of(labels, a=wavy, copy=wavy, **{"a b": wavy}))
    tables = {"fields": dict.fromkeys(["a", "copy", '"a b"'], TEXTBOOK), "model": {"fusion": f'"{fusion}"'}}
    config = write_config(tmp_path / "config.toml", tables)
    result, before = (json_of(name, rows, "--config", config) for name in ("audit", "evaluate"))
    assert not result["keep_config"]
    assert result["current"]["log_loss"] == pytest.approx(before["log_loss"])
    opening = command("audit", rows, "--config", config).splitlines()[0]
    for change in result["changes"]:
        for name in change["remove"]:
            del tables["fields"][f'"{name}"' if " " in name else name]
        for line in change["set"]:
            assert line in opening and tomllib.loads(line)
            tables[change["table"]].update([line.split(" = ", 1)])
    after = json_of("evaluate", rows, "--config", write_config(config, tables))
    assert after["log_loss"] < 0.98 * before["log_loss"] and after["accuracy"] >= before["accuracy"]
    assert opening.startswith("Change your config: under [") and opening == result["advice"][0]
    assert f"to {after['accuracy']:.2%}, and log-loss from" in opening


def test_an_accurate_model_is_told_to_keep_its_config_and_of_no_cost():
    said = command("audit", shared_path("mushroom.jsonl.gz"))
    assert said.startswith("Keep your config. On this file it is right 99.")
    assert "costs" not in said and "add a field" not in said


def test_nothing_is_tried_on_a_file_sorted_by_label(tmp_path):
    labels, first, second = normal_pairs(400, 0, 0)
    rows = sorted(rows_of(labels, a=first, b=second), key=lambda row: row["label"])
    result = json_of("audit", write_rows(tmp_path / "rows.jsonl", rows))
    assert (result["keep_config"], result["tried"]) == (True, [])
    assert "sorted by label" in result["advice"][0]


def test_a_gain_must_pass_noise_and_cost_nothing_in_the_other_measure():
    random = np.random.default_rng(0)

    def run(mean_loss, mistakes=0.1, count=2000):
        wrong = (np.arange(count) % 100 < 100 * mistakes).astype(float)
        return ConfigRun(np.zeros(count), wrong, random.exponential(mean_loss, count))

    assert sum(_verdict(run(0.3), run(0.3)) == "better" for _ in range(100)) == 0
    assert _verdict(run(0.3), run(0.2)) == "better"
    assert _verdict(run(0.3), run(0.2, mistakes=0.11)) == "mixed"
    assert _verdict(run(0.2), run(0.3)) == "worse"
    assert _verdict(run(0.3), run(0.2, count=1999)) == "loses_events"


def test_options_that_hurt_are_taken_out_together(tmp_path):
    rows = write_rows(tmp_path / "rows.jsonl", messages(600))
    field = '{ type = "text", alpha = 1e9, word_ngrams = 1, character_ngrams = 0, strip_html = true }'
    tables = {"fields": {"text": field}, "model": {"half_life_examples": 16}}
    result = json_of("audit", rows, "--config", write_config(tmp_path / "config.toml", tables))
    tried = [trial["changes"][-1] for trial in result["tried"]]
    assert {"table": "fields", "set": ['text = { type = "text", strip_html = true }'], "remove": []} in tried
    assert {"table": "model", "set": [], "remove": ["half_life_examples"]} in result["changes"]
    assert "under [model], remove half_life_examples" in result["advice"][0]


def test_a_mail_is_left_out_whole_and_never_by_its_parts(tmp_path):
    rows = [
        {"mail": f"Subject: {row['text']}\n\n{row['text']}", "copy": row["text"], "label": row["label"]}
        for row in messages(300)
    ]
    config = write_config(tmp_path / "config.toml", {"fields": {"mail": '"email"', "copy": '"text"'}})
    result = json_of("audit", write_rows(tmp_path / "rows.jsonl", rows), "--config", config)
    removed = {name for trial in result["tried"] for change in trial["changes"] for name in change["remove"]}
    assert removed == {"mail", "copy"}


def test_defaults_that_help_only_together_are_offered_together(tmp_path):
    with gzip.open(shared_path("sms_spam.jsonl.gz"), "rt") as lines:
        rows = write_rows(tmp_path / "rows.jsonl", [line.rstrip() for line in islice(lines, 2500)])
    tables = {
        "fields": {"text": '{ type = "text", models = ["multinomial"] }'},
        "model": {"fusion": '"plain"'},
    }
    result = json_of("audit", rows, "--config", write_config(tmp_path / "config.toml", tables))
    assert [change["set"] for change in result["changes"]] == [['fusion = "tempered"'], ['text = "text"']]


def test_a_gain_may_be_mostly_in_one_stretch_but_not_only_there():
    def run(losses):
        return ConfigRun(np.zeros(2000), np.zeros(2000), losses)

    burst, noise = np.where(np.arange(2000) < 200, 1.0, 0), np.random.default_rng(0).normal(0, 0.001, 2000)
    assert _verdict(run(0.02 + burst + noise), run(np.full(2000, 0.01))) == "better"
    assert _verdict(run(0.01 + burst + noise), run(np.full(2000, 0.01))) == "same"
