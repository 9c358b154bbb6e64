"""The default fusion equals its plain twin, given the same log-likelihoods from the sensors."""

from unittest.mock import patch

import numpy as np
import pytest

from streamnb.model.steps import CHANGED, LEARN, PROMPT, SCORE, STATUSES, UNLEARN
from tests.model.fusion_scenarios import SCENARIOS, scenario
from tests.model.fusion_twin.fusion import Sensor, TemperedFusion
from tests.model.rig import Rig, assert_close

STEPS_PER_BATCH = 50
FROZEN_EVERY_BATCHES = 5


def run_and_record(rig, steps, frozen):
    """The model's scores, and each step's log-likelihoods, evidence scales and nearness as fusion got them.

    Only this function knows the inside of the model.
    """
    fusion = rig.model._fusion
    with patch.object(fusion, "run", wraps=fusion.run) as spy:
        scores = rig.run(steps, frozen=frozen)
    given = [call.args[1] for call in spy.call_args_list]
    return scores, [inputs for each in given for inputs in zip(*each, strict=True)]


def action_of(step):
    scoring_and_learning = SCORE * step.score | LEARN * step.learn | UNLEARN * step.unlearn
    return scoring_and_learning | PROMPT * step.prompt | CHANGED * step.changed


def twin_of(rig):
    sensors = []
    for name in rig.model.sensor_names:
        field_name, _, kind = name.rpartition(".")
        field = rig.config.fields.get(field_name)
        has_meta_feature = kind == "forest" or (field.HAS_WORDS and not field.models and kind != "residuals")
        sensors.append(Sensor(kind, has_meta_feature, includes_prior=kind == "posterior" and not field.prior))
    priors = [field.prior for field in rig.config.fields.values() if field.type == "posterior"]
    settings, shares = rig.config.model, next(filter(None, priors), None)
    return TemperedFusion(sensors, settings.half_life_examples, settings.recent_labels, shares)


@pytest.mark.parametrize("name", SCENARIOS)
def test_probabilities_statuses_and_weights_are_the_twins(name):
    fields, model, steps = scenario(name)
    rig = Rig(fields, fusion="tempered", **model)
    twin = twin_of(rig)
    for number, start in enumerate(range(0, len(steps), STEPS_PER_BATCH), 1):
        batch, frozen = steps[start : start + STEPS_PER_BATCH], number % FROZEN_EVERY_BATCHES == 0
        actions = [(action_of(step), event, step.label) for step, event in batch]
        scores, inputs = run_and_record(rig, actions, frozen)
        for label in rig.model.classes[len(twin.classes) :]:
            twin.add_class(label, is_declared=label in model.get("classes", ()))
        answers = [twin.step(step, *given, frozen) for (step, _), given in zip(batch, inputs, strict=True)]
        found = zip(scores.probabilities, scores.statuses, strict=True)
        for (row, status), (probabilities, twin_status) in zip(found, filter(None, answers), strict=True):
            assert_close(rig.named(row), probabilities, 1e-9)
            assert STATUSES[status] == twin_status
        weights = list(rig.model.sizes().weights.values())
        np.testing.assert_allclose(weights, twin.filter.weights[: len(weights)], rtol=0, atol=1e-9)
