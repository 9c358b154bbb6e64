import json
import os
import re
import threading
from collections import Counter

import numpy as np
import pytest
from sklearn import metrics

from streamnb.analysis.data import row_counts
from streamnb.analysis.evaluate.scores import LearningCurve
from streamnb.errors import UsageError
from tests.analysis.support import (
    command,
    json_of,
    messages,
    normal_pairs,
    rows_of,
    strict_json,
    without,
    write_rows,
)
from tests.support import run_cli, shared_path

MEASURES = ("examples", "accuracy", "f1", "roc_auc", "log_loss", "brier_score", "confusion", "baselines")


@pytest.fixture
def evaluated(tmp_path):
    def run(rows, *args, config=None):
        if config is not None:
            (tmp_path / "config.toml").write_text(config)
            args = (*args, "--config", tmp_path / "config.toml")
        return json_of("evaluate", write_rows(tmp_path / "rows.jsonl", rows), *args)

    return run


def measures(result):
    return {name: result[name] for name in MEASURES}


def assert_same(one, other):
    """Sums that were taken in other batches may differ in their last digit."""
    rounded = [
        json.loads(json.dumps(each), parse_float=lambda text: round(float(text), 9)) for each in (one, other)
    ]
    assert rounded[0] == rounded[1]


def late(rows, delay):
    """The same stream with each label as a message, `delay` events after its own."""
    events, labels = without(rows, "label"), without(rows, "text")
    order = [(at, 0, row) for at, row in enumerate(events)] + [
        (at + delay, 1, row) for at, row in enumerate(labels)
    ]
    return [row for *_, row in sorted(order, key=lambda item: item[:2])]


@pytest.mark.parametrize(("classes", "delay"), [("ab", 0), ("abcd", 0), ("abc", 1100)])
def test_every_measure_agrees_with_a_recount_from_run(evaluated, tmp_path, classes, delay):
    rows = messages(2500, classes)
    result = evaluated(rows, "--label-delay", delay)
    done = run_cli("run", "--input", write_rows(tmp_path / "run.jsonl", late(rows, delay)), "--output", "-")
    published = [json.loads(line) for line in done.stdout.splitlines()]
    names, labels = list(result["classes"]), np.array([row["label"] for row in rows])
    called = np.array([each["prediction"] or "" for each in published])
    known = np.array([label in each["probabilities"] for label, each in zip(labels, published, strict=True)])
    table = np.array([[each["probabilities"].get(name, 0) for name in names] for each in published])[known]
    truth = labels[known, None] == names
    top, right = table.max(axis=1), (called == labels)[known]
    gaps = np.bincount(np.minimum(top * 10, 9).astype(int), right - top)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, called, labels=names, average="macro"
    )
    recount = {
        "examples": 2500,
        "first_examples": np.sum(~known),
        "accuracy": np.mean(called == labels),
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "log_loss": -np.log(np.maximum(table[truth], 1e-15)).mean(),
        "brier_score": ((table - truth) ** 2).sum(axis=1).mean(),
        "calibration_error": abs(gaps).sum() / known.sum(),
    }
    assert {name: result[name] for name in recount} == pytest.approx(recount, abs=1e-9)
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, table), abs=1e-4)
    assert result["confusion"] == metrics.confusion_matrix(labels, called, labels=names).tolist()
    for row in result["thresholds"][names[1]]:
        assert row["false_positives"] == np.sum((table[:, 1] >= row["threshold"]) & ~truth[:, 1])


@pytest.mark.parametrize("delay", [0, 1, 700])
def test_the_baselines_know_only_the_labels_that_had_come(evaluated, delay):
    rows = messages(1500)
    labels = [row["label"] for row in rows]
    guesses = [(labels[: at - delay], label) for at, label in enumerate(labels) if at > delay]
    baselines = evaluated(rows, "--label-delay", delay)["baselines"]
    assert baselines["last_label"]["accuracy"] == sum(seen[-1] == label for seen, label in guesses) / 1500
    majority = sum(Counter(seen).most_common(1)[0][0] == label for seen, label in guesses)
    assert baselines["majority"]["accuracy"] == majority / 1500


def test_a_delay_needs_no_ids_and_outlasts_the_window_and_the_cap(evaluated):
    rows = messages(1500)
    expected = measures(evaluated(late(rows, 400)))
    timed = [row | {"id": None, "at": 1000 * number} for number, row in enumerate(rows)]
    tight = "[input]\ntime = 'at'\n[labels]\nwindow_seconds = 1\n[limits]\nremembered_bytes = 1000"
    assert_same(measures(evaluated(timed, "--label-delay", 400, config=tight)), expected)
    assert_same(measures(evaluated(without(rows, "id"), "--label-delay", 400)), expected)
    assert_same(measures(evaluated(late(rows, 0), "--label-delay", 0)), measures(evaluated(rows)))


