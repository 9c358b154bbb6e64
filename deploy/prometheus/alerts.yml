# A job is one consumer group. Rules add up its replicas, and stay quiet while its input is idle.
# docs/runbook.md has an entry for each; `promtool test rules alerts.test.yml` runs their tests.
groups:
  - name: streamnb-flow
    rules:
      - alert: StreamnbDown
        # Known by its metrics, whatever the job is called, or by name if it has never come up.
        expr: |
          count by (job) (last_over_time(streamnb_ready[1d]) or up{job=~".*streamnb.*"})
          unless count by (job) (streamnb_ready)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No replica of {{ $labels.job }} answers."
          runbook: docs/runbook.md#streamnbdown

      - alert: StreamnbStalled
        expr: |
          max by (job, instance) (time() - streamnb_last_turn_timestamp_seconds) > 120
          or
          sum by (job, instance) (streamnb_consumer_lag_records) > 0
            and sum by (job, instance) (increase(streamnb_records_total[5m])) == 0
          or
          max by (job, instance) (streamnb_stalled_seconds{cause="open_transaction"}) > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} has stopped working through its input."
          runbook: docs/runbook.md#streamnbstalled

      - alert: StreamnbWaiting
        # A start, a restore and a snapshot may take long, and have alerts of their own.
        expr: streamnb_stalled_seconds{cause!~"startup|restore|snapshot"} > 60
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} has waited {{ $value | humanizeDuration }} for one thing: {{ $labels.cause }}."
          runbook: docs/runbook.md#streamnbwaiting

      - alert: StreamnbThrottled
        expr: rate(streamnb_throttled_seconds_total[10m]) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A quota holds {{ $labels.instance }} of {{ $labels.job }} back for {{ $value | humanizePercentage }} of its time."
          runbook: docs/runbook.md#streamnbthrottled

      - alert: StreamnbNotReady
        # A mean, so that a replica which restores over and over counts too.
        expr: avg_over_time(streamnb_ready[10m]) < 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} spends most of its time without a model."
          runbook: docs/runbook.md#streamnbnotready

      - alert: StreamnbLagGrowing
        # During a rebalance two replicas may report one partition.
        expr: |
          sum by (job) (max by (job, topic, partition) (streamnb_consumer_lag_records)) > 1000
          > sum by (job) (max by (job, topic, partition) (streamnb_consumer_lag_records offset 5m))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanize }} records behind, and falling further."
          runbook: docs/runbook.md#streamnblaggrowing

      - alert: StreamnbSlow
        expr: |
          histogram_quantile(0.99, sum by (job, le) (rate(streamnb_event_latency_seconds_bucket[5m]))) > 5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "One prediction in 100 of {{ $labels.job }} takes over {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#streamnbslow

      - alert: StreamnbRejects
        # Tombstones are ordinary traffic, and unmatched labels have their own alert.
        expr: |
          (sum by (job, reason) (increase(streamnb_rejected_total{reason!~"tombstone|unmatched_label"}[15m])) >= 10)
          / on (job) group_left sum by (job) (increase(streamnb_records_total[15m]))
          > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} rejects {{ $value | humanizePercentage }} of its records as {{ $labels.reason }}."
          runbook: docs/runbook.md#streamnbrejects

      - alert: StreamnbHttpRefusals
        expr: |
          sum by (job, route) (increase(streamnb_http_requests_total{code=~"429|503"}[10m]))
          / sum by (job, route) (increase(streamnb_http_requests_total[10m]))
          > 0.01
        for: 15m # longer than the range, so that one restart does not raise it
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} cannot serve {{ $value | humanizePercentage }} of its requests for {{ $labels.route }}."
          runbook: docs/runbook.md#streamnbhttprefusals

  - name: streamnb-quality
    rules:
      - alert: StreamnbAccuracyUnderBaseline
        # Mistakes, not accuracies, so that it also works where one class is 99% of the stream.
        # Not the last-label baseline: moderators who label a class at a time make that unbeatable.
        expr: |
          sum by (job) (increase(streamnb_judged_total[1h]))
            - sum by (job) (increase(streamnb_correct_total[1h]))
          > 20 + 1.1 * (
            sum by (job) (increase(streamnb_judged_total[1h]))
              - sum by (job) (increase(streamnb_baseline_correct_total{baseline="majority"}[1h]))
          )
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} makes more mistakes than always guessing the commonest class would."
          runbook: docs/runbook.md#streamnbaccuracyunderbaseline

      - alert: StreamnbDrift
        expr: sum by (job) (increase(streamnb_drifts_total[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "The loss of {{ $labels.job }} has risen: its events or its labels have changed."
          runbook: docs/runbook.md#streamnbdrift

      - alert: StreamnbThresholdNotReached
        expr: max by (job) (streamnb_warning_active{warning="threshold"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Most predictions of a class of {{ $labels.job }} are under its threshold, and so are unsure."
          runbook: docs/runbook.md#streamnbthresholdnotreached

  - name: streamnb-labels
    rules:
      - alert: StreamnbLabelsStopped
        # None in an hour whose events would, at the last day's proportion, have brought 20.
        expr: |
          sum by (job) (increase(streamnb_predictions_total[1h]))
            * sum by (job) (increase(streamnb_labels_total{fate=~"applied|changed|frozen"}[1d]))
            / sum by (job) (increase(streamnb_predictions_total[1d]))
          >= 20
          and sum by (job) (increase(streamnb_labels_total{fate=~"applied|changed|frozen"}[1h])) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} has had events but no labels for an hour."
          runbook: docs/runbook.md#streamnblabelsstopped

      - alert: StreamnbLabelsOneSided
        expr: max by (job, warning) (streamnb_warning_active{warning=~"one_sided|share_gap|only_mistakes|untrained"}) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The labels of {{ $labels.job }} are no fair sample of its events ({{ $labels.warning }})."
          runbook: docs/runbook.md#streamnblabelsonesided

      - alert: StreamnbVerdictsOverturned
        expr: max by (job) (streamnb_warning_active{warning="overturned"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Assumed labels keep overturning confident predictions of {{ $labels.job }}."
          runbook: docs/runbook.md#streamnbverdictsoverturned

      - alert: StreamnbClassMisspelt
        expr: max by (job) (streamnb_warning_active{warning="misspelt_class"}) == 1
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "Two classes of {{ $labels.job }} look like spellings of one."
          runbook: docs/runbook.md#streamnbclassmisspelt

      - alert: StreamnbLabelsUnmatched
        # A stray label waits a whole window before it counts as unmatched, so count the queue's growth too.
        expr: |
          sum by (job) (increase(streamnb_labels_total{fate="unmatched"}[30m]))
            + sum by (job) (streamnb_waiting_labels) - sum by (job) (streamnb_waiting_labels offset 30m)
          > 20 + 0.1 * sum by (job) (increase(streamnb_labels_total{fate=~"applied|changed|frozen"}[30m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanize }} labels of {{ $labels.job }} found no event in half an hour."
          runbook: docs/runbook.md#streamnblabelsunmatched

  - name: streamnb-state
    rules:
      - alert: StreamnbStreamTimeHeld
        expr: max by (job) (streamnb_stream_time_held_seconds) > 300
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The label window of {{ $labels.job }} is held {{ $value | humanizeDuration }} back."
          runbook: docs/runbook.md#streamnbstreamtimeheld

      - alert: StreamnbWrongTimes
        # A few do no harm, since stream time follows the majority.
        expr: |
          (sum by (job, kind) (increase(streamnb_timestamp_outliers_total[15m])) >= 10)
          / on (job) group_left sum by (job) (increase(streamnb_records_total[15m]))
          > 0.01
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the records of {{ $labels.job }} have a wrong time ({{ $labels.kind }})."
          runbook: docs/runbook.md#streamnbwrongtimes

      - alert: StreamnbCacheFailing
        # One failure mends itself. This is a series of them, or a replica that has fallen back to memory.
        expr: |
          increase(streamnb_cache_failures_total[1h]) > 2.5
          or
          streamnb_cache_failures_total > 0
            and streamnb_remembered_disk_capacity_bytes == 0
            and streamnb_remembered_bytes > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} cannot rely on its cache."
          runbook: docs/runbook.md#streamnbcachefailing

      - alert: StreamnbFewReplicas
        expr: max by (job) (streamnb_warning_active{warning="few_replicas"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The topics that hold the model of {{ $labels.job }} have too few replicas."
          runbook: docs/runbook.md#streamnbfewreplicas

      - alert: StreamnbShardsLoading
        expr: sum by (job) (streamnb_shards_loading) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Labels of {{ $labels.job }} have waited half an hour for shards to load."
          runbook: docs/runbook.md#streamnbshardsloading

      - alert: StreamnbJoinWindowShrinking
        expr: min by (job) (streamnb_label_window_seconds / streamnb_label_window_limit_seconds) < 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Events of {{ $labels.job }} wait only {{ $value | humanizePercentage }} of their label window."
          runbook: docs/runbook.md#streamnbjoinwindowshrinking

      - alert: StreamnbStateNearLimit
        expr: |
          max by (job, limit) (
            label_replace(streamnb_classes / streamnb_classes_limit, "limit", "classes", "", "")
            or label_replace(streamnb_model_bytes / streamnb_model_limit_bytes, "limit", "model_bytes", "", "")
            or label_replace(
              streamnb_remembered_bytes / streamnb_remembered_limit_bytes, "limit", "remembered_bytes", "", "")
            or label_replace(
              streamnb_remembered_disk_bytes / (streamnb_remembered_disk_capacity_bytes > 0),
              "limit", "remembered_disk_bytes", "", "")
            or label_replace(
              streamnb_vocabulary_tokens / ignoring (sensor) group_left streamnb_vocabulary_limit_tokens,
              "limit", "vocabulary", "", "")
          ) > 0.9
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.job }} has used {{ $value | humanizePercentage }} of limits.{{ $labels.limit }}."
          runbook: docs/runbook.md#streamnbstatenearlimit

      - alert: StreamnbTenantsEvicted
        # Each replica evicts about the same tenants.
        expr: max by (job, limit) (increase(streamnb_evicted_tenants_total[1h])) > 0
        labels: { severity: info }
        annotations:
          summary: "Tenants of {{ $labels.job }} have lost their layers at limits.{{ $labels.limit }}."
          runbook: docs/runbook.md#streamnbtenantsevicted

      - alert: StreamnbSnapshotOld
        # A group with no snapshot yet is timed from its start. A model that learns nothing needs none.
        expr: |
          time() - (
            max by (job) (streamnb_snapshot_timestamp_seconds)
            or min by (job) (process_start_time_seconds and on (job, instance) streamnb_consumer_lag_records)
          )
          > 3 * max by (job) (streamnb_snapshot_interval_seconds)
          and sum by (job) (increase(streamnb_learned_total[10m])) > 0
        for: 15m # keep it above snapshots.every_seconds
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} is learning, but has taken no snapshot for {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#streamnbsnapshotold
