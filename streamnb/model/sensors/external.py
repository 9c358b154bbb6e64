"""The family of sensors that pass on other classifiers' probabilities."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from streamnb.class_names import class_key, rekeyed
from streamnb.config.settings import Limits
from streamnb.fields.spec import SensorSpec
from streamnb.model.sensors.base import ABSENT, SILENT, LogLikelihoods, SensorFamily
from streamnb.model.steps import Columns, Floats, Integers, SliceSteps
from streamnb.model.stored import Arrays

# An outside 0 is taken as this, so that other evidence can still overrule it.
SMALLEST_POSTERIOR = 1e-15


class ExternalSensors(SensorFamily):
    """Sensors of `posterior` fields. They count nothing.

    Each is divided by the prior that its classifier was trained under. If none is given, it gives the
    posterior as it stands, and fusion divides that by the observed class shares.
    """

    NAME = "posteriors"
    MODELS = ("posterior",)

    def __init__(self, sensors: list[SensorSpec], limits: Limits) -> None:
        super().__init__(sensors, limits)
        self._sensors = sensors
        self._keys: list[str] = []

    def run(self, columns: Columns, steps: SliceSteps, likelihoods: LogLikelihoods) -> None:
        for sensor in self._sensors:
            named = sensor.training_prior or {}
            prior = rekeyed({class_key(label): share for label, share in named.items()}, self._keys)
            classes, keys = set(prior or self._keys), {*prior, *self._keys}
            values = [
                _completed(rekeyed(each or {}, keys), classes) for each in columns[sensor.feature.field]
            ]
            shares = np.array([[value.get(key, 0.0) for key in self._keys] for value in values], np.float64)
            silence = [ABSENT if value is None else SILENT for value in columns[sensor.feature.field]]
            likelihoods.evidence_scales[:, sensor.column] = np.where(shares.any(axis=1), 1.0, silence)
            logs = np.log(np.maximum(shares, SMALLEST_POSTERIOR))
            likelihoods.values[:, sensor.column] = self._over_prior(logs, prior) if prior else logs

    def _over_prior(self, logs: Floats, prior: Mapping[str, float]) -> Floats:
        """Log-posteriors less the log-prior, and 0 for a class that the classifier was not trained on."""
        shares = {key: share / sum(prior.values()) for key, share in prior.items()}
        own = np.array([shares.get(key, 1.0) for key in self._keys])
        return np.where([key in shares for key in self._keys], logs - np.log(own), 0.0)

    def add_class(self, key: str) -> None:
        self._keys.append(key)

    def reuse_class(self, label: int, key: str) -> None:
        self._keys[label] = key

    def decay(self, factor: float) -> None:
        """There is nothing to forget."""

    def dump(self) -> Arrays:
        return {}

    def load(self, arrays: Arrays, stored_names: list[str], since: Mapping[str, int]) -> None:
        """There is nothing to load."""

    def counts(self, class_order: Integers) -> Iterator[tuple[str, bytes]]:
        return iter(())


def _completed(shares: Mapping[str, float], classes: Collection[str]) -> Mapping[str, float]:
    """A share for every class: a single score, or the top few, leaves the rest of 1 to the others."""
    total = sum(shares.values())
    unnamed = [key for key in classes if key not in shares]
    if not unnamed:
        return {key: share / total for key, share in shares.items()} if total else {}
    if len(unnamed) == len(classes):
        return {}
    return {**shares, **dict.fromkeys(unnamed, max(1 - total, 0.0) / len(unnamed))}
