"""Bernoulli's sum over absent words, past the sizes at which rare words leave the histogram."""

import random

import numpy as np

from streamnb.config import parse_config
from streamnb.model.model import Model
from streamnb.model.steps import LEARN, SCORE, UNLEARN, Steps

WORDS = 300
CONFIG = parse_config(
    {
        "fields": {"words": {"type": "tokens", "models": ["bernoulli"], "alpha": 0.5}},
        "model": {"classes": ["a", "b"], "fusion": "plain"},
    }
)


def posterior_by_walking_the_vocabulary(having, documents, words):
    known = having.sum(axis=0) > 0
    chances = (having + 0.5) / (documents[:, None] + 1)
    is_present = np.isin(np.arange(WORDS), words)
    logs = np.log(np.where(is_present, chances, 1 - chances))[:, known].sum(axis=1) + np.log(documents)
    return np.exp(logs - np.logaddexp.reduce(logs))


def carry_out(model, examples, action):
    labels = np.array([label for _, label in examples])
    steps = Steps(np.arange(len(labels)), np.full(len(labels), action), labels, np.zeros_like(labels))
    return model.run({"words": [list(map(str, words)) for words, _ in examples]}, steps).probabilities


def test_it_stays_exact_as_classes_grow_shrink_and_are_reloaded():
    draw = random.Random(0)
    examples = [
        ([word for word in range(WORDS) if draw.random() < 3 / (3 + word + label)], label)
        for label in draw.choices([0, 1], k=6000)
    ]
    model, size = Model(CONFIG), 0
    for wanted in (100, 600, 6000, 3100, 2900, 1000, 4000, 300, 20, 700):
        low, high = sorted((size, wanted))
        carry_out(model, examples[low:high], LEARN if wanted > size else UNLEARN)
        size = wanted
        having = np.zeros((2, WORDS))
        for words, label in examples[:size]:
            having[label, words] += 1
        documents = np.bincount([label for _, label in examples[:size]])
        probes = examples[-5:]
        expected = [posterior_by_walking_the_vocabulary(having, documents, words) for words, _ in probes]
        found = carry_out(model, probes, SCORE)
        np.testing.assert_allclose(found, expected, rtol=1e-10)
        assert carry_out(Model.load(CONFIG, model.dump()), probes, SCORE).tobytes() == found.tobytes()
