"""Every spelling of a missing value means the same, in every call."""

import math

import numpy as np
import pandas as pd
import pytest

from streamnb import BernoulliNB, CategoricalNB, FusedClassifier, MultinomialNB
from tests.estimators.test_classifiers import every_kind, examples, trained

every_spelling = pytest.mark.parametrize(
    "missing", [None, math.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s")], ids=repr
)


@every_spelling
def test_a_missing_category_is_no_category(missing):
    values, labels = [missing, missing, "u", "v", "v"], list("aabbb")
    one, many = CategoricalNB(), CategoricalNB()
    for value, label in zip(values, labels, strict=True):
        one.learn_one({"x": value}, label)
    many.learn_many(pd.DataFrame({"x": values}, dtype=object), pd.Series(labels))
    assert [each.predict_proba_one({"x": missing})["a"] for each in (one, many)] == pytest.approx([0.4, 0.4])


@every_kind
@every_spelling
def test_a_missing_feature_is_an_absent_one(kind, missing):
    absent = [({"a": x["a"]} if row % 3 else x, y) for row, (x, y) in enumerate(examples(20))]
    gapped = [(dict.fromkeys("abc", missing) | x, y) for x, y in absent]
    frame, many = pd.DataFrame([x for x, _ in gapped], dtype=object), kind()
    many.learn_many(frame, pd.Series([y for _, y in gapped]))
    reference, one = trained(kind(), absent), trained(kind(), gapped)
    wanted = pytest.approx(reference.predict_proba_one(absent[1][0]))
    assert one.predict_proba_one(gapped[1][0]) == wanted
    assert many.predict_proba_many(frame).iloc[1].to_dict() == wanted
    one.unlearn_one(*gapped[1])
    reference.unlearn_one(*absent[1])
    assert one.predict_proba_one(gapped[0][0]) == pytest.approx(reference.predict_proba_one(gapped[0][0]))


@every_kind
@every_spelling
def test_a_missing_label_is_refused(kind, missing):
    model = kind()
    for call in (model.learn_one, model.unlearn_one):
        with pytest.raises(ValueError, match="leave an unlabelled example out"):
            call({"a": 1}, missing)
    with pytest.raises(ValueError, match="leave an unlabelled example out"):
        model.learn_many(pd.DataFrame({"a": [1, 2]}), pd.Series(["ham", missing], dtype=object))
    assert model.class_counts == {}


@every_spelling
def test_what_is_missing_inside_a_value_is_left_out(missing):
    model = FusedClassifier({"user.home.town": "category", "tags": "tokens", "p": "posterior", "v": "vector"})
    for label in "abab":
        model.learn_one({"user": {"home": {"town": label}}, "tags": [label], "v": [1, ord(label)]}, label)
    wanted = model.predict_proba_one({"tags": ["a"], "p": {"a": 0.7}})
    for user, tags in [(missing, ["a", missing]), ({"home": missing}, {"a": 1, "b": missing})]:
        event = {"user": user, "tags": tags, "p": {"a": 0.7, "b": missing}, "v": missing}
        assert model.predict_proba_one(event) == wanted
    with pytest.raises(ValueError, match="not a label"):
        FusedClassifier(classes=["a", missing])


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB])
@pytest.mark.parametrize(
    "dtype", ["Int64", "Float64", "int64[pyarrow]", pd.SparseDtype(float, math.nan)], ids=str
)
def test_nullable_and_sparse_columns(kind, dtype):
    frame, labels = pd.DataFrame({"a": [1, None, 2], "b": [None, 3, 0]}), pd.Series(list("xyx"))
    models = kind(), kind()
    for model, table in zip(models, (frame, frame.astype(dtype)), strict=True):
        model.learn_many(table, labels)
    assert models[0].predict_proba_one({"a": 1}) == models[1].predict_proba_one({"a": 1})
