"""Queries over all replicas of the chosen job. Counters are summed first, and only then divided."""

from streamnb.monitor.catalog import Metric

# Ranges that Grafana fills in.
MOMENT = "$__rate_interval"
SMOOTHED = "$smoothing"  # labels are fewer than events, so quality needs longer
WHOLE = "$__range"


def series(metric: Metric | str, suffix: str = "", where: str = "") -> str:
    name = metric.value.name if isinstance(metric, Metric) else metric
    return f'{name}{suffix}{{job="$job"{where and ", "}{where}}}'


def aggregate(operator: str, query: str, by: str = "") -> str:
    return f"{operator} by ({by}) ({query})" if by else f"{operator}({query})"


def rate(metric: Metric | str, by: str = "", over: str = MOMENT, suffix: str = "", where: str = "") -> str:
    return aggregate("sum", f"rate({series(metric, suffix, where)}[{over}])", by)


def count(metric: Metric, by: str = "", over: str = WHOLE) -> str:
    return aggregate("sum", f"increase({series(metric)}[{over}])", by)


def ratio(part: str, whole: str, matching: str = "") -> str:
    """A gap, not NaN, where there was nothing to divide by."""
    return f"({part}) / {matching}({whole} > 0)"


def share(parts: str, whole: str) -> str:
    return ratio(parts, whole, "on () group_left () ")


def mean(summary: Metric, by: str = "", over: str = SMOOTHED) -> str:
    return ratio(rate(summary, by, over, "_sum"), rate(summary, by, over, "_count"))


def quantile(level: float, histogram: Metric, over: str = MOMENT) -> str:
    return f"histogram_quantile({level}, {rate(histogram, 'le', over, '_bucket')})"


def labelled(query: str, label: str, value: str) -> str:
    return f'label_replace({query}, "{label}", "{value}", "", "")'


def accuracy(over: str) -> str:
    return ratio(rate(Metric.CORRECT, over=over), rate(Metric.JUDGED, over=over))


def real_accuracy(over: str) -> str:
    return ratio(rate(Metric.REAL_CORRECT, over=over), rate(Metric.REAL_JUDGED, over=over))


def baselines(over: str) -> str:
    return share(rate(Metric.BASELINE_CORRECT, "baseline", over), rate(Metric.JUDGED, over=over))


def right_among(side: str) -> str:
    """Recall if `side` is "label", precision if it is "prediction"."""
    other = "prediction" if side == "label" else "label"
    cells = rate(Metric.CONFUSION, "label, prediction", SMOOTHED)
    totals = rate(Metric.CONFUSION, side, SMOOTHED)
    # PromQL cannot compare two labels, but it can match on a copy of one.
    diagonal = f'{cells} and label_replace({totals}, "{other}", "$1", "{side}", "(.+)")'
    return ratio(aggregate("sum", diagonal, side), totals)


def calibration_error(over: str) -> str:
    claimed = rate(Metric.CALIBRATION_PROBABILITY, "bin", over)
    right = rate(Metric.CALIBRATION_CORRECT, "bin", over)
    return ratio(f"sum(abs({claimed} - {right}))", rate(Metric.CALIBRATION_JUDGED, over=over))


def backlog(by: str = "") -> str:
    """During a rebalance two replicas may report one partition."""
    return aggregate("sum", aggregate("max", series(Metric.LAG), "topic, partition"), by)


def largest_or_zero(query: str) -> str:
    """For what every replica counts alike, and only with a setting."""
    return f"max({query}) or vector(0)"


def fullest(size: Metric, limit: Metric) -> str:
    return f"max({series(size)} / ignoring (sensor) group_left () ({series(limit)} > 0))"
