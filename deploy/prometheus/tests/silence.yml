rule_files: [../rules.yml]
evaluation_interval: 1h

tests:
  - name: an agent that was busy at this hour yesterday falls silent
    interval: 1h
    input_series:
      - {series: 'canaryloop_version_turns{agent="bi", version="v1", window="1h"}', values: '500x23 0x3'}
      - {series: 'canaryloop_agent_last_turn_timestamp_seconds{agent="bi"}', values: '84600x27'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopAgentSilent", alertstate="firing"})
        eval_time: 24h
        exp_samples: []
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopAgentSilent", alertstate="firing"})
        eval_time: 26h
        exp_samples: [{labels: '{agent="bi"}', value: 1}]

  - name: an agent that was quiet at this hour yesterday may be silent
    interval: 1h
    input_series:
      - {series: 'canaryloop_version_turns{agent="bi", version="v1", window="1h"}', values: '5x23 0x3'}
      - {series: 'canaryloop_agent_last_turn_timestamp_seconds{agent="bi"}', values: '84600x27'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopAgentSilent", alertstate="firing"})
        eval_time: 26h
        exp_samples: []

  - name: a Saturday is compared with the last one, and not with Friday
    interval: 1h
    input_series:
      - {series: 'canaryloop_version_turns{agent="bi", version="v1", window="1h"}', values: '0x23 500x143 0x3'}
      - {series: 'canaryloop_agent_last_turn_timestamp_seconds{agent="bi"}', values: '603000x171'}
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="CanaryloopAgentSilent", alertstate="firing"})
        eval_time: 170h
        exp_samples: []
