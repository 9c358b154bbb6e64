"""A classifier that the release pickled loads, and goes on predicting and learning as it did there."""

import gzip
import pickle

import pytest

import streamnb
from tests.release.going_on import (
    EXACT,
    FIXTURES,
    NUMBERS_AFTER,
    assert_agree,
    go_on_from_classifier,
    released,
)
from tests.release.samples import CLASSIFIERS


def unpickled(name):
    return pickle.loads(gzip.decompress((FIXTURES / f"{name}.pickle.gz").read_bytes()))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_it_goes_on_as_in_the_release(name):
    wanted, found = released("pickles")[name], go_on_from_classifier(unpickled(name), CLASSIFIERS[name][2])
    assert found["class_counts"] == pytest.approx(wanted["class_counts"], rel=EXACT)
    assert_agree(NUMBERS_AFTER, found["probabilities"], wanted["probabilities"], name != "fused_default")


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_it_can_be_cloned_and_pickled_again(name):
    class_name, arguments, form = CLASSIFIERS[name]
    classifier = unpickled(name)
    clone, copy = classifier.clone(), pickle.loads(pickle.dumps(classifier))
    assert type(clone) is getattr(streamnb, class_name)
    assert {argument: getattr(clone, argument) for argument in arguments} == arguments
    assert go_on_from_classifier(copy, form) == go_on_from_classifier(classifier, form)
