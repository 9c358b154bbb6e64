"""`evaluate --false-positive-rate`, held to what the daemon's engine then publishes."""

import re
import tomllib

import numpy as np
import pytest
from scipy.stats import binomtest

from streamnb.analysis.evaluate.operating_points import VerdictCounts, exact_interval, negatives_needed
from streamnb.engine.records import LabelledPredictions
from streamnb.model.steps import OK
from tests.analysis.support import command, json_of, messages, write_rows
from tests.engine.harness import Harness

ODD = 'not "ok".\x1b é'


@pytest.fixture
def evaluated(tmp_path):
    def run(rows, rate, config="", by=json_of):
        (tmp_path / "config.toml").write_text(config)
        path = write_rows(tmp_path / "rows.jsonl", rows)
        return by("evaluate", path, "--false-positive-rate", rate, "--config", tmp_path / "config.toml")

    return run


def published(rows, thresholds):
    """The label of each row that was scored after warming up, and the class that was acted on, if any."""
    harness = Harness({"output": {"thresholds": thresholds}})
    harness.send(*rows)
    return [
        (row["label"], said["prediction"] if said["status"] == "ok" else None)
        for row, said in zip(rows, harness.predictions, strict=True)
        if said["status"] != "warming_up"
    ]


def false_positives(pairs, name):
    return sum(called == name != label for label, called in pairs)


@pytest.mark.parametrize(("classes", "named"), [(["ham", "spam"], ["spam"]), (["a", "b", ODD], None)])
def test_the_printed_line_gives_the_rate_and_a_lower_threshold_does_not(evaluated, classes, named):
    rows = messages(1500, classes)
    for row in rows[::50]:
        row["text"] = ""  # no evidence, so never `ok`
    lines = evaluated(rows, "1%", by=command).splitlines()
    (line,) = [each for each in lines if each.startswith("thresholds = ")]
    found, thresholds = evaluated(rows, 0.01)["false_positive_rate"], tomllib.loads(line)["thresholds"]
    assert (found["config_line"], set(thresholds)) == (line, set(named or classes))
    pairs = published(rows, thresholds)
    lower = published(rows, {name: 1 - 1.011 * (1 - least) for name, least in thresholds.items()})
    for name in thresholds:
        each, negatives = found["classes"][name], sum(label != name for label, _ in pairs)
        assert (each["false_positives"], each["negatives"]) == (false_positives(pairs, name), negatives)
        assert each["false_positives"] <= 0.01 * negatives < false_positives(lower, name)
        assert each["recall"] == pairs.count((name, name)) / (len(pairs) - negatives)
        assert each["interval"] == pytest.approx(
            binomtest(each["false_positives"], negatives).proportion_ci()
        )
        assert each["cautious"]["interval"][1] <= 0.01 < each["interval"][1]


@pytest.mark.parametrize("classes", ["ab", "abcd"])
def test_the_output_says_that_the_line_may_miss_and_gives_one_that_is_unlikely_to(evaluated, classes):
    rows = messages(600, classes)
    said = evaluated(rows, 0.02, by=command).partition("On new events that line may miss 2%. ")[2]
    cautious = tomllib.loads("thresholds = " + re.search("{.*}", said)[0])["thresholds"]
    assert len(cautious) == (1 if classes == "ab" else 4)
    pairs = published(rows, cautious)
    for name in cautious:
        negatives = sum(label != name for label, _ in pairs)
        assert exact_interval(false_positives(pairs, name), negatives)[1] <= 0.02
    assert "may miss 0.1%. This file cannot show a threshold" in evaluated(rows, 0.001, by=command)


def spam_rate(probabilities, rate):
    """Hold a rate among hams that were all called spam."""
    size, counts = len(probabilities), VerdictCounts()
    zeros = np.zeros(size, int)
    labelled = LabelledPredictions(zeros, zeros + 1, zeros, np.array(probabilities), zeros, zeros, zeros > 0)
    counts.add(labelled, np.full(size, OK), 2)
    return counts.holding(rate, ["ham", "spam"])["spam"]


