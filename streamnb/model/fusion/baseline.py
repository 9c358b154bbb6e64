"""A model that gains residual counts or a forest also goes on without them, and mixes the two answers.

The **baseline** is a second fusion, of the other sensors alone, which answers just as the model would have.
The mixture is Bayesian model averaging with bounded odds, so trust can turn round within a few labels. With
a share w for the newer answer, a stretch of labels loses about −log(1 − w) at most before it has. So w is
also held to what costs a small part of the baseline's own recent log-loss.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.config.settings import ModelSettings
from streamnb.errors import StateError
from streamnb.fields.spec import SensorSpec, is_rereading, with_columns
from streamnb.model.fusion.gamma import SMALLEST_PROBABILITY
from streamnb.model.fusion.kernel import Answers
from streamnb.model.fusion.state import Fusion
from streamnb.model.fusion.trace import FusionTrace
from streamnb.model.jit import kernel
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.sensors.base import LogLikelihoods
from streamnb.model.steps import COUNTS_ONLY, LEARN, SCORE, Floats, SliceSteps
from streamnb.model.stored import Arrays, records_to_floats, stored_array

PREFIX = "baseline_"  # of its stored arrays

# The lead is the log-odds that the newer answer is the better one.
_LEAST_LEAD, _MOST_LEAD = -4.0, 3.0
_LEAD_RATE = 2.0  # over 1, since an answer that was the better on one label tends to be on the next
_RISKED_LABELS = 10  # whose mean loss a turn may cost: 1% of that of 1,000
_MEAN_LOSS_LABELS = 300
_MOST_LOSS = 1.0  # of one label in that mean, so that a lone surprise allows no more risk


class Trust(KernelRecord):
    """How far the newer answer is trusted. Its members are stored in this order."""

    lead: float
    mean_loss: float  # the baseline's, over recent labels


class _Mixture(NamedTuple):
    """The two answers to every step of a slice, and what is made of them."""

    newer: Floats  # steps × classes
    baseline: Floats
    shares: Floats  # written: the newer answer's, by step


@kernel
def _set_shares(trusts: RecordArray[Trust], steps: SliceSteps, mixture: _Mixture) -> None:
    trust = trusts[0]
    for step in range(len(steps.actions)):
        most = -math.expm1(-_RISKED_LABELS * trust.mean_loss)
        mixture.shares[step] = min(1 / (1 + math.exp(-trust.lead)), most)
        if steps.actions[step] & (LEARN | COUNTS_ONLY) == LEARN:
            newer, baseline = (
                mixture.newer[step, steps.labels[step]],
                mixture.baseline[step, steps.labels[step]],
            )
            if newer > 0 and baseline > 0:  # NaN for a class's first label
                lead = trust.lead + _LEAD_RATE * (math.log(newer) - math.log(baseline))
                trust.lead = max(_LEAST_LEAD, min(lead, _MOST_LEAD))
                loss = min(-math.log(baseline), _MOST_LOSS)
                trust.mean_loss += (loss - trust.mean_loss) / _MEAN_LOSS_LABELS


class FusionWithBaseline(Fusion):
    """The fusion of all the sensors, whose answers are mixed with the baseline's."""

    def __init__(self, sensors: list[SensorSpec], settings: ModelSettings) -> None:
        super().__init__(sensors, settings)
        older = [sensor for sensor in sensors if not is_rereading(sensor.name)]
        self._baseline = Fusion(with_columns(older), settings)
        self._older_sensors = np.array([sensor.column for sensor in older])
        meta_columns = [sensor.meta_column for sensor in older if sensor.meta_feature]
        self._older_columns = np.array([*self._older_sensors, *meta_columns])
        self._trust: RecordArray[Trust] = Trust.zeros(1)

    def add_class(self, key: str, is_declared: bool) -> None:
        super().add_class(key, is_declared)
        self._baseline.add_class(key, is_declared)

    def reuse_class(self, label: int, key: str) -> None:
        super().reuse_class(label, key)
        self._baseline.reuse_class(label, key)

    def decay(self, factor: float) -> None:
        super().decay(factor)
        self._baseline.decay(factor)

    def run(
        self, steps: SliceSteps, likelihoods: LogLikelihoods, answers: Answers, row: int, frozen: bool
    ) -> int:
        # Both score every step, since a late label tests them too.
        count, all_scored = len(steps.actions), steps._replace(actions=steps.actions | SCORE)
        is_explained = len(answers.fused_opinion_logits) > 0
        newer, baseline = (each.blank_answers(count, is_explained) for each in (self, self._baseline))
        if is_traced := len(answers.trace.weights) > 0:
            newer, baseline = self.traced(newer), self._baseline.traced(baseline)
        older = LogLikelihoods(
            likelihoods.values.take(self._older_columns, axis=1),
            likelihoods.evidence_scales.take(self._older_sensors, axis=1),
            np.zeros(count),
        )
        super().run(all_scored, likelihoods, newer, 0, frozen)
        self._baseline.run(all_scored, older, baseline, 0, frozen)
        shares = np.empty(count)
        _set_shares(self._trust, steps, _Mixture(newer.probabilities, baseline.probabilities, shares))
        share = shares[:, np.newaxis]
        mixed = share * newer.probabilities + (1 - share) * baseline.probabilities

        scored = np.flatnonzero(steps.actions & SCORE)
        rows = slice(row, row + len(scored))
        answers.probabilities[rows] = mixed[scored]
        answers.statuses[rows], answers.learned[rows] = newer.statuses[scored], newer.learned[scored]
        answers.sensor_loss_sums[:] += newer.sensor_loss_sums
        answers.sensor_loss_counts[:] += newer.sensor_loss_counts
        if is_explained:
            answers.raw_opinion_logits[rows] = newer.raw_opinion_logits[scored]
            answers.fused_opinion_logits[rows] = self._mix_opinions(newer, baseline, shares, mixed)[scored]
        if is_traced:
            for whole, part in zip(answers.trace, self._mix_traces(newer, baseline, share), strict=True):
                whole[rows] = part[scored]
        return row + len(scored)

    def _mix_traces(self, newer: Answers, baseline: Answers, share: Floats) -> FusionTrace:
        own, older = newer.trace, baseline.trace
        weights, terms = share * own.weights, share[:, np.newaxis] * own.terms
        weights[:, self._older_columns] += (1 - share) * older.weights
        terms[:, self._older_columns] += (1 - share[:, np.newaxis]) * older.terms
        return FusionTrace(weights, terms, share * own.shifts + (1 - share) * older.shifts, own.maturities)

    def _mix_opinions(self, newer: Answers, baseline: Answers, shares: Floats, mixed: Floats) -> Floats:
        """Mix each sensor's contribution, under the prior with which their Γ_opt is the mixed answer."""
        share = shares[:, np.newaxis, np.newaxis]
        own, older = (
            each.fused_opinion_logits[:, 1:] - each.fused_opinion_logits[:, :1] for each in (newer, baseline)
        )
        contributions = share * own
        contributions[:, self._older_sensors] += (1 - share) * older
        prior = np.log(np.maximum(mixed, SMALLEST_PROBABILITY)) - np.nansum(contributions, axis=1)
        return np.concatenate([prior[:, np.newaxis], prior[:, np.newaxis] + contributions], axis=1)

    def dump(self) -> Arrays:
        own = self._baseline.dump() | {"trust": records_to_floats(self._trust)}
        return super().dump() | {PREFIX + name: array for name, array in own.items()}

    def load(self, arrays: Arrays, stored_names: list[str]) -> None:
        super().load(arrays, stored_names)
        own = {name.removeprefix(PREFIX): array for name, array in arrays.items() if name.startswith(PREFIX)}
        self._baseline.load(own or arrays, [name for name in stored_names if not is_rereading(name)])
        if own:
            ((lead, mean_loss),) = stored_array(own, "trust", (1, 2))
            if not (_LEAST_LEAD <= lead <= _MOST_LEAD and 0 <= mean_loss <= _MOST_LOSS):
                raise StateError(f"the stored model's array `{PREFIX}trust` is out of range")
            self._trust[0] = lead, mean_loss


def needs_baseline(sensors: list[SensorSpec], arrays: Arrays, stored_names: list[str]) -> bool:
    """Whether a stored fusion has a baseline that is still of use, or has learned weights to become one."""
    if not any(is_rereading(sensor.name) for sensor in sensors):
        return False
    if any(map(is_rereading, stored_names)):
        return any(name.startswith(PREFIX) for name in arrays)
    return Fusion.has_learned_weights(arrays)
