"""What the dashboard shows: a row for each of an operator's questions, the most urgent first."""

from collections.abc import Iterator

from deploy.grafana.panels import Panel, bars, chart, figure, matrix
from deploy.grafana.promql import (
    MOMENT,
    SMOOTHED,
    WHOLE,
    accuracy,
    aggregate,
    backlog,
    baselines,
    calibration_error,
    count,
    fullest,
    labelled,
    largest_or_zero,
    mean,
    quantile,
    rate,
    ratio,
    real_accuracy,
    right_among,
    series,
    share,
)
from streamnb.monitor.catalog import Metric

NAMED = 'prediction!=""'  # a null prediction has no class
CAN_STAND = 'warning!="cross_partition"'  # which is always 0
PER_SECOND = "suffix:/s"
SHARE = "percentunit"


def flow() -> Iterator[Panel]:
    yield figure("Predictions", "Published and committed.", PER_SECOND, {"all": rate(Metric.PREDICTIONS)})
    yield figure("Backlog", "Events and labels not yet read.", "short", {"records": backlog()})
    yield figure(
        "Latency, p99",
        "From a record's timestamp to its prediction's commit.",
        "s",
        {"p99": quantile(0.99, Metric.LATENCY)},
    )
    yield figure(
        "Replicas ready",
        "Those whose state is loaded.",
        "none",
        {"ready": aggregate("sum", series(Metric.READY))},
    )
    yield chart(
        "Predictions by status",
        "Only `ok` ones are meant to be acted on.",
        PER_SECOND,
        {"{{status}}": rate(Metric.PREDICTIONS, "status")},
    )
    yield chart(
        "Backlog by topic", "If it keeps rising, add replicas.", "short", {"{{topic}}": backlog("topic")}
    )
    yield chart(
        "Latency",
        "Includes the wait in the input topic, so it is long while catching up.",
        "s",
        {f"p{100 * level:g}": quantile(level, Metric.LATENCY) for level in (0.5, 0.99, 0.999)},
    )
    yield chart(
        "Time by stage",
        "A replica's time, on average. `poll` includes waiting for records.",
        SHARE,
        {"{{stage}}": aggregate("avg", f"rate({series(Metric.STAGE_SECONDS)}[{MOMENT}])", "stage")},
    )
    yield chart(
        "Commits",
        "Batches grow with the load, so this levels off.",
        PER_SECOND,
        {"commits": rate(Metric.COMMITS)},
    )
    yield chart(
        "Interruptions",
        "In the smoothing period. An abort costs a restore, and a rebalance a load of the shards that move.",
        "none",
        {
            "aborted batches": count(Metric.ABORTS, over=SMOOTHED),
            "rebalances": count(Metric.REBALANCES, over=SMOOTHED),
        },
    )
    yield chart(
        "Stalls",
        "The longest wait under way on any replica, once it has lasted 10 s. The log says what it is for.",
        "s",
        {"{{cause}}": aggregate("max", series(Metric.STALLED), "cause")},
    )
    yield chart(
        "Throttled",
        "The share of a replica's time for which a broker's quota holds it back.",
        SHARE,
        {"{{instance}}": f"rate({series(Metric.THROTTLED)}[{MOMENT}])"},
    )
    yield chart(
        "Batch limit",
        "The most input in one transaction. It falls when they are slow, and rises again under load.",
        "bytes",
        {"{{instance}}": series(Metric.BATCH_LIMIT)},
    )
    yield chart(
        "Shards loading",
        "Scoring goes on, and their labels wait.",
        "none",
        {"{{instance}}": series(Metric.SHARDS_LOADING)},
    ).decimals(0)
    yield chart(
        "Stream time held",
        "For a replica that is behind, or an open transaction. Expiry and assumed labels are this late.",
        "s",
        {"{{instance}}": series(Metric.TIME_HELD)},
    )
    yield chart(
        "Wrong times",
        "Records whose time is missing or far from their neighbours'. Stream time did not follow them.",
        PER_SECOND,
        {"{{kind}}": rate(Metric.TIME_OUTLIERS, "kind")},
    )


