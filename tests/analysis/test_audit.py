import numpy as np
import pytest

from streamnb.analysis.audit import audit, audit_findings
from streamnb.errors import UsageError
from tests.analysis.support import command, json_of, messages, normal_pairs, rows_of, without, write_rows
from tests.analysis.test_dependence import worked_example
from tests.support import shared_path


@pytest.fixture
def audited(tmp_path):
    def run(rows, fields=None):
        arguments = [write_rows(tmp_path / "rows.jsonl", rows)]
        if fields:
            (tmp_path / "config.toml").write_text("[fields]\n" + "\n".join(fields))
            arguments += ["--config", tmp_path / "config.toml"]
        return json_of("audit", *arguments)

    return run


def gaussians(*names):
    return [f'{name} = {{ type = "number", models = ["gaussian"] }}' for name in names]


def across_fields(result):
    return [pair for pair in result["pairs"] if len({name.split(".")[0] for name in pair["sensors"]}) == 2]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_independent_fields_of_every_type_give_nothing(audited, classes, is_sorted):
    texts = messages(3000, [f"c{number}" for number in range(classes)])
    labels, random = np.array([int(row["label"][1]) for row in texts]), np.random.default_rng(1)
    rows = rows_of(
        labels,
        reading=random.normal(labels, 1),
        noise=random.normal(size=3000),
        colour=np.char.mod("k%d", random.binomial(3, 0.2 + 0.15 * labels)),
        idle=random.choice(list("abc"), 3000),
        constant=np.full(3000, "same"),
        text=np.array([row["text"] for row in texts]),
    )
    pairs = across_fields(audited(sorted(rows, key=lambda row: row["label"]) if is_sorted else rows))
    assert len(pairs) > 40
    assert {(pair["dependence"], pair["redundant"], pair["decisions_changed"]) for pair in pairs} == {
        ("none", False, 0)
    }


def test_a_duplicated_sensor_is_flagged_and_no_other(audited):
    labels, first, second = normal_pairs(6000, 0, 0, prior=0.25)
    result = audited(rows_of(labels, a=first, b=second, copy=3 * first + 1), gaussians("a", "b", "copy"))
    worst, *others = result["pairs"]
    assert (worst["sensors"], worst["redundant"]) == (["a.gaussian", "copy.gaussian"], True)
    assert 0.02 < worst["decisions_changed"] < 0.2  # a share: counted twice, it outvotes the prior too soon
    assert [pair["redundant"] for pair in others] == [False, False]
    assert result["advice"][1].startswith("a.gaussian and copy.gaussian repeat each other, and it changes")


@pytest.mark.parametrize("errors", [0, 0.3])
def test_a_duplicated_category_is_flagged_despite_its_ties(audited, errors):
    labels, *_ = normal_pairs(1000, 0, 0)
    values = np.char.mod("k%d", labels ^ (np.random.default_rng(1).random(1000) < errors))
    (pair,) = audited(rows_of(labels, a=values, b=values))["pairs"]
    assert (pair["redundant"], pair["decisions_changed"]) == (True, 0)


def test_close_fields_whose_gap_tells_the_class_are_not_redundant(audited):
    labels, first, second = normal_pairs(6000, 0.97, 0.97)
    (pair,) = audited(rows_of(labels, a=first, b=second - 0.5 * labels), gaussians("a", "b"))["pairs"]
    assert pair["correlation"] > 0.9
    assert not pair["redundant"]


@pytest.mark.parametrize(("outside", "kind", "harmful"), [(0.8, "equal", False), (-0.8, "unequal", True)])
def test_equal_and_unequal_dependence(audited, outside, kind, harmful):
    labels, first, second = normal_pairs(6000, 0.8, outside, shift=0.6)
    (pair,) = audited(rows_of(labels, a=first, b=second), gaussians("a", "b"))["pairs"]
    assert (pair["dependence"], pair["redundant"]) == (kind, False)
    assert (pair["decisions_changed"] > 0.02) == harmful


def test_fields_that_tell_the_class_only_together(audited):
    first, second = np.random.default_rng(0).integers(0, 2, (2, 2000))
    result = audited(rows_of(first ^ second, a=first, b=second))
    (pair,) = result["pairs"]
    assert pair["dependence"] == "unequal"
    assert pair["decisions_changed"] > 0.2
    assert "of the decisions that those two would make alone" in result["advice"][1]


def test_the_worked_example_from_a_file(audited):
    labels, first, second = worked_example(60_000)
    (pair,) = audited(rows_of(labels, w1=first, w2=second))["pairs"]
    assert (pair["decisions_changed"], pair["redundant"]) == (0, False)
    assert pair["distance_bound"] == pytest.approx(0.115, abs=0.002)
    # The rarer class is audited, and both words favour it: so the ratios are inverted.
    ratios = 1 / np.array(pair["classes"]["c0"]["ratio"])
    assert ratios == pytest.approx(np.array([[0.964, 1.040], [0.991, 1.110]]), abs=0.05)


def test_label_messages_give_what_labelled_events_do(audited):
    rows = messages(400)
    assert audited(without(rows, "label") + without(rows, "text"))["pairs"] == audited(rows)["pairs"]


def test_over_the_limits_it_samples_keeps_the_most_alike_and_says_so(audited, monkeypatch):
    monkeypatch.setattr("streamnb.analysis.audit.pairs.MAX_PAIRS", 1)
    monkeypatch.setattr(audit_findings, "MAX_PAIRS", 1)
    monkeypatch.setattr(audit, "MAX_EVENTS", 500)
    monkeypatch.setattr("streamnb.analysis.audit.trials.MAX_ROWS", 1000)
    labels, first, second = normal_pairs(2000, 0, 0)
    result = audited(rows_of(labels, a=first, b=second, c=second), gaussians("a", "b", "c"))
    assert [pair["sensors"] for pair in result["pairs"]] == [["b.gaussian", "c.gaussian"]]
    assert result["learned"] + result["heard"] == 500
    assert result["notes"] == [
        "The pairs are from a sample of the file's 2,000 labelled events.",
        "Changes were tried on the file's first 1,024 rows.",
        "Of 3 pairs, the 1 most correlated were audited.",
    ]


def test_sensors_that_never_meet_make_no_pair(audited):
    labels, first, _ = normal_pairs(400, 0, 0)
    rows = rows_of(labels[:200], a=first[:200]) + rows_of(labels[200:], b=first[200:])
    assert audited(rows, gaussians("a", "b"))["pairs"] == []
    assert audited(rows[:200], gaussians("a"))["pairs"] == []


@pytest.mark.parametrize("rows", [messages(20), messages(200, ["only"])])
def test_too_little_to_audit(audited, rows):
    with pytest.raises(UsageError, match="needs two classes with 30"):
        audited(rows)


def test_word_sensors_repeat_each_other_on_real_text():
    lines = command("audit", shared_path("sms_spam.jsonl.gz")).splitlines()
    assert lines[0].startswith("Keep your config.")
    assert "what `streamnb init` would propose" in lines[1]
    assert any("repeat each other by design" in line for line in lines[-2:])
