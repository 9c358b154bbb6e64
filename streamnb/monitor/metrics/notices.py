"""Rate-limited warnings in the log, for the operator."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from streamnb.class_names import lookalikes
from streamnb.config import Config
from streamnb.engine.records import DeadLetter, EngineSizes
from streamnb.model.steps import TenantSizes
from streamnb.monitor.catalog import Metric
from streamnb.monitor.metrics.drift import Drift
from streamnb.monitor.metrics.feedback import WIDE_GAP, ClassShares
from streamnb.monitor.metrics.samples import Sample, shortened
from streamnb.times import PER_SECOND, spells_a_date

log = logging.getLogger(__name__)

WARNINGS = (
    *("one_sided", "share_gap", "only_mistakes", "untrained", "overturned", "threshold", "misspelt_class"),
    *("short_window", "mixed_configs", "wrong_times", "time_held", "cache", "few_replicas"),
    *("no_join", "idle_config", "writes_refused", "no_tenants", "tenants_evicted"),
    "cross_partition",  # never active, but queries may name it
)
WARNING_REPEAT_SECONDS = 3600.0
INCIDENT_ACTIVE_SECONDS = 900.0
LONG_HOLD_SECONDS = 300.0  # replicas report their times at least every minute
LABELS_WITHOUT_TENANTS = 200
DRIFT_REPEAT_SECONDS = 60.0
REJECTS_PERIOD_SECONDS = 60.0
REJECTS_LOGGED_IN_PERIOD = 10
ALWAYS_LOGGED_REASONS = ("internal_error", "too_large", "too_deep")  # the others only if they have no sink
MAX_DETAIL_CHARACTERS = 300
MAX_NAMED_LOOKALIKES = 5


class WarningLog:
    """The active warnings, each logged at a limited rate until its cause is gone. It also logs drift."""

    def __init__(self, config: Config, steady_clock: Callable[[], float]) -> None:
        self._config = config
        self._clock = steady_clock
        self._logged_at: dict[str, float] = {}
        self._incidents_at: dict[str, float] = {}
        self._evicted_tenants: dict[str, int] = {}
        self.active: dict[str, str] = {}

    def check_shares(self, shares: ClassShares) -> None:
        self.set("one_sided", self._one_sided(shares))
        self.set("share_gap", _share_gap(shares))

    def check_class_names(self, names: Sequence[str]) -> None:
        pairs = [] if self._config.model.classes else lookalikes(names)[:MAX_NAMED_LOOKALIKES]
        named = ", ".join(f"{shortened(name)!r} and {shortened(first)!r}" for name, first in pairs)
        message = (
            f"some classes look like spellings of one ({named}): mend the labels' producer and merge them "
            "with `streamnb model drop-class NAME --into NAME`, or declare model.classes if they do differ"
        )
        self.set("misspelt_class", message if pairs else None)

    def wrong_times(self, counts: Mapping[str, int]) -> None:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
        whose = "timestamps" if self._config.input.time is None else f"times in `{self._config.input.time}`"
        self._incident(
            "wrong_times",
            f"some records' {whose} are wrong ({kinds}), and were not taken for stream time: "
            "check their producers' clocks",
        )

    def check_first_time(self, stream_seconds: float) -> None:
        """Only a run's first is checked, since a count of seconds passes through such numbers too."""
        key, unit = self._config.input.time, self._config.input.time_unit
        if spells_a_date(number := stream_seconds * PER_SECOND[unit]):
            self._incident(
                "wrong_times",
                f"`{key}` has numbers such as {number:.0f}, which are read as epoch {unit}. If they are "
                "dates, the window is far too long: write them as 2026-01-31 or 2026-01-31T06:00",
            )

    def cache_failed(self, message: str) -> None:
        self._logged_at.pop("cache", None)  # each is news
        self._incident("cache", message)

    def evicted_at_load(self, records: int) -> None:
        log.warning(
            "there was no room to load the oldest %s remembered events and waiting labels, "
            "so they are forgotten",
            f"{records:,}",
        )

    def end_incidents(self) -> None:
        for warning, at in self._incidents_at.items():
            if self._clock() - at >= INCIDENT_ACTIVE_SECONDS:
                self.set(warning, None)

    def check_sizes(self, sizes: EngineSizes) -> None:
        wanted_seconds = self._config.labels.window_seconds
        limit, remedy = "limits.remembered_bytes", "raise the limit, or give --cache or --state a folder,"
        if sizes.disk_capacity_bytes:
            limit, remedy = "limits.remembered_disk_bytes, or the room on the disk,", "give them more space"
        message = (
            f"{limit} leaves events {sizes.window_seconds:,.0f} s to meet their label, not "
            f"the {wanted_seconds:,.0f} s of labels.window_seconds: {remedy} if labels come later"
        )
        self.set("short_window", message if sizes.window_seconds < wanted_seconds else None)
        message = (
            f"the join's time is held {sizes.held_seconds:,.0f} s back, so nothing expires and no label is "
            "assumed: another replica is behind or missing, or an open transaction hides records"
        )
        self.set("time_held", message if sizes.held_seconds > LONG_HOLD_SECONDS else None)
        if sizes.model.tenants:
            self._check_tenants(sizes.model.tenants)

    def _check_tenants(self, now: TenantSizes) -> None:
        message = (
            f"no labelled event has a tenant: check that events have the key `{self._config.input.tenant}`"
        )
        self.set("no_tenants", message if not now.tenants and now.labels >= LABELS_WITHOUT_TENANTS else None)
        before, self._evicted_tenants = self._evicted_tenants, now.evicted
        if limits := [f"limits.{name}" for name, count in now.evicted.items() if count > before.get(name, 0)]:
            self._incident(
                "tenants_evicted",
                f"the idlest tenants have fallen back to the shared model: raise {' and '.join(limits)}",
            )
        if now.withheld_tenants and self._is_due("withheld", WARNING_REPEAT_SECONDS):
            log.info(
                "the labels of %d tenants contradict or flood the shared model, and are withheld from it",
                now.withheld_tenants,
            )

    def configs_differ(self, message: str | None) -> None:
        self._logged_at["mixed_configs"] = self._clock()  # the transport logs each change itself
        self.set("mixed_configs", message)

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
            "send labels for the other classes too, or go back to a model that knows them and set "
            "[labels] assume_predicted = true"
            if not self._config.labels.assumes
            else "check that labels arrive, and that [labels] assume_after_seconds has had time to pass"
        )
        return (
            f"feedback is one-sided: the latest {shares.labelled.total():,} labels are all "
            f"{shortened(name)!r}, so the model learns to predict nothing else and its accuracy says "
            f"little: {remedy}"
        )

    def _incident(self, warning: str, message: str) -> None:
        """Raise a warning that stands for a while after its cause."""
        self._incidents_at[warning] = self._clock()
        self.set(warning, message)

    def set(self, warning: str, message: str | None) -> None:
        """Raise a warning, or end it if there is no message."""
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
    """The log of dead letters: the first few of each period, then a count of the rest."""

    def __init__(self, steady_clock: Callable[[], float], logs_all: bool, hint: str) -> None:
        self._logs_all, self._hint = logs_all, hint
        self._clock = steady_clock
        self._period_end = -math.inf
        self._in_period = 0

    def add(self, letters: Sequence[DeadLetter]) -> None:
        if not self._logs_all:
            letters = [letter for letter in letters if letter.reason in ALWAYS_LOGGED_REASONS]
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
            log.warning("rejected %d more; %s", unlogged, self._hint, extra={"count": unlogged})
        self._in_period = 0
