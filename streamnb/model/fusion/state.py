"""Fusion as the model sees it: building, running, storing and loading the kernel's state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamnb.config.settings import ModelSettings
from streamnb.errors import StateError
from streamnb.fields.spec import SensorSpec, WeightPrior, is_rereading
from streamnb.model.fusion import kalman, resuming
from streamnb.model.fusion.buffers import ClassCounts, step_buffers
from streamnb.model.fusion.kalman import KalmanFilter, new_filter
from streamnb.model.fusion.kernel import Answers, FusionState, run_fusion
from streamnb.model.fusion.missing import new_imputation
from streamnb.model.fusion.moderation import LabelCorrelation
from streamnb.model.fusion.recency import PRIOR_VARIANCES, TRACES, Recency, RecencyGate, ShiftBounds
from streamnb.model.fusion.stacking import Scaling, StackedSensor, Stacking
from streamnb.model.fusion.step_size import StepSizeControl
from streamnb.model.fusion.trace import new_trace
from streamnb.model.fusion.upstream import FIRST_LEAD, LOST_LEAD, MAX_LEAD, new_upstream
from streamnb.model.records import RecordArray, extended
from streamnb.model.sensors.base import LogLikelihoods
from streamnb.model.steps import Explanations, Floats, Integers, Opinions, Scores, SliceSteps
from streamnb.model.stored import Arrays, floats_to_records, match_names, records_to_floats, stored_array

_META_FEATURE_PRIOR = WeightPrior(0.3, 0.1)
_SHARES_PRIOR = WeightPrior(0.0, 0.3)
_BIAS_PRIOR = WeightPrior(0.0, 1.0)
_FEW_SENSORS = 4  # more repeat each other, so their priors shrink with the root of their number

_STORED_CLASS_COUNTS = ["examples", "mass", "runs"]
_MAX_STORED_COUNT = 2.0**53  # where floats stop counting


class Fusion:
    """The classes' counts, the stacking weights, and the shift by recent labels."""

    def __init__(self, sensors: list[SensorSpec], settings: ModelSettings) -> None:
        meta_features = [f"{sensor.name}:{sensor.meta_feature}" for sensor in sensors if sensor.meta_feature]
        # Of the weights that come before the classes' biases.
        self.weight_names = [*(sensor.name for sensor in sensors), *meta_features, "shares"]
        self.classes: RecordArray[ClassCounts] = ClassCounts.zeros(0)
        self._is_stacked = settings.fusion == "tempered"
        self._follows_recent_labels = self._is_stacked and settings.recent_labels
        self._sensors: RecordArray[StackedSensor] = StackedSensor.zeros(len(sensors))
        self._sensors["soft_clip_scale"] = [sensor.weight_prior.soft_clip_scale for sensor in sensors]
        self._sensors["meta_column"] = [sensor.meta_column for sensor in sensors]
        self._sensors["includes_prior"] = [sensor.includes_prior for sensor in sensors]
        self._imputation = new_imputation(len(self.weight_names) - 1)
        self._posteriors = [sensor for sensor in sensors if sensor.model == "posterior" and self._is_stacked]
        rereading = [sensor for sensor in sensors if is_rereading(sensor.name)]
        self._rereading = [column for each in rereading for column in (each.column, each.meta_column)]
        self._has_nearness = any(sensor.model == "forest" for sensor in sensors)
        self._upstream_lead = np.array([FIRST_LEAD if self._posteriors else LOST_LEAD])
        self._class_keys: list[str] = []
        self._control = StepSizeControl.array({"last_label": -1})
        self._gate: RecordArray[RecencyGate] = RecencyGate.zeros(1)
        self._correlation: RecordArray[LabelCorrelation] = LabelCorrelation.zeros(1)
        self._recency_filter = new_filter(np.zeros(len(PRIOR_VARIANCES)), np.array(PRIOR_VARIANCES))
        priors = [sensor.weight_prior for sensor in sensors]
        priors += [each.meta_weight_prior or _META_FEATURE_PRIOR for each in sensors if each.meta_feature]
        shrunk = np.array(priors) / max(len(sensors) / _FEW_SENSORS, 1) ** 0.5
        means, variances, _ = np.vstack([shrunk, _SHARES_PRIOR]).T.copy()
        self._assemble(new_filter(means, variances), np.zeros((0, TRACES)))

    def _assemble(self, stacking_filter: KalmanFilter, traces: Floats) -> None:
        classes = len(self.classes)
        evidence = np.zeros((len(self.weight_names), classes))
        self._state = FusionState(
            self._is_stacked,
            self._follows_recent_labels,
            self.classes,
            Stacking(
                self._sensors,
                self._control,
                stacking_filter,
                self._imputation,
                Scaling.zeros(1),
                evidence,
                *np.zeros((3, classes)),
            ),
            Recency(self._gate, traces, self._recency_filter, ShiftBounds.zeros(1), *np.zeros((3, classes))),
            self._correlation,
            new_upstream(self._upstream_lead, self._posteriors, self._class_keys),
            step_buffers(len(self._sensors), classes),
            np.zeros(classes),
        )

    @property
    def _filter(self) -> KalmanFilter:
        return self._state.stacking.filter

    @property
    def sensor_weights(self) -> Floats:
        sensors = len(self._sensors)
        return self._filter.weights[:sensors] if self._is_stacked else np.ones(sensors)

    def add_class(self, key: str, is_declared: bool) -> None:
        self._class_keys.append(key)
        self.classes = extended(self.classes, 0)
        self.classes["is_declared"][-1] = is_declared
        with_bias = new_filter(np.array([_BIAS_PRIOR.mean]), np.array([_BIAS_PRIOR.variance]), self._filter)
        self._assemble(with_bias, extended(self._state.recency.traces, 0))

    def reuse_class(self, label: int, key: str) -> None:
        self._class_keys[label] = key
        self.classes["runs"][label] = self._state.recency.traces[label] = 0
        self._filter.weights[len(self.weight_names) + label] = _BIAS_PRIOR.mean
        self._assemble(self._filter, self._state.recency.traces)

    def decay(self, factor: float) -> None:
        self.classes["mass"] *= factor

    def blank_likelihoods(self, steps: int) -> LogLikelihoods:
        """Memory for the sensors to write to."""
        columns = len(self.weight_names) - 1
        return LogLikelihoods(
            np.empty((steps, columns, len(self.classes))),
            np.empty((steps, len(self._sensors))),
            np.zeros(steps),
        )

    def blank_answers(self, scored: int, opinions: bool, later_sensors: int = 0) -> Answers:
        """Memory for `run` to write to, or for sensors that come after it."""
        sensors, classes = len(self._sensors) + later_sensors, len(self.classes)
        opinion_logits = np.empty((2, scored if opinions else 0, 1 + sensors, classes))
        probabilities, counts = np.empty((scored, classes)), np.empty((2, scored), np.int64)
        opinion_logits.fill(np.nan)
        probabilities.fill(np.nan)
        # Indexed, since unpacking an array ends in an exception, which a batch of one would notice.
        losses = np.zeros(sensors), np.zeros(sensors)
        return Answers(probabilities, counts[0], counts[1], *losses, opinion_logits[0], opinion_logits[1])

    def traced(self, answers: Answers) -> Answers:
        """The same memory, and more for the trace that explanations need."""
        scored, classes = answers.probabilities.shape
        return answers._replace(trace=new_trace(scored, len(self.weight_names) - 1, classes))

    def run(
        self, steps: SliceSteps, likelihoods: LogLikelihoods, answers: Answers, row: int, frozen: bool
    ) -> int:
        """Carry out the steps, answering from `row` on, and return the next row."""
        return run_fusion(self._state, steps, likelihoods, answers, row, frozen)

    def dump(self) -> Arrays:
        return {
            "classes": records_to_floats(self.classes[_STORED_CLASS_COUNTS]),
            "course": records_to_floats(self._control),
            "record": records_to_floats(self._gate),
            "correlation": records_to_floats(self._correlation),
            # Padded, so that the weights' names index it.
            "voices": np.resize(self._sensors["mean_contribution"], len(self.weight_names)),
            "upstream_lead": self._upstream_lead.copy(),
            "traces": self._state.recency.traces.copy(),
            **kalman.dump(self._filter, "tempering"),
            **kalman.dump(self._recency_filter, "recency"),
        }

    def load(self, arrays: Arrays, stored_names: list[str]) -> None:
        """Take over what was stored of the sensors that remain, by name."""
        counts = self.classes[_STORED_CLASS_COUNTS]
        counts[:] = _stored_records(arrays, "classes", counts, least=0)
        self._control[:] = _stored_records(arrays, "course", self._control, least=-1)
        now, then = match_names(self.weight_names, stored_names)
        places = np.full(len(self.weight_names), -1)
        places[now] = then
        self._load_stacking(arrays, places, len(stored_names))
        if "upstream_lead" in arrays and all(places[sensor.column] >= 0 for sensor in self._posteriors):
            (lead,) = stored_array(arrays, "upstream_lead", (1,))
            self._upstream_lead[:] = np.clip(lead, LOST_LEAD, MAX_LEAD)
        elif self._posteriors:  # one is new, or the model is of format 1: only a young model defers to it
            ages = [0, resuming.YOUNG_EXAMPLES]
            self._upstream_lead[:] = np.interp(self._trained_on, ages, [FIRST_LEAD, LOST_LEAD])
        self._load_recency(arrays)
        if "correlation" in arrays and self._has_nearness:
            self._load_correlation(arrays)

    def _load_correlation(self, arrays: Arrays) -> None:
        self._correlation[:] = _stored_records(arrays, "correlation", self._correlation, -_MAX_STORED_COUNT)
        if self._correlation["labels"][0] < 0 or self._correlation["squares"][0] < 0:
            raise StateError("the stored model's array `correlation` is out of range")

    @staticmethod
    def has_learned_weights(arrays: Arrays) -> bool:
        """Whether stacking had seen a label when these arrays were stored."""
        control = _stored_records(arrays, "course", StepSizeControl.zeros(1), least=-1)
        return bool(control["last_label"][0] >= 0)

    @property
    def _trained_on(self) -> int:
        """The examples that stacking has seen: none, if the model was counted under plain fusion."""
        return int(self.classes["examples"].sum()) if self._control["last_label"][0] >= 0 else 0

    def _load_stacking(self, arrays: Arrays, places: Integers, stored_size: int) -> None:
        """`places` has each weight's stored position, or -1 if it is new."""
        weights, covariance = kalman.read_stored(arrays, "tempering", stored_size + len(self.classes))
        usual = np.clip(stored_array(arrays, "voices", (stored_size,)), 0, _MAX_STORED_COUNT)
        of_sensors = places[: len(self._sensors)]
        self._sensors["mean_contribution"] = np.where(of_sensors >= 0, usual[of_sensors], 0)
        dropped = np.setdiff1d(np.arange(stored_size), places)
        weights, covariance = resuming.drop_weights(weights, covariance, dropped)
        places = np.concatenate([places, stored_size + np.arange(len(self.classes))])
        posteriors = [sensor.column for sensor in self._posteriors]
        resuming.resume(
            self._filter, weights, covariance, places, self._trained_on, posteriors, self._rereading
        )

    def _load_recency(self, arrays: Arrays) -> None:
        classes = len(self.classes)
        gate = _stored_records(arrays, "record", self._gate, least=-_MAX_STORED_COUNT)
        recent = kalman.read_stored(arrays, "recency", len(PRIOR_VARIANCES))
        traces = stored_array(arrays, "traces", (classes, TRACES))
        if (np.abs(traces) > 1).any():
            raise StateError("the stored model's array `traces` is out of range")
        if self._follows_recent_labels:
            self._recency_filter.weights[:], self._recency_filter.covariance[:] = recent
            self._gate[:], self._state.recency.traces[:] = gate, traces


def _stored_records(arrays: Arrays, name: str, like: Any, least: float) -> NDArray[Any]:
    floats = stored_array(arrays, name, (len(like), len(like.dtype)))
    if ((floats < least) | (floats > _MAX_STORED_COUNT)).any():
        raise StateError(f"the stored model's array `{name}` is out of range")
    return floats_to_records(floats, like.dtype)


def as_scores(answers: Answers, opinions: bool, found: Explanations | None, residuals: Integers) -> Scores:
    fused = _opinions(answers.fused_opinion_logits) if opinions else None
    raw = _opinions(answers.raw_opinion_logits) if opinions else None
    tokens, reasons = found or (None, None)
    return Scores(*answers[:5], fused, raw, tokens, residuals, reasons)


def _opinions(logits: Floats) -> Opinions:
    shares = logits.T.copy()  # the classes first, since numpy is slow along a short last axis
    shares = np.exp(shares - np.fmax.reduce(shares, initial=-np.inf))
    shares /= np.nansum(shares, axis=0)
    return Opinions(shares.T[:, 0], shares.T[:, 1:])
