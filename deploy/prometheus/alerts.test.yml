# Samples are a minute apart. In each test one job is at fault; the others come close, and must stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: down
    interval: 1m
    input_series:
      - { series: 'streamnb_ready{job="gone", instance="a"}', values: 1x10 stale }
      - { series: 'up{job="streamnb", instance="never-came-up"}', values: 0x30 }
      - { series: 'streamnb_ready{job="scaled-in", instance="a"}', values: 1x30 }
      - { series: 'streamnb_ready{job="scaled-in", instance="b"}', values: 1x10 stale }
      - { series: 'up{job="another-service", instance="a"}', values: 0x30 }
    alert_rule_test:
      - { alertname: StreamnbDown, eval_time: 4m, exp_alerts: [] }
      - alertname: StreamnbDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: gone, severity: critical }
            exp_annotations:
              summary: No replica of gone answers.
              runbook: docs/runbook.md#streamnbdown
          - exp_labels: { job: streamnb, severity: critical }
            exp_annotations:
              summary: No replica of streamnb answers.
              runbook: docs/runbook.md#streamnbdown

  - name: stalled
    interval: 1m
    input_series:
      - { series: 'streamnb_last_turn_timestamp_seconds{job="spam", instance="hung"}', values: 0+60x10 600x20 }
      - { series: 'streamnb_consumer_lag_records{job="spam", instance="stuck", partition="0"}', values: 7x30 }
      - { series: 'streamnb_records_total{job="spam", instance="stuck"}', values: 0+100x10 1000x20 }
      - { series: 'streamnb_last_turn_timestamp_seconds{job="spam", instance="idle"}', values: 0+60x30 }
      - { series: 'streamnb_consumer_lag_records{job="spam", instance="idle", partition="1"}', values: 0x30 }
      - { series: 'streamnb_records_total{job="spam", instance="idle"}', values: 1000x30 }
      - { series: 'streamnb_consumer_lag_records{job="spam", instance="busy", partition="2"}', values: 900x30 }
      - { series: 'streamnb_records_total{job="spam", instance="busy"}', values: 0+100x30 }
    alert_rule_test:
      - { alertname: StreamnbStalled, eval_time: 15m, exp_alerts: [] }
      - alertname: StreamnbStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: { job: spam, instance: hung, severity: critical }
            exp_annotations:
              summary: hung of spam has stopped working through its input.
              runbook: docs/runbook.md#streamnbstalled
          - exp_labels: { job: spam, instance: stuck, severity: critical }
            exp_annotations:
              summary: stuck of spam has stopped working through its input.
              runbook: docs/runbook.md#streamnbstalled

  - name: waiting
    interval: 1m
    input_series:
      - { series: 'streamnb_stalled_seconds{job="spam", instance="blocked", cause="output"}', values: 0x5 60+60x10 }
      - { series: 'streamnb_stalled_seconds{job="spam", instance="new-leader", cause="kafka"}', values: 0x7 40 0 40 0x5 }
      - { series: 'streamnb_stalled_seconds{job="spam", instance="large", cause="restore"}', values: 0+60x15 }
    alert_rule_test:
      - { alertname: StreamnbWaiting, eval_time: 7m, exp_alerts: [] }
      - alertname: StreamnbWaiting
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: spam, instance: blocked, cause: output, severity: warning }
            exp_annotations:
              summary: "blocked of spam has waited 5m 0s for one thing: output."
              runbook: docs/runbook.md#streamnbwaiting

  - name: stalled on one partition
    interval: 1m
    input_series:
      - { series: 'streamnb_stalled_seconds{job="spam", instance="a", cause="open_transaction"}', values: 0+60x15 }
      - { series: 'streamnb_consumer_lag_records{job="spam", instance="a", partition="0"}', values: 7x15 }
      - { series: 'streamnb_records_total{job="spam", instance="a"}', values: 0+100x15 }
    alert_rule_test:
      - { alertname: StreamnbStalled, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbStalled
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: spam, instance: a, severity: critical }
            exp_annotations:
              summary: a of spam has stopped working through its input.
              runbook: docs/runbook.md#streamnbstalled

  - name: throttled
    interval: 1m
    input_series:
      - { series: 'streamnb_throttled_seconds_total{job="spam", instance="over"}', values: 0+30x30 }
      - { series: 'streamnb_throttled_seconds_total{job="spam", instance="one-burst"}', values: 0x10 100x20 }
    alert_rule_test:
      - { alertname: StreamnbThrottled, eval_time: 15m, exp_alerts: [] }
      - alertname: StreamnbThrottled
        eval_time: 25m
        exp_alerts:
          - exp_labels: { job: spam, instance: over, severity: warning }
            exp_annotations:
              summary: A quota holds over of spam back for 50% of its time.
              runbook: docs/runbook.md#streamnbthrottled

  - name: http refusals
    interval: 1m
    input_series:
      - { series: 'streamnb_http_requests_total{job="spam", route="labels", code="202"}', values: 0+3x30 }
      - { series: 'streamnb_http_requests_total{job="spam", route="labels", code="503"}', values: 0+1x30 }
      - { series: 'streamnb_http_requests_total{job="spam", route="events", code="400"}', values: 0+90x30 }
      - { series: 'streamnb_http_requests_total{job="spam", route="events", code="429"}', values: 0x3 500x26 }
      - { series: 'streamnb_http_requests_total{job="spam", route="predict", code="503"}', values: 0x30 }
    alert_rule_test:
      - { alertname: StreamnbHttpRefusals, eval_time: 12m, exp_alerts: [] }
      - alertname: StreamnbHttpRefusals
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: spam, route: labels, severity: warning }
            exp_annotations:
              summary: spam cannot serve 25% of its requests for labels.
              runbook: docs/runbook.md#streamnbhttprefusals

  - name: not ready
    interval: 1m
    input_series:
      - { series: 'streamnb_ready{job="spam", instance="looping"}', values: 0x4 1 0x4 1 0x4 1 0x4 1 0x4 1 }
      - { series: 'streamnb_ready{job="spam", instance="restored"}', values: 0x8 1x20 }
    alert_rule_test:
      - { alertname: StreamnbNotReady, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: spam, instance: looping, severity: warning }
            exp_annotations:
              summary: looping of spam spends most of its time without a model.
              runbook: docs/runbook.md#streamnbnotready

  - name: lag growing
    interval: 1m
    input_series:
      - { series: 'streamnb_consumer_lag_records{job="spam", instance="a", partition="0"}', values: 0+100x30 }
      - { series: 'streamnb_consumer_lag_records{job="spam", instance="b", partition="0"}', values: 0+100x30 }
      - { series: 'streamnb_consumer_lag_records{job="spam", instance="b", partition="1"}', values: 0+100x30 }
      - { series: 'streamnb_consumer_lag_records{job="catching-up", partition="0"}', values: 900000-1000x30 }
      - { series: 'streamnb_consumer_lag_records{job="level", partition="0"}', values: 5000x30 }
      - { series: 'streamnb_consumer_lag_records{job="small", partition="0"}', values: 0+10x30 }
    alert_rule_test:
      - { alertname: StreamnbLagGrowing, eval_time: 15m, exp_alerts: [] }
      - alertname: StreamnbLagGrowing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: spam, severity: warning }
            exp_annotations:
              summary: spam is 6k records behind, and falling further.
              runbook: docs/runbook.md#streamnblaggrowing

  - name: slow
    interval: 1m
    input_series:
      - { series: 'streamnb_event_latency_seconds_bucket{job="spam", le="5.0"}', values: 0+90x30 }
      - { series: 'streamnb_event_latency_seconds_bucket{job="spam", le="30.0"}', values: 0+95x30 }
      - { series: 'streamnb_event_latency_seconds_bucket{job="spam", le="+Inf"}', values: 0+100x30 }
      - { series: 'streamnb_event_latency_seconds_bucket{job="one-pause", le="5.0"}', values: 0+100x20 2050+100x9 }
      - { series: 'streamnb_event_latency_seconds_bucket{job="one-pause", le="30.0"}', values: 0+100x30 }
      - { series: 'streamnb_event_latency_seconds_bucket{job="one-pause", le="+Inf"}', values: 0+100x30 }
      - { series: 'streamnb_event_latency_seconds_bucket{job="idle", le="5.0"}', values: 0x30 }
      - { series: 'streamnb_event_latency_seconds_bucket{job="idle", le="30.0"}', values: 100x30 }
      - { series: 'streamnb_event_latency_seconds_bucket{job="idle", le="+Inf"}', values: 100x30 }
    alert_rule_test:
      - { alertname: StreamnbSlow, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbSlow
        eval_time: 24m
        exp_alerts:
          - exp_labels: { job: spam, severity: warning }
            exp_annotations:
              summary: One prediction in 100 of spam takes over 30s.
              runbook: docs/runbook.md#streamnbslow

  - name: rejects
    interval: 1m
    input_series:
      - { series: 'streamnb_records_total{job="spam", instance="a"}', values: 0+100x40 }
      - { series: 'streamnb_records_total{job="spam", instance="b"}', values: 0+900x40 }
      - { series: 'streamnb_rejected_total{job="spam", instance="a", reason="wrong_type"}', values: 0x10 50+50x29 }
      - { series: 'streamnb_rejected_total{job="spam", instance="a", reason="invalid_json"}', values: 0+5x40 }
      - { series: 'streamnb_rejected_total{job="spam", instance="b", reason="tombstone"}', values: 0+300x40 }
      - { series: 'streamnb_records_total{job="trickle"}', values: 0+1x40 }
      - { series: 'streamnb_rejected_total{job="trickle", reason="wrong_type"}', values: 0x25 2x14 }
    alert_rule_test:
      - { alertname: StreamnbRejects, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbRejects
        eval_time: 35m
        exp_alerts:
          - exp_labels: { job: spam, reason: wrong_type, severity: warning }
            exp_annotations:
              summary: spam rejects 5% of its records as wrong_type.
              runbook: docs/runbook.md#streamnbrejects

  - name: accuracy under its baseline
    interval: 1m
    input_series:
      # 98% right, where one class is 99% of the stream.
      - { series: 'streamnb_judged_total{job="spam"}', values: 0+1000x60 }
      - { series: 'streamnb_correct_total{job="spam"}', values: 0+980x60 }
      - { series: 'streamnb_baseline_correct_total{job="spam", baseline="majority"}', values: 0+990x60 }
      # The mean of the two replicas' accuracies is under the baseline, but the job's accuracy is not.
      - { series: 'streamnb_judged_total{job="uneven", instance="a"}', values: 0+1000x60 }
      - { series: 'streamnb_correct_total{job="uneven", instance="a"}', values: 0+950x60 }
      - { series: 'streamnb_baseline_correct_total{job="uneven", instance="a", baseline="majority"}', values: 0+800x60 }
      - { series: 'streamnb_baseline_correct_total{job="uneven", instance="a", baseline="last_label"}', values: 0+999x60 }
      - { series: 'streamnb_judged_total{job="uneven", instance="b"}', values: 0+10x60 }
      - { series: 'streamnb_correct_total{job="uneven", instance="b"}', values: 0+1x60 }
      - { series: 'streamnb_baseline_correct_total{job="uneven", instance="b", baseline="majority"}', values: 0+8x60 }
      - { series: 'streamnb_judged_total{job="few-labels"}', values: 0 10x59 }
      - { series: 'streamnb_correct_total{job="few-labels"}', values: 0 2x59 }
      - { series: 'streamnb_baseline_correct_total{job="few-labels", baseline="majority"}', values: 0 9x59 }
    alert_rule_test:
      - { alertname: StreamnbAccuracyUnderBaseline, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbAccuracyUnderBaseline
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: spam, severity: critical }
            exp_annotations:
              summary: spam makes more mistakes than always guessing the commonest class would.
              runbook: docs/runbook.md#streamnbaccuracyunderbaseline

  - name: drift
    interval: 1m
    input_series:
      - { series: 'streamnb_drifts_total{job="spam"}', values: 0x10 1x50 }
      - { series: 'streamnb_drifts_total{job="restarted"}', values: 3x10 0x50 }
    alert_rule_test:
      - { alertname: StreamnbDrift, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbDrift
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: spam, severity: warning }
            exp_annotations:
              summary: "The loss of spam has risen: its events or its labels have changed."
              runbook: docs/runbook.md#streamnbdrift
      - { alertname: StreamnbDrift, eval_time: 45m, exp_alerts: [] }

  - name: labels stopped
    interval: 1m
    input_series:
      - { series: 'streamnb_predictions_total{job="spam"}', values: 0+100x150 }
      - { series: 'streamnb_labels_total{job="spam", fate="applied"}', values: 0+10x60 600x90 }
      - { series: 'streamnb_labels_total{job="spam", fate="assumed"}', values: 0+90x150 }
      - { series: 'streamnb_predictions_total{job="idle"}', values: 0+100x60 6000x90 }
      - { series: 'streamnb_labels_total{job="idle", fate="applied"}', values: 0+10x60 600x90 }
      - { series: 'streamnb_predictions_total{job="rarely-labelled"}', values: 0+100x150 }
      - { series: 'streamnb_labels_total{job="rarely-labelled", fate="applied"}', values: 0x30 3x120 }
      - { series: 'streamnb_predictions_total{job="no-learn"}', values: 0+100x150 }
      - { series: 'streamnb_labels_total{job="no-learn", fate="applied"}', values: 0+10x60 600x90 }
      - { series: 'streamnb_labels_total{job="no-learn", fate="frozen"}', values: 0x60 10+10x90 }
    alert_rule_test:
      - { alertname: StreamnbLabelsStopped, eval_time: 110m, exp_alerts: [] }
      - alertname: StreamnbLabelsStopped
        eval_time: 140m
        exp_alerts:
          - exp_labels: { job: spam, severity: warning }
            exp_annotations:
              summary: spam has had events but no labels for an hour.
              runbook: docs/runbook.md#streamnblabelsstopped

  - name: labels one-sided
    interval: 1m
    input_series:
      - { series: 'streamnb_warning_active{job="spam", instance="a", warning="one_sided"}', values: 1x40 }
      - { series: 'streamnb_warning_active{job="spam", instance="b", warning="one_sided"}', values: 1x40 }
      - { series: 'streamnb_warning_active{job="spam", instance="a", warning="short_window"}', values: 1x40 }
      - { series: 'streamnb_warning_active{job="disputes", warning="only_mistakes"}', values: 1x40 }
      - { series: 'streamnb_warning_active{job="a-wave", warning="share_gap"}', values: 0x20 1x20 }
    alert_rule_test:
      - { alertname: StreamnbLabelsOneSided, eval_time: 20m, exp_alerts: [] }
      - alertname: StreamnbLabelsOneSided
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: spam, warning: one_sided, severity: warning }
            exp_annotations:
              summary: The labels of spam are no fair sample of its events (one_sided).
              runbook: docs/runbook.md#streamnblabelsonesided
          - exp_labels: { job: disputes, warning: only_mistakes, severity: warning }
            exp_annotations:
              summary: The labels of disputes are no fair sample of its events (only_mistakes).
              runbook: docs/runbook.md#streamnblabelsonesided

  - name: threshold not reached
    interval: 1m
    input_series:
      - { series: 'streamnb_warning_active{job="spam", instance="a", warning="threshold"}', values: 1x40 }
      - { series: 'streamnb_warning_active{job="spam", instance="b", warning="threshold"}', values: 0x40 }
      - { series: 'streamnb_warning_active{job="brief", warning="threshold"}', values: 0x17 1x3 0x20 }
      - { series: 'streamnb_warning_active{job="another-warning", warning="cache"}', values: 1x40 }
    alert_rule_test:
      - { alertname: StreamnbThresholdNotReached, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbThresholdNotReached
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: spam, severity: warning }
            exp_annotations:
              summary: Most predictions of a class of spam are under its threshold, and so are unsure.
              runbook: docs/runbook.md#streamnbthresholdnotreached

  - name: verdicts overturned
    interval: 1m
    input_series:
      - { series: 'streamnb_warning_active{job="spam", instance="a", warning="overturned"}', values: 1x40 }
      - { series: 'streamnb_warning_active{job="spam", instance="b", warning="overturned"}', values: 0x40 }
      - { series: 'streamnb_warning_active{job="brief", warning="overturned"}', values: 0x7 1x3 0x20 }
      - { series: 'streamnb_warning_active{job="another-warning", warning="cache"}', values: 1x40 }
    alert_rule_test:
      - { alertname: StreamnbVerdictsOverturned, eval_time: 3m, exp_alerts: [] }
      - alertname: StreamnbVerdictsOverturned
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: spam, severity: critical }
            exp_annotations:
              summary: Assumed labels keep overturning confident predictions of spam.
              runbook: docs/runbook.md#streamnbverdictsoverturned

  - name: class misspelt
    interval: 1m
    input_series:
      - { series: 'streamnb_warning_active{job="spam", instance="a", warning="misspelt_class"}', values: 1x40 }
      - { series: 'streamnb_warning_active{job="spam", instance="b", warning="misspelt_class"}', values: 0x40 }
      - { series: 'streamnb_warning_active{job="brief", warning="misspelt_class"}', values: 0x17 1x3 0x20 }
      - { series: 'streamnb_warning_active{job="another-warning", warning="cache"}', values: 1x40 }
    alert_rule_test:
      - { alertname: StreamnbClassMisspelt, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbClassMisspelt
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: spam, severity: info }
            exp_annotations:
              summary: Two classes of spam look like spellings of one.
              runbook: docs/runbook.md#streamnbclassmisspelt

  - name: few replicas
    interval: 1m
    input_series:
      - { series: 'streamnb_warning_active{job="spam", instance="a", warning="few_replicas"}', values: 1x20 }
      - { series: 'streamnb_warning_active{job="mended", warning="few_replicas"}', values: 1x7 0x12 }
      - { series: 'streamnb_warning_active{job="another-warning", warning="cache"}', values: 1x20 }
    alert_rule_test:
      - { alertname: StreamnbFewReplicas, eval_time: 3m, exp_alerts: [] }
      - alertname: StreamnbFewReplicas
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: spam, severity: warning }
            exp_annotations:
              summary: The topics that hold the model of spam have too few replicas.
              runbook: docs/runbook.md#streamnbfewreplicas

  - name: labels unmatched
    interval: 1m
    input_series:
      - { series: 'streamnb_labels_total{job="queueing", fate="applied"}', values: 0+100x60 }
      - { series: 'streamnb_labels_total{job="queueing", fate="unmatched"}', values: 0x60 }
      - { series: 'streamnb_waiting_labels{job="queueing"}', values: 0+50x60 }
      - { series: 'streamnb_labels_total{job="expiring", fate="applied"}', values: 0x60 }
      - { series: 'streamnb_labels_total{job="expiring", fate="unmatched"}', values: 0+10x60 }
      - { series: 'streamnb_waiting_labels{job="expiring"}', values: 9000x60 }
      - { series: 'streamnb_labels_total{job="mended", fate="applied"}', values: 0+100x60 }
      - { series: 'streamnb_labels_total{job="mended", fate="unmatched"}', values: 0+50x60 }
      - { series: 'streamnb_waiting_labels{job="mended"}', values: 9000-50x60 }
      - { series: 'streamnb_labels_total{job="a-few", fate="applied"}', values: 0+100x60 }
      - { series: 'streamnb_labels_total{job="a-few", fate="unmatched"}', values: 0+5x60 }
      - { series: 'streamnb_waiting_labels{job="a-few"}', values: 9000x60 }
    alert_rule_test:
      - { alertname: StreamnbLabelsUnmatched, eval_time: 40m, exp_alerts: [] }
      - alertname: StreamnbLabelsUnmatched
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: queueing, severity: warning }
            exp_annotations:
              summary: 1.5k labels of queueing found no event in half an hour.
              runbook: docs/runbook.md#streamnblabelsunmatched
          - exp_labels: { job: expiring, severity: warning }
            exp_annotations:
              summary: 300 labels of expiring found no event in half an hour.
              runbook: docs/runbook.md#streamnblabelsunmatched

  - name: stream time held
    interval: 1m
    input_series:
      - { series: 'streamnb_stream_time_held_seconds{job="spam", instance="a"}', values: 0+60x30 }
      - { series: 'streamnb_stream_time_held_seconds{job="spam", instance="b"}', values: 0x30 }
      - { series: 'streamnb_stream_time_held_seconds{job="idle-peer", instance="a"}', values: 60x30 }
      - { series: 'streamnb_stream_time_held_seconds{job="caught-up", instance="a"}', values: 0x15 9000x10 0x5 }
    alert_rule_test:
      - { alertname: StreamnbStreamTimeHeld, eval_time: 20m, exp_alerts: [] }
      - alertname: StreamnbStreamTimeHeld
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: spam, severity: warning }
            exp_annotations:
              summary: The label window of spam is held 30m 0s back.
              runbook: docs/runbook.md#streamnbstreamtimeheld

  - name: wrong times
    interval: 1m
    input_series:
      - { series: 'streamnb_records_total{job="spam"}', values: 0+1000x30 }
      - { series: 'streamnb_timestamp_outliers_total{job="spam", kind="future"}', values: 0+50x30 }
      - { series: 'streamnb_timestamp_outliers_total{job="spam", kind="past"}', values: 0+5x30 }
      - { series: 'streamnb_records_total{job="trickle"}', values: 0+1x30 }
      - { series: 'streamnb_timestamp_outliers_total{job="trickle", kind="missing"}', values: 0+0.5x30 }
    alert_rule_test:
      - { alertname: StreamnbWrongTimes, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbWrongTimes
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: spam, kind: future, severity: info }
            exp_annotations:
              summary: 5% of the records of spam have a wrong time (future).
              runbook: docs/runbook.md#streamnbwrongtimes

  - name: cache failing
    interval: 1m
    input_series:
      - { series: 'streamnb_cache_failures_total{job="spam", instance="again"}', values: 0x9 1x9 2x9 3x20 }
      - { series: 'streamnb_cache_failures_total{job="spam", instance="unused"}', values: _x20 1x30 }
      - { series: 'streamnb_remembered_disk_capacity_bytes{job="spam", instance="unused"}', values: 0x50 }
      - { series: 'streamnb_remembered_bytes{job="spam", instance="unused"}', values: 100x50 }
      - { series: 'streamnb_cache_failures_total{job="spam", instance="mended"}', values: 0x9 1x40 }
      - { series: 'streamnb_remembered_disk_capacity_bytes{job="spam", instance="mended"}', values: 9000x50 }
      - { series: 'streamnb_remembered_bytes{job="spam", instance="mended"}', values: 100x50 }
      - { series: 'streamnb_cache_failures_total{job="spam", instance="standing-by"}', values: 1x50 }
      - { series: 'streamnb_remembered_disk_capacity_bytes{job="spam", instance="standing-by"}', values: 0x50 }
      - { series: 'streamnb_remembered_bytes{job="spam", instance="standing-by"}', values: 0x50 }
      - { series: 'streamnb_cache_failures_total{job="has-none", instance="a"}', values: 0x50 }
      - { series: 'streamnb_remembered_disk_capacity_bytes{job="has-none", instance="a"}', values: 0x50 }
      - { series: 'streamnb_remembered_bytes{job="has-none", instance="a"}', values: 100x50 }
    alert_rule_test:
      - { alertname: StreamnbCacheFailing, eval_time: 22m, exp_alerts: [] }
      - alertname: StreamnbCacheFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: { job: spam, instance: again, severity: warning }
            exp_annotations:
              summary: again of spam cannot rely on its cache.
              runbook: docs/runbook.md#streamnbcachefailing
          - exp_labels: { job: spam, instance: unused, severity: warning }
            exp_annotations:
              summary: unused of spam cannot rely on its cache.
              runbook: docs/runbook.md#streamnbcachefailing

  - name: shards loading
    interval: 1m
    input_series:
      - { series: 'streamnb_shards_loading{job="spam", instance="a"}', values: 2x19 0x20 }
      - { series: 'streamnb_shards_loading{job="spam", instance="b"}', values: 0x19 2x20 }
      - { series: 'streamnb_shards_loading{job="loaded", instance="a"}', values: 2x25 0x14 }
    alert_rule_test:
      - { alertname: StreamnbShardsLoading, eval_time: 25m, exp_alerts: [] }
      - alertname: StreamnbShardsLoading
        eval_time: 35m
        exp_alerts:
          - exp_labels: { job: spam, severity: warning }
            exp_annotations:
              summary: Labels of spam have waited half an hour for shards to load.
              runbook: docs/runbook.md#streamnbshardsloading

  - name: join window shrinking
    interval: 1m
    input_series:
      - { series: 'streamnb_label_window_seconds{job="spam", instance="a"}', values: 86400x10 21600x20 }
      - { series: 'streamnb_label_window_seconds{job="spam", instance="b"}', values: 86400x30 }
      - { series: 'streamnb_label_window_limit_seconds{job="spam", instance="a"}', values: 86400x30 }
      - { series: 'streamnb_label_window_limit_seconds{job="spam", instance="b"}', values: 86400x30 }
      - { series: 'streamnb_label_window_seconds{job="short-by-choice"}', values: 60x30 }
      - { series: 'streamnb_label_window_limit_seconds{job="short-by-choice"}', values: 60x30 }
    alert_rule_test:
      - { alertname: StreamnbJoinWindowShrinking, eval_time: 20m, exp_alerts: [] }
      - alertname: StreamnbJoinWindowShrinking
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: spam, severity: warning }
            exp_annotations:
              summary: Events of spam wait only 25% of their label window.
              runbook: docs/runbook.md#streamnbjoinwindowshrinking

  - name: state near a limit
    interval: 1m
    input_series:
      - { series: 'streamnb_classes{job="spam"}', values: 91x20 }
      - { series: 'streamnb_classes_limit{job="spam"}', values: 100x20 }
      - { series: 'streamnb_model_bytes{job="spam"}', values: 920x20 }
      - { series: 'streamnb_model_limit_bytes{job="spam"}', values: 1000x20 }
      - { series: 'streamnb_remembered_bytes{job="spam"}', values: 930x20 }
      - { series: 'streamnb_remembered_limit_bytes{job="spam"}', values: 1000x20 }
      - { series: 'streamnb_remembered_disk_bytes{job="spam"}', values: 950x20 }
      - { series: 'streamnb_remembered_disk_capacity_bytes{job="spam"}', values: 1000x20 }
      - { series: 'streamnb_remembered_disk_bytes{job="roomy"}', values: 0x20 }
      - { series: 'streamnb_remembered_disk_capacity_bytes{job="roomy"}', values: 0x20 }
      - { series: 'streamnb_vocabulary_tokens{job="spam", sensor="a"}', values: 940x20 }
      - { series: 'streamnb_vocabulary_tokens{job="spam", sensor="b"}', values: 10x20 }
      - { series: 'streamnb_vocabulary_limit_tokens{job="spam"}', values: 1000x20 }
      - { series: 'streamnb_vocabulary_tokens{job="roomy", sensor="a"}', values: 800x20 }
      - { series: 'streamnb_vocabulary_tokens{job="roomy", sensor="b"}', values: 800x20 }
      - { series: 'streamnb_vocabulary_limit_tokens{job="roomy"}', values: 1000x20 }
    alert_rule_test:
      - { alertname: StreamnbStateNearLimit, eval_time: 10m, exp_alerts: [] }
      - alertname: StreamnbStateNearLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: spam, limit: classes, severity: info }
            exp_annotations:
              summary: spam has used 91% of limits.classes.
              runbook: docs/runbook.md#streamnbstatenearlimit
          - exp_labels: { job: spam, limit: model_bytes, severity: info }
            exp_annotations:
              summary: spam has used 92% of limits.model_bytes.
              runbook: docs/runbook.md#streamnbstatenearlimit
          - exp_labels: { job: spam, limit: remembered_bytes, severity: info }
            exp_annotations:
              summary: spam has used 93% of limits.remembered_bytes.
              runbook: docs/runbook.md#streamnbstatenearlimit
          - exp_labels: { job: spam, limit: remembered_disk_bytes, severity: info }
            exp_annotations:
              summary: spam has used 95% of limits.remembered_disk_bytes.
              runbook: docs/runbook.md#streamnbstatenearlimit
          - exp_labels: { job: spam, limit: vocabulary, severity: info }
            exp_annotations:
              summary: spam has used 94% of limits.vocabulary.
              runbook: docs/runbook.md#streamnbstatenearlimit

  - name: tenants evicted
    interval: 1m
    input_series:
      - { series: 'streamnb_evicted_tenants_total{job="spam", instance="a", limit="tenants"}', values: 0x9 5x80 }
      - { series: 'streamnb_evicted_tenants_total{job="spam", instance="b", limit="tenants"}', values: 0x9 6x80 }
      - { series: 'streamnb_evicted_tenants_total{job="spam", instance="a", limit="model_bytes"}', values: 0x90 }
      - { series: 'streamnb_evicted_tenants_total{job="restarted", instance="a", limit="tenants"}', values: 7x9 0x80 }
    alert_rule_test:
      - { alertname: StreamnbTenantsEvicted, eval_time: 8m, exp_alerts: [] }
      - alertname: StreamnbTenantsEvicted
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: spam, limit: tenants, severity: info }
            exp_annotations:
              summary: Tenants of spam have lost their layers at limits.tenants.
              runbook: docs/runbook.md#streamnbtenantsevicted
      - { alertname: StreamnbTenantsEvicted, eval_time: 80m, exp_alerts: [] }

  - name: snapshot old
    interval: 1m
    input_series:
      - { series: 'streamnb_snapshot_timestamp_seconds{job="spam"}', values: 0x40 }
      - { series: 'streamnb_snapshot_interval_seconds{job="spam"}', values: 300x40 }
      - { series: 'streamnb_learned_total{job="spam"}', values: 0+10x40 }
      - { series: 'process_start_time_seconds{job="never", instance="a"}', values: 0x40 }
      - { series: 'streamnb_consumer_lag_records{job="never", instance="a", partition="0"}', values: 0x40 }
      - { series: 'streamnb_snapshot_interval_seconds{job="never", instance="a"}', values: 300x40 }
      - { series: 'streamnb_learned_total{job="never", instance="a"}', values: 0+10x40 }
      - { series: 'streamnb_snapshot_timestamp_seconds{job="idle"}', values: 0x4 300x35 }
      - { series: 'streamnb_snapshot_interval_seconds{job="idle"}', values: 300x40 }
      - { series: 'streamnb_learned_total{job="idle"}', values: 0+10x4 40x35 }
      - { series: 'streamnb_snapshot_timestamp_seconds{job="hourly"}', values: 0x40 }
      - { series: 'streamnb_snapshot_interval_seconds{job="hourly"}', values: 3600x40 }
      - { series: 'streamnb_learned_total{job="hourly"}', values: 0+10x40 }
      - { series: 'process_start_time_seconds{job="keeps-no-state", instance="a"}', values: 0x40 }
      - { series: 'streamnb_snapshot_interval_seconds{job="keeps-no-state", instance="a"}', values: 300x40 }
      - { series: 'streamnb_learned_total{job="keeps-no-state", instance="a"}', values: 0+10x40 }
    alert_rule_test:
      - { alertname: StreamnbSnapshotOld, eval_time: 25m, exp_alerts: [] }
      - alertname: StreamnbSnapshotOld
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: spam, severity: warning }
            exp_annotations:
              summary: spam is learning, but has taken no snapshot for 40m 0s.
              runbook: docs/runbook.md#streamnbsnapshotold
          - exp_labels: { job: never, severity: warning }
            exp_annotations:
              summary: never is learning, but has taken no snapshot for 40m 0s.
              runbook: docs/runbook.md#streamnbsnapshotold