@pytest.mark.parametrize(
    ("highest", "threshold", "mistakes"),
    [
        ([0.9, 0.9, 0.9], 0.9001, 0),  # a tie cannot be split, and a probability on the threshold is `ok`
        ([0.99, 0.99, 0.7004], 0.701, 2),
        ([1, 1, 1 - 1e-12], 0.999999999999001, 2),
        ([1, 1, 1 - 2**-53], 1, 2),
    ],
)
def test_ties_and_rounding_never_let_one_more_through(highest, threshold, mistakes):
    found = spam_rate(highest + [0.6] * 97, 0.02)
    assert (found.holds, found.point.threshold, found.point.false_positives) == (True, threshold, mistakes)


def test_the_interval_covers_the_true_rate_of_the_chosen_threshold():
    random = np.random.default_rng(0)
    found = [spam_rate(random.uniform(0.5, 1, 500), 0.02) for _ in range(300)]
    covered = [
        each.point.interval[0] <= 2 * (1 - each.point.threshold) <= each.point.interval[1] for each in found
    ]
    assert np.mean(covered) > 0.93
    assert np.mean([2 * (1 - each.cautious.threshold) <= 0.02 for each in found]) > 0.95


@pytest.mark.parametrize("rate", [0.3, 0.001, 1e-6])
def test_the_negatives_needed_are_just_enough(rate):
    needed = negatives_needed(rate)
    assert exact_interval(0, needed)[1] <= rate < exact_interval(0, needed - 1)[1]


def test_too_few_negatives_are_named_with_the_number_needed(evaluated):
    result = evaluated(messages(300), 0.001)
    spam = result["false_positive_rate"]["classes"]["spam"]
    (warning,) = result["warnings"]
    assert "too few negatives" in warning and "3,688" in warning and f"has {spam['negatives']}." in warning
    assert (spam["false_positives"], spam["cautious"]) == (0, None)
    assert evaluated(messages(300), 0.05)["warnings"] == []


@pytest.mark.parametrize("classes", [["ham"], ["ham", "spam"]])
def test_negatives_that_all_came_during_the_warm_up_show_nothing(evaluated, classes):
    result = evaluated(sorted(messages(300, classes), key=lambda row: row["label"]), 0.05)
    assert result["false_positive_rate"]["config_line"] is None
    assert "it has 0." in result["warnings"][0]


def test_no_line_is_given_where_mistakes_are_certain(evaluated):
    words = {name: " ".join(f"{name}{number}" for number in range(50)) for name in ("ham", "spam")}
    rows = [{"text": words[name], "label": name} for name in ["ham", "spam"] * 50]
    result = evaluated(
        rows + [{"text": words["spam"], "label": "ham"}] * 5, 0.05, '[model]\nfusion = "plain"'
    )
    assert result["false_positive_rate"]["config_line"] is None
    assert "No threshold holds 5% for 'spam'" in result["warnings"][-1]


@pytest.mark.parametrize(
    ("classes", "config", "named"),
    [
        (["spam", "ham"], "", {"spam"}),
        (["dull", "urgent"], "", {"urgent"}),
        (["a", "b", "c"], "[output]\nthresholds = { A = 1.0, unseen = 0.7 }", {"a", "unseen"}),
        (["a", "b"], '[output.routes]\nclass.a = "-"', {"a"}),
    ],
)
def test_the_line_names_the_classes_that_are_acted_on(evaluated, classes, config, named):
    found = evaluated(messages(200, classes), 0.05, config)["false_positive_rate"]
    assert set(tomllib.loads(found["config_line"])["thresholds"]) == named
    assert all(found["classes"][name]["recall"] > 0.2 for name in classes)


@pytest.mark.parametrize("rate", ["0", "1", "5", "-0.1", "nan", "inf", "0,001", "100%", "%", "", "1e-400"])
def test_a_bad_rate_is_refused(capsys, rate):
    with pytest.raises(SystemExit):
        command("evaluate", "rows.jsonl", f"--false-positive-rate={rate}")
    assert "0.001 or 0.1%" in capsys.readouterr().err
