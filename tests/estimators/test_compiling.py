"""The notice of compiling."""

import numba
from numba.core import event

from streamnb import FusedClassifier
from streamnb.estimators.compiling import CompileNotice
from streamnb.model.model import Model


def test_it_is_given_once_and_only_when_a_classifier_compiles(monkeypatch, caplog):
    def compile_something():
        numba.njit(lambda: 1)()

    model, run = FusedClassifier(), Model.run
    model.learn_one({"text": "a"}, "a")
    model.predict_one({"text": "a"})
    monkeypatch.setitem(event._registered, "numba:compile", [CompileNotice()])
    caplog.clear()
    model.predict_one({"text": "a"})
    compile_something()
    assert caplog.messages == []
    monkeypatch.setattr(Model, "run", lambda *args, **options: compile_something() or run(*args, **options))
    for _ in range(2):
        model.predict_one({"text": "a"})
    assert [(each.levelname, "is compiling" in each.message) for each in caplog.records] == [
        ("WARNING", True)
    ]


def test_the_classifiers_listen_for_it():
    assert any(isinstance(each, CompileNotice) for each in event._registered["numba:compile"])
