"""The meta-features, worked by hand."""

from math import log

import numpy as np
import pytest

from streamnb.config import parse_config
from streamnb.model.sensors.base import LogLikelihoods
from streamnb.model.sensors.counts.family import CountSensors
from streamnb.model.spec import sensor_specs
from streamnb.model.steps import LEARN, SCORE, SliceSteps

CONFIG = parse_config({"fields": {"x": "tokens"}})


def test_length_and_peak():
    sensors = sensor_specs(CONFIG)
    family = CountSensors(sensors, CONFIG.limits)
    for name in "ab":
        family.add_class(name)
    texts = ["see you", "see me", "win win cash you", "see cash unknown"]
    steps = SliceSteps(
        *np.array([[LEARN, LEARN, LEARN, SCORE], [0, 0, 1, 0], [0] * 4, range(4), [0] * 4, [0] * 4])
    )
    likelihoods = LogLikelihoods(np.empty((4, 5, 2)), np.empty((4, 3)), np.zeros(4))
    family.run({"x": [text.split() for text in texts]}, steps, likelihoods)
    found = {sensor.meta_feature: likelihoods.values[-1, sensor.meta_column] for sensor in sensors}

    # Five events of the mean length, 8/3, join each class's own.
    means = [(4 + 40 / 3) / 7, (4 + 40 / 3) / 6]
    assert found["length"] == pytest.approx([-(log(4 / (mean + 1)) ** 2) for mean in means])

    # Four events at the class shares, 5/9 and 4/9, join "see" (twice a) and "cash" (once b).
    assert found["peak"] == pytest.approx(
        [log((2 + 20 / 9) / (16 / 9) * 4 / 5), log((1 + 16 / 9) / (20 / 9) * 5 / 4)]
    )
