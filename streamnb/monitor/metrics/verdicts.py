"""Checks of the latest verdicts against their labels, for feedback that spoils a model unseen by accuracy."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamnb.class_names import key_among
from streamnb.config import Config, class_key
from streamnb.engine.records import LabelledPredictions
from streamnb.monitor.catalog import Metric
from streamnb.monitor.metrics.notices import WarningLog
from streamnb.monitor.metrics.quality import Booleans
from streamnb.monitor.metrics.samples import Sample, shortened

RECENT_VERDICTS = 100
CONFIDENT_PROBABILITY = 0.9
MANY_OVERTURNED = 20  # of the recent confident verdicts
MOST_RIGHT_IF_ONLY_MISTAKES = 5  # of the recent labelled verdicts
LEAST_REACHED_RATIO = 1 / 3
# A class that stops arriving leaves only doubtful predictions too. Labels that agree with them tell it apart.
MANY_RIGHT_BUT_UNSURE = 10
LONG_WARM_UP_PREDICTIONS = 1000


class _Threshold:
    """How often the latest predictions of one class have reached its threshold."""

    def __init__(self, name: str, least: float) -> None:
        self.name, self.least = name, least
        self.right_but_unsure = 0  # since the threshold was last being reached
        self._periods: deque[tuple[int, int]] = deque()
        self._reached = self._predictions = 0

    @property
    def reached_ratio(self) -> float | None:
        return self._reached / self._predictions if self._predictions >= RECENT_VERDICTS else None

    def add(self, reached: int, predictions: int) -> None:
        if predictions:
            self._periods.append((reached, predictions))
        self._reached, self._predictions = self._reached + reached, self._predictions + predictions
        while self._periods and self._predictions - self._periods[0][1] >= RECENT_VERDICTS:
            reached, predictions = self._periods.popleft()
            self._reached, self._predictions = self._reached - reached, self._predictions - predictions
        if self._reached >= LEAST_REACHED_RATIO * self._predictions:
            self.right_but_unsure = 0

    def warning(self) -> str | None:
        if self.reached_ratio is None or self.right_but_unsure < MANY_RIGHT_BUT_UNSURE:
            return None
        return (
            f"only {self._reached:,} of the latest {self._predictions:,} predictions of "
            f"{shortened(self.name)!r} reached its threshold of {self.least:g}, so the rest are unsure: "
            "look for wrong labels, which lower every probability, or lower output.thresholds"
        )


class VerdictChecks:
    """The checks behind the warnings `threshold`, `overturned`, `only_mistakes` and `untrained`."""

    def __init__(self, config: Config, warnings: WarningLog) -> None:
        self._labels = config.labels
        self._warnings = warnings
        self._thresholds = {
            class_key(name): _Threshold(name, least) for name, least in config.output.thresholds.items()
        }
        self._keys: list[str] = []
        self._assumed_key = ""
        self._overturned = self._warming_up = 0
        self._recent_overturned: Booleans = np.zeros(0, np.bool_)
        self._recent_hits: Booleans = np.zeros(0, np.bool_)

    def use_classes(self, names: Sequence[str]) -> None:
        self._keys = list(map(class_key, names))
        self._thresholds = {key_among(each.name, names): each for each in self._thresholds.values()}
        self._assumed_key = key_among("" if self._labels.assume is None else self._labels.assume, names)
        for key, name in zip(self._keys, names, strict=True):
            if key in self._thresholds:
                self._thresholds[key].name = name

    def add_labelled(self, labelled: LabelledPredictions, is_frozen: bool) -> None:
        """Add labelled predictions. Call it before `add_predictions` for the same batches."""
        hits = labelled.labels == labelled.predictions
        for key, threshold in self._thresholds.items():
            is_right = hits & (labelled.labels == self._index(key))
            threshold.right_but_unsure += int((labelled.top_probabilities[is_right] < threshold.least).sum())
        if not self._labels.assumes:
            self._check_mistakes(hits[~np.isnan(labelled.label_probabilities)])
        elif self._labels.assume is not None and not (self._labels.assume_predicted or is_frozen):
            is_other = labelled.predictions != self._index(self._assumed_key)
            is_confident = labelled.top_probabilities >= CONFIDENT_PROBABILITY
            self._check_overturned(labelled.is_assumed[is_other & is_confident])

    def add_predictions(self, counts: Mapping[tuple[str | None, str], int]) -> None:
        """Add the numbers of predictions by class and status."""
        for threshold in self._thresholds.values():
            reached, unsure = (counts.get((threshold.name, status), 0) for status in ("ok", "unsure"))
            threshold.add(reached, reached + unsure)
        messages = filter(None, (threshold.warning() for threshold in self._thresholds.values()))
        self._warnings.set("threshold", next(messages, None))
        if self._labels.assume_predicted and self._labels.assume is None and any(counts.values()):
            self._check_warm_up(counts)

    def samples(self) -> Iterator[Sample]:
        yield Sample(Metric.OVERTURNED, self._overturned)
        for threshold in self._thresholds.values():
            if threshold.reached_ratio is not None:
                yield Sample(Metric.THRESHOLD_REACHED, threshold.reached_ratio, (shortened(threshold.name),))

    def _index(self, key: str) -> int:
        """A class's index, or one that no class has."""
        return self._keys.index(key) if key in self._keys else len(self._keys)

    def _check_warm_up(self, counts: Mapping[tuple[str | None, str], int]) -> None:
        is_warm = any(count and status != "warming_up" for (_, status), count in counts.items())
        self._warming_up = 0 if is_warm else self._warming_up + sum(counts.values())
        message = (
            f"the model is still warming up after {self._warming_up:,} predictions, so "
            "labels.assume_predicted assumes nothing and only the reported classes are learned: train it on "
            "examples of every class, or set [labels] assume to the class that nobody reports"
        )
        self._warnings.set("untrained", message if self._warming_up >= LONG_WARM_UP_PREDICTIONS else None)

    def _check_mistakes(self, hits: Booleans) -> None:
        self._recent_hits = _latest(self._recent_hits, hits)
        right = int(self._recent_hits.sum())
        message = (
            f"only {right} of the latest {RECENT_VERDICTS} labels agree with their prediction. If only "
            "mistakes are reported, the model learns that it is always wrong: set [labels] "
            "assume_predicted = true, or label right predictions too"
        )
        is_due = len(self._recent_hits) == RECENT_VERDICTS and right <= MOST_RIGHT_IF_ONLY_MISTAKES
        self._warnings.set("only_mistakes", message if is_due else None)

    def _check_overturned(self, is_overturned: Booleans) -> None:
        self._overturned += int(is_overturned.sum())
        self._recent_overturned = _latest(self._recent_overturned, is_overturned)
        overturned, verdicts = int(self._recent_overturned.sum()), len(self._recent_overturned)
        message = (
            f"labels.assume has overturned {overturned} of the latest {verdicts} confident "
            f"predictions of classes other than {self._labels.assume!r}. If nobody sees or reports what was "
            "caught, the model is unlearning it: set [labels] assume_predicted = true"
        )
        self._warnings.set("overturned", message if overturned >= MANY_OVERTURNED else None)


def _latest(recent: Booleans, added: Booleans) -> Booleans:
    return np.concatenate((recent, added[-RECENT_VERDICTS:]))[-RECENT_VERDICTS:]
