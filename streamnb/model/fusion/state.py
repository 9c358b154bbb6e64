"""The state of fusion: the classes' shares, the weights that temper the sensors, and the latest labels."""

from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from streamnb.config.settings import ModelSettings
from streamnb.errors import StateError
from streamnb.model.fusion import kalman, recency
from streamnb.model.fusion.buffers import CLASS, turn_scratch
from streamnb.model.fusion.kalman import Filter, new_filter
from streamnb.model.fusion.kernel import LOSS_COUNTS, LOSS_SUMS, Answers, FusionState, run_fusion
from streamnb.model.fusion.recency import TRACES, Recency
from streamnb.model.fusion.stacking import TEMPER, Tempering
from streamnb.model.fusion.step_size import COURSE
from streamnb.model.plan import SensorSpec
from streamnb.model.sensors.base import Arrays, Lessons, Readings, Records, matching, stored, widened
from streamnb.model.steps import Floats, Opinions, Scores


class _Start(NamedTuple):
    """What is believed of a weight before any label, and where its evidence starts to be squashed."""

    weight: float
    variance: float
    knee: float = 2.0


# Sensors on one field share its evidence, so each starts well under Γ_opt's weight of 1.
_USUAL_START = _Start(0.3, 0.1)
_STARTS = {
    "categorical": _Start(0.8, 4.0),  # alone on its field
    "linear": _Start(0.3, 1.0),  # correlated numbers need large weights of opposite signs
    "posterior": _Start(1.0, 0.2, knee=8.0),  # may well be calibrated already
}
_CUE_START = _Start(0.3, 0.1)
_SHARES_START = _Start(0.0, 0.3)
_BIAS_START = _Start(0.0, 1.0)
_FEW_SENSORS = 4  # more repeat each other, so the starts shrink with the root of their number

_STORED_CLASS = ["examples", "mass", "runs"]
_MAX_STORED_COUNT = 2.0**53  # where floats stop counting


