"""What all five classifiers do alike, and what each makes of its features."""

import copy
import enum
import math
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, naive_bayes

from streamnb import BernoulliNB, CategoricalNB, FusedClassifier, GaussianNB, MultinomialNB

COUNTING = [MultinomialNB, BernoulliNB, CategoricalNB]
TEXTBOOK = [*COUNTING, GaussianNB]
FIELDS = {"a": "number", "b": "category", "c": "number"}
every_kind = pytest.mark.parametrize(
    "kind", [*TEXTBOOK, pytest.param(partial(FusedClassifier, FIELDS), id="FusedClassifier")]
)
Colour = enum.Enum("Colour", "RED BLUE")


def examples(count, labels=("ham", "spam"), seed=0):
    draw = random.Random(seed)
    made = []
    for number in range(count):
        side = number % len(labels)
        made.append(
            ({"a": draw.randint(0, 3) * side, "b": draw.randint(0, 2), "c": draw.random()}, labels[side])
        )
    return made


def trained(model, pairs):
    for x, y in pairs:
        model.learn_one(x, y)
    return model


def answers(model):
    return [model.predict_proba_one(x) for x, _ in examples(10, seed=1)]


def test_the_package_imports_nothing_heavy_until_a_class_is_asked_for():
    code = "import sys, streamnb; print(sorted({'numba', 'numpy', 'river'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@every_kind
def test_before_any_example_there_is_no_answer(kind):
    table = pd.DataFrame({"a": [1, 2]})
    assert (kind().predict_proba_one({"a": 1}), kind().predict_one({"a": 1})) == ({}, None)
    assert kind().predict_proba_many(table).shape == (2, 0)
    assert kind().predict_many(table).tolist() == [None, None]


@every_kind
@pytest.mark.parametrize(
    "labels", [(False, True), (7, -1), ("1", "b"), (0.5, (1, 2)), tuple(Colour), (np.int64(1), np.int64(2))]
)
def test_labels_come_back_as_given(kind, labels):
    model = trained(kind(), examples(20, labels))
    assert [(type(label), label) for label in model.classes_] == [(type(label), label) for label in labels]
    assert model.class_counts == dict.fromkeys(labels, 10)
    assert model.predict_one({"a": 3, "b": 0}) in labels


@pytest.mark.parametrize("kind", TEXTBOOK)
def test_labels_that_differ_in_python_are_different_classes(kind):
    labels = ["a", "A", " a", "", 1, "1"]
    assert trained(kind(), examples(12, labels)).classes_ == labels


@every_kind
@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda m: m.clone(include_attributes=True),
    ],
)
def test_a_copy_goes_on_as_the_original_does(kind, duplicate):
    original = trained(kind(), examples(30))
    twin, before = duplicate(original), answers(original)
    later = examples(30, ("ham", "spam", "eggs"), seed=2)
    trained(twin, later)
    assert answers(original) == before
    assert answers(twin) == answers(trained(original, later)) != before


@every_kind
def test_scoring_changes_nothing(kind):
    model = trained(kind(), examples(30))
    before = pickle.dumps(model)
    answers(model)
    model.predict_one({"a": 9, "new": 4})
    assert pickle.dumps(model) == before


@every_kind
def test_a_table_is_learned_as_its_rows_would_be(kind):
    pairs = examples(300) + examples(300, ("ham", "spam", "eggs"))
    for x, _ in pairs[::7]:
        del x["b"]
    many, one = kind(), kind()
    many.learn_many(pd.DataFrame([x for x, _ in pairs]).convert_dtypes(), pd.Series([y for _, y in pairs]))
    for x, y in pairs:
        one.predict_one(x)
        one.learn_one(x, y)
    assert answers(many) == [pytest.approx(answer, abs=1e-12) for answer in answers(one)]


@pytest.mark.parametrize("kind", [*TEXTBOOK, partial(FusedClassifier, FIELDS, fusion="plain")])
def test_what_is_unlearned_leaves_no_trace(kind):
    mistakes = [({"a": 50, "b": 9, "new": 3}, "spam"), ({"a": 1, "c": 1e6}, "eggs")]
    model = trained(kind(), examples(15) + mistakes + examples(15, seed=2))
    for x, y in mistakes:
        model.unlearn_one(x, y)
    clean = trained(kind(), examples(15) + examples(15, seed=2))
    assert answers(model) == [pytest.approx(answer, abs=1e-9) for answer in answers(clean)]
    with pytest.raises(ValueError, match="never learned"):
        model.unlearn_one({"a": 1}, "toast")


@every_kind
@pytest.mark.parametrize("two", [2.0, np.int8(2), np.float32(2), Decimal(2), "2"], ids=repr)
def test_a_number_is_the_same_in_any_type(kind, two):
    model = trained(kind(), examples(30))
    assert model.predict_proba_one({"a": two, "b": two}) == model.predict_proba_one({"a": 2, "b": 2})


