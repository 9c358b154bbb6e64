"""The one declaration of every metric. `python -m streamnb.monitor.catalog` prints the docs' tables."""

from enum import Enum
from itertools import groupby
from typing import Literal, NamedTuple

# fmt: off
LATENCY_BUCKETS_SECONDS = (
    0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
    60.0, 300.0, 3600.0,
)
LABEL_DELAY_BUCKETS_SECONDS = (
    0.1, 1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 10800.0, 21600.0, 43200.0, 86400.0, 259200.0, 604800.0,
)
# fmt: on


class MetricDeclaration(NamedTuple):
    """A metric's name, type, labels and help text, and its section in the docs."""

    section: str
    name: str
    type: Literal["counter", "gauge", "histogram", "summary"]
    labels: tuple[str, ...]
    help: str


def _declare(
    section: str, name: str, kind: Literal["counter", "gauge", "histogram", "summary"], labels: str, text: str
) -> MetricDeclaration:
    return MetricDeclaration(section, f"streamnb_{name}", kind, tuple(labels.split()), text)


# fmt: off
class Metric(Enum):
    """Every metric that the daemon exposes."""
    RECORDS = _declare("Flow", "records_total", "counter", "",
        "Records read and committed: events, labels and rejects.")
    PREDICTIONS = _declare("Flow", "predictions_total", "counter", "prediction status",
        "Predictions published. A null prediction has an empty `prediction`.")
    ROUTED = _declare("Flow", "routed_total", "counter", "route",
        "Predictions sent on each of `output.routes`, such as `class.spam`.")
    TRUNCATED = _declare("Flow", "truncated_copies_total", "counter", "",
        "Records whose copied keys were cut to fit their topic.")
    REJECTED = _declare("Flow", "rejected_total", "counter", "reason",
        "Messages not used.")
    LATENCY = _declare("Flow", "event_latency_seconds", "histogram", "",
        "From the record's timestamp to its prediction's commit.")
    TIME_OUTLIERS = _declare("Flow", "timestamp_outliers_total", "counter", "kind",
        "Record times that stream time did not follow: `missing` (0 or -1), `future` or `past`.")
    TIME_HELD = _declare("Flow", "stream_time_held_seconds", "gauge", "",
        "How far the join's time is held back, for an open transaction or a replica that is behind.")
    LAG = _declare("Flow", "consumer_lag_records", "gauge", "topic partition",
        "Backlog of each partition that this replica owns, with what an open transaction hides.")
    STAGE_SECONDS = _declare("Flow", "stage_seconds_total", "counter", "stage",
        "Time spent on committed batches: `poll` (waiting included), `process` and `commit`.")
    COMMITS = _declare("Flow", "commits_total", "counter", "",
        "Batches committed, empty ones aside.")
    ABORTS = _declare("Flow", "aborts_total", "counter", "",
        "Batches dropped, to be done again after a restore.")
    REBALANCES = _declare("Flow", "rebalances_total", "counter", "",
        "Changes of this replica's partitions.")
    LAST_TURN = _declare("Flow", "last_turn_timestamp_seconds", "gauge", "",
        "When the loop last turned, with or without records.")
    STALLED = _declare("Flow", "stalled_seconds", "gauge", "cause",
        "How long the longest stall under way has lasted; 0 if there is none.")
    STALLS = _declare("Flow", "stalls_total", "counter", "cause",
        "Waits that lasted 10 s or more.")
    THROTTLED = _declare("Flow", "throttled_seconds_total", "counter", "",
        "Pauses that the input's cluster has imposed on this replica, because of a quota.")
    BATCH_LIMIT = _declare("Flow", "batch_limit_bytes", "gauge", "",
        "The most input in one transaction: `kafka.batch_bytes`, or less after slow ones.")
    READY = _declare("Flow", "ready", "gauge", "",
        "1 while state is loaded, as `/readyz` tells.")
    EMBEDDED = _declare("Flow", "embedded_texts_total", "counter", "result",
        "Texts given to a sentence model: `ok`, or `failed` and so read by their words alone.")
    HTTP_REQUESTS = _declare("Flow", "predict_requests_total", "counter", "code",
        "Answers of `POST /v1/predict`, by HTTP status.")
    HTTP_ANSWERS = _declare("Flow", "http_requests_total", "counter", "route code",
        "Answers under `/v1`, by HTTP status and by route: `predict`, `events`, `labels` or `lookup`.")

    LEARNED = _declare("Labels", "learned_total", "counter", "label",
        "Examples learned, assumed and corrected labels included.")
    UNLEARNED = _declare("Labels", "unlearned_total", "counter", "label",
        "Examples taken back, because their label was changed or withdrawn.")
    LABELS = _declare("Labels", "labels_total", "counter", "fate",
        "Labels by what became of them: `applied`, `early` (counted again when the wait ends), `repeated`, "
        "`changed`, `withdrawn`, `superseded`, `assumed`, `unmatched`, `ignored` or `frozen`.")
    CROSS_PARTITION = _declare("Labels", "cross_partition_labels_total", "counter", "",
        "Labels that joined an event of another partition.")
    WITH_FIELDS = _declare("Labels", "labels_with_fields_total", "counter", "",
        "Applied labels that found no event, and whose own fields were learned.")
    LABEL_DELAY = _declare("Labels", "label_delay_seconds", "histogram", "",
        "From an event to the label that judged it.")
    SHARE_GAP = _declare("Labels", "class_share_gap_ratio", "gauge", "",
        "The widest gap between a class's share of the latest labels and of the predictions made meanwhile.")
    OVERTURNED = _declare("Labels", "overturned_total", "counter", "",
        "Predictions with a probability of 0.9 or more that `labels.assume` gave another class.")
    WARNING = _declare("Labels", "warning_active", "gauge", "warning",
        "1 while a warning stands: `one_sided`, `share_gap`, `only_mistakes`, `untrained`, `overturned`, "
        "`threshold`, `misspelt_class`, `short_window`, `mixed_configs`, `wrong_times`, `time_held`, "
        "`no_join`, `idle_config`, `few_replicas`, `writes_refused`, `no_tenants`, `tenants_evicted` "
        "or `cache`. "
        "`cross_partition` is always 0.")

    CONFUSION = _declare("Quality", "confusion_total", "counter", "label prediction",
        "Judged predictions: those that have met a label, real or assumed.")
    JUDGED = _declare("Quality", "judged_total", "counter", "",
        "Judged predictions, of all classes together.")
    CORRECT = _declare("Quality", "correct_total", "counter", "",
        "Judged predictions that were right.")
    BASELINE_CORRECT = _declare("Quality", "baseline_correct_total", "counter", "baseline",
        "How many of the same labels a rule got right: `majority` guesses the commonest label so far, "
        "`last_label` the one before.")
    ACCURACY = _declare("Quality", "accuracy_ratio", "gauge", "",
        "Accuracy over the latest 1,000 labels; absent before the first.")
    BASELINE_ACCURACY = _declare("Quality", "baseline_accuracy_ratio", "gauge", "baseline",
        "Each baseline's accuracy over the same labels.")
    REAL_JUDGED = _declare("Quality", "real_judged_total", "counter", "",
        "Predictions that have met a label which was sent, and not assumed.")
    REAL_CORRECT = _declare("Quality", "real_correct_total", "counter", "",
        "Those of them that were right.")
    REAL_ACCURACY = _declare("Quality", "real_accuracy_ratio", "gauge", "",
        "Accuracy over the latest 1,000 real labels; absent before the first.")
    THRESHOLD_REACHED = _declare("Quality", "threshold_reached_ratio", "gauge", "prediction",
        "The share of a class's latest predictions that reached its threshold; absent before the 100th.")
    LOG_LOSS = _declare("Quality", "log_loss", "summary", "",
        "Log-loss of the published probabilities, in nats, clipped at a probability of 1e-15.")
    BRIER_SCORE = _declare("Quality", "brier_score", "summary", "",
        "Squared error of the published probabilities, summed over the classes.")
    CALIBRATION_JUDGED = _declare("Quality", "calibration_judged_total", "counter", "bin",
        "Judged predictions in ten bins of the top probability, named by upper edge: `0.1` to `1.0`.")
    CALIBRATION_CORRECT = _declare("Quality", "calibration_correct_total", "counter", "bin",
        "Right predictions in each bin.")
    CALIBRATION_PROBABILITY = _declare("Quality", "calibration_probability_total", "counter", "bin",
        "Top probabilities added up in each bin: the number that should have been right.")
    SENSOR_LOG_LOSS = _declare("Quality", "sensor_log_loss", "summary", "sensor",
        "Each sensor's own log-loss on the examples learned, just before they were.")
    SENSOR_WEIGHT = _declare("Quality", "sensor_weight", "gauge", "sensor",
        "Each sensor's weight in the fusion; 1 under plain fusion.")
    DRIFTS = _declare("Quality", "drifts_total", "counter", "",
        "Rises in the published loss that ADWIN detected.")
    LAST_DRIFT = _declare("Quality", "last_drift_timestamp_seconds", "gauge", "",
        "When drift was last detected; 0 if never.")

    EXAMPLES = _declare("State", "model_examples", "gauge", "",
        "Examples in the model, whichever replica learned them.")
    CLASSES = _declare("State", "classes", "gauge", "",
        "Classes in the model.")
    CLASSES_LIMIT = _declare("State", "classes_limit", "gauge", "",
        "The setting `limits.classes`.")
    MODEL_BYTES = _declare("State", "model_bytes", "gauge", "",
        "Size of the model's tables.")
    MODEL_LIMIT = _declare("State", "model_limit_bytes", "gauge", "",
        "The setting `limits.model_bytes`.")
    VOCABULARY = _declare("State", "vocabulary_tokens", "gauge", "sensor",
        "Tokens that each sensor knows.")
    VOCABULARY_LIMIT = _declare("State", "vocabulary_limit_tokens", "gauge", "",
        "The setting `limits.vocabulary`, which holds for each sensor.")
    EVICTED = _declare("State", "evicted_tokens_total", "counter", "sensor",
        "Rare tokens evicted at a limit, since the model was loaded.")
    TENANTS = _declare("State", "tenants", "gauge", "",
        "Tenants that have labels. This and the next six need `input.tenant`.")
    TENANTS_LIMIT = _declare("State", "tenants_limit", "gauge", "",
        "The setting `limits.tenants`.")
    TENANT_BYTES = _declare("State", "tenant_bytes", "gauge", "",
        "Size of the tenants' layers, which is part of `streamnb_model_bytes`.")
    TENANT_CAPACITY = _declare("State", "tenant_capacity_bytes", "gauge", "",
        "What they may take of `limits.model_bytes`.")
    EVICTED_TENANTS = _declare("State", "evicted_tenants_total", "counter", "limit",
        "Idle tenants that lost their layers, at `tenants` or `model_bytes`, since the model was loaded.")
    WITHHELD_TENANTS = _declare("State", "withheld_tenants", "gauge", "",
        "Tenants whose labels teach their own layers only, since they contradict or flood the shared model.")
    WITHHELD_LABELS = _declare("State", "withheld_labels_total", "counter", "",
        "Labels that were kept from the shared model, since it was loaded.")
    REMEMBERED_EVENTS = _declare("State", "remembered_events", "gauge", "",
        "Events that a label can still join.")
    WAITING_LABELS = _declare("State", "waiting_labels", "gauge", "",
        "Labels that wait for their event.")
    REMEMBERED_BYTES = _declare("State", "remembered_bytes", "gauge", "",
        "Memory that the remembered events and waiting labels take.")
    REMEMBERED_LIMIT = _declare("State", "remembered_limit_bytes", "gauge", "",
        "The setting `limits.remembered_bytes`.")
    REMEMBERED_DISK = _declare("State", "remembered_disk_bytes", "gauge", "",
        "Disk space that they take, under `--cache` or `--state`.")
    REMEMBERED_DISK_CAPACITY = _declare("State", "remembered_disk_capacity_bytes", "gauge", "",
        "What they may take there: four fifths of `limits.remembered_disk_bytes` or of the disk's room. "
        "0 if they are in memory.")
    SHARDS_LOADING = _declare("State", "shards_loading", "gauge", "",
        "Shards that are being loaded. Their labels wait meanwhile.")
    CACHE_FAILURES = _declare("State", "cache_failures_total", "counter", "",
        "Times that the cache was found damaged, or could not be written or used.")
    FORGOTTEN = _declare("State", "forgotten_events_total", "counter", "cause",
        "Remembered events let go: at the end of the `window`, or early because of the `cap`.")
    WINDOW = _declare("State", "label_window_seconds", "gauge", "",
        "How long an event really waits for its label: the setting, or what the cap leaves of it.")
    WINDOW_LIMIT = _declare("State", "label_window_limit_seconds", "gauge", "",
        "The setting `labels.window_seconds`.")
    SNAPSHOT_TIME = _declare("State", "snapshot_timestamp_seconds", "gauge", "",
        "When the newest snapshot was taken, by any replica; absent while none is known.")
    SNAPSHOT_BYTES = _declare("State", "snapshot_bytes", "gauge", "",
        "Size of that snapshot.")
    SNAPSHOT_INTERVAL = _declare("State", "snapshot_interval_seconds", "gauge", "",
        "The setting `snapshots.every_seconds`.")
    RESTORES = _declare("State", "restore_duration_seconds", "summary", "",
        "Restores of state, and the time that they took.")
    BUILD = _declare("State", "build_info", "gauge", "version",
        "Always 1; the label names the release.")
# fmt: on


def markdown_tables() -> str:
    lines = []
    for section, metrics in groupby((metric.value for metric in Metric), key=lambda metric: metric.section):
        lines += [f"## {section}", "", "| Metric | Type | Meaning |", "|---|---|---|"]
        for metric in metrics:
            labels = f"{{{','.join(metric.labels)}}}" if metric.labels else ""
            lines.append(f"| `{metric.name}{labels}` | {metric.type} | {metric.help} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(markdown_tables())