def test_plain_fusion_and_a_sensor_alone_equal_runs_of_their_own(evaluated):
    rows = messages(600)
    fields = '[fields]\ntext = {{ type = "text", models = {} }}\n[model]\nfusion = "{}"'
    both = evaluated(rows, "--compare", config=fields.format(["multinomial", "bernoulli"], "tempered"))
    plain = evaluated(rows, config=fields.format(["multinomial", "bernoulli"], "plain"))
    alone = evaluated(rows, config=fields.format(["bernoulli"], "plain"))
    assert both["fusion"] == plain["fusion"]
    assert both["fusion"]["plain"]["log_loss"] == plain["log_loss"] != both["log_loss"]
    assert both["sensors"]["text.bernoulli"] == pytest.approx(
        {key: alone[key] for key in ("accuracy", "log_loss")}
    )
    assert both["compare"]["bernoulli"]["confusion"] == alone["confusion"]
    assert both["compare"]["gaussian"] == {"fields": [], "examples": 0}


def test_compare_gives_each_model_the_fields_that_it_can_read(tmp_path):
    labels, first, second = normal_pairs(500, 0, 0, shift=2)
    path = write_rows(
        tmp_path / "rows.jsonl", rows_of(labels, size=first, kind=np.where(second > 1, "x", "y"))
    )
    compared = json_of("evaluate", path, "--compare")["compare"]
    assert {kind: each["fields"] for kind, each in compared.items()} == {
        "gaussian": ["size"],
        "multinomial": ["size", "kind"],
        "bernoulli": ["size", "kind"],
        "categorical": ["size", "kind"],
    }
    assert all(each["accuracy"] > 0.7 and each["examples"] == 500 for each in compared.values())
    assert command("evaluate", path, "--compare").count("Confusion matrix") == 5


def test_first_examples_are_left_out_only_where_classes_are_not_declared(evaluated):
    rows = messages(100)
    undeclared, declared = (
        evaluated(rows),
        evaluated(rows, config='[model]\nclasses = ["ham", "spam", "eggs"]'),
    )
    assert (undeclared["first_examples"], declared["first_examples"], declared["notes"]) == (2, 0, [])
    assert "counts against accuracy but is left out of the probability scores" in undeclared["notes"][-1]
    assert declared["classes"]["eggs"]["recall"] is None


@pytest.mark.parametrize("delay", [0, 5])
def test_every_row_is_accounted_for(evaluated, delay):
    rows = messages(100)
    odd = ["{broken", {"id": "x", "text": 5, "label": "ham"}, rows[0], {"id": "y", "text": "hello"}]
    result = evaluated([*rows, *odd, {"id": "nobody", "label": "ham"}], "--label-delay", delay)
    assert (result["examples"], result["events"], result["repeated_ids"]) == (100, 102, 1)
    assert result["rejected"] == {"invalid_json": 1, "wrong_type": 1, "unmatched_label": 1}
    said = " ".join(result["warnings"])
    assert all(part in said for part in ("line 101", "line 102", "1 event had no label", "1 row repeated"))


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        (messages(50, ["only"]), "Every label is 'only'"),
        (messages(1), "Every label is"),
        (sorted(messages(200), key=lambda row: row["label"]), "sorted by label"),
        (sorted(messages(200), key=lambda row: row["label"]), "with `shuf`"),
        ([row | {"text": "the same"} for row in messages(600)], "no clear gain"),
        (messages(600), "fewer mistakes"),
        (
            [row | {"coin": "ht"[number % 2]} for number, row in enumerate(messages(900))],
            "'coin' did no better",
        ),
    ],
)
def test_advice(evaluated, rows, advice):
    assert advice in " ".join(evaluated(rows)["advice"])


@pytest.mark.parametrize(
    ("rows", "config", "cause"),
    [
        (without(messages(30), "label"), None, "found no label among 'text'"),
        (without(messages(30), "label"), "", "30 events had no label.*--label-field"),
        (messages(30), '[fields]\ntext = "number"', "30 rows rejected as wrong_type"),
        ([], "", "The file has no rows"),
    ],
)
def test_nothing_to_measure(evaluated, rows, config, cause):
    with pytest.raises(UsageError, match=cause):
        evaluated(rows, config=config)


def test_labels_that_come_in_runs_are_named_as_the_cause(evaluated):
    labels = np.arange(2000) // 100 % 2
    rows = rows_of(labels, reading=np.random.default_rng(0).normal(labels))
    config = "[fields]\nreading = 'number'\n[model]\nrecent_labels = false"
    advice = evaluated(rows, config=config)["advice"][0]
    assert "the labels come in runs" in advice and "grouped by class, shuffle it" in advice


def test_the_confusion_matrix_accounts_for_examples_with_no_prediction(tmp_path):
    output = command("evaluate", write_rows(tmp_path / "rows.jsonl", messages(100)), "--label-delay", 9)
    assert "Not shown: 10 examples with no prediction" in output
    assert "Declare [model] classes" in output


@pytest.mark.parametrize(("label", "warned"), [("ham.", True), ("spma", True), ("eggs", False)])
def test_a_misspelt_label_is_pointed_out(evaluated, label, warned):
    warnings = evaluated([*messages(100), {"text": "hello", "label": label}])["warnings"]
    assert [f"{label!r} (1 example) is a class of its own" in each for each in warnings] == [True] * warned