@every_kind
@pytest.mark.parametrize("missing", [None, math.nan, np.float32("nan")])
def test_none_and_nan_are_missing_values(kind, missing):
    model = trained(kind(), examples(30))
    assert model.predict_proba_one({"a": 2, "b": missing}) == model.predict_proba_one({"a": 2})


@every_kind
@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ({"a": [1]}, "eggs", "`a` must be"),
        ({"fresh": 1, "a": math.inf}, "eggs", "`a` must be a finite number"),
        ({"a": 1}, None, "not a label"),
        ({"a": 1}, math.nan, "not a label"),
        ("win cash", "eggs", "takes a dictionary of features, not str"),
    ],
)
def test_a_bad_example_is_named_and_changes_nothing(kind, x, y, message):
    model = trained(kind(), examples(30))
    before = answers(model)
    with pytest.raises((ValueError, TypeError), match=message):
        model.learn_one(x, y)
    assert (answers(model), model.class_counts) == (before, {"ham": 15, "spam": 15})


def test_one_negative_count_refuses_the_whole_table():
    model = MultinomialNB()
    with pytest.raises(ValueError, match="`cash` has a negative count"):
        model.learn_many(pd.DataFrame({"cash": [1, -1]}), pd.Series(["ham", "spam"]))
    assert model.class_counts == {}


@pytest.mark.parametrize("kind", COUNTING)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"alpha": alpha}, "`alpha` must be a number above 0") for alpha in (0, -1, math.nan, "1", None)],
        ({"alpha": math.inf}, "^`alpha`"),
        ({"smoothing": "laplase"}, "did you mean `laplace`"),
        ({"smoothing": "half-instance", "alpha": 0.5}, "^`alpha` goes with"),
        ({"m": 2}, "^`m` and `p` go with"),
        ({"half_life_examples": 0}, "^`half_life_examples`"),
    ],
)
def test_a_bad_option_is_named(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(**options)


@pytest.mark.parametrize(
    ("options", "red", "blue"),
    [
        ({"alpha": np.float32(0.5)}, 2.5 / 3, 0.5 / 2),
        ({"smoothing": "laplace"}, 3 / 4, 1 / 3),
        ({"smoothing": "m-estimate", "m": 4, "p": 0.25}, 3 / 6, 1 / 5),
        ({"smoothing": "half-instance"}, 2 / 2, 0.5 / 1),
    ],
)
def test_smoothing_options_reach_the_estimates(options, red, blue):
    model = trained(CategoricalNB(**options), [({"c": "r"}, "red")] * 2 + [({"c": "b"}, "blue")])
    assert model.predict_proba_one({"c": "r"})["red"] == pytest.approx(2 * red / (2 * red + blue))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (MultinomialNB(0.3), naive_bayes.MultinomialNB(alpha=0.3)),
        (BernoulliNB(0.3, true_threshold=1), naive_bayes.BernoulliNB(alpha=0.3, binarize=1)),
        (CategoricalNB(0.3), naive_bayes.CategoricalNB(alpha=0.3)),
        (GaussianNB(), naive_bayes.GaussianNB(var_smoothing=0)),
    ],
    ids=str,
)
def test_the_answers_are_scikit_learn_s(ours, theirs):
    table, labels = datasets.load_iris(return_X_y=True)
    if isinstance(ours, CategoricalNB):
        table = np.column_stack([np.unique(column.round(), return_inverse=True)[1] for column in table.T])
    ours.learn_many(pd.DataFrame(table), pd.Series(labels))
    wanted = theirs.fit(table, labels).predict_proba(table)
    np.testing.assert_allclose(ours.predict_proba_many(pd.DataFrame(table)), wanted, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", [CategoricalNB, GaussianNB])
def test_features_that_appear_one_by_one_are_counted_from_their_first_example(kind):
    draw = random.Random(0)
    names = ["label", "id", "a.b", "", ("x", 1), *range(30)]
    pairs = [({name: draw.randint(0, 3) for name in names[: 1 + n // 2]}, n % 2) for n in range(90)]
    known_beforehand = [(dict.fromkeys(names) | x, y) for x, y in pairs]
    question = dict.fromkeys(names, 1)
    found, wanted = (trained(kind(), each).predict_proba_one(question) for each in (pairs, known_beforehand))
    assert found == pytest.approx(wanted, rel=1e-9) and found[0] != 0.5


@every_kind
def test_a_half_life_forgets(kind):
    model = trained(kind(half_life_examples=16), examples(100, ["old"]) + examples(160, ["new"]))
    assert model.class_counts["old"] < model.class_counts["new"] / 500


def test_threads_may_share_a_classifier():
    model = MultinomialNB()

    def work(thread):
        for number in range(200):
            model.learn_one({f"{thread} {number} {word}": 1 for word in range(20)}, number % 2)
            assert model.predict_one({f"{thread} {number} {word}": 9 for word in range(20)}) == number % 2

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert model.class_counts == {0: 400, 1: 400}
