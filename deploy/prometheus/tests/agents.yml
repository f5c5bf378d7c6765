rule_files: [../rules.yml]
evaluation_interval: 1m

tests:
  - name: completion falls from 90% to 75% on 400 sessions
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="completion"}', values: '0.75x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h"}', values: '400x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="completion"}', values: '0.9x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '20000x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{agent="bi", metric="completion", window="1h"}', value: 1}]

  - name: errors are counted by turn
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="error"}', values: '0.12x30'}
      - {series: 'canaryloop_version_turns{agent="bi", version="v1", window="1h"}', values: '500x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="error"}', values: '0.01x30'}
      - {series: 'canaryloop_version_turns{agent="bi", version="v1", window="7d"}', values: '30000x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{agent="bi", metric="error", window="1h"}', value: 1}]

  - name: a small agent's drop shows over a day
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1d", metric="handoff"}', values: '0.3x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1d"}', values: '150x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="handoff"}', values: '0.08x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '1000x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{agent="bi", metric="handoff", window="1d"}', value: 1}]

  - name: a release with no canary is compared with the version before it
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v2", window="1h", metric="completion"}', values: '0.7x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v2", window="1h"}', values: '400x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v2", window="7d", metric="completion"}', values: '0.7x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v2", window="7d"}', values: '400x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="completion"}', values: '0.9x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '20000x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h"}', values: '0x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{agent="bi", metric="completion", window="1h"}', value: 1}]

  - name: 60 sessions are too few, however bad
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="completion"}', values: '0.3x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h"}', values: '60x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="completion"}', values: '0.9x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '20000x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: two front ends do not make 60 sessions 120
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", instance="a", metric="completion"}', values: '0.3x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h", instance="a"}', values: '60x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", instance="a", metric="completion"}', values: '0.9x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d", instance="a"}', values: '20000x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", instance="b", metric="completion"}', values: '0.3x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h", instance="b"}', values: '60x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", instance="b", metric="completion"}', values: '0.9x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d", instance="b"}', values: '20000x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: 12 points on 200 sessions near 50% are within noise
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="completion"}', values: '0.38x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h"}', values: '200x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="completion"}', values: '0.5x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '20000x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: 3 points are too little, however sure
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="completion"}', values: '0.87x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h"}', values: '50000x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="completion"}', values: '0.9x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '5000000x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: eight handoffs could be one user's, however rare they were
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="handoff"}', values: '0.08x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h"}', values: '100x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="handoff"}', values: '0.001x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '20000x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: a new agent has no baseline
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="completion"}', values: '0.5x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h"}', values: '400x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="completion"}', values: '0.7x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '800x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: a gain is no drop
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="completion"}', values: '0.95x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h"}', values: '400x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="completion"}', values: '0.7x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '20000x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: a canary explains a drop until its sessions have left the window
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="completion"}', values: '0.75x160'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h"}', values: '400x160'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="completion"}', values: '0.9x160'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '20000x160'}
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="rollback"}', values: '1x20 stale'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 130m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 160m
        exp_samples: [{labels: '{agent="bi", metric="completion", window="1h"}', value: 1}]

  - name: a canary's sessions stay longer in the day's window
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1d", metric="completion"}', values: '0.75x160'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1d"}', values: '400x160'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="completion"}', values: '0.9x160'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '20000x160'}
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="rollback"}', values: '1x20 stale'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 160m
        exp_samples: []

  - name: a promoted rollout that is left open mutes nothing, even after a stale moment
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="completion"}', values: '0.75x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h"}', values: '400x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="completion"}', values: '0.9x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '20000x30'}
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="promote"}', values: '1 0 1x30'}
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="wait"}', values: '0 1 0x30'}
      - {series: 'canaryloop_rollout_stale{rollout="r", agent="bi"}', values: '0 1 0x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{agent="bi", metric="completion", window="1h"}', value: 1}]

  - name: spend passes a budget, and an agent with none never does
    interval: 1m
    input_series:
      - {series: 'canaryloop_agent_spend_usd{agent="bi", period="day"}', values: '99 100 101'}
      - {series: 'canaryloop_agent_budget_usd{agent="bi", period="day"}', values: '100x2'}
      - {series: 'canaryloop_agent_spend_usd{agent="other", period="day"}', values: '9999x2'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopBudgetPassed", alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopBudgetPassed", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{agent="bi", period="day"}', value: 1}]

  - name: a forecast counts from half the budget until it is passed
    interval: 1m
    input_series:
      - {series: 'canaryloop_agent_spend_usd{agent="bi", period="day"}', values: '40x19 60x19 101x5'}
      - {series: 'canaryloop_agent_budget_usd{agent="bi", period="day"}', values: '100x45'}
      - {series: 'canaryloop_agent_spend_forecast_usd{agent="bi", period="day"}', values: '130x45'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopBudgetAtRisk", alertstate="firing"})
        eval_time: 19m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopBudgetAtRisk", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{agent="bi", period="day"}', value: 1}]
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopBudgetAtRisk", alertstate="firing"})
        eval_time: 41m
        exp_samples: []

  - name: most of a budget, late in the day, is no risk
    interval: 1m
    input_series:
      - {series: 'canaryloop_agent_spend_usd{agent="bi", period="day"}', values: '95x20'}
      - {series: 'canaryloop_agent_budget_usd{agent="bi", period="day"}', values: '100x20'}
      - {series: 'canaryloop_agent_spend_forecast_usd{agent="bi", period="day"}', values: '98x20'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopBudgetAtRisk", alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: old items with no recent review are overdue
    interval: 1m
    input_series:
      - {series: 'canaryloop_review_open_items{agent="never"}', values: '30x60'}
      - {series: 'canaryloop_review_oldest_item_timestamp_seconds{agent="never"}', values: '-950400x60'}
      - {series: 'canaryloop_review_open_items{agent="lapsed"}', values: '30x60'}
      - {series: 'canaryloop_review_oldest_item_timestamp_seconds{agent="lapsed"}', values: '-3456000x60'}
      - {series: 'canaryloop_review_last_timestamp_seconds{agent="lapsed"}', values: '-950400x60'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopReviewOverdue", alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: '{agent="never"}', value: 1}, {labels: '{agent="lapsed"}', value: 1}]

  - name: new items, and old ones beyond a batch that was done, are not overdue
    interval: 1m
    input_series:
      - {series: 'canaryloop_review_open_items{agent="new"}', values: '30x60'}
      - {series: 'canaryloop_review_oldest_item_timestamp_seconds{agent="new"}', values: '-172800x60'}
      - {series: 'canaryloop_review_last_timestamp_seconds{agent="new"}', values: '-3456000x60'}
      - {series: 'canaryloop_review_open_items{agent="kept-up"}', values: '900x60'}
      - {series: 'canaryloop_review_oldest_item_timestamp_seconds{agent="kept-up"}', values: '-3456000x60'}
      - {series: 'canaryloop_review_last_timestamp_seconds{agent="kept-up"}', values: '-518400x60'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopReviewOverdue", alertstate="firing"})
        eval_time: 60m
        exp_samples: []

  - name: the signs that are found in texts and tool calls are watched too
    interval: 1m
    input_series:
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="pushback"}', values: '0.3x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="pushback"}', values: '0.05x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="non_answer"}', values: '0.3x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="non_answer"}', values: '0.05x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="1h", metric="tool_error"}', values: '0.3x30'}
      - {series: 'canaryloop_version_ratio{agent="bi", version="v1", window="7d", metric="tool_error"}', values: '0.05x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="1h"}', values: '400x30'}
      - {series: 'canaryloop_version_sessions{agent="bi", version="v1", window="7d"}', values: '20000x30'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopQualityDropped", alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{agent="bi", metric="pushback", window="1h"}', value: 1}
          - {labels: '{agent="bi", metric="non_answer", window="1h"}', value: 1}
          - {labels: '{agent="bi", metric="tool_error", window="1h"}', value: 1}
