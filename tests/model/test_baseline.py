"""A model that gains residual counts and a forest mixes its answers with those that it would have given."""

import json
from itertools import pairwise
from math import exp, log

import numpy as np
import pytest

from benchmarks.accuracy.scoring import naive_bayes_alone
from streamnb import gamma_opt
from streamnb.config import parse_config
from streamnb.errors import StateError
from streamnb.model.dropping import drop_class
from streamnb.model.model import Model
from streamnb.model.steps import COUNTS_ONLY, LEARN, SCORE
from tests.engine.harness import Harness
from tests.model.rig import Rig, assert_normalised, assert_same_state
from tests.model.streams import EVERY_FIELD, examples, steps

QUESTIONS = [event for event, _ in examples(20, seed=99)]


def rig_of(state=None, fields=EVERY_FIELD, **model):
    return Rig(fields, state, **{"fusion": "tempered"} | model)


def older(state=None, **model):
    with naive_bayes_alone():
        return rig_of(state, **model)


def upgraded(**model):
    return rig_of(older(**model).learn(examples(150, seed=7)).model.dump(), **model)


def has_baseline(rig):
    return "fusion.baseline_trust" in rig.model.dump().arrays


def without_baseline(state):
    return state._replace(
        arrays={name: each for name, each in state.arrays.items() if "baseline" not in name}
    )


@pytest.mark.parametrize("model", [{}, {"half_life_examples": 80}], ids=str)
def test_the_answer_is_the_documented_mixture_of_the_old_model_and_the_new(model):
    rig, every = upgraded(**model), steps(400)
    both = rig_of(without_baseline(rig.model.dump()), **model), older(**model).learn(examples(150, seed=7))
    all_scored = [(action | SCORE, event, label) for action, event, label in every]
    answers = [each.run(all_scored).probabilities for each in both]
    lead, mean_loss, wanted = 0.0, 0.0, []
    for (action, _, label), new, old in zip(every, *answers, strict=True):
        share = min(1 / (1 + exp(-lead)), 1 - exp(-10 * mean_loss))
        if action & SCORE:
            wanted.append(share * new + (1 - share) * old)
        if action & LEARN:
            own = rig.model.classes.index(label)
            lead = np.clip(lead + 2 * log(new[own] / old[own]), -4, 3)
            mean_loss += (min(-log(old[own]), 1) - mean_loss) / 300
    assert np.abs(answers[0] - answers[1]).max() > 0.01
    np.testing.assert_allclose(rig.run(every).probabilities, wanted, rtol=1e-9)


def test_batches_restarts_and_scoring_change_nothing():
    whole, cut, every, found = upgraded(), upgraded(), steps(300), []
    for start, end in pairwise([0, 1, 2, 3, 64, 200, len(every)]):
        cut = rig_of(cut.model.dump())
        cut.score(QUESTIONS[:3], tokens=True)
        found += list(cut.run(every[start:end]).probabilities)
    np.testing.assert_array_equal(found, whole.run(every).probabilities)
    assert_same_state(cut.model.dump(), whole.model.dump())


def test_gamma_opt_of_the_explanation_is_the_answer():
    scores = upgraded().run(steps(300), opinions=True)
    np.testing.assert_array_equal(scores.probabilities, upgraded().run(steps(300)).probabilities)
    fused = gamma_opt(scores.fused.sensors, scores.fused.prior)
    np.testing.assert_allclose(fused, scores.probabilities, rtol=0, atol=1e-9)


def test_labels_that_are_no_test_leave_the_answers_to_the_baseline():
    assumed = [(LEARN | COUNTS_ONLY, *example) for example in examples(100)]
    both = upgraded(), older().learn(examples(150, seed=7))
    for each in both:
        each.run(assumed)
    assert both[0].answers(QUESTIONS) == both[1].answers(QUESTIONS)


@pytest.mark.parametrize("into", [None, "a"])
def test_the_baseline_gains_and_loses_classes_as_the_old_model_would(into):
    both = upgraded(), older().learn(examples(150, seed=7))
    later = [*examples(30), *((event, "d") for event in QUESTIONS), *examples(30, seed=1)]
    new, old = (drop_class(each.learn(later).model.dump(), "b", into, 5) for each in both)
    for name in (name for name in old.arrays if name.startswith("fusion.")):
        np.testing.assert_array_equal(new.arrays[name.replace(".", ".baseline_")], old.arrays[name])
    assert_normalised(rig_of(new).score(QUESTIONS).probabilities)


def test_only_a_model_with_learned_weights_has_one_and_keeps_it_when_fields_change():
    fewer = {name: kind for name, kind in EVERY_FIELD.items() if name != "text"}
    changed = rig_of(upgraded().learn(examples(50)).model.dump(), fewer)
    assert has_baseline(changed) and has_baseline(rig_of(changed.model.dump()).learn(examples(50)))
    assert not has_baseline(rig_of(changed.model.dump(), fusion="plain"))
    for then in (older(), rig_of().learn(examples(50)), rig_of(fusion="plain").learn(examples(50))):
        assert not has_baseline(rig_of(then.model.dump()))


@pytest.mark.parametrize("name", ["trust", "tempering_covariance"])
def test_a_damaged_baseline_is_refused(name):
    state = upgraded().model.dump()
    state.arrays[f"fusion.baseline_{name}"][:] = -9
    with pytest.raises(StateError):
        rig_of(state)


def test_an_upgraded_model_may_have_tenants_and_give_reasons():
    config = {"fields": {"text": "text"}, "input": {"tenant": "who"}, "output": {"explain": "sensors"}}
    messages = [
        {"id": number, "text": f"w{number % 7}", "who": f"t{number % 3}", "label": "ab"[number % 7 > 2]}
        for number in range(200)
    ]
    with naive_bayes_alone():
        old = Harness(config)
    old.send(*messages[:100])
    new = Harness(config, model=Model.load(parse_config(config), old.engine.model.dump()))
    new.send(*messages[100:])
    assert has_baseline(new.engine)
    said = json.loads(new.engine.predict(b'{"text": "w1", "who": "t1"}', explain="tokens"))
    odds = said["probability"] / (1 - said["probability"])
    assert said["prediction"] == "a"
    assert sum(reason["weight"] for reason in said["reasons"]) == pytest.approx(log(odds), rel=0.05)
