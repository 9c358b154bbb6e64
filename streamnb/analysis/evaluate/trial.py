"""One config's pass over a file through the daemon's engine, with reference predictors scored beside it."""

import math
import struct

import numpy as np
from msgspec import Struct

from streamnb.analysis.data.row_counts import AwaitingLabels
from streamnb.analysis.evaluate.operating_points import VerdictCounts
from streamnb.analysis.evaluate.scores import LearningCurve, QualityScores, ScoreAccumulator, ratio
from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Links, Outcome
from streamnb.model.model import Model
from streamnb.model.spec import sensor_specs
from streamnb.model.steps import Floats, Integers, Scores
from streamnb.monitor.metrics.quality import LEAST_PROBABILITY

_NAN = struct.pack("d", math.nan)


class ReferenceScores(Struct):
    """The accuracy and log-loss of a reference predictor: a baseline, or one sensor alone."""

    accuracy: float
    log_loss: float = math.nan


class Trial:
    """An engine for one config, and the running scores of its model and of the reference predictors.

    The references predict when the event is scored, and so know no more labels than the model did.
    """

    def __init__(
        self,
        config: Config,
        delay_rows: int,
        *,
        with_sensors: bool = False,
        with_verdicts: bool = False,
        model: Model | None = None,
    ) -> None:
        self.engine = Engine(config, model, detail=True, separate_labels=delay_rows > 0)
        self.accumulator = ScoreAccumulator()
        self.verdicts = VerdictCounts() if with_verdicts else None
        self.curve = LearningCurve(series=3)  # the model, the majority, the last label
        self.classes: list[str] = []
        self.reference_examples = 0  # those whose reference predictions were kept until the label came
        self.label_changes = 0
        # Not the model's `sensor_names`: a tenant's layer is among those, and it never answers alone.
        self._sensors = [sensor.name for sensor in sensor_specs(config)] if with_sensors else []
        self._awaiting = AwaitingLabels(delay_rows)
        self._last_label = -1
        self._last_label_hits = 0
        # Hits, losses and the number of losses, of the prior and then of each sensor.
        self._sums = np.zeros((3, 1 + len(self._sensors)))

    def process(self, batch: Batch | None) -> Outcome:
        """Run a batch through the engine and score the predictions that got a label. None ends the run."""
        outcome = self.engine.finish() if batch is None else self.engine.process(batch)
        assert outcome.links is not None
        self.classes = outcome.classes
        history = np.append(self._last_label, outcome.labelled_predictions.labels)
        self._last_label = int(history[-1])
        self.label_changes += int(np.count_nonzero(np.diff(history)))
        self._keep_answers(outcome.scores, outcome.links, history)
        if len(outcome.links.labelled):
            self._score_labelled(outcome, outcome.links.labelled)
        return outcome

    def scores(self) -> QualityScores:
        return self.accumulator.scores(self.classes)

    def baselines(self) -> dict[str, ReferenceScores]:
        last_label = ReferenceScores(float(ratio(self._last_label_hits, self.reference_examples)))
        return {"majority": self._reference_scores()[0], "last_label": last_label}

    def sensors_alone(self) -> dict[str, ReferenceScores]:
        return dict(zip(self._sensors, self._reference_scores()[1:], strict=True))

    def _reference_scores(self) -> list[ReferenceScores]:
        hits, losses, number = self._sums
        return list(
            map(
                ReferenceScores, ratio(hits, self.reference_examples).tolist(), ratio(losses, number).tolist()
            )
        )

    def _keep_answers(self, all_scores: list[Scores], links: Links, history: Integers) -> None:
        """Keep, for each event, the last label, its status, and the model's, prior's and sensors' answers."""
        last_labels = history[np.searchsorted(links.after, np.arange(len(links.scored)), side="right")]
        start = 0
        for scores in all_scores:
            rows = slice(start, start := start + len(scores.probabilities))
            table = np.column_stack([last_labels[rows], scores.statuses, self._answers(scores)]).astype(float)
            for number, row in zip(links.scored[rows].tolist(), table, strict=True):
                if number >= 0:
                    self._awaiting.put(number, row.tobytes())

    def _answers(self, scores: Scores) -> Floats:
        assert scores.raw is not None
        prior, sensors = scores.raw.prior[:, None], scores.raw.sensors[:, : len(self._sensors)]
        alone = np.where(np.isnan(sensors).all(axis=2, keepdims=True), prior, sensors)
        answers = np.concatenate([scores.probabilities[:, None], prior, alone], axis=1)
        return answers.transpose(0, 2, 1).reshape(len(answers), math.prod(answers.shape[1:]))

    def _score_labelled(self, outcome: Outcome, numbers: Integers) -> None:
        labels = outcome.labelled_predictions.labels
        width = 2 + len(self.classes) * (2 + len(self._sensors))
        kept = (self._awaiting.take(number) or b"" for number in numbers.tolist())
        # Classes that have come since the event was scored had no probability.
        table = np.frombuffer(b"".join(row + _NAN * (width - len(row) // len(_NAN)) for row in kept))
        table = table.reshape(len(labels), width)
        last_labels, answers = table[:, 0], table[:, 2:].reshape(len(labels), len(self.classes), -1)
        self.accumulator.add(outcome.labelled_predictions, answers[:, :, 0])
        if self.verdicts:
            self.verdicts.add(outcome.labelled_predictions, table[:, 1], len(self.classes))

        references = answers[:, :, 1:]
        of_label = references[np.arange(len(labels)), labels]
        known = ~np.isnan(of_label)
        hits = known & (np.nan_to_num(references, nan=-1).argmax(axis=1) == labels[:, None])
        losses = -np.log(np.clip(np.where(known, of_label, 1), LEAST_PROBABILITY, 1))
        self._sums += [hits.sum(axis=0), losses.sum(axis=0), known.sum(axis=0)]
        self.reference_examples += int(np.count_nonzero(~np.isnan(last_labels)))
        self._last_label_hits += int(np.count_nonzero(last_labels == labels))
        self.curve.add(
            np.column_stack(
                [outcome.labelled_predictions.predictions == labels, hits[:, 0], last_labels == labels]
            )
        )
