"""One config's pass over a file through the daemon's engine, and the rivals judged beside it."""

import math
import struct

import numpy as np
from msgspec import Struct

from streamnb.analysis.data.intake import Pending
from streamnb.analysis.evaluate.scores import Curve, Quality, Scoreboard, ratio
from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Links, Outcome
from streamnb.model.steps import Floats, Integers, Scores
from streamnb.monitor.metrics.quality import LEAST_PROBABILITY

_NAN = struct.pack("d", math.nan)


class Rival(Struct):
    accuracy: float
    log_loss: float = math.nan


class Trial:
    """A rival answers when the event is scored, and so knows no more labels than the model did."""

    def __init__(self, config: Config, delay_rows: int, *, with_sensors: bool = False) -> None:
        self.engine = Engine(config, detail=True, separate_labels=delay_rows > 0)
        self.board = Scoreboard()
        self.curve = Curve(series=3)  # the model, the majority, the last label
        self.classes: list[str] = []
        self.recalled = 0  # examples whose rivals' answers were still at hand when the label came
        self.label_changes = 0
        self._sensors = self.engine.model.sensor_names if with_sensors else []
        self._pending = Pending(delay_rows)
        self._last_label = -1
        self._last_label_hits = 0
        # Hits, losses and the number of losses, of the prior and then of each sensor.
        self._sums = np.zeros((3, 1 + len(self._sensors)))

    def process(self, batch: Batch | None) -> Outcome:
        """None ends the run."""
        outcome = self.engine.finish() if batch is None else self.engine.process(batch)
        assert outcome.links is not None
        self.classes = outcome.classes
        history = np.append(self._last_label, outcome.labelled_predictions.labels)
        self._last_label = int(history[-1])
        self.label_changes += int(np.count_nonzero(np.diff(history)))
        self._keep_answers(outcome.scores, outcome.links, history)
        if len(outcome.links.labelled):
            self._judge(outcome, outcome.links.labelled)
        return outcome

    def scores(self) -> Quality:
        return self.board.scores(self.classes)

    def baselines(self) -> dict[str, Rival]:
        last_label = Rival(float(ratio(self._last_label_hits, self.recalled)))
        return {"majority": self._rivals()[0], "last_label": last_label}

    def sensors_alone(self) -> dict[str, Rival]:
        return dict(zip(self._sensors, self._rivals()[1:], strict=True))

    def _rivals(self) -> list[Rival]:
        hits, losses, number = self._sums
        return list(map(Rival, ratio(hits, self.recalled).tolist(), ratio(losses, number).tolist()))

    def _keep_answers(self, all_scores: list[Scores], links: Links, history: Integers) -> None:
        """For each event the last label, then for each class the model's, prior's and sensors' answers."""
        last_labels = history[np.searchsorted(links.after, np.arange(len(links.scored)), side="right")]
        start = 0
        for scores in all_scores:
            rows = slice(start, start := start + len(scores.probabilities))
            table = np.column_stack([last_labels[rows], self._answers(scores)]).astype(float)
            for number, row in zip(links.scored[rows].tolist(), table, strict=True):
                if number >= 0:
                    self._pending.put(number, row.tobytes())

    def _answers(self, scores: Scores) -> Floats:
        assert scores.raw is not None
        prior, sensors = scores.raw.prior[:, None], scores.raw.sensors[:, : len(self._sensors)]
        alone = np.where(np.isnan(sensors).all(axis=2, keepdims=True), prior, sensors)
        answers = np.concatenate([scores.probabilities[:, None], prior, alone], axis=1)
        return answers.transpose(0, 2, 1).reshape(len(answers), math.prod(answers.shape[1:]))

    def _judge(self, outcome: Outcome, numbers: Integers) -> None:
        labels = outcome.labelled_predictions.labels
        width = 1 + len(self.classes) * (2 + len(self._sensors))
        kept = (self._pending.take(number) or b"" for number in numbers.tolist())
        # Classes that have come since the event was scored had no probability.
        table = np.frombuffer(b"".join(row + _NAN * (width - len(row) // len(_NAN)) for row in kept))
        table = table.reshape(len(labels), width)
        last_labels, answers = table[:, 0], table[:, 1:].reshape(len(labels), len(self.classes), -1)
        self.board.add(outcome.labelled_predictions, answers[:, :, 0])

        rivals = answers[:, :, 1:]
        of_label = rivals[np.arange(len(labels)), labels]
        known = ~np.isnan(of_label)
        hits = known & (np.nan_to_num(rivals, nan=-1).argmax(axis=1) == labels[:, None])
        losses = -np.log(np.clip(np.where(known, of_label, 1), LEAST_PROBABILITY, 1))
        self._sums += [hits.sum(axis=0), losses.sum(axis=0), known.sum(axis=0)]
        self.recalled += int(np.count_nonzero(~np.isnan(last_labels)))
        self._last_label_hits += int(np.count_nonzero(last_labels == labels))
        self.curve.add(
            np.column_stack(
                [outcome.labelled_predictions.predictions == labels, hits[:, 0], last_labels == labels]
            )
        )
