rule_files: [../rules.yml]
evaluation_interval: 1m

tests:
  - name: a rollback says which guards, how sure, and where the conversations are
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="客服 & co", verdict="rollback"}', values: '1'}
      - {series: 'canaryloop_rollout_info{rollout="r", agent="客服 & co", control="v1", canary="v2+b"}', values: '1'}
      - {series: 'canaryloop_rollout_status{rollout="r", agent="客服 & co", metric="completion", guard="true", status="worse"}', values: '1'}
      - {series: 'canaryloop_rollout_status{rollout="r", agent="客服 & co", metric="cost", guard="true", status="worse"}', values: '1'}
      - {series: 'canaryloop_rollout_status{rollout="r", agent="客服 & co", metric="reask", guard="false", status="worse"}', values: '1'}
      - {series: 'canaryloop_rollout_status{rollout="r", agent="客服 & co", metric="error", guard="true", status="undecided"}', values: '1'}
      - {series: 'canaryloop_rollout_p_value{rollout="r", agent="客服 & co", metric="completion"}', values: '0.00002'}
      - {series: 'canaryloop_rollout_p_value{rollout="r", agent="客服 & co", metric="cost"}', values: '0.003'}
      - {series: 'canaryloop_rollout_p_value{rollout="r", agent="客服 & co", metric="reask"}', values: '0.001'}
      - {series: 'canaryloop_rollout_p_value{rollout="r", agent="客服 & co", metric="error"}', values: '0.6'}
      - {series: 'canaryloop_rollout_value{rollout="r", agent="客服 & co", metric="completion", unit="ratio", arm="control", version="v1"}', values: '0.9'}
      - {series: 'canaryloop_rollout_value{rollout="r", agent="客服 & co", metric="completion", unit="ratio", arm="canary", version="v2+b"}', values: '0.575'}
      - {series: 'canaryloop_rollout_value{rollout="r", agent="客服 & co", metric="cost", unit="usd", arm="control", version="v1"}', values: '0.006'}
      - {series: 'canaryloop_rollout_value{rollout="r", agent="客服 & co", metric="cost", unit="usd", arm="canary", version="v2+b"}', values: '0.009'}
    alert_rule_test:
      - alertname: CanaryloopRollback
        eval_time: 0m
        exp_alerts:
          - exp_labels: {rollout: r, agent: 客服 & co, severity: critical}
            exp_annotations:
              summary: Roll back r, the canary of agent 客服 & co.
              description: >-
                completion is proven worse (p = 2e-05): 57.5% on v2+b against 90% on v1.
                cost is proven worse (p = 0.003): 0.009 usd on v2+b against 0.006 usd on v1.
                The verdict stands until the rollout is closed.
              action: Send the canary's traffic back to control, then run `canaryloop rollout close r --not-promoted`.
              runbook_url: docs/operating/runbook.md#canarylooprollback
              page_url: http://127.0.0.1:8470/rollouts/r
              sessions_url: http://127.0.0.1:8470/review?view=open&agent=%E5%AE%A2%E6%9C%8D+%26+co&version=v2%2Bb

  - name: a rollback fires at once, and ends when the rollout is closed
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="rollback"}', values: '0 0 1x3 stale'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRollback", alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRollback", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{rollout="r", agent="bi"}', value: 1}]
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRollback", alertstate="firing"})
        eval_time: 9m
        exp_samples: []

  - name: a rollback stays one alert while its series moves to another front end
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="rollback", instance="a"}', values: '1x3 stale'}
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="rollback", instance="b"}', values: '_x5 1x5'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRollback", alertstate="firing"})
        eval_time: 4m
        exp_samples: [{labels: '{rollout="r", agent="bi"}', value: 1}]
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRollback", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{rollout="r", agent="bi"}', value: 1}]

  - name: a rollback in staging is not one in production
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="rollback", namespace="staging"}', values: '1'}
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="rollback", namespace="production"}', values: '0'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRollback", alertstate="firing"})
        eval_time: 0m
        exp_samples: [{labels: '{rollout="r", agent="bi", namespace="staging"}', value: 1}]

  - name: a stale verdict fires, and a change of front end does not restart the wait
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_stale{rollout="r", agent="bi", instance="a"}', values: '1x2 stale'}
      - {series: 'canaryloop_rollout_stale{rollout="r", agent="bi", instance="b"}', values: '_x4 1x5'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopVerdictStale", alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopVerdictStale", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{rollout="r", agent="bi"}', value: 1}]

  - name: a restart is no stale verdict
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_stale{rollout="r", agent="bi"}', values: '0 1 1 0x10'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopVerdictStale", alertstate="firing"})
        eval_time: 6m
        exp_samples: []

  - name: only a warning that blocks fires, and stale has an alert of its own
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="wait"}', values: '1x20'}
      - {series: 'canaryloop_rollout_warning{rollout="r", agent="bi", code="sample_ratio", blocks="true"}', values: '1x20'}
      - {series: 'canaryloop_rollout_warning{rollout="r", agent="bi", code="stale", blocks="true"}', values: '1x20'}
      - {series: 'canaryloop_rollout_warning{rollout="r", agent="bi", code="unpriced_model", blocks="false"}', values: '1x20'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopPromotionBlocked", alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopPromotionBlocked", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{rollout="r", agent="bi", code="sample_ratio"}', value: 1}]

  - name: a canary that was rolled back is expected to fall silent
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="wait"}', values: '0x20'}
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="rollback"}', values: '1x20'}
      - {series: 'canaryloop_rollout_warning{rollout="r", agent="bi", code="canary_silent", blocks="true"}', values: '1x20'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopPromotionBlocked", alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: a rollout that is held by hand is not blocked
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="wait"}', values: '1x20'}
      - {series: 'canaryloop_rollout_decided_by_hand{rollout="r", agent="bi"}', values: '1x20'}
      - {series: 'canaryloop_rollout_warning{rollout="r", agent="bi", code="sample_ratio", blocks="true"}', values: '1x20'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopPromotionBlocked", alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: three days of waiting fire
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="wait"}', values: '1x70'}
      - {series: 'canaryloop_rollout_start_timestamp_seconds{rollout="r", agent="bi"}', values: '-259000x70'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRolloutWaiting", alertstate="firing"})
        eval_time: 60m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRolloutWaiting", alertstate="firing"})
        eval_time: 65m
        exp_samples: [{labels: '{rollout="r", agent="bi"}', value: 1}]

  - name: an old rollout with a verdict does not wait
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="wait"}', values: '0x70'}
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="promote"}', values: '1x70'}
      - {series: 'canaryloop_rollout_start_timestamp_seconds{rollout="r", agent="bi"}', values: '-400000x70'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRolloutWaiting", alertstate="firing"})
        eval_time: 70m
        exp_samples: []

  - name: a deadline with no verdict fires
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="inconclusive"}', values: '0x9 1x10'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRolloutInconclusive", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRolloutInconclusive", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{rollout="r", agent="bi"}', value: 1}]

  - name: a hidden rollback fires at once, and ends when it is acknowledged
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_hidden_rollback{rollout="r", agent="bi"}', values: '0 0 1 1 0'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRollbackHidden", alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRollbackHidden", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{rollout="r", agent="bi"}', value: 1}]
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRollbackHidden", alertstate="firing"})
        eval_time: 4m
        exp_samples: []

  - name: a late harm is told with its own time and values, and before the watched guards
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_status{rollout="r", agent="bi", metric="approval", guard="true", status="worse"}', values: '1'}
      - {series: 'canaryloop_rollout_watched{rollout="r", agent="bi", metric="approval"}', values: '1'}
      - {series: 'canaryloop_rollout_p_value{rollout="r", agent="bi", metric="approval"}', values: '0.0002'}
      - {series: 'canaryloop_rollout_value{rollout="r", agent="bi", metric="approval", unit="ratio", arm="control", version="v1"}', values: '0.8'}
      - {series: 'canaryloop_rollout_value{rollout="r", agent="bi", metric="approval", unit="ratio", arm="canary", version="v2"}', values: '0.2'}
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="rollback"}', values: '1'}
      - {series: 'canaryloop_rollout_info{rollout="r", agent="bi", control="v1", canary="v2"}', values: '1'}
      - {series: 'canaryloop_rollout_status{rollout="r", agent="bi", metric="completion", guard="true", status="worse"}', values: '1'}
      - {series: 'canaryloop_rollout_p_value{rollout="r", agent="bi", metric="completion"}', values: '0.001'}
      - {series: 'canaryloop_rollout_value{rollout="r", agent="bi", metric="completion", unit="ratio", arm="control", version="v1"}', values: '0.8'}
      - {series: 'canaryloop_rollout_value{rollout="r", agent="bi", metric="completion", unit="ratio", arm="canary", version="v2"}', values: '0.79'}
      - {series: 'canaryloop_rollout_onset_value{rollout="r", agent="bi", metric="completion", unit="ratio", arm="control", version="v1"}', values: '0.81'}
      - {series: 'canaryloop_rollout_onset_value{rollout="r", agent="bi", metric="completion", unit="ratio", arm="canary", version="v2"}', values: '0.3'}
      - {series: 'canaryloop_rollout_onset_timestamp_seconds{rollout="r", agent="bi", metric="completion"}', values: '1789372800'}
    alert_rule_test:
      - alertname: CanaryloopRollback
        eval_time: 0m
        exp_alerts:
          - exp_labels: {rollout: r, agent: bi, severity: critical}
            exp_annotations:
              summary: Roll back r, the canary of agent bi.
              description: >-
                completion is proven worse since about 2026-09-14 08:00 UTC (p = 0.001): 30% on v2 against 81% on v1.
                approval is proven worse (p = 0.0002): 20% on v2 against 80% on v1.
                The verdict stands until the rollout is closed.
              action: Send the canary's traffic back to control, then run `canaryloop rollout close r --not-promoted`.
              runbook_url: docs/operating/runbook.md#canarylooprollback
              page_url: http://127.0.0.1:8470/rollouts/r
              sessions_url: http://127.0.0.1:8470/review?view=open&agent=bi&version=v2

  - name: missing evidence fires, and ends when evidence comes
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="wait"}', values: '1x25'}
      - {series: 'canaryloop_rollout_lacks_evidence{rollout="r", agent="bi"}', values: '1x19 0x5'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopEvidenceMissing", alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopEvidenceMissing", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{rollout="r", agent="bi"}', value: 1}]
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopEvidenceMissing", alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: missing evidence does not matter after a rollback
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="wait"}', values: '0x20'}
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="rollback"}', values: '1x20'}
      - {series: 'canaryloop_rollout_lacks_evidence{rollout="r", agent="bi"}', values: '1x20'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopEvidenceMissing", alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: missing evidence does not matter under a decision by hand
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="wait"}', values: '1x20'}
      - {series: 'canaryloop_rollout_decided_by_hand{rollout="r", agent="bi"}', values: '1x20'}
      - {series: 'canaryloop_rollout_lacks_evidence{rollout="r", agent="bi"}', values: '1x20'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopEvidenceMissing", alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: a mistyped name and a harmed segment each get their own action
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="wait"}', values: '1x20'}
      - {series: 'canaryloop_rollout_warning{rollout="r", agent="bi", code="unknown_agent", blocks="true"}', values: '1x20'}
      - {series: 'canaryloop_rollout_warning{rollout="r", agent="bi", code="segment_harm", blocks="true"}', values: '1x20'}
    alert_rule_test:
      - alertname: CanaryloopPromotionBlocked
        eval_time: 15m
        exp_alerts:
          - exp_labels: {rollout: r, agent: bi, code: unknown_agent, severity: warning}
            exp_annotations:
              summary: The warning unknown_agent blocks the promotion of r.
              action: Check the rollout's agent, control and filter. If one is mistyped, close it and start it again.
              runbook_url: docs/operating/runbook.md#canarylooppromotionblocked
              page_url: http://127.0.0.1:8470/rollouts/r
          - exp_labels: {rollout: r, agent: bi, code: segment_harm, severity: warning}
            exp_annotations:
              summary: The warning segment_harm blocks the promotion of r.
              action: Read the harmed segment's sessions. If that harm is acceptable, decide by hand.
              runbook_url: docs/operating/runbook.md#canarylooppromotionblocked
              page_url: http://127.0.0.1:8470/rollouts/r

  - name: watched guards that stay undecided, and notes, raise nothing
    interval: 1m
    input_series:
      - {series: 'canaryloop_rollout_verdict{rollout="r", agent="bi", verdict="wait"}', values: '1x90'}
      - {series: 'canaryloop_rollout_start_timestamp_seconds{rollout="r", agent="bi"}', values: '0x90'}
      - {series: 'canaryloop_rollout_lacks_evidence{rollout="r", agent="bi"}', values: '0x90'}
      - {series: 'canaryloop_rollout_status{rollout="r", agent="bi", metric="pushback", guard="true", status="undecided"}', values: '1x90'}
      - {series: 'canaryloop_rollout_watched{rollout="r", agent="bi", metric="pushback"}', values: '1x90'}
      - {series: 'canaryloop_rollout_warning{rollout="r", agent="bi", code="first_reported", blocks="false"}', values: '1x90'}
      - {series: 'canaryloop_rollout_warning{rollout="r", agent="bi", code="test_traffic", blocks="false"}', values: '1x90'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRollback", alertstate="firing"})
        eval_time: 90m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopPromotionBlocked", alertstate="firing"})
        eval_time: 90m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopEvidenceMissing", alertstate="firing"})
        eval_time: 90m
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopRolloutWaiting", alertstate="firing"})
        eval_time: 90m
        exp_samples: []
