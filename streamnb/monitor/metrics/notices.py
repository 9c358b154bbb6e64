"""Rate-limited warnings in the log, for the operator."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence

from streamnb.config import Config
from streamnb.engine.records import DeadLetter, EngineSizes
from streamnb.monitor.catalog import Metric
from streamnb.monitor.metrics.drift import Drift
from streamnb.monitor.metrics.feedback import WIDE_GAP, ClassShares
from streamnb.monitor.metrics.samples import Sample, shortened

log = logging.getLogger(__name__)

WARNINGS = ("one_sided", "share_gap", "cross_partition", "short_window", "mixed_configs")
WARNING_REPEAT_SECONDS = 3600.0
CROSS_PARTITION_ACTIVE_SECONDS = 900.0
DRIFT_REPEAT_SECONDS = 60.0
REJECTS_PERIOD_SECONDS = 60.0
REJECTS_LOGGED_IN_PERIOD = 10
MAX_DETAIL_CHARACTERS = 300


class WarningLog:
    """The active warnings, each logged at a limited rate until its cause is gone. It also logs drift."""

    def __init__(self, config: Config, steady_clock: Callable[[], float]) -> None:
        self._config = config
        self._clock = steady_clock
        self._logged_at: dict[str, float] = {}
        self._crossed_at = -math.inf
        self.active: dict[str, str] = {}

    def check_shares(self, shares: ClassShares) -> None:
        self._set("one_sided", self._one_sided(shares))
        self._set("share_gap", _share_gap(shares))

    def check_partitions(self, crossed: bool) -> None:
        if crossed:
            self._crossed_at = self._clock()
        message = (
            "labels are joining events of other partitions, which a second replica would break: send each "
            "label with its event's key and partitioner (on librdkafka, partitioner=murmur2_random)"
        )
        lately = self._clock() - self._crossed_at < CROSS_PARTITION_ACTIVE_SECONDS
        self._set("cross_partition", message if lately else None)

    def check_window(self, sizes: EngineSizes) -> None:
        wanted_seconds = self._config.labels.window_seconds
        message = (
            f"limits.remembered_bytes leaves events {sizes.window_seconds:,.0f} s to meet their label, not "
            f"the {wanted_seconds:,.0f} s of labels.window_seconds: raise the limit if labels come later"
        )
        self._set("short_window", message if sizes.window_seconds < wanted_seconds else None)

    def configs_differ(self, message: str | None) -> None:
        self._logged_at["mixed_configs"] = self._clock()  # the transport logs each change itself
        self._set("mixed_configs", message)

    def drifted(self, drift: Drift) -> None:
        if self._is_due("drift", DRIFT_REPEAT_SECONDS):
            log.warning(
                "drift: the mean capped log-loss rose from %.3f to %.3f", *drift, extra=drift._asdict()
            )

    def samples(self) -> Iterator[Sample]:
        return (Sample(Metric.WARNING, warning in self.active, (warning,)) for warning in WARNINGS)

    def _one_sided(self, shares: ClassShares) -> str | None:
        if (name := shares.only_class()) is None:
            return None
        remedy = (
            "send labels for the other classes too, or set [labels] assume"
            if self._config.labels.assume is None
            else "check that labels arrive, and that [labels] assume_after_seconds has had time to pass"
        )
        return (
            f"feedback is one-sided: the latest {shares.labelled.total():,} labels are all "
            f"{shortened(name)!r}, so the model learns to predict nothing else and its accuracy says "
            f"little: {remedy}"
        )

    def _set(self, warning: str, message: str | None) -> None:
        if message is None:
            self.active.pop(warning, None)
            return
        self.active[warning] = message
        if self._is_due(warning, WARNING_REPEAT_SECONDS):
            log.warning("%s", message, extra={"warning": warning})

    def _is_due(self, topic: str, every_seconds: float) -> bool:
        now = self._clock()
        if now - self._logged_at.get(topic, -math.inf) < every_seconds:
            return False
        self._logged_at[topic] = now
        return True


def _share_gap(shares: ClassShares) -> str | None:
    gap = shares.widest_gap()
    if gap is None or gap.width < WIDE_GAP:
        return None
    return (
        f"{shortened(gap.name)!r} is {gap.labelled_share:.0%} of the latest labels but "
        f"{gap.predicted_share:.0%} of the predictions: the labels are no fair sample of the events, "
        "or the model is off"
    )


class RejectLog:
    """The log of dead letters that have no sink: the first few of each period, then a count of the rest."""

    def __init__(self, steady_clock: Callable[[], float]) -> None:
        self._clock = steady_clock
        self._period_end = -math.inf
        self._in_period = 0

    def add(self, letters: Sequence[DeadLetter]) -> None:
        self.tick()
        if not self._in_period:
            self._period_end = self._clock() + REJECTS_PERIOD_SECONDS
        for letter in letters[: max(REJECTS_LOGGED_IN_PERIOD - self._in_period, 0)]:
            fields = {"position": letter.position, "reason": letter.reason}
            detail = letter.detail[:MAX_DETAIL_CHARACTERS]
            log.warning("rejected %s (%s): %s", letter.position, letter.reason, detail, extra=fields)
        self._in_period += len(letters)

    def tick(self) -> None:
        if self._clock() >= self._period_end:
            self.flush()

    def flush(self) -> None:
        if (unlogged := self._in_period - REJECTS_LOGGED_IN_PERIOD) > 0:
            log.warning("rejected %d more; --dead-letter keeps them all", unlogged, extra={"count": unlogged})
        self._in_period = 0
