"""`StreamNBClassifier` keeps scikit-learn's conventions and works among its parts."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    estimator_checks_generator,
)

from streamnb import FusedClassifier
from streamnb.sklearn import StreamNBClassifier
from tests.analysis.support import command, messages
from tests.estimators.test_saving import daemon_s_answer

ROWS = messages(400)
TEXTS, LABELS = [row["text"] for row in ROWS], np.array([row["label"] for row in ROWS])


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_scikit_learn_s_checks():
    checks = list(estimator_checks_generator(StreamNBClassifier()))
    assert len(checks) > 40
    for estimator, check in checks:
        if "array_api" not in repr(check):  # it needs SciPy to be started in another mode
            check(estimator)


def test_scikit_learn_s_check_of_column_names():
    check_dataframe_column_names_consistency("StreamNBClassifier", StreamNBClassifier())


def test_it_is_the_same_model_on_every_shape_of_text():
    fused = FusedClassifier(recent_labels=False)
    fused.learn_many(pd.DataFrame({"text": TEXTS}), pd.Series(LABELS))
    wanted = fused.predict_proba_many(pd.DataFrame({"text": [TEXTS[0], None]}))[["ham", "spam"]].to_numpy()
    shapes = [
        list,
        pd.Series,
        lambda texts: np.array(texts, object),
        lambda texts: pd.Series(texts, dtype="string", index=range(5, 5 + len(texts))),
        lambda texts: pd.DataFrame({"text": texts}),
        lambda texts: [{"text": text} for text in texts],
    ]
    for shape in shapes:
        model = StreamNBClassifier(shuffle=False).fit(shape(TEXTS), LABELS)
        for other in (shape, list):
            assert model.predict_proba(other([TEXTS[0], pd.NA])) == pytest.approx(wanted)


@pytest.mark.parametrize("steps", [[], [CountVectorizer()], [HashingVectorizer(norm=None)]])
def test_cross_validation_of_a_pipeline_on_texts(steps):
    assert cross_val_score(make_pipeline(*steps, StreamNBClassifier()), TEXTS, LABELS, cv=2).min() > 0.8


def test_a_grid_search_on_numbers_that_are_sorted_by_class():
    X, y = datasets.load_iris(return_X_y=True)
    grid = {"streamnbclassifier__fusion": ["plain", "tempered"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), StreamNBClassifier()), grid, cv=3).fit(X, y)
    assert search.cv_results_["mean_test_score"].min() > 0.92
    assert (pickle.loads(pickle.dumps(search)).predict_proba(X) == search.predict_proba(X)).all()


def test_sorted_rows_fit_as_well_as_mixed_ones():
    def loss(order, **options):
        model = StreamNBClassifier(**options).fit(np.array(TEXTS)[order], LABELS[order])
        later = messages(400, seed=1)
        return log_loss([row["label"] for row in later], model.predict_proba([row["text"] for row in later]))

    by_class = LABELS.argsort()
    assert loss(by_class) < 1.15 * loss(np.arange(400), shuffle=False) < loss(by_class, shuffle=False)


def frame():
    random = np.random.default_rng(0)
    columns = {
        "id": range(400),
        "body": TEXTS,
        "age": pd.array([None, *random.integers(90, size=399)], "Int64"),
        "town": random.choice(["a", "b", None], 400),
        "zone": pd.Categorical(random.integers(5, size=400)),
        "is_new": random.random(400) < 0.5,
        "tags": [np.array(["x", "y"][: row % 3]) for row in range(400)],
        "user": [{"score": random.normal(), "plan": "free"} for _ in range(400)],
        "sent": pd.date_range("2026-01-01", periods=400),
    }
    return pd.DataFrame(columns)


def test_a_frame_s_types_are_inferred_and_what_is_left_out_is_named():
    with pytest.warns(UserWarning, match="left out of the model: 'id' .*, 'sent' "):
        model = StreamNBClassifier().fit(frame(), LABELS)
    assert model.fields_ == {
        "body": "text",
        "age": "number",
        "tags": "tokens",
        "user.score": "number",
        **dict.fromkeys(["town", "zone", "is_new", "user.plan"], "category"),
    }
    assert model.score(frame(), LABELS) > 0.85
    assert clone(model).fields is None


def test_declared_fields_choose_a_frame_s_columns_and_name_an_array_s():
    assert StreamNBClassifier({"body": "text"}).fit(frame(), LABELS).score(frame(), LABELS) > 0.85
    X, y = datasets.make_blobs(60, centers=[(-5, 1), (5, 1)], random_state=0)
    for fields, event in [({"a": "number", "b": "number"}, {"a": 5}), ({"v": "vector"}, {"v": [5, 1]})]:
        assert StreamNBClassifier(fields).fit(X, y).model_.predict_one(event) == 1


def test_the_sign_of_a_scaled_number_counts_beside_sparse_words():
    table = pd.DataFrame({"text": TEXTS, "size": [1, 3] * 200})
    columns = [(CountVectorizer(), "text"), (StandardScaler(), ["size"])]
    model = make_pipeline(make_column_transformer(*columns, sparse_threshold=1), StreamNBClassifier())
    assert cross_val_score(model, table, table["size"], cv=2).min() > 0.95


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_numbers_get_one_answer_whether_they_come_sparse_or_dense(stored, tmp_path):
    X, y = datasets.load_iris(return_X_y=True)
    model = StreamNBClassifier().fit(stored(X), y)
    model.save(tmp_path / "a.model")
    for each in (model, StreamNBClassifier.load(tmp_path / "a.model")):
        assert (each.predict_log_proba(sparse.csr_array(X)) == np.log(model.predict_proba(X))).all()
        assert (each.predict_proba(X) == model.predict_proba(X)).all()


@pytest.mark.parametrize(
    ("column", "field"),
    [
        (pd.Series([text.split()[: 6 + row % 3] for row, text in enumerate(TEXTS)]), "tokens"),
        (
            pd.Series(
                list(np.random.default_rng(0).normal((LABELS == "spam")[:, None] - 0.5, size=(400, 8)))
            ),
            "vector",
        ),
        (
            pd.cut(pd.Series(LABELS == "spam", dtype=float).mask(np.arange(400) == 0), 2).to_frame(),
            "category",
        ),
    ],
)
def test_a_column_of_lists_or_of_intervals_gets_its_field(column, field):
    X = column.rename("x") if column.ndim == 1 else column.set_axis(["x"], axis=1)
    model = StreamNBClassifier().fit(X, LABELS)
    assert model.fields_ == {"x": field} and model.score(X, LABELS) > 0.8


@pytest.mark.parametrize(
    "options", [{"tenant": "x0"}, {"fields": {"x2": "number"}}, {"fields": {"x1": "number", "x3": "number"}}]
)
def test_a_loaded_model_takes_an_array_with_columns_that_are_no_fields(options, tmp_path):
    X, y = datasets.load_iris(return_X_y=True)
    X[:, 0] = np.arange(len(X)) % 3
    model = StreamNBClassifier(**options).fit(X, y)
    model.save(tmp_path / "a.model")
    loaded = StreamNBClassifier.load(tmp_path / "a.model")
    assert loaded.predict_proba(X) == pytest.approx(model.predict_proba(X), abs=1e-12)


def test_a_model_with_no_classes_is_not_loaded_as_fitted(tmp_path):
    FusedClassifier().save(tmp_path / "a.model")
    with pytest.raises(ValueError, match="has no classes yet"):
        StreamNBClassifier.load(tmp_path / "a.model")


def test_partial_fit_adds_up_to_fit_and_takes_new_classes():
    whole, parts = StreamNBClassifier(shuffle=False).fit(TEXTS, LABELS), StreamNBClassifier(shuffle=False)
    for rows in (slice(1), slice(1, 150), slice(150, None)):
        parts.partial_fit(TEXTS[rows], LABELS[rows])
    assert (parts.predict_proba(TEXTS) == whole.predict_proba(TEXTS)).all()
    parts.partial_fit(["new words"] * 20, ["a longer name"] * 20)
    assert parts.classes_.tolist() == ["a longer name", "ham", "spam"]
    assert parts.predict(["new words"]).tolist() == ["a longer name"]


def test_declared_classes_have_a_column_from_the_start_and_no_other_is_taken():
    model = StreamNBClassifier().partial_fit(["a"], [2], classes=[2, 1])
    assert model.predict_proba(["a"]).shape == (1, 2)
    with pytest.raises(ValueError, match=r"'3' is not in model\.classes"):
        model.partial_fit(["a", "b"], [1, 3])
    assert (model.classes_.tolist(), model.model_.class_counts) == ([1, 2], {1: 0, 2: 1})


@pytest.mark.parametrize(
    ("fields", "X", "y", "message"),
    [
        (None, "one text", ["a"], "put one str in a list"),
        (None, ["a", "b"], ["a", pd.NA], "<NA> is not a label"),
        (None, ["a", "b"], ["a", np.nan], "nan is not a label"),
        (None, ["a", "b"], pd.Series([1, None], dtype="Int64"), "is not a label"),
        (None, ["a", "b"], ["Spam", "spam"], "are one class"),
        (None, ["a", 5], ["a", "b"], "`text` must be a string.*\nThe value is 5"),
        (None, [[1.0], [np.inf]], ["a", "b"], "`x0` must be a finite number"),
        (None, pd.DataFrame({"id": [1, 2]}), ["a", "b"], "no column to learn from"),
        ({"txet": "text"}, pd.DataFrame({"text": ["a"]}), ["a"], r"no column for the fields \['txet'\]"),
    ],
)
def test_bad_input_is_named(fields, X, y, message):
    with pytest.raises(ValueError, match=message):
        StreamNBClassifier(fields).fit(X, y)


def test_it_is_saved_for_the_daemon_and_loaded_again(tmp_path):
    texts, is_spam = pd.Series(TEXTS, name="body"), pd.Series(LABELS == "spam", dtype="boolean")
    model = StreamNBClassifier().fit(texts, is_spam)
    model.save(tmp_path / "a.model", config=tmp_path / "a.toml")
    said = daemon_s_answer(tmp_path / "a.model", {"body": TEXTS[0]}, (tmp_path / "a.toml").read_text())
    assert model.predict_proba(TEXTS[:1])[0] == pytest.approx([said["false"], said["true"]], abs=1e-12)
    loaded = StreamNBClassifier.load(tmp_path / "a.model")
    assert loaded.classes_.dtype == bool
    assert (loaded.predict_proba(texts.to_frame()) == model.predict_proba(texts)).all()


def test_tenants_go_to_the_daemon_and_come_back(tmp_path):
    table = pd.DataFrame({"text": TEXTS, "account": pd.array([1, 2, None, 3] * 100, "Int64")})
    own = pd.DataFrame({"text": ["our weekly newsletter"] * 20, "account": [1, 2] * 10})
    model = StreamNBClassifier(tenant="account").fit(table, LABELS).partial_fit(own, ["spam", "ham"] * 10)
    assert (model.fields_, model.predict(own[:2]).tolist()) == ({"text": "text"}, ["spam", "ham"])
    path, state = tmp_path / "a.model", ["--state", tmp_path / "state"]
    model.save(path, config=tmp_path / "a.toml")
    command("model", "import", path, *state, "--config", tmp_path / "a.toml")
    command("model", "export", path, *state)
    loaded = StreamNBClassifier.load(path)
    assert clone(loaded).tenant == loaded.model_.clone().tenant == "account"
    for other in (loaded, pickle.loads(pickle.dumps(model))):
        assert other.predict_proba(own) == pytest.approx(model.predict_proba(own), abs=1e-12)
    said = daemon_s_answer(path, {"text": own.text[0], "account": "1"}, (tmp_path / "a.toml").read_text())
    assert said["spam"] == pytest.approx(model.predict_proba(own)[0, 1], abs=1e-12)
    with pytest.raises(ValueError, match=r"no column for the tenant \['account'\]"):
        clone(model).fit(TEXTS, LABELS)


def test_scikit_learn_is_needed_by_this_estimator_alone():
    program = """if True:
        import sys, streamnb
        streamnb.FusedClassifier
        assert not {"sklearn", "pandas"} & set(sys.modules)
        sys.modules["sklearn"] = None
        import streamnb.sklearn
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.rstrip().endswith('run pip install ".[sklearn]"')
