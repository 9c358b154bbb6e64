"""The sensors that count, against the reference and against scikit-learn."""

import random
import re

import numpy as np
import pytest
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer

from streamnb.model.features.normalise import split_words
from tests.model import reference
from tests.model.reference import half_instance, lidstone, m_estimate
from tests.model.rig import Rig, assert_close, of
from tests.support import shared_rows

SMOOTHINGS = {
    "by default": ({}, lidstone(1), None),
    "laplace": ({"smoothing": "laplace"}, lidstone(1), None),
    "lidstone": ({"smoothing": "lidstone", "alpha": 0.2}, lidstone(0.2), None),
    "alpha alone": ({"alpha": 1e-6}, lidstone(1e-6), None),
    "m-estimate": ({"smoothing": "m-estimate"}, m_estimate(), None),
    "m": ({"smoothing": "m-estimate", "m": 3}, m_estimate(3), None),
    "m and p": ({"smoothing": "m-estimate", "m": 3, "p": 0.1}, m_estimate(3, 0.1), m_estimate(3, 0.9)),
    "half-instance": ({"smoothing": "half-instance"}, half_instance, None),
}
every_smoothing = pytest.mark.parametrize(
    ("options", "estimate", "absent"), SMOOTHINGS.values(), ids=SMOOTHINGS
)


def documents(count, seed=0):
    """Words of very different frequencies, one of them in every document of a class; and some gaps."""
    draw = random.Random(seed)
    pairs = [(["always", "w1"], label) for label in "abc"]
    while len(pairs) < count:
        side = draw.choice([0, 0, 0, 1, 1, 2])
        words = [f"w{int(draw.paretovariate(0.6)) + side}" for _ in range(draw.randint(0, 12))]
        pairs.append((None if draw.random() < 0.05 else words + ["always"] * (side == 0), "abc"[side]))
    return pairs


def assert_follows(field, pairs, expect):
    """At sampled points of a stream, each answer is the reference's on what came before it."""
    rig = Rig({"x": field})
    probabilities = rig.stream(of("x", pairs)).probabilities
    points = [point for point in [*range(3, 15), *range(15, len(pairs), 23)] if pairs[point][0] is not None]
    for point in points:
        assert_close(rig.named(probabilities[point]), expect(pairs[:point], pairs[point][0]))


@every_smoothing
def test_multinomial(options, estimate, absent):
    field = {"type": "tokens", "models": ["multinomial"], **options}
    assert_follows(field, documents(300), lambda pairs, bag: reference.multinomial(pairs, bag, estimate))


@every_smoothing
def test_bernoulli(options, estimate, absent):
    field = {"type": "tokens", "models": ["bernoulli"], **options}
    assert_follows(
        field, documents(300), lambda pairs, bag: reference.bernoulli(pairs, bag, estimate, absent)
    )


@every_smoothing
def test_categorical(options, estimate, absent):
    pairs = [(words[-1] if words else None, label) for words, label in documents(300)]
    field = {"type": "category", "models": ["categorical"], **options}
    assert_follows(field, pairs, lambda before, value: reference.categorical(before, value, estimate))


@pytest.mark.parametrize("tfidf", [False, True])
def test_multinomial_on_counts_that_are_large_or_fractions(tfidf):
    draw = random.Random(0)
    pairs = [
        ({word: draw.choice([0.01, 0.5, 1, 2, 3, 12.5]) for word in words} if words else None, label)
        for words, label in documents(200)
    ]
    field = {"type": "tokens", "models": ["multinomial"], "tfidf": tfidf}
    assert_follows(field, pairs, lambda before, bag: reference.multinomial(before, bag, lidstone(1), tfidf))


def test_bernoulli_stays_exact_while_labels_are_withdrawn():
    pairs = documents(400)
    rig = Rig({"x": {"type": "tokens", "models": ["bernoulli"]}}).learn(of("x", pairs))
    while len(pairs) > 40:
        rig.unlearn(of("x", pairs[3::3]))
        del pairs[3::3]
        assert_close(rig.answer(x=["w1", "w4"]), reference.bernoulli(pairs, ["w1", "w4"], lidstone(1)))


def test_a_category_may_be_one_hot_coded_for_bernoulli():
    pairs = [("red", "a"), ("red", "a"), ("blue", "a"), ("green", "b"), ("red", "b")]
    rig = Rig({"x": {"type": "category", "models": ["bernoulli"]}}).learn(of("x", pairs))
    coded = [([value], label) for value, label in pairs]
    assert_close(rig.answer(x="green"), reference.bernoulli(coded, ["green"], lidstone(1)))


def test_plain_fusion_is_gamma_opt_of_the_sensors_that_are_present():
    pairs = documents(100)
    colours = [(random.Random(n).choice(["red", label, None]), label) for n, (_, label) in enumerate(pairs)]
    rig = Rig({"x": {"type": "tokens", "alpha": 1}, "colour": {"type": "category", "alpha": 1}})
    rig.learn(
        ({"x": x, "colour": colour}, label) for (x, label), (colour, _) in zip(pairs, colours, strict=True)
    )
    words = [
        model(pairs, ["w2", "w3"], lidstone(1)) for model in (reference.multinomial, reference.bernoulli)
    ]
    colour, prior = reference.categorical(colours, "b", lidstone(1)), reference.shares(pairs)
    assert_close(rig.answer(x=["w2", "w3"], colour="b"), reference.fused([*words, colour], prior))
    assert_close(rig.answer(x=["w2", "w3"]), reference.fused(words, prior))
    assert_close(rig.answer(), prior)


@pytest.mark.parametrize("kind", ["text", "tokens"])
@pytest.mark.parametrize(
    ("model", "peer"), [("multinomial", naive_bayes.MultinomialNB), ("bernoulli", naive_bayes.BernoulliNB)]
)
def test_on_real_messages_the_answers_are_scikit_learn_s(model, peer, kind):
    rows = shared_rows("sms_spam")
    split = split_words if kind == "text" else re.compile(r"\w+").findall
    words, labels = [split(row["text"]) for row in rows], [row["label"] for row in rows]
    values = [row["text"] for row in rows] if kind == "text" else words
    rig = Rig({"x": {"type": kind, "models": [model], "alpha": 0.5}}, classes=["ham", "spam"])
    probabilities = rig.stream(of("x", zip(values, labels, strict=True))).probabilities
    counts = CountVectorizer(analyzer=list).fit_transform(words)
    for point in [3, 4, 10, 100, *range(511, len(rows), 250), len(rows) - 1]:
        known = counts[:, counts[:point].getnnz(axis=0) > 0]
        wanted = peer(alpha=0.5).fit(known[:point], labels[:point]).predict_log_proba(known[point])
        np.testing.assert_allclose(np.log(probabilities[point]), wanted[0], rtol=0, atol=1e-9)
