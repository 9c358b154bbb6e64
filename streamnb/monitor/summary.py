"""Live figures for people: the status page and the demo."""

from collections import deque
from collections.abc import Sequence

from msgspec import Struct

HISTORY_POINTS = 120
RATE_OVER_SECONDS = 5.0


class HistoryPoint(Struct, frozen=True):
    """The prediction count and the accuracies at one time: a point of the status page's charts."""

    uptime_seconds: float
    predictions: int
    accuracy: float | None = None
    baselines: dict[str, float] = {}


class Summary(Struct, frozen=True):
    """The live figures that `/summary.json` serves and the demo shows.

    Counts are since the process started. Accuracies and latencies are over the latest thousand.
    They are served without a token, so nothing here may hold an event's content.
    """

    healthy: bool
    ready: bool
    uptime_seconds: float
    predictions: int
    learned: int
    accuracy_labels: int
    rejected: int
    drifts: int
    accuracy: float | None
    baselines: dict[str, float]
    events_per_second: float
    latency_p50_seconds: float | None
    latency_p99_seconds: float | None
    lag_records: int | None
    sensors: int
    weights: list[tuple[str, float]]  # the heaviest sensors first
    warnings: list[str]
    history: Sequence[HistoryPoint]
    assumed: int = 0  # labels. They count in `accuracy`, and not in `real_accuracy`.
    real_accuracy: float | None = None
    real_accuracy_labels: int = 0
    classes: list[str] = []
    learns: bool = True
    idle_seconds: float | None = None  # since the last event, if there has been one
    stalled_seconds: dict[str, float] = {}  # by cause, of the stalls under way
    shards_loading: int = 0

    def describe(self) -> str:
        counts = f"scored {self.predictions:,}, learned {self.learned:,}, rejected {self.rejected:,}"
        if self.accuracy is None:
            return counts
        overall = (
            f"{counts}; accuracy {self.accuracy:.1%} on the latest {self.accuracy_labels:,} labels "
            f"({self.describe_baselines()})"
        )
        if not self.assumed:
            return overall
        real = (
            "no real label has met a prediction"
            if self.real_accuracy is None
            else f"{self.real_accuracy:.1%} on the latest {self.real_accuracy_labels:,} real labels"
        )
        return f"{overall}, assumed ones included; {real}"

    def describe_baselines(self) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {ratio:.1%}" for name, ratio in self.baselines.items())


class History:
    """The latest `HISTORY_POINTS` points, about one a second."""

    def __init__(self) -> None:
        self.points: deque[HistoryPoint] = deque([HistoryPoint(0.0, 0)], maxlen=HISTORY_POINTS)
        self._last_rise = self.points[0]

    def add(self, point: HistoryPoint) -> None:
        if point.predictions > self._last_rise.predictions:
            self._last_rise = point
        self.points.append(point)

    def idle_seconds(self, now: HistoryPoint) -> float | None:
        if now.predictions > self._last_rise.predictions:
            return 0.0
        return now.uptime_seconds - self._last_rise.uptime_seconds if now.predictions else None

    def events_per_second(self, now: HistoryPoint) -> float:
        since = now.uptime_seconds - RATE_OVER_SECONDS
        earlier = (point for point in reversed(self.points) if point.uptime_seconds <= since)
        start = next(earlier, self.points[0])
        seconds = now.uptime_seconds - start.uptime_seconds
        return (now.predictions - start.predictions) / seconds if seconds > 0 else 0.0
