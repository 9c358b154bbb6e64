"""The shift of the prior that prompt labels bring about."""

import numpy as np
import pytest

from benchmarks.accuracy.streams import readings
from streamnb import gamma_opt
from streamnb.model.steps import LEARN, PROMPT, SCORE, UNLEARN
from tests.model.made_up import coin, in_runs, log_loss, opinions, tempered
from tests.model.rig import Rig

RUNS = in_runs(3000)
UNDECIDED = {"x": {"a": 0.5, "b": 0.5}}


def steps(labels, action=SCORE | LEARN | PROMPT):
    return [
        (action, {"x": said}, "ab"[label]) for said, label in zip(opinions(labels, 1), labels, strict=True)
    ]


def trained(**model):
    rig = tempered("x", **model)
    rig.run(steps(RUNS))
    return rig


def answers(labels, action=SCORE | LEARN | PROMPT, **model):
    return tempered("x", **model).run(steps(labels, action)).probabilities


def test_runs_are_followed():
    assert log_loss(answers(RUNS), RUNS) < 0.8 * log_loss(answers(RUNS, recent_labels=False), RUNS)


@pytest.mark.parametrize(
    ("labels", "action"),
    [(coin(3000), PROMPT), (np.arange(3000) % 2, PROMPT), (np.sort(RUNS), PROMPT), (RUNS, 0)],
    ids=["no runs", "classes that take turns", "sorted", "late labels"],
)
def test_nothing_is_shifted(labels, action):
    action |= SCORE | LEARN
    np.testing.assert_array_equal(answers(labels, action), answers(labels, action, recent_labels=False))


def test_unlabelled_events_change_no_other_answer_and_a_label_does_not_change_its_own():
    extra = (SCORE, UNDECIDED, None)
    padded = [each for step in steps(RUNS) for each in (extra, (SCORE, step[1], None), step, extra)]
    found = tempered("x").run(padded).probabilities
    np.testing.assert_array_equal(found[1::4], answers(RUNS))
    np.testing.assert_array_equal(found[2::4], answers(RUNS))


def test_a_shift_that_labels_have_left_behind_is_small_and_a_frozen_model_has_none():
    labels = coin(3000, seed=5)
    questions = steps(labels, SCORE)
    stale, frozen = (trained().run(questions, frozen=frozen).probabilities for frozen in (False, True))
    np.testing.assert_array_equal(frozen, trained(recent_labels=False).run(questions).probabilities)
    assert 0.01 < np.abs(stale - frozen).max() < 0.25
    assert log_loss(stale, labels) < log_loss(frozen, labels) + 0.1


@pytest.mark.parametrize("cause", ["withdrawal", "late label", "option", "plain"])
def test_the_shift_is_dropped(cause):
    def is_shifted(rig):
        usual, frozen = (rig.score([UNDECIDED], frozen=frozen).probabilities for frozen in (False, True))
        return (usual != frozen).any()

    rig = trained()
    assert is_shifted(rig)
    if cause == "option":
        rig = tempered("x", rig.model.dump(), recent_labels=False)
    elif cause == "plain":
        rig = Rig({"x": "posterior"}, rig.model.dump(), classes=["a", "b"])
    else:
        rig.run(steps(RUNS, UNLEARN if cause == "withdrawal" else LEARN)[-1:])
    assert not is_shifted(rig)


def test_gamma_opt_of_the_published_inputs_is_the_shifted_answer():
    scores = tempered("x").run(steps(RUNS), opinions=True, tokens=True)
    np.testing.assert_array_equal(scores.probabilities, answers(RUNS))
    np.testing.assert_allclose(
        gamma_opt(scores.fused.sensors, scores.fused.prior), scores.probabilities, 1e-9
    )


def test_batches_and_restarts_change_nothing():
    rig, found, every = tempered("x"), [], steps(RUNS)
    for start in range(0, len(every), 271):
        found += list(rig.run(every[start : start + 271]).probabilities)
        rig = tempered("x", rig.model.dump())
    np.testing.assert_array_equal(found, answers(RUNS))


def test_the_shift_ends_when_the_runs_do():
    labels = np.concatenate([RUNS, coin(15_000)])
    np.testing.assert_array_equal(answers(labels)[-2000:], answers(labels, recent_labels=False)[-2000:])


def meter(state=None, **model):
    fields = {f"x{place}": "number" for place in range(4)}
    return Rig(fields, state, fusion="tempered", classes=["a", "b"], **model)


def loss_on(rig, pairs, action=SCORE | LEARN | PROMPT):
    answers = rig.run([(action, *pair) for pair in pairs]).probabilities
    return log_loss(answers, np.array([label == "b" for _, label in pairs], int))


def test_readings_near_the_last_labelled_one_follow_it_through_a_long_run():
    pairs = readings(4000, mean_run=300)
    assert loss_on(meter(), pairs) < min(0.06, 0.3 * loss_on(meter(recent_labels=False), pairs))


@pytest.mark.parametrize("history", ["readings", "sorted"])
def test_the_last_label_of_a_history_in_long_runs_hardly_moves_unrelated_events(history):
    pairs, later = readings(3000, mean_run=300), readings(2000, mean_run=2, memory=0, seed=1)
    if history == "sorted":
        pairs = sorted(readings(3000, mean_run=2, memory=0), key=lambda pair: pair[1])
    rigs = meter(), meter(recent_labels=False)
    for rig in rigs:
        loss_on(rig, pairs)
    assert loss_on(rigs[0], later, SCORE) < 1.1 * loss_on(rigs[1], later, SCORE)


def test_batches_and_restarts_change_nothing_in_long_runs():
    rig, found, every = meter(), [], [(SCORE | LEARN | PROMPT, *pair) for pair in readings(900, mean_run=150)]
    for start in range(0, len(every), 71):
        found += list(rig.run(every[start : start + 71]).probabilities)
        rig = meter(rig.model.dump())
    np.testing.assert_array_equal(found, meter().run(every).probabilities)
