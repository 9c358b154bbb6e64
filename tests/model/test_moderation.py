"""Answers to events that are far from labels that repeat each other."""

import numpy as np
import pytest

from benchmarks.accuracy.scoring import columns_of, figures, model_for, naive_bayes_alone, steps_of, streamnb
from benchmarks.accuracy.streams import numeric, readings, shuffled
from streamnb import gamma_opt
from streamnb.errors import StateError
from streamnb.model.model import Model
from streamnb.model.steps import LEARN, SCORE, Steps
from tests.model.fusion_twin.fusion import Step
from tests.model.rig import Rig, assert_close
from tests.model.test_fusion_twin import action_of, run_and_record, twin_of

READINGS = numeric("readings", readings(6000, mean_run=200, seed=5))


def answers_with_and_without(stream, trained=4000):
    """To the rest of a stream, from a model that has learned its start, and from one that has no sums."""
    model, columns, (rows, _, labels, epochs) = model_for(stream), columns_of(stream), steps_of(stream)
    actions = np.where(rows < trained, LEARN, SCORE)
    scores = model.run(columns, Steps(rows, actions, labels, epochs), opinions=True)
    state = model.dump()
    del state.arrays["fusion.correlation"]
    later = Steps(*(each[trained:] for each in (rows, actions, labels, epochs)))
    return scores, Model.load(model._config, state).run(columns, later).probabilities


def test_late_labels_on_correlated_readings_cost_less_than_they_do_naive_bayes():
    answers = streamnb(READINGS, label_delay=500)
    with naive_bayes_alone():
        alone = streamnb(READINGS, label_delay=500)
    assert figures(answers, READINGS.labels).log_loss < figures(alone, READINGS.labels).log_loss


def test_answers_are_less_sure_of_the_same_class_and_are_gamma_opt_of_the_opinions():
    scores, plain = answers_with_and_without(READINGS)
    answers, labels = scores.probabilities, READINGS.labels[4000:]
    assert (answers.argmax(axis=1) == plain.argmax(axis=1)).all()
    assert (answers.max(axis=1) <= plain.max(axis=1) + 1e-12).all()
    assert figures(answers, labels).log_loss < 0.9 * figures(plain, labels).log_loss
    opinions = [each for each in scores.fused.sensors[-1] if not np.isnan(each).any()]
    np.testing.assert_allclose(gamma_opt(opinions, scores.fused.prior[-1]), answers[-1], atol=1e-9)


def test_unrelated_events_are_left_alone():
    scores, plain = answers_with_and_without(shuffled(READINGS))
    assert (scores.probabilities == plain).all()


def test_a_rare_class_is_not_raised_past_its_share():
    rows = [row | {"label": "ab"[number % 500 < 25]} for number, row in enumerate(READINGS.rows)]
    scores, plain = answers_with_and_without(READINGS._replace(rows=rows))
    assert scores.probabilities[:, 1].max(where=plain[:, 1] < 0.05, initial=0) <= 0.05 + 1e-9
    assert (scores.probabilities[:, 1] > 1.5 * plain[:, 1]).any()


@pytest.mark.parametrize("is_prompt", [False, True])
def test_it_equals_its_twin_and_outlasts_a_restart(is_prompt):
    rig = Rig(READINGS.fields, fusion="tempered", classes=["a", "b", "c"])
    twin, examples = twin_of(rig), readings(700, mean_run=30, memory=0.97, seed=1)
    steps = [
        (Step(label if event["x0"] < 1 else "c", True, number < 600, prompt=is_prompt), event)
        for number, (event, label) in enumerate(examples)
    ]
    for label in "abc":
        twin.add_class(label, is_declared=True)
    for batch in (steps[:450], steps[450:]):
        actions = [(action_of(step), event, step.label) for step, event in batch]
        scores, inputs = run_and_record(rig, actions, False)
        for (step, _), given, row in zip(batch, inputs, scores.probabilities, strict=True):
            assert_close(rig.named(row), twin.step(step, *given)[0], 1e-9)
        rig.model = Model.load(rig.config, rig.model.dump())
    assert twin.moderation.moderated(np.array([0.0, -9.0]), np.zeros(2), 0.0, False)[1] > -8.5


def test_damaged_sums_are_refused():
    model = model_for(READINGS)
    state = model.dump()
    state.arrays["fusion.correlation"][:] = -1
    with pytest.raises(StateError, match="correlation"):
        Model.load(model._config, state)
