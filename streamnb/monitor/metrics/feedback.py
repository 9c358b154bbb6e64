"""Class shares of recent labels and predictions, which show when the labels are a biased sample."""

from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

PERIOD_RECORDS = 100  # a period ends once it has this many labels and this many predictions
RECENT_LABELS = 1000
LEAST_LABELS_FOR_GAP = 300
WIDE_GAP = 0.25
# Where nearly every event is labelled, a run of one class is the stream's nature and not the feedback's.
MOST_COVERAGE_IF_ONE_SIDED = 0.9


class ShareGap(NamedTuple):
    """One class's share of the labels, beside its share of the predictions."""

    name: str
    labelled_share: float
    predicted_share: float

    @property
    def width(self) -> float:
        return abs(self.labelled_share - self.predicted_share)


class ClassShares(NamedTuple):
    """Counts by class of the labels and of the predictions over the same time."""

    labelled: Counter[str]
    predicted: Counter[str]

    def only_class(self) -> str | None:
        """The class that all labels name, if the feedback is one-sided.

        The gap cannot tell: a model that learns only spam predicts only spam, and the shares agree.
        """
        partial = self.labelled.total() < MOST_COVERAGE_IF_ONE_SIDED * self.predicted.total()
        return next(iter(self.labelled)) if partial and len(self.labelled) == 1 else None

    def widest_gap(self) -> ShareGap | None:
        labels, predictions = self.labelled.total(), self.predicted.total()
        if labels < LEAST_LABELS_FOR_GAP:
            return None
        gaps = (
            ShareGap(name, self.labelled[name] / labels, self.predicted[name] / predictions)
            for name in self.labelled | self.predicted
        )
        return max(gaps, key=lambda gap: gap.width)


class ClassShareWindow:
    """A sliding window of class shares, in whole periods so that labels and predictions span one time."""

    def __init__(self) -> None:
        self._period = ClassShares(Counter(), Counter())
        self._periods: deque[ClassShares] = deque()
        self.recent = ClassShares(Counter(), Counter())

    def add(self, labelled: Mapping[str, int], predicted: Mapping[str, int]) -> bool:
        """Count labels and predictions, and return whether `recent` has changed."""
        self._period.labelled.update(labelled)
        self._period.predicted.update(predicted)
        if min(counts.total() for counts in self._period) < PERIOD_RECORDS:
            return False
        self._periods.append(self._period)
        recent = [old + new for old, new in zip(self.recent, self._period, strict=True)]
        while recent[0].total() - self._periods[0].labelled.total() >= RECENT_LABELS:
            recent = [counts - oldest for counts, oldest in zip(recent, self._periods.popleft(), strict=True)]
        self.recent, self._period = ClassShares(*recent), ClassShares(Counter(), Counter())
        return True