def quality() -> Iterator[Panel]:
    yield figure(
        "Accuracy",
        "Of published predictions, by the labels of this time range, assumed ones included.",
        SHARE,
        {"accuracy": accuracy(WHOLE)},
    )
    yield figure(
        "Baselines",
        "Always guessing the commonest class, and repeating the last label.",
        SHARE,
        {"{{baseline}}": baselines(WHOLE)},
    )
    yield figure(
        "Judged",
        "Predictions that met their label in this time range.",
        "short",
        {"judged": count(Metric.JUDGED)},
    ).decimals(0)
    yield figure(
        "Drift signals",
        "Rises in the loss, in this time range. Each replica signals its own.",
        "none",
        {"drift": count(Metric.DRIFTS)},
    ).decimals(0)
    yield chart(
        "Accuracy against the baselines",
        "The model should be the top line.",
        SHARE,
        {"model": accuracy(SMOOTHED), "{{baseline}}": baselines(SMOOTHED)},
    )
    yield chart(
        "Precision and recall",
        "For each class.",
        SHARE,
        {
            "precision of {{prediction}}": right_among("prediction"),
            "recall of {{label}}": right_among("label"),
        },
    )
    yield matrix(
        "Confusion",
        "Labels down, predictions across, in this time range.",
        count(Metric.CONFUSION, "label, prediction"),
        rows="label",
        columns="prediction",
    )
    yield chart(
        "Class shares",
        "If labels and predictions part ways, accuracy says little.",
        SHARE,
        {
            "labelled {{label}}": share(
                rate(Metric.CONFUSION, "label", SMOOTHED), rate(Metric.JUDGED, over=SMOOTHED)
            ),
            "predicted {{prediction}}": share(
                rate(Metric.PREDICTIONS, "prediction", SMOOTHED, where=NAMED),
                rate(Metric.PREDICTIONS, over=SMOOTHED, where=NAMED),
            ),
        },
    )
    yield chart(
        "Labels by fate", "What became of each label.", PER_SECOND, {"{{fate}}": rate(Metric.LABELS, "fate")}
    )
    yield chart(
        "Real and assumed labels",
        "Accuracy with and without the assumed labels. Where only mistakes are reported, the second is low.",
        SHARE,
        {"all labels": accuracy(SMOOTHED), "real labels": real_accuracy(SMOOTHED)},
    )
    yield chart(
        "Threshold reached",
        "The share of a class's latest predictions that reached its threshold, on the worst replica.",
        SHARE,
        {"{{prediction}}": aggregate("min", series(Metric.THRESHOLD_REACHED), "prediction")},
    )
    yield chart(
        "Doubtful labels",
        "Assumed against a confident prediction, or learned from their own fields for want of an event.",
        PER_SECOND,
        {"overturned": rate(Metric.OVERTURNED), "with fields": rate(Metric.WITH_FIELDS)},
    )
    yield chart(
        "Warnings",
        "Replicas on which each stands. Their logs say what to do.",
        "none",
        {"{{warning}}": aggregate("sum", series(Metric.WARNING, where=CAN_STAND), "warning")},
    ).decimals(0)


def calibration() -> Iterator[Panel]:
    in_bin = count(Metric.CALIBRATION_JUDGED, "bin")
    claimed = labelled(ratio(count(Metric.CALIBRATION_PROBABILITY, "bin"), in_bin), "kind", "claimed")
    right = labelled(ratio(count(Metric.CALIBRATION_CORRECT, "bin"), in_bin), "kind", "right")
    yield bars(
        "Reliability",
        "By bin of the top probability, in this time range. A pair should be level.",
        SHARE,
        f"{claimed} or {right}",
        groups="bin",
        kinds="kind",
    )
    yield chart(
        "Calibration error",
        "The mean gap between claimed and right. Few labels inflate it.",
        SHARE,
        {"error": calibration_error(SMOOTHED)},
    )
    yield chart(
        "Loss",
        "Of the published probabilities. Lower is better.",
        "none",
        {"log-loss": mean(Metric.LOG_LOSS), "Brier score": mean(Metric.BRIER_SCORE)},
    )


def sensors() -> Iterator[Panel]:
    yield chart(
        "Sensor weights",
        "Near 0 a sensor is ignored; under 0 it offsets one that it repeats.",
        "none",
        {"{{sensor}}": aggregate("avg", series(Metric.SENSOR_WEIGHT), "sensor")},
    ).span(12)
    yield chart(
        "Log-loss of each sensor alone",
        "One that jumps alone points at a change in its field.",
        "none",
        {"{{sensor}}": mean(Metric.SENSOR_LOG_LOSS, "sensor"), "fused": mean(Metric.LOG_LOSS)},
    ).span(12)


