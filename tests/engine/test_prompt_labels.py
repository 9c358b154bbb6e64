"""A label is prompt only if it comes before any later event, and only prompt labels shift the prior."""

import random

import pytest

from tests.engine.harness import Harness, event, label


def labels_in_runs(count=300):
    draw, names = random.Random(0), ["ham"]
    while len(names) < count:
        names.append(draw.choice(["ham", "spam"]) if draw.random() < 0.15 else names[-1])
    return names


def inline(number, name):
    return [event(number, label=name)]


def straight_after(number, name):
    return [event(number), label(number, name)]


def after_another_event(number, name):
    return [event(number), event(f"after {number}"), label(number, name)]


def predictions(deliver, recent_labels):
    harness = Harness({"model": {"classes": ["ham", "spam"], "recent_labels": recent_labels}})
    harness.send(*(each for number, name in enumerate(labels_in_runs(), 1) for each in deliver(number, name)))
    assert sum(harness.counts.values()) == len(labels_in_runs())
    return harness.predictions


@pytest.mark.parametrize(
    ("deliver", "is_prompt"), [(inline, True), (straight_after, True), (after_another_event, False)]
)
def test_only_prompt_labels_shift_the_prior(deliver, is_prompt):
    is_shifted = predictions(deliver, recent_labels=True) != predictions(deliver, recent_labels=False)
    assert is_shifted == is_prompt