def test_a_slow_start_is_told_from_the_accuracy_later_on(evaluated):
    result = evaluated(messages(1024), "--label-delay", 300)
    (later,) = re.findall(r"second half it is right ([\d.]+)%", " ".join(result["advice"]))
    assert float(later) > 100 * result["accuracy"] + 10


def test_a_hundred_classes_fit_the_terminal(tmp_path):
    path = write_rows(tmp_path / "rows.jsonl", messages(1500, [f"c{number}" for number in range(100)]))
    output = command("evaluate", path, "--report", tmp_path / "report.html")
    assert "the commonest 8 of" in output
    assert len(output.splitlines()) < 55


def test_labels_later_than_memory_allows_still_count_for_the_main_measures(evaluated, monkeypatch):
    monkeypatch.setattr(row_counts, "MAX_AWAITING_BYTES", 1)
    rows = messages(1500)
    result = evaluated(rows[:100] + late(rows[100:], 1500))
    assert result["examples"] == 1500
    assert "the sensors cover 1,124 examples" in result["notes"][-1]


def test_standard_input_and_pipes_give_the_files_result(evaluated, tmp_path):
    expected = measures(evaluated(messages(300)))
    text = (tmp_path / "rows.jsonl").read_text()
    done = run_cli("evaluate", "-", "--json", input=text)
    assert_same(measures(strict_json(done.stdout)), expected)
    assert "using what `streamnb init` would propose" in done.stderr
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[text], daemon=True).start()
    assert_same(measures(json_of("evaluate", pipe)), expected)


@pytest.mark.parametrize(
    ("name", "args", "rows"),
    [("spam.csv", [], 5572), ("sms.tsv", [], 5574), ("sms.tsv", ["--columns", "label,text"], 5574)],
)
def test_the_sms_set_as_published(name, args, rows):
    result = json_of("evaluate", shared_path(f"as-published/{name}"), *args)
    assert (result["examples"], result["rejected"]) == (rows, {})
    assert result["accuracy"] > 0.98


def test_the_learning_curve_keeps_few_points_and_loses_no_example():
    hits, curve = np.random.default_rng(0).random((10_007, 1)) < 0.7, LearningCurve(1)
    for part in np.array_split(hits, 31):
        curve.add(part)
    ends, accuracies = curve.points()
    assert len(ends) <= 64
    assert accuracies[:, 0] == pytest.approx([part.mean() for part in np.split(hits, ends[:-1])])


def test_accuracy_on_real_labels_is_given_apart_from_assumed_ones(tmp_path):
    rows = [row | {"at": 1000 + number} for number, row in enumerate(messages(400))]
    rows[200:] = ({"text": row["text"], "at": row["at"]} for row in rows[200:])
    (config := tmp_path / "config.toml").write_text(
        '[input]\ntime = "at"\n[labels]\nassume_predicted = true\nassume_after_seconds = 10'
    )
    whole = json_of("evaluate", write_rows(tmp_path / "all.jsonl", rows), "--config", config)
    real = json_of("evaluate", write_rows(tmp_path / "real.jsonl", rows[:200]), "--config", config)
    assert whole["real"] == {"examples": 200, "accuracy": real["accuracy"]}
    assert whole["examples"] - 200 == whole["assumed"] > 150
    assert any("On the 200 real labels alone" in each for each in whole["warnings"])
    assert "real" not in real


@pytest.mark.parametrize("name_and_flags", [["evaluate"], ["evaluate", "--label-delay", "5"], ["audit"]])
def test_aliases_and_the_shape_of_feedback_change_no_result(tmp_path, name_and_flags):
    name, *flags = name_and_flags
    plain, shaped = [], []
    for number, row in enumerate(messages(400)):
        event = {"id": number, "text": row["text"]}
        alias = {"spam": ["junk", True], "ham": ["not_spam", 0]}[row["label"]][number % 2]
        if number % 3:
            plain += [event | {"label": row["label"]}]
            shaped += [event | {"label": alias}]
        else:
            plain += [event, {"id": number, "label": row["label"]}]
            shaped += [event, {"id": "c1", "data": {"of": number, "verdict": alias}}]
    aliases = 'aliases = { junk = "spam", true = "spam", not_spam = "ham", 0 = "ham" }'
    configs, results = ["", f'[labels]\nid = "data.of"\nlabel = "data.verdict"\n{aliases}'], []
    for rows, config in zip([plain, shaped], configs, strict=True):
        (tmp_path / "c.toml").write_text(config)
        (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        results.append(json_of(name, tmp_path / "rows.jsonl", "--config", tmp_path / "c.toml", *flags))
    assert results[0] == results[1]


def test_a_tenant_s_layer_is_not_listed_as_a_sensor_alone(tmp_path):
    path = write_rows(tmp_path / "rows.jsonl", [row | {"account": "a"} for row in messages(100)])
    (tmp_path / "config.toml").write_text('[input]\ntenant = "account"')
    sensors = json_of("evaluate", path, "--config", tmp_path / "config.toml")["sensors"]
    assert {name.partition(".")[0] for name in sensors} == {"text"}
