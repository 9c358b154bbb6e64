"""`FusedClassifier` beside the daemon's engine."""

import doctest
import pickle
import random
from types import MappingProxyType

import numpy as np
import pytest
from sklearn import datasets

from streamnb import FusedClassifier, gamma_opt
from tests.engine.harness import Harness
from tests.support import ROOT

FIELDS = {
    "text": {"type": "text", "strip_html": True},
    "user": {"country": "category", "age": "number"},
    "tags": "tokens",
    "bert": {"type": "posterior", "prior": {"ham": 0.7, "spam": 0.3}},
}


def events(count):
    draw = random.Random(0)
    for number in range(count):
        side = number // 7 % (2 if number < 100 else 3)  # runs of one label, and a class that comes late
        event = {
            "text": f"<b>Word{draw.randint(side, side + 4)}</b> and word{draw.randint(0, 9)}",
            "user": {"country": draw.choice([side, "fr", None]), "age": str(draw.gauss(side, 1))},
            "user.age": draw.gauss(side, 1),
            "tags": {f"tag{draw.randint(side, 4)}": 1.5},
            "bert": {"HAM": draw.random() / (1 + side), "spam": draw.random()},
        }
        label = ["ham", draw.choice(["spam", " SPAM"]), "eggs"][side]
        yield {key: value for key, value in event.items() if key == "tags" or draw.random() < 0.8}, label


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fusion": "plain"},
        {"classes": ["spam", "ham", "eggs"], "half_life_examples": 40},
        {"recent_labels": False},
    ],
    ids=str,
)
def test_the_probabilities_are_the_daemon_s(options):
    harness, model = Harness({"fields": FIELDS, "model": options}), FusedClassifier(FIELDS, **options)
    harness.send(*(event | {"label": label} for event, label in events(200)))
    for (event, label), published in zip(events(200), harness.predictions, strict=True):
        found = {name.strip(): share for name, share in model.predict_proba_one(event).items()}
        assert found == pytest.approx(published["probabilities"], abs=1e-12)
        model.learn_one(event, label)


def test_training_on_rows_sorted_by_class_leaves_no_leaning_to_the_last():
    table, labels = datasets.load_iris(return_X_y=True, as_frame=True)
    model = FusedClassifier(dict.fromkeys(table, "number"))
    model.learn_many(table, labels)
    assert (model.predict_many(table) == labels).groupby(labels).mean().min() > 0.8


def test_following_recent_labels_moves_an_answer_and_scoring_still_changes_nothing():
    following, steady = FusedClassifier(), FusedClassifier(recent_labels=False)
    for model in (following, steady):
        for number in range(390):
            model.learn_one({"text": "hello"}, number // 20 % 2)
    before, first = pickle.dumps(following), following.predict_proba_one({"text": "hello"})
    assert first[1] > steady.predict_proba_one({"text": "hello"})[1]
    assert (following.predict_proba_one({"text": "hello"}), pickle.dumps(following)) == (first, before)


def test_an_explanation_adds_up_and_names_the_words():
    model = FusedClassifier()
    assert model.explain_one({"text": "win"})["status"] == "warming_up"
    for _ in range(6):
        model.learn_one({"text": "win cash"}, True)
        model.learn_one({"text": "see you"}, False)
    why = model.explain_one({"text": "WIN today"})
    assert (why["status"], why["probabilities"]) == ("ok", model.predict_proba_one({"text": "WIN today"}))
    fused = gamma_opt([list(said.values()) for said in why["sensors"].values()], list(why["prior"].values()))
    assert list(fused) == pytest.approx(list(why["probabilities"].values()))
    assert [(word["token"], word["favours"]) for word in why["tokens"]] == [("win", True)]


def test_declared_classes_have_a_probability_from_the_start_and_no_other_is_taken():
    model = FusedClassifier(classes=np.array([0, 1]))
    assert model.predict_proba_one({"text": "hello"}) == {0: 0.5, 1: 0.5}
    with pytest.raises(ValueError, match=r"'2' is not in model\.classes"):
        model.learn_one({"text": "hello"}, 2)


def test_one_class_too_many_is_refused():
    model = FusedClassifier(limits={"classes": 1})
    model.learn_one({"text": "hello"}, "a")
    with pytest.raises(ValueError, match=r"limits\.classes"):
        model.learn_one({"text": "hello"}, "b")


def test_mistakes_in_fields_and_events_are_named():
    with pytest.raises(ValueError, match="did you mean `number`"):
        FusedClassifier({"age": "numbr"})
    with pytest.raises(ValueError, match=r"what holds `user\.age` must be an object, not a string"):
        FusedClassifier({"user.age": "number"}).predict_one({"user": "ann"})
    with pytest.warns(UserWarning, match=r"none of the fields \['text'\]"):
        FusedClassifier().predict_one({"body": "hello"})


def test_the_manual_s_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testfile(str(ROOT / "docs" / "python.md"), module_relative=False, encoding="utf-8")
    assert results.attempted and not results.failed


def test_a_posterior_may_be_one_score_but_must_name_a_declared_class():
    model = FusedClassifier({"p": "posterior"}, classes=["ham", "spam"])
    assert model.predict_proba_one({"p": {"spam": 0.02}})["spam"] == pytest.approx(0.02, abs=0.01)
    with pytest.raises(ValueError, match=r"LABEL_1.*ham"):
        model.predict_one({"p": {"LABEL_1": 0.9}})


def test_what_holds_a_nested_field_is_any_mapping_or_missing():
    model = FusedClassifier({"user.kind": "category"})
    for kind in "abab":
        model.learn_one({"user": MappingProxyType({"kind": kind})}, kind)
    assert model.predict_one({"user": {"kind": "b"}}) == "b"
    for missing in (None, np.nan, np.float32("nan"), {}):
        assert model.predict_proba_one({"user": missing}) == model.predict_proba_one({})
    with pytest.raises(ValueError, match=r"what holds `user\.kind` must be an object"):
        model.predict_one({"user": 5})