class Fusion:
    def __init__(self, sensors: list[SensorSpec], settings: ModelSettings) -> None:
        cues = [f"{sensor.name}:{sensor.cue}" for sensor in sensors if sensor.cue]
        self.names = [
            *(sensor.name for sensor in sensors),
            *cues,
            "shares",
        ]  # of the weights before the biases
        self.classes = np.zeros(0, CLASS)
        self._is_tempered = settings.fusion == "tempered"
        self._follows_labels = self._is_tempered and settings.recent_labels
        starts = [_STARTS.get(sensor.kind, _USUAL_START) for sensor in sensors]
        self._tempers = np.zeros(len(sensors), TEMPER)
        self._tempers["knee"] = [start.knee for start in starts]
        self._tempers["cue"] = [sensor.cue_column for sensor in sensors]
        self._tempers["reads_posterior"] = [
            sensor.model == "posterior" and not sensor.settings.prior for sensor in sensors
        ]
        self._course = np.zeros(1, COURSE)
        self._course["last_label"] = -1
        self._record = np.zeros(1, recency.RECORD)
        self._recent = new_filter(np.zeros(len(recency.VARIANCES)), np.array(recency.VARIANCES))
        shrunk = np.array(starts + [_CUE_START] * len(cues)) / max(len(sensors) / _FEW_SENSORS, 1) ** 0.5
        weights, variances, _ = np.vstack([shrunk, _SHARES_START]).T.copy()
        self._assemble(new_filter(weights, variances), np.zeros((0, TRACES)))

    def _assemble(self, weights: Filter, traces: Floats) -> None:
        classes = len(self.classes)
        self._state = FusionState(
            self._is_tempered,
            self._follows_labels,
            self.classes,
            Tempering(self._tempers, self._course, weights, np.zeros((len(self.names), classes))),
            Recency(self._record, traces, self._recent),
            turn_scratch(len(self._tempers), classes),
        )

    @property
    def _filter(self) -> Filter:
        return self._state.tempering.filter

    @property
    def weights(self) -> Floats:
        """Of the sensors."""
        sensors = len(self._tempers)
        return self._filter.weights[:sensors] if self._is_tempered else np.ones(sensors)

    def add_class(self, is_declared: bool) -> None:
        self.classes = widened(self.classes, 0)
        self.classes["is_declared"][-1] = is_declared
        weights = new_filter(np.array([_BIAS_START.weight]), np.array([_BIAS_START.variance]), self._filter)
        self._assemble(weights, widened(self._state.recency.traces, 0))

    def blank_readings(self, steps: int) -> Readings:
        columns = len(self.names) - 1
        return Readings(np.empty((steps, columns, len(self.classes))), np.empty((steps, len(self._tempers))))

    def blank_answers(self, scored: int, opinions: bool) -> Answers:
        sensors, classes = len(self._tempers), len(self.classes)
        return Answers(
            np.full((scored, classes), np.nan),
            np.empty(scored, np.int64),
            np.empty(scored, np.int64),
            np.zeros((2, sensors)),
            np.full((2, scored if opinions else 0, 1 + sensors, classes), np.nan),
        )

    def run(self, lessons: Lessons, readings: Readings, answers: Answers, scored: int, frozen: bool) -> int:
        return run_fusion(self._state, lessons, readings, answers, scored, frozen)

    def dump(self) -> Arrays:
        return {
            "classes": _as_floats(self.classes[_STORED_CLASS]),
            "course": _as_floats(self._course),
            "record": _as_floats(self._record),
            "voices": np.resize(self._tempers["voice"], len(self.names)),
            "traces": self._state.recency.traces.copy(),
            **kalman.dump(self._filter, "tempering"),
            **kalman.dump(self._recent, "recency"),
        }

    def load(self, arrays: Arrays, kept: list[str]) -> None:
        """Weights are matched by name. If those have changed, all are as free to move as at the start."""
        classes = len(self.classes)
        self.classes[_STORED_CLASS] = _as_records(arrays, "classes", self.classes[_STORED_CLASS], least=0)
        self._course[:] = _as_records(arrays, "course", self._course, least=-1)
        weights, covariance = kalman.read_stored(arrays, "tempering", len(kept) + classes)
        now, then = matching(self.names, kept)
        self._filter.weights[now] = weights[then]
        self._filter.weights[len(self.names) :] = weights[len(kept) :]
        voices = stored(arrays, "voices", (len(kept),))  # padded, to go by the weights' names
        now, then = matching(self.names[: len(self._tempers)], kept)
        self._tempers["voice"][now] = np.clip(voices[then], 0, _MAX_STORED_COUNT)
        if kept == self.names:
            self._filter.covariance[:] = covariance
        record = _as_records(arrays, "record", self._record, least=-_MAX_STORED_COUNT)
        recent = kalman.read_stored(arrays, "recency", len(recency.VARIANCES))
        traces = stored(arrays, "traces", (classes, TRACES))
        if (np.abs(traces) > 1).any():
            raise StateError("the stored model's array `traces` is out of range")
        if self._follows_labels:
            self._recent.weights[:], self._recent.covariance[:] = recent
            self._record[:], self._state.recency.traces[:] = record, traces


def _as_floats(records: Records) -> Floats:
    floats: Floats = structured_to_unstructured(records, np.dtype(np.float64), copy=True)
    return floats


def _as_records(arrays: Arrays, name: str, like: Records, least: float) -> Records:
    floats = stored(arrays, name, (len(like), len(like.dtype.names or ())))
    if ((floats < least) | (floats > _MAX_STORED_COUNT)).any():
        raise StateError(f"the stored model's array `{name}` is out of range")
    records: Records = unstructured_to_structured(floats, like.dtype)
    return records


def as_scores(answers: Answers, opinions: bool) -> Scores:
    fused = raw = None
    if opinions:
        shares = np.exp(
            answers.opinions - np.fmax.reduce(answers.opinions, axis=-1, keepdims=True, initial=-np.inf)
        )
        shares /= np.nansum(shares, axis=-1, keepdims=True)
        fused, raw = (Opinions(each[:, 0], each[:, 1:]) for each in shares)
    return Scores(*answers[:3], answers.losses[LOSS_SUMS], answers.losses[LOSS_COUNTS], fused, raw)