def rejects() -> Iterator[Panel]:
    yield (
        chart(
            "Rejects by reason",
            "The dead letters have each message and what is wrong with it.",
            PER_SECOND,
            {"{{reason}}": f"{rate(Metric.REJECTED, 'reason')} > 0"},
        )
        .no_value("None")
        .span(6)
    )
    yield chart(
        "Share rejected",
        "Of all records read.",
        SHARE,
        {"rejected": ratio(rate(Metric.REJECTED), rate(Metric.RECORDS))},
    ).span(6)
    yield chart(
        "Labels without an event",
        "They are rejected if the window ends before it comes.",
        "short",
        {"waiting": aggregate("sum", series(Metric.WAITING_LABELS))},
    ).span(6)
    yield chart(
        "HTTP answers",
        "Of the routes under /v1, by status. 429 and 503 are requests that could not be served.",
        PER_SECOND,
        {"{{code}}": rate(Metric.HTTP_ANSWERS, "code")},
    ).span(6)


def state() -> Iterator[Panel]:
    yield chart(
        "Use of the limits",
        "On the fullest replica.",
        SHARE,
        {
            "classes": fullest(Metric.CLASSES, Metric.CLASSES_LIMIT),
            "model_bytes": fullest(Metric.MODEL_BYTES, Metric.MODEL_LIMIT),
            "remembered_bytes": fullest(Metric.REMEMBERED_BYTES, Metric.REMEMBERED_LIMIT),
            "remembered_disk_bytes": fullest(Metric.REMEMBERED_DISK, Metric.REMEMBERED_DISK_CAPACITY),
            "vocabulary": fullest(Metric.VOCABULARY, Metric.VOCABULARY_LIMIT),
        },
    )
    yield chart(
        "Label window and delay",
        "A label later than the window is lost, and not in these delays.",
        "s",
        {
            "window": aggregate("min", series(Metric.WINDOW)),
            "delay, p50": quantile(0.5, Metric.LABEL_DELAY, SMOOTHED),
            "delay, p99": quantile(0.99, Metric.LABEL_DELAY, SMOOTHED),
        },
    )
    yield chart(
        "Evictions",
        "What the limits push out. Each replica evicts the same tokens.",
        PER_SECOND,
        {
            "tokens": aggregate("max", rate(Metric.EVICTED, "instance")),
            "events": rate(Metric.FORGOTTEN, where='cause="cap"'),
        },
    )
    yield chart(
        "Remembered events",
        "Those that a label can still join.",
        "short",
        {"{{instance}}": series(Metric.REMEMBERED_EVENTS)},
    )
    yield chart(
        "Remembered events on disk",
        "At the capacity, the window shrinks. Both are 0 on a replica that keeps them in memory.",
        "bytes",
        {
            "{{instance}}": series(Metric.REMEMBERED_DISK),
            "capacity of {{instance}}": series(Metric.REMEMBERED_DISK_CAPACITY),
        },
    )
    yield chart(
        "Cache failures",
        "Since the replica started. Its log has the causes.",
        "none",
        {"{{instance}}": series(Metric.CACHE_FAILURES)},
    ).decimals(0)
    yield chart(
        "Tenants",
        "Those with a layer, and those whose labels the shared model does not count. 0 without input.tenant.",
        "short",
        {
            "with labels": largest_or_zero(series(Metric.TENANTS)),
            "withheld": largest_or_zero(series(Metric.WITHHELD_TENANTS)),
        },
    ).span(12)
    yield chart(
        "Tenants evicted and labels withheld",
        "An evicted tenant falls back to the shared model. Each replica counts about the same.",
        PER_SECOND,
        {
            "evicted tenants": largest_or_zero(rate(Metric.EVICTED_TENANTS, "instance")),
            "withheld labels": largest_or_zero(rate(Metric.WITHHELD_LABELS, "instance")),
        },
    ).span(12)
    yield chart(
        "Examples in the model",
        "Each replica learns every label, so the lines should coincide.",
        "short",
        {"{{instance}}": series(Metric.EXAMPLES)},
    ).span(6)
    yield chart(
        "Snapshot age",
        "A restore replays what was learned since.",
        "s",
        {"age": f"time() - max({series(Metric.SNAPSHOT_TIME)})"},
    ).span(6)
    yield chart(
        "Memory", "Resident.", "bytes", {"{{instance}}": series("process_resident_memory_bytes")}
    ).span(6)
    yield chart(
        "CPU",
        "Of one core, which is about all that a replica can use.",
        SHARE,
        {"{{instance}}": rate("process_cpu_seconds_total", "instance")},
    ).span(6)


ROWS = {
    "Is it keeping up?": flow,
    "Is it right?": quality,
    "Is it calibrated?": calibration,
    "Which sensor carries it?": sensors,
    "What is being rejected?": rejects,
    "How large is its state?": state,
}
