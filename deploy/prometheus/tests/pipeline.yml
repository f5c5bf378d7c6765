rule_files: [../rules.yml]
evaluation_interval: 1m

tests:
  - name: the only front end goes away
    interval: 1m
    input_series:
      - {series: 'canaryloop_store_up{instance="a"}', values: '1x4 stale'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDown", alertstate="firing"})
        eval_time: 7m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDown", alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{}', value: 1}]

  - name: no front end was ever scraped
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDown", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{}', value: 1}]

  - name: one front end of two is enough
    interval: 1m
    input_series:
      - {series: 'canaryloop_store_up{instance="a"}', values: '1 stale'}
      - {series: 'canaryloop_store_up{instance="b"}', values: '1x10'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDown", alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: staging does not hide that production is down
    interval: 1m
    input_series:
      - {series: 'canaryloop_store_up{namespace="production"}', values: '1 stale'}
      - {series: 'canaryloop_store_up{namespace="staging"}', values: '1x10'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDown", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{namespace="production"}', value: 1}]

  - name: only our own targets count
    interval: 1m
    input_series:
      - {series: 'up{job="canaryloop-worker", instance="a"}', values: '1 0x10'}
      - {series: 'up{job="canaryloop", instance="b"}', values: '1x10'}
      - {series: 'up{job="node", instance="c"}', values: '0x10'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopProcessDown", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopProcessDown", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{job="canaryloop-worker", instance="a"}', value: 1}]

  - name: ClickHouse may restart, and may not stay away
    interval: 1m
    input_series:
      - {series: 'canaryloop_store_up{instance="a"}', values: '1 0 0 1 0x5'}
      - {series: 'canaryloop_store_up{instance="b"}', values: '1x10'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopStoreDown", alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopStoreDown", alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{}', value: 1}]

  - name: the overview goes stale
    interval: 1m
    input_series:
      - {series: 'canaryloop_store_up{instance="a"}', values: '1x30'}
      - {series: 'canaryloop_overview_stale', values: '0x14 1x15'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopOverviewStale", alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopOverviewStale", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{}', value: 1}]

  - name: the front end that gives the shared series is not scraped
    interval: 1m
    input_series:
      - {series: 'canaryloop_store_up{instance="a"}', values: '1x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopOverviewStale", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 1}]

  - name: events wait, and inserts have stopped
    interval: 1m
    input_series:
      - {series: 'canaryloop_store_lag_seconds', values: '0+60x10'}
      - {series: 'canaryloop_insert_duration_seconds_count', values: '7x10'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestStalled", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestStalled", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]

  - name: events wait, and every worker is gone
    interval: 1m
    input_series:
      - {series: 'canaryloop_store_lag_seconds', values: '0+60x10'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestStalled", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]

  - name: workers that catch up are not stalled
    interval: 1m
    input_series:
      - {series: 'canaryloop_store_lag_seconds', values: '900x10'}
      - {series: 'canaryloop_insert_duration_seconds_count{instance="worker"}', values: '0+50x10'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestStalled", alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: no traffic is no stall
    interval: 1m
    input_series:
      - {series: 'canaryloop_store_lag_seconds', values: '0x10'}
      - {series: 'canaryloop_insert_duration_seconds_count', values: '7x10'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestStalled", alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: each stage lags on its own
    interval: 1m
    input_series:
      - {series: 'canaryloop_store_lag_seconds', values: '90x10 2x15'}
      - {series: 'canaryloop_settle_lag_seconds', values: '1x10 200x15'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestLagging", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestLagging", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{stage="store"}', value: 1}]
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestLagging", alertstate="firing"})
        eval_time: 21m
        exp_samples: [{labels: '{stage="settle"}', value: 1}]

  - name: a fifth of requests fail
    interval: 1m
    input_series:
      - {series: 'canaryloop_request_duration_seconds_count{route="/v1/events", status="200"}', values: '0+80x20'}
      - {series: 'canaryloop_request_duration_seconds_count{route="/v1/events", status="503"}', values: '0+20x20'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestFailing", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestFailing", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{route="/v1/events"}', value: 1}]

  - name: each way in is watched by itself, and a report is none
    interval: 1m
    input_series:
      - {series: 'canaryloop_request_duration_seconds_count{route="/v1/events", status="200"}', values: '0+9000x20'}
      - {series: 'canaryloop_request_duration_seconds_count{route="/v1/compare", status="503"}', values: '0+5x20'}
      - {series: 'canaryloop_request_duration_seconds_count{route="/v1/traces", status="503"}', values: '0+5x20'}
      - {series: 'canaryloop_request_duration_seconds_count{route="/v1/logs", status="503"}', values: '0+5x20'}
      - {series: 'canaryloop_request_duration_seconds_count{route="/v1/browser/events", status="503"}', values: '0+5x20'}
      - {series: 'canaryloop_request_duration_seconds_count{route="/api/public/otel/v1/traces", status="503"}', values: '0+5x20'}
      - {series: 'canaryloop_request_duration_seconds_count{route="/api/public/scores", status="503"}', values: '0+5x20'}
      - {series: 'canaryloop_request_duration_seconds_count{route="/api/public/ingestion", status="503"}', values: '0+5x20'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestFailing", alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{route="/v1/traces"}', value: 1}
          - {labels: '{route="/v1/logs"}', value: 1}
          - {labels: '{route="/v1/browser/events"}', value: 1}
          - {labels: '{route="/api/public/otel/v1/traces"}', value: 1}
          - {labels: '{route="/api/public/scores"}', value: 1}
          - {labels: '{route="/api/public/ingestion"}', value: 1}

  - name: one request in a hundred fails
    interval: 1m
    input_series:
      - {series: 'canaryloop_request_duration_seconds_count{route="/v1/events", status="200"}', values: '0+990x20'}
      - {series: 'canaryloop_request_duration_seconds_count{route="/v1/events", status="503"}', values: '0+10x20'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestFailing", alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: a trickle of failures does not page
    interval: 1m
    input_series:
      - {series: 'canaryloop_request_duration_seconds_count{route="/v1/events", status="200"}', values: '0+1x20'}
      - {series: 'canaryloop_request_duration_seconds_count{route="/v1/events", status="503"}', values: '0+0.5x20'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestFailing", alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: one event in twenty is refused
    interval: 1m
    input_series:
      - {series: 'canaryloop_events_accepted_total{type="turn"}', values: '0+95x40'}
      - {series: 'canaryloop_events_rejected_total{reason="missing_field"}', values: '0+5x40'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestRejecting", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 1}]

  - name: every event is refused
    interval: 1m
    input_series:
      - {series: 'canaryloop_events_accepted_total{type="turn"}', values: '0+0x40'}
      - {series: 'canaryloop_events_rejected_total{reason="missing_field"}', values: '0+5x40'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestRejecting", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 1}]

  - name: one event in a thousand is refused
    interval: 1m
    input_series:
      - {series: 'canaryloop_events_accepted_total{type="turn"}', values: '0+5000x40'}
      - {series: 'canaryloop_events_rejected_total{reason="missing_field"}', values: '0+5x40'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestRejecting", alertstate="firing"})
        eval_time: 40m
        exp_samples: []

  - name: somebody tries three bad events
    interval: 1m
    input_series:
      - {series: 'canaryloop_events_accepted_total{type="turn"}', values: '0+0x40'}
      - {series: 'canaryloop_events_rejected_total{reason="missing_field"}', values: '0x10 3x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopIngestRejecting", alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: one dead letter is reported for an hour
    interval: 1m
    input_series:
      - {series: 'canaryloop_dead_letters_total{reason="unreadable"}', values: '0x4 1x70'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDeadLetters", alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDeadLetters", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{reason="unreadable"}', value: 1}]
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDeadLetters", alertstate="firing"})
        eval_time: 70m
        exp_samples: []

  - name: a channel that is down fires, unlike one that failed once or whose message is held
    interval: 1m
    input_series:
      - {series: 'canaryloop_notifications_pending{channel="down"}', values: '0 1x14 0'}
      - {series: 'canaryloop_notifications_failed_total{channel="down"}', values: '0+1x16'}
      - {series: 'canaryloop_notifications_pending{channel="once"}', values: '0 1 0x14'}
      - {series: 'canaryloop_notifications_failed_total{channel="once"}', values: '0 1x15'}
      - {series: 'canaryloop_notifications_pending{channel="held"}', values: '1x16'}
      - {series: 'canaryloop_notifications_failed_total{channel="held"}', values: '7x16'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopNotificationsFailing", alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopNotificationsFailing", alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{channel="down"}', value: 1}]
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopNotificationsFailing", alertstate="firing"})
        eval_time: 16m
        exp_samples: []

  - name: a notification that is given up fires, and old ones on a new front end do not
    interval: 1m
    input_series:
      - {series: 'canaryloop_notifications_abandoned_total{channel="chat", instance="a"}', values: '3x3 stale'}
      - {series: 'canaryloop_notifications_abandoned_total{channel="chat", instance="b"}', values: '_x4 3x3 4x3'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopNotificationAbandoned", alertstate="firing"})
        eval_time: 7m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopNotificationAbandoned", alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{channel="chat"}', value: 1}]

  - name: data is lost, until the loss is accepted
    interval: 1m
    input_series:
      - {series: 'canaryloop_lost_parts{instance="a"}', values: '0 0 1 1 0'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDataLost", alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDataLost", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDataLost", alertstate="firing"})
        eval_time: 4m
        exp_samples: []

  - name: the disk fills toward what a rewrite needs
    interval: 1m
    input_series:
      - {series: 'canaryloop_disk_needed_bytes{instance="a"}', values: '1000000000x30'}
      - {series: 'canaryloop_disk_free_bytes{instance="a"}', values: '3000000000x14 2000000000x15'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDiskLow", alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopDiskLow", alertstate="firing"})
        eval_time: 26m
        exp_samples: [{labels: '{}', value: 1}]
